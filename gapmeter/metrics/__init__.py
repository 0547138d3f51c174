"""The gap between measured and simulated states."""
