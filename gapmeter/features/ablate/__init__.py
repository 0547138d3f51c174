"""Which details of a model matter, to its logs and to a policy. See docs/guides/ablate.md."""

RESULTS = ["Ablation"]  # What report.py describes.
