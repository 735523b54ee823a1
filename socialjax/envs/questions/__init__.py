"""Questions: where they come from, how they are put to a model, and how its reply is read."""
