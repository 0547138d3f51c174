"""Turns a reader's tables into a Recording. `importer.py` runs the steps."""
