"""The Recording, its store, and the readers and mappings that make one from a log."""
