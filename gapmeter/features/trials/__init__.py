"""`gapmeter trials`."""

RESULTS = ["Trials"]  # What report.py describes.
