"""Looks for wiring mistakes in logs, before they are measured or fitted."""
