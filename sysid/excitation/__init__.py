"""Motions that make a robot show its parameters. See docs/excite.md."""
