"""Drivers, which move real robots. See docs/record.md."""
