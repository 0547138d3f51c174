"""The DART engine."""
