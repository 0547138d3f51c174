"""`gapmeter inspect`."""

RESULTS = ["Inspection"]  # What report.py describes.
