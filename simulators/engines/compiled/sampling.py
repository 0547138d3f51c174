"""The loop that compares simulated positions with measured ones, at the measurements' times."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.engines.compiled.simd import REGISTER_BYTES, like
from gapmeter.simulators.engines.compiled.tables import Table, rows


class Samples(NamedTuple):
    """Row i was measured `share[i]` of the way from step `below[i]` to the next.

    Attributes:
        measured: (rows, joints), and NaN where there is nothing to compare with.
        weights: By joint.
    """

    below: Ints
    share: Floats
    measured: Floats
    weights: Floats


def make_error_kernel(sources: str) -> Callable[..., None]:
    """The function to compile, whose cache is keyed like that of `make_step_kernel`."""

    def compare(
        positions: Table, first: int, joints: Ints, samples: Samples, condensed: bool, out: Floats
    ) -> None:
        """Fills (lanes, joints, rows) for the lanes from `first` on. Link i is on `joints[i]`."""
        assert sources
        (lanes, links, kept), width = out.shape, REGISTER_BYTES // out.itemsize
        below, share, measured, weights = samples
        table = np.empty(links * kept, positions.dtype)
        errors, numbers = rows(table), table.view(out.dtype)
        for block in range(first // width, (first + lanes - 1) // width + 1):
            path, offset = rows(positions[block]), block * width - first
            if condensed:
                numbers[:] = 0
            for row in range(len(below)):
                step, fraction = below[row] * links, like(path[0].position, share[row])
                for link in range(links):
                    joint, earlier = np.uintp(joints[link]), path[step + link].position
                    real, rise = measured[row, joint], path[step + links + link].position - earlier
                    error = (earlier - real + fraction * rise) * weights[joint]
                    error = like(error, 0) if np.isnan(real) else error
                    if condensed:
                        errors[link].position += error * error
                    else:
                        errors[link * kept + row].position = error
            for link in range(links):
                if condensed:
                    errors[link].position = np.sqrt(errors[link].position)
                for lane in range(max(offset, 0), min(offset + width, lanes)):
                    own, start = out[lane, joints[link]], link * kept * width + lane - offset
                    for row in range(kept):
                        own[row] = numbers[np.uintp(start + row * width)]

    return compare
