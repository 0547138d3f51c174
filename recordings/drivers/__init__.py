"""Drivers, which move real robots. See docs/reference/drivers.md."""
