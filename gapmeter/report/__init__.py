"""Shows a result in a terminal, as an HTML page or in a notebook.

A feature describes its result once, as the blocks of `blocks.py`. `terminal.py` and `html.py`
render that description, and `lookup.py` finds it.
"""
