"""Success rules, applied alike to real and simulated runs."""
