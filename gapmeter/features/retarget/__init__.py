"""`gapmeter retarget`."""

RESULTS = ["Retargeting"]  # What report.py describes.
