"""Searches a policy's settings in a few trials, asked and told. See docs/guides/deploy.md."""

RESULTS = ["Adaptation"]  # What report.py describes.
