"""Real and simulated outcomes, from tables and recordings to success rates."""

RESULTS = ["SuccessRates"]  # What report.py describes.
