"""Runs a policy in a simulator, under seeded conditions. See docs/trials.md."""
