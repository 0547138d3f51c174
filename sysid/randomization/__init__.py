"""A distribution of parameters that explains recorded runs. See docs/randomize.md."""
