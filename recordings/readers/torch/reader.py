"""Reads the arrays of a `torch.save` file, however its dicts and lists are nested."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import check_readable
from gapmeter.recordings.readers.array_catalog import MAX_DEPTH, Catalog
from gapmeter.recordings.readers.array_files import NOT_NUMBERS, lists_joints, reading
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.readers.torch.archive import SAVE_AGAIN, Archive
from gapmeter.recordings.recording import MAX_VALUES

# A pickle can name one list many times, so a small file could describe a vast tree.
_ITEMS_A_BYTE = 10


def read_torch(path: Path, request: Request) -> list[Table]:
    check_readable(path, 8 * MAX_VALUES)
    with reading(path, "torch.save"):
        with path.open("rb") as file:
            archive = Archive(path, file)
        tree, content = _Tree(archive), archive.content
        if not (isinstance(content, dict) or _are_dicts(content)):
            array = tree.stacked(content)
            if array is None or (isinstance(content, list | tuple) and array.ndim < 2):
                raise InputError(path, "holds no dict of named tensors", SAVE_AGAIN)
            content = {"array": content}
        if isinstance(content, dict) or tree.are_steps(content):
            return [tree.table(content, request)]
        return [
            replace(tree.table(episode, request), episode=f"episode_{number}")
            for number, episode in enumerate(content)
        ]


class _Tree:
    """A list with an item for each step is an array. Other members are named `outer.inner`."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._items_left = archive, _ITEMS_A_BYTE * archive.pickle_size

    def table(self, content: Any, request: Request) -> Table:
        catalog = Catalog(self._archive.path, request)
        self._describe(catalog, "", content, 0)
        return catalog.table()

    def stacked(self, value: Any, depth: int = 0) -> Floats | None:
        """None unless it is numbers of one shape throughout."""
        self._visit(1, depth)
        array = self._archive.array(value)
        if array is not None or not isinstance(value, list | tuple):
            return array
        rows: list[Floats] = []
        for item in value:
            row = self.stacked(item, depth + 1)
            if row is None or (rows and row.shape != rows[0].shape):
                return None
            rows.append(row)
        return np.array(rows)

    def are_steps(self, dicts: Any) -> bool:
        """As against episodes, in which the clock is an array, or else some member has rows."""
        arrays = {str(key).casefold(): self.stacked(item) for key, item in dicts[0].items()}
        shapes = {key: np.squeeze(item).shape for key, item in arrays.items() if item is not None}
        clocks = [shape for key, shape in shapes.items() if key == "t" or "time" in key]
        return not any(clocks) if clocks else all(len(shape) < 2 for shape in shapes.values())

    def _describe(self, catalog: Catalog, name: str, value: Any, depth: int) -> None:
        catalog.count_member(depth)
        is_list = isinstance(value, list | tuple)
        if _are_dicts(value) and self.are_steps(value):
            keys = dict.fromkeys(key for step in value for key in step)
            self._visit(len(keys) * len(value), depth)
            value = {key: [step.get(key, np.nan) for step in value] for key in keys}
        if isinstance(value, dict):
            for key, item in value.items():
                self._describe(catalog, catalog.join(name, str(key)), item, depth + 1)
        elif (array := self.stacked(value)) is not None:
            array = _unbatched(array)
            catalog.add(name, array.shape, partial(np.asarray, array), unit="")
        elif is_list and all(isinstance(item, str) for item in value):
            if lists_joints(name, (len(value),)):
                catalog.note_joint_names(name, value)
            else:
                catalog.add_texts(name, (len(value),), lambda: value)
        elif _are_dicts(value):
            self._describe(catalog, name, dict(enumerate(value)), depth + 1)
        else:
            catalog.skip(name, NOT_NUMBERS)

    def _visit(self, items: int, depth: int) -> None:
        self._items_left -= items
        if self._items_left < 0 or depth > MAX_DEPTH:
            raise InputError(self._archive.path, "its lists repeat or nest without end", SAVE_AGAIN)


def _are_dicts(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(item, dict) for item in value)


def _unbatched(array: Floats) -> Floats:
    """A batch of one robot, as training code saves it: for the whole run, or at each step."""
    if array.ndim == 3 and 1 in array.shape[:2]:
        return array.squeeze(array.shape.index(1))
    return array
