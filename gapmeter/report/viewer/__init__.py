"""The 3-D view of a page, with the plots that share its time slider.

A feature describes what there is to watch as the takes of `takes.py`, and `block.view` makes a
report's block of them. The other Python files turn takes into data, which the scripts here draw.
"""
