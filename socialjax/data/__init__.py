"""Question records, readers, benchmark loaders and the story generator."""
