"""The widest distribution under which a policy succeeds. See docs/guides/flow.md."""

RESULTS = ["Widening"]  # What report.py describes.
