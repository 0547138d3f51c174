"""Whether a policy will work on the robot that made a short run. See docs/guides/deploy.md."""

RESULTS = ["Preflight"]  # What report.py describes.
