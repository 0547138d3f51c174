"""Whether a policy will work on the robot that made a short run. See docs/preflight.md."""

RESULTS = ["Preflight"]  # What report.py describes.
