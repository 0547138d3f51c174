"""Drafts a policy.toml from what a trainer exported, saying what is a guess."""

RESULTS = ["PolicyDraft"]  # What report.py describes.
