"""Readers turn a file into named columns and know nothing of robots."""
