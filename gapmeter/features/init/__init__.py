"""Drafts a robot.toml from a model and a log, saying what is a guess."""

RESULTS = ["Draft"]  # What report.py describes.
