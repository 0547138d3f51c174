"""`gapmeter randomize`."""

RESULTS = ["Randomization"]  # What report.py describes.
