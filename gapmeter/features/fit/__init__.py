"""`gapmeter fit`."""

RESULTS = ["Fit"]  # What report.py describes.
