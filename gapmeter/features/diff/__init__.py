"""Whether a robot changed between two fits. See docs/guides/diff.md."""

RESULTS = ["FitDiff"]  # What report.py describes.
