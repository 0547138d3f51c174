"""The module that is exported for a trainer: a fit's numbers, and the code that runs them there.

`writing` and `bundling` run in gapmeter. The other files are only ever copied into an export.
"""
