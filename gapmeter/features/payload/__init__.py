"""`gapmeter payload`."""

RESULTS = ["Payload"]  # What report.py describes.
