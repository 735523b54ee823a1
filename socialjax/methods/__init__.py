"""A folder or a file for each method, with its `recipe`. None imports another."""
