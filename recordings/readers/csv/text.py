"""Splits a CSV file into blocks and lines."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE

MAX_LINE_LENGTH = MEGABYTE
_MAX_LINES_IN_A_CELL = 20
_OPENS_A_CELL = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*$')
_CLOSES_A_CELL = re.compile(r'(?:[^"]|"")*(?<![,;\t|])"(?:[,;\t|]|$)')


def read_block(file: TextIO, characters: int) -> str:
    """About that many characters, up to the end of a line."""
    return file.read(characters) + file.readline(MAX_LINE_LENGTH)


def read_lines(path: Path, file: TextIO, first_number: int = 1) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), first_number):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path}, line {number}", "longer than 1 MB", "Check that it is a CSV")
        yield line


def may_have_long_line(block: str) -> bool:
    step = MAX_LINE_LENGTH // 2
    return any(block.find("\n", at, at + step) < 0 for at in range(0, len(block) - step + 1, step))


def join_quoted_cells(lines: Iterable[str], held: list[str]) -> Iterator[str]:
    """Joins the lines of a quoted cell. Empty lines take their place, to keep the numbering.

    `held` has the lines of a cell that is still open, before the call and after it. A parser would
    take a stray quote for the start of a cell that swallows the rows after it.
    """
    for line in lines:
        is_odd = line.count('"') % 2
        if held and is_odd and _CLOSES_A_CELL.match(line):
            yield "".join([*held, line]).replace("\n", " ").rstrip(" ") + "\n"
            yield from ["\n"] * len(held)
            held.clear()
            continue
        if held and (is_odd or len(held) == _MAX_LINES_IN_A_CELL):
            yield from held
            held.clear()
        if held or (is_odd and _OPENS_A_CELL.search(line)):
            held.append(line)
        else:
            yield line
