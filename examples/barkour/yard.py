"""The training ground: a row of stations, each with one obstacle that lies across x = 0."""

import math
from pathlib import Path

import numpy as np

TABLE_HEIGHTS = (0.04, 0.07, 0.1, 0.115)
SLOPES = tuple(np.radians([10, 16, 21, 25, 28, 30, 32]))
BOARD_LENGTHS = tuple(np.linspace(0.15, 0.5, 8))
RAMP_RUN, SPACING = 1.75, 8.0
_POLES = (-1.3, -0.1), (-0.5, 0.1), (0.2, -0.1), (0.8, 0.1), (1.3, -0.1)
_HALF_WIDTH, _SUNK = 1.0, 0.1


def tables_and_poles() -> list[str]:
    """A station for each table, and a last one with poles."""
    tables = [_slab("table", station, 1.0, top) for station, top in enumerate(TABLE_HEIGHTS)]
    middle = SPACING * len(tables)
    poles = [f'type="capsule" size="0.02 0.5" pos="{x} {middle + y} 0.5"' for x, y in _POLES]
    return tables + poles


def a_frames() -> list[str]:
    return [_ramp(station, slope, rise) for station, slope in enumerate(SLOPES) for rise in (1, -1)]


def boards() -> list[str]:
    return [_slab("board", station, length, 0.001) for station, length in enumerate(BOARD_LENGTHS)]


def write_yard(path: Path, geoms: list[str]) -> None:
    shapes = "".join(f"<geom {geom}/>" for geom in ['type="plane" size="0 0 1"', *geoms])
    path.write_text(f'<mujoco><compiler angle="radian"/><worldbody>{shapes}</worldbody></mujoco>')


def _slab(name: str, station: int, length: float, top: float) -> str:
    return (
        f'name="{name}{station}" type="box" size="{length / 2} {_HALF_WIDTH} {_SUNK}" '
        f'pos="0 {SPACING * station} {top - _SUNK}"'
    )


def _ramp(station: int, slope: float, rise: int) -> str:
    half_depth, cosine, sine = 0.1, math.cos(slope), math.sin(slope)
    x, z = RAMP_RUN / 2 - half_depth * sine, RAMP_RUN / 2 * math.tan(slope) - half_depth * cosine
    return (
        f'type="box" size="{RAMP_RUN / 2 / cosine} {_HALF_WIDTH} {half_depth}" '
        f'pos="{-rise * x} {SPACING * station} {z}" euler="0 {-rise * slope} 0"'
    )
