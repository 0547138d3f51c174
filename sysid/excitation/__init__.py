"""Motions that make a robot show its parameters."""
