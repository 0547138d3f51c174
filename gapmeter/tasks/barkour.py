"""The Barkour agility score of a path, by the rules of its authors' scorer."""

from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.tasks.barkour_course import (
    A_FRAME,
    END,
    END_TABLE,
    JUMP,
    OBSTACLES,
    RIDGE_HEIGHT,
    START,
    Gate,
)

STAY_SECONDS = 5.0
ON_TABLE, _OFF_TABLE = 0.5, 0.55
_STAY_SLACK = 1e-6
_NEAR_GATE, _LONG_STEP = 0.02, 0.04
_TARGET_SPEED, _UNFINISHED_SECONDS = 1.69, 50.0
_PER_SECOND, _PER_OBSTACLE = 0.01, 0.1
_ROWS_AT_ONCE = 50_000
_UNKNOWN = "nothing shows that the board was cleared"


@dataclass(frozen=True, eq=False)
class BasePath:
    """The base's path. `touched` says if the jump board was touched, or is None if unknown."""

    name: str
    time: Floats
    x: Floats
    y: Floats
    touched: bool | None = None
    z: Floats | None = None
    simulated: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ObstacleResult:
    """`passed_at` has the time of each gate that was passed, of `gates` in all."""

    done: bool
    gates: int
    passed_at: tuple[float, ...]
    failure: str | None


@dataclass(frozen=True)
class BarkourScore:
    """score = 1 - time_penalty - obstacle_penalty. Times are seconds from the path's first row.

    Attributes:
        score_if_cleared: The score that an untouched jump board would give, if `touched` is None
            and that would change it.
        touched: Whether the jump board was touched. None, for unknown, earns no jump.
        started_at: When the clock starts. It stops at `arrived_at`, on the end table.
        ended_at: When the stay on that table was complete or broken off, or else the last row.
        excess_seconds: `run_seconds` beyond `allotted_seconds`; a flat 50 if unfinished.
    """

    score: float
    score_if_cleared: float | None
    name: str
    simulated: bool
    finished: bool
    obstacles_done: int
    obstacles: dict[str, ObstacleResult]
    gates_passed: int
    gates: int
    touched: bool | None
    started_at: float
    arrived_at: float | None
    ended_at: float
    run_seconds: float | None
    allotted_seconds: float
    excess_seconds: float
    time_penalty: float
    obstacle_penalty: float
    notes: tuple[str, ...]
    path: BasePath = field(repr=False, compare=False, metadata={"json": False})


def score_path(path: BasePath) -> BarkourScore:
    time = path.time - path.time[0]
    arrival, last, end_failure = _stay(time, path)
    x, y = path.x[: last + 1], path.y[: last + 1]
    rows = {name: _passing_rows(x, y, own.gates) for name, own in OBSTACLES.items()}
    obstacles, if_cleared = {}, None
    for name, own in OBSTACLES.items():
        passed, gates = len(rows[name]), len(own.gates)
        failure = f"gate {passed + 1} of {gates} was not passed" if passed < gates else None
        if name == END:
            failure = end_failure
        elif name == JUMP and path.touched:
            failure = "the board was touched"
        elif name == JUMP and path.touched is None and not failure:
            failure, if_cleared = _UNKNOWN, score_path(replace(path, touched=False)).score
        elif name == A_FRAME and not failure:
            failure = _missed_climb(path, rows[name])
        passed_at = tuple(time[rows[name]].tolist())
        obstacles[name] = ObstacleResult(failure is None, gates, passed_at, failure)
    done = [name for name, own in obstacles.items() if own.done]
    started_at = next(iter(obstacles[START].passed_at), 0.0)
    arrived_at = None if arrival is None else float(time[arrival])
    run_seconds = None if arrived_at is None else arrived_at - started_at
    allotted = sum(OBSTACLES[name].size for name in done) / _TARGET_SPEED
    excess = max((run_seconds or 0.0) - allotted, 0.0) if END in done else _UNFINISHED_SECONDS
    time_penalty = _PER_SECOND * excess
    obstacle_penalty = round(_PER_OBSTACLE * (len(OBSTACLES) - len(done)), 12)
    return BarkourScore(
        score=round(1 - time_penalty - obstacle_penalty, 12),
        score_if_cleared=if_cleared,
        name=path.name,
        simulated=path.simulated,
        finished=END in done,
        obstacles_done=len(done),
        obstacles=obstacles,
        gates_passed=sum(map(len, rows.values())),
        gates=sum(own.gates for own in obstacles.values()),
        touched=path.touched,
        started_at=started_at,
        arrived_at=arrived_at,
        ended_at=float(time[last]),
        run_seconds=run_seconds,
        allotted_seconds=allotted,
        excess_seconds=excess,
        time_penalty=time_penalty,
        obstacle_penalty=obstacle_penalty,
        notes=path.notes,
        path=path,
    )


def _first(flags: Flags) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def _stay(time: Floats, path: BasePath) -> tuple[int | None, int, str | None]:
    """The row of arrival on the end table, the last row that counts, and why the stay failed."""
    middle_x, middle_y = END_TABLE.centre
    away = np.maximum(abs(path.x - middle_x), abs(path.y - middle_y))
    arrival, last = _first(away < ON_TABLE), len(time) - 1
    if arrival is None:
        return None, last, "it was not reached"
    away, stayed = away[arrival:], time[arrival:] - time[arrival]
    is_complete = (away < ON_TABLE) & (stayed >= STAY_SECONDS - _STAY_SLACK)
    end = _first(is_complete | (away > _OFF_TABLE))
    if end is None:
        longest = stayed[away < ON_TABLE][-1]
        return arrival, last, f"the path ends after {longest:.3g} s on it, of {STAY_SECONDS:g}"
    failure = None if is_complete[end] else f"it was left after {stayed[end]:.3g} s"
    return arrival, arrival + end, failure


def _missed_climb(path: BasePath, rows: list[int]) -> str | None:
    """The gates see only x and y. A height that never changes was not measured."""
    if path.z is None or not np.ptp(path.z):
        return None
    top = path.z[rows[0] : rows[-1] + 1].max()
    below = f"the base rose to {top:.2f} m, and the ridge is {RIDGE_HEIGHT:.1f} m high"
    return below if top < RIDGE_HEIGHT / 2 else None


def _passing_rows(x: Floats, y: Floats, gates: tuple[Gate, ...]) -> list[int]:
    """The row at which each gate is passed. Gates count in order, and at most one in a row."""
    rows: list[int] = []
    start = 0
    while start < len(x) and len(rows) < len(gates):
        here = np.arange(start, min(start + _ROWS_AT_ONCE, len(x)))
        before = np.maximum(here - 1, 0)
        hit = _first(_passes(gates[len(rows)], x[before], y[before], x[here], y[here]))
        if hit is None:
            start += len(here)
        else:
            rows.append(start + hit)
            start += hit + 1
    return rows


def _passes(gate: Gate, from_x: Floats, from_y: Floats, x: Floats, y: Floats) -> Flags:
    """A long step must cut the gate, and a short one must end near it."""
    (a_x, a_y), (b_x, b_y) = gate
    span_x, span_y, step_x, step_y = b_x - a_x, b_y - a_y, x - from_x, y - from_y
    cuts = np.sign(span_x * (from_y - a_y) - span_y * (from_x - a_x)) != np.sign(
        span_x * (y - a_y) - span_y * (x - a_x)
    )
    cuts &= np.sign(step_x * (a_y - y) - step_y * (a_x - x)) != np.sign(
        step_x * (b_y - y) - step_y * (b_x - x)
    )
    share = np.clip(((x - a_x) * span_x + (y - a_y) * span_y) / (span_x**2 + span_y**2), 0, 1)
    is_near = (x - a_x - share * span_x) ** 2 + (y - a_y - share * span_y) ** 2 < _NEAR_GATE**2
    return np.where(np.sqrt(step_x**2 + step_y**2) >= _LONG_STEP, cuts, is_near)
