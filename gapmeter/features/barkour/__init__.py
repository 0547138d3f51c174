"""The Barkour course: reading paths, its scene, and running a policy round it."""

RESULTS = ["BarkourRuns", "BarkourScore"]  # What report.py describes.
