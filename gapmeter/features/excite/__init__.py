"""`gapmeter excite`."""

RESULTS = ["Excitation"]  # What report.py describes.
