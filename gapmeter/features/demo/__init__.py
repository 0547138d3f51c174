"""`gapmeter demo`."""

RESULTS = ["Demonstration"]  # What report.py describes.
