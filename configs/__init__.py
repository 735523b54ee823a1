"""One ml-collections file per method."""
