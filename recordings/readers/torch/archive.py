"""Opens a `torch.save` file, zipped or in the legacy format, without torch or running code.

Every name that the pickle may ask for is answered by a stand-in from this file, which only
describes an array. Nothing that the file names is ever imported or called.
"""

import io
import math
import pickle
import pickletools
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE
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
        self.path, self._values_left = path, MAX_VALUES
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
            self._check_size(sum(item.file_size for item in file.infolist()) <= 8 * MAX_VALUES)
            self._check_size(file.getinfo(pickles[0]).file_size <= MAX_PICKLE_BYTES)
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
            self._check_size((place or 0) - start <= MAX_PICKLE_BYTES)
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
            self._count_values(len(items))
            return np.array(value, np.float64)
        return None

    def _tensor(self, storage: _Storage, offset: int, shape: Any, strides: Any) -> Floats:
        dtype = _number_type(self._byte_order, storage.code)
        size = math.prod(int(length) for length in shape)
        self._count_values(size)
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
        self._count_values(len(data) // dtype.itemsize)
        return np.frombuffer(data, dtype).astype(np.float64)

    def _count_values(self, values: int) -> None:
        self._values_left -= abs(values)
        self._check_size(self._values_left >= 0)

    def _check_size(self, within_limit: bool) -> None:
        if not within_limit:
            raise InputError(
                self.path,
                f"unpacks to over the limit of {MAX_VALUES:,} numbers or 512 MB of pickle",
                "Split the run",
            )


def _number_type(byte_order: str, code: object) -> np.dtype[Any] | None:
    if code not in (*_STORAGE_TYPES.values(), "u2", "u4", "u8"):
        return None
    return np.dtype(f"{'>' if byte_order == '>' else '<'}{code}")
