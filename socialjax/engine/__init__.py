"""Requests in, completions out: slots, a cache of pages, and the jitted decode loop."""
