"""Plays a plan on a real robot, and fails safe. See docs/record.md."""
