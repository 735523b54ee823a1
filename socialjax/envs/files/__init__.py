"""Scenarios and episodes from files, in our format and in those of other tools."""
