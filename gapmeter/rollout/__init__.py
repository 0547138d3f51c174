"""Runs a policy in a simulator, under seeded conditions. See docs/guides/trials.md."""
