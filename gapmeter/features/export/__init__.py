"""`gapmeter export`."""

RESULTS = ["Export"]  # What report.py describes.
