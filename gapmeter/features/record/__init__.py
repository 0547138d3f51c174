"""Plays a plan on a real robot, and fails safe. See docs/guides/record.md."""
