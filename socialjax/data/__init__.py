"""Questions and episodes, and where they come from. `sources` and `dialogues` are the ways in."""
