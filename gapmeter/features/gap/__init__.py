"""`gapmeter gap`."""

RESULTS = ["Gap"]  # What report.py describes.
