"""Reads a `torch.save` file, zipped or in the legacy format, without torch or running code.

Every name that the pickle may ask for is answered by a stand-in from this file, which only
describes an array. Nothing that the file names is ever imported or called.
"""

import io
import math
import pickle
import pickletools
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE
from gapmeter.recordings.readers.array_catalog import NOT_NUMBERS, Catalog
from gapmeter.recordings.readers.limits import MAX_DEPTH, Budget, reading
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import MAX_VALUES

MAX_PICKLE_BYTES = 512 * MEGABYTE
SAVE_AGAIN = "Save a dict of plain tensors with torch.save, or export a CSV"
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "DoubleStorage": "f8",
    "FloatStorage": "f4",
    "HalfStorage": "f2",
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ShortStorage": "i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "b1",
}
# A pickle can name one list many times, so a small file could describe a vast tree.
_ITEMS_A_BYTE = 10


def read_torch(path: Path, request: Request) -> list[Table]:
    with reading(path, "torch.save", max_bytes=8 * MAX_VALUES):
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


class _Described:
    """Keeps the arguments and the state that a pickle would have built an object from."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Tensor(_Described):
    pass


class _NumpyArray(_Described):
    pass


class _NumpyScalar(_Described):
    pass


class _Dict(dict[Any, Any]):
    """Takes an OrderedDict's pairs, and no notice of a defaultdict's factory."""

    def __init__(self, first: Any = None) -> None:
        super().__init__(first if isinstance(first, list) else ())


@dataclass(frozen=True)
class _Storage:
    code: str
    key: str
    offset: int


class _Unpickler(pickle.Unpickler):
    def __init__(self, path: Path, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self.path = path
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        stand_ins = {
            "torch._utils._rebuild_tensor_v2": _Tensor,
            "torch._utils._rebuild_tensor": _Tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch.Size": lambda lengths: lengths,
            "torch.device": _Described,
            "collections.OrderedDict": _Dict,
            "collections.defaultdict": _Dict,
            "builtins.list": _Described,
            "builtins.dict": _Described,
            "builtins.bytes": lambda: b"",
            "numpy.core.multiarray._reconstruct": _NumpyArray,
            "numpy.core.multiarray.scalar": _NumpyScalar,
            "numpy.ndarray": _Described,
            "numpy.dtype": _Described,
            "_codecs.encode": lambda text, _: text.encode("latin-1"),
        }
        full_name = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        full_name = full_name.replace("__builtin__.", "builtins.")
        if full_name not in stand_ins:
            raise InputError(
                self.path, f"would need to run {full_name} to load, which is refused", SAVE_AGAIN
            )
        return stand_ins[full_name]

    def persistent_load(self, reference: Any) -> _Storage:
        """In the legacy format, a sixth item may make it a view with a key, offset and size."""
        _, code, key, _, _, *more = reference
        offset = int(more[0][1]) if more and more[0] else 0
        if offset < 0 or code not in _STORAGE_TYPES.values():
            raise ValueError("a tensor is malformed")
        self.storages[str(key)] = _Storage(code, str(key), offset)
        return self.storages[str(key)]


class Archive:
    """`content` is what was saved. `array` builds its arrays, within one budget of numbers."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._budget = path, Budget(path)
        self._storages: dict[str, bytes] = {}
        self._byte_order = "<"
        self.pickle_size = 0
        is_zipped = file.read(2) == b"PK"
        file.seek(0)
        self.content = self._unzip(file) if is_zipped else self._read_legacy(file)

    def _unzip(self, source: IO[bytes]) -> Any:
        with zipfile.ZipFile(source) as file:
            pickles = [name for name in file.namelist() if name.endswith("/data.pkl")]
            if not pickles:
                raise ValueError("it has no data.pkl")
            folder = pickles[0].removesuffix("data.pkl")
            Budget(self.path).reserve(sum(item.file_size for item in file.infolist()) // 8)
            self._check_pickle(file.getinfo(pickles[0]).file_size)
            if (
                f"{folder}byteorder" in file.namelist()
                and file.read(f"{folder}byteorder") == b"big"
            ):
                self._byte_order = ">"
            content, storages = self._load(io.BytesIO(file.read(pickles[0])))
            self._storages = {key: file.read(f"{folder}data/{key}") for key in storages}
        return content

    def _read_legacy(self, file: IO[bytes]) -> Any:
        """Five pickles, of which the fourth is the content and the fifth lists what follows."""
        stream = io.BytesIO(file.read())
        if self._load(stream)[0] != _LEGACY_MAGIC:
            raise ValueError("it does not start as one")
        (_, _), (_, _), (content, storages), (keys, _) = (self._load(stream) for _ in range(4))
        for key in map(str, keys):
            size = int.from_bytes(stream.read(8), "little") * np.dtype(storages[key].code).itemsize
            self._storages[key] = stream.read(size)
        return content

    def _load(self, stream: io.BytesIO) -> tuple[Any, dict[str, _Storage]]:
        start, length = stream.tell(), stream.getbuffer().nbytes
        # The unpickler allocates whatever length or memo size the stream claims.
        for opcode, argument, place in pickletools.genops(stream):
            if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > length:
                raise ValueError("a memo index is out of range")
            self._check_pickle((place or 0) - start)
        size = stream.tell() - start
        self.pickle_size += size
        stream.seek(start)
        unpickler = _Unpickler(self.path, stream.read(size))
        return unpickler.load(), unpickler.storages

    def array(self, value: Any) -> Floats | None:
        """None unless it is a tensor, a NumPy array, a number or a list of plain numbers."""
        if isinstance(value, _Tensor):
            return self._tensor(*value.arguments[:4])
        if isinstance(value, _NumpyArray):
            _, shape, dtype, fortran, data = value.state
            flat = self._numpy_values(dtype, data)
            return None if flat is None else flat.reshape(shape, order="F" if fortran else "C")
        if isinstance(value, _NumpyScalar):
            flat = self._numpy_values(*value.arguments)
            return None if flat is None else flat.reshape(())
        items = value if isinstance(value, list | tuple) else [value]
        if all(isinstance(item, int | float) for item in items):
            self._budget.reserve(len(items))
            return np.array(value, np.float64)
        return None

    def _tensor(self, storage: _Storage, offset: int, shape: Any, strides: Any) -> Floats:
        dtype = _number_type(self._byte_order, storage.code)
        size = math.prod(int(length) for length in shape)
        self._budget.reserve(abs(size))
        if dtype is None or offset < 0 or any(stride < 0 for stride in strides):
            raise ValueError("a tensor is malformed")
        if size == 0:
            return np.empty(shape)
        data, byte_strides = self._storages[storage.key], [n * dtype.itemsize for n in strides]
        # This constructor checks that the view lies within the buffer.
        view = np.ndarray(
            shape, dtype, data, (storage.offset + offset) * dtype.itemsize, byte_strides
        )
        with np.errstate(invalid="ignore"):
            return view.astype(np.float64)

    def _numpy_values(self, described: _Described, data: bytes) -> Floats | None:
        dtype = _number_type(described.state[1], described.arguments[0])
        if dtype is None:
            return None
        self._budget.reserve(len(data) // dtype.itemsize)
        return np.frombuffer(data, dtype).astype(np.float64)

    def _check_pickle(self, size: int) -> None:
        if size > MAX_PICKLE_BYTES:
            raise InputError(self.path, "is over the limit of 512 MB of pickle", "Split the run")


def _number_type(byte_order: str, code: object) -> np.dtype[Any] | None:
    if code not in (*_STORAGE_TYPES.values(), "u2", "u4", "u8"):
        return None
    return np.dtype(f"{'>' if byte_order == '>' else '<'}{code}")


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
        elif isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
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
