"""Ranges for domain randomization: a distribution of parameters that explains recorded runs."""
