"""Replays the same runs in several engines, and says how they differ."""

RESULTS = ["Comparison"]  # What report.py describes.
