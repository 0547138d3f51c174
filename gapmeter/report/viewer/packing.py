"""Packs arrays of numbers into one compressed text, which `unpacking.js` reads."""

import base64
import zlib

import numpy as np
from numpy.typing import ArrayLike


class Packer:
    """An array is rounded to whole steps, and stored as their changes. Step 0 stands for NaN."""

    def __init__(self) -> None:
        self._places: dict[tuple[bytes, float, float], int] = {}

    def add(self, numbers: ArrayLike, bits: int | None) -> int:
        """Returns the array's place. Its range gets `bits`; with None, the numbers are whole."""
        values = np.asarray(numbers, float).ravel()
        is_known = np.isfinite(values)
        known = values[is_known] if is_known.any() else np.zeros(1)
        low = float(known.min())
        step = (float(np.ptp(known)) / 2**bits if bits else 0) or 1.0
        steps = np.where(is_known, np.rint((values - low) / step) + 1, 0).astype(np.int32)
        changes = np.diff(steps, prepend=np.int32(0))
        folded = ((changes << 1) ^ (changes >> 31)).astype("<i4")  # The sign is the lowest bit.
        planes = folded.view(np.uint8).reshape(-1, 4).T  # The high bytes are nearly all zero.
        return self._places.setdefault((planes.tobytes(), low, step), len(self._places))

    def packed(self) -> dict[str, object]:
        data = zlib.compress(b"".join(planes for planes, _, _ in self._places))
        arrays = [(len(planes) // 4, low, step) for planes, low, step in self._places]
        return {"arrays": arrays, "bytes": base64.b64encode(data).decode()}
