"""Lets a library parse a regular block: one in which every line is a whole row, with no quotes.

Both functions return the block's columns, or None if it is not regular.
"""

import io
import re
import warnings

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.readers.csv.layout import BLANKS, Layout

Cells = Floats | list[str]
_STARTS_WITH_NUMBER = re.compile(r"\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?[\s,;|]")


def parse_with_pandas(block: str, layout: Layout, decimal: str) -> list[Cells] | None:
    """A column that is not all numbers comes back as text."""
    import pandas

    if '"' in block or "\0" in block or decimal == layout.separator:
        return None
    if not _STARTS_WITH_NUMBER.match(block):  # As with dates. Parsing it would be wasted.
        return None
    try:
        frame = pandas.read_csv(
            io.BytesIO(block.encode()),
            sep=r"\s+" if layout.separator == BLANKS else layout.separator,
            decimal=decimal,
            header=None,
            na_filter=False,
            skip_blank_lines=False,
            low_memory=False,
        )
    except ValueError:  # A row is too long.
        return None
    rows, width = frame.shape
    is_numeric = [dtype.kind in "fiub" for dtype in frame.dtypes]
    # All at once, as pandas is slow to hand out its columns one by one.
    numbers = iter((frame if all(is_numeric) else frame.loc[:, is_numeric]).to_numpy(np.float64).T)
    columns: list[Cells] = [
        next(numbers) if is_number else [*map(str, frame[place].tolist())]
        for place, is_number in enumerate(is_numeric)
    ]
    # A comment, an empty line or a second header shows as text in the first column.
    if width != len(layout.names) or isinstance(columns[0], list):
        return None
    # pandas fills a short row with empty cells.
    if isinstance(columns[-1], list) and (
        layout.separator == BLANKS or block.count(layout.separator) != rows * (width - 1)
    ):
        return None
    return columns


def parse_with_numpy(block: str, layout: Layout, decimal: str) -> list[Cells] | None:
    """It takes only numbers and is slower, but a small file does not repay importing pandas."""
    if decimal != ".":
        return None
    lines = block.removesuffix("\n").split("\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            delimiter = None if layout.separator == BLANKS else layout.separator
            numbers = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    return list(numbers.T) if numbers.shape == (len(lines), len(layout.names)) else None
