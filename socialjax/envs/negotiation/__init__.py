"""Negotiation over items with private values. The points follow from the turns, so no judge is needed."""
