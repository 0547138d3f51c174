"""Readers turn a file into named columns and know nothing of robots.

A reader is a function `(path, Request) -> list[Table]`, registered in `recordings/formats.py`. For
a file of named arrays, `array_catalog.Catalog` builds the table and keeps the limits on sizes.
"""
