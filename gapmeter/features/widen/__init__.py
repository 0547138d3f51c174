"""The widest distribution under which a policy succeeds. See docs/flow.md."""

RESULTS = ["Widening"]  # What report.py describes.
