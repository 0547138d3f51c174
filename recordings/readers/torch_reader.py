"""Reads tensors from a `torch.save` archive, without torch and without running code.

Every name that the pickle may ask for is answered by a stand-in from this file, which only
describes an array. Nothing that the file names is ever imported or called.
"""

import io
import math
import pickle
import pickletools
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.files import MEGABYTE, check_readable
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import MAX_VALUES

MAX_PICKLE_BYTES = 512 * MEGABYTE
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
_SAVE_AGAIN = "Save a dict of plain tensors with torch.save, or export a CSV"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def read_torch(path: Path, request: Request) -> list[Table]:
    check_readable(path, 8 * MAX_VALUES)
    try:
        with zipfile.ZipFile(path) as file:
            archive = _Archive(path, file)
            entries = _Unpickler(path, archive.pickle_bytes()).load()
            if isinstance(entries, _Tensor | _NumpyArray):
                entries = {"array": entries}
            if not isinstance(entries, dict):
                raise InputError(path, "holds no dict of named tensors", _SAVE_AGAIN)
            arrays = {key: archive.array(value) for key, value in entries.items()}
    except _DAMAGE as error:
        raise InputError(
            path, f"not a whole torch.save archive ({error})", "Copy or save it again"
        ) from None
    return [
        Table(
            path, {str(key): _unbatched(item) for key, item in arrays.items() if item is not None}
        )
    ]


def _unbatched(array: Floats) -> Floats:
    """A batch of one run, as training code saves it."""
    return array[0] if array.ndim == 3 and len(array) == 1 else array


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
    pass


@dataclass(frozen=True)
class _Storage:
    code: str
    key: str


class _Unpickler(pickle.Unpickler):
    def __init__(self, path: Path, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self.path = path
        # The unpickler allocates whatever length or memo size the stream claims.
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(data):
                raise ValueError("a memo index is out of range")

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        stand_ins = {
            "torch._utils._rebuild_tensor_v2": _Tensor,
            "collections.OrderedDict": _Dict,
            "numpy.core.multiarray._reconstruct": _NumpyArray,
            "numpy.core.multiarray.scalar": _NumpyScalar,
            "numpy.ndarray": _Described,
            "numpy.dtype": _Described,
            "_codecs.encode": lambda text, _: text.encode("latin-1"),
        }
        full_name = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if full_name not in stand_ins:
            raise InputError(
                self.path, f"would need to run {full_name} to load, which is refused", _SAVE_AGAIN
            )
        return stand_ins[full_name]

    def persistent_load(self, reference: Any) -> _Storage:
        _, code, key, _, _ = reference
        return _Storage(code, str(key))


class _Archive:
    """Builds described arrays from the archive's bytes, within one budget of numbers."""

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self.path = path
        self.file = file
        self.values_left = MAX_VALUES
        pickles = [name for name in file.namelist() if name.endswith("/data.pkl")]
        if not pickles:
            raise ValueError("it has no data.pkl")
        self.folder = pickles[0].removesuffix("data.pkl")
        self._check_size(sum(item.file_size for item in file.infolist()) <= 8 * MAX_VALUES)
        stated = f"{self.folder}byteorder" in file.namelist()
        self.byte_order = ">" if stated and file.read(f"{self.folder}byteorder") == b"big" else "<"

    def pickle_bytes(self) -> bytes:
        member = self.file.getinfo(f"{self.folder}data.pkl")
        self._check_size(member.file_size <= MAX_PICKLE_BYTES)
        return self.file.read(member)

    def array(self, value: Any) -> Floats | None:
        """None for an entry that is not numeric."""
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
            self._spend(len(items))
            return np.array(value, np.float64)
        return None

    def _tensor(self, storage: _Storage, offset: int, shape: Any, strides: Any) -> Floats:
        dtype = _number_type(self.byte_order, storage.code)
        size = math.prod(int(length) for length in shape)
        self._spend(size)
        data = self.file.read(f"{self.folder}data/{storage.key}")
        if dtype is None or offset < 0 or any(stride < 0 for stride in strides):
            raise ValueError("a tensor is malformed")
        if size == 0:
            return np.empty(shape)
        byte_strides = [stride * dtype.itemsize for stride in strides]
        # This constructor checks that the view lies within the buffer.
        view = np.ndarray(shape, dtype, data, offset * dtype.itemsize, byte_strides)
        with np.errstate(invalid="ignore"):
            return view.astype(np.float64)

    def _numpy_values(self, described: _Described, data: bytes) -> Floats | None:
        dtype = _number_type(described.state[1], described.arguments[0])
        if dtype is None:
            return None
        self._spend(len(data) // dtype.itemsize)
        return np.frombuffer(data, dtype).astype(np.float64)

    def _spend(self, values: int) -> None:
        self.values_left -= abs(values)
        self._check_size(self.values_left >= 0)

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
