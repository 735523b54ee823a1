"""Blinded studies: the pages on which people rate dialogues, and what their ratings say."""
