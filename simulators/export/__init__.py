"""A robot and its parameters, written out for other tools."""
