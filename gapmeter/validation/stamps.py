"""What the time stamps alone show: a wrong unit, jittering or counted steps, and holes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import count, listing
from gapmeter.playback.aligned_run import MAX_PERIOD
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.importing.clock import TRUE_RATE
from gapmeter.recordings.recording import MEASURED, Recording, split_channel
from gapmeter.recordings.steps import HOLE_STEPS, usual_step
from gapmeter.validation.series import Clock
from gapmeter.validation.views import MIN_ROWS, RunView, channels_of

# In usual steps between rows.
_JITTER_STEPS = 0.1
_MIN_PERIOD = 2e-5


def wrong_time_unit(run: RunView) -> Finding | None:
    if not run.joints:
        return None
    period = run.joints[0].clock("position").step
    if _MIN_PERIOD <= period <= MAX_PERIOD:
        return None
    return Finding(
        "clock",
        channels_of(run.joints, "position"),
        f"its rows are {period:.3g} s apart, so time is probably not in seconds",
        'Give the unit, as `time [ms]` in the header or `time = { unit = "ms" }` under [log] in '
        f"robot.toml; if it counts frames, {TRUE_RATE}",
        stops=True,
    )


def stamp_findings(run: RunView) -> Iterator[Finding]:
    end = max((float(channel.time[-1]) for channel in run.channels.values()), default=0.0)
    by_clock: dict[Clock, tuple[str, ...]] = defaultdict(tuple)
    for name, channel in run.channels.items():
        by_clock[run.clock(channel.time)] += (name,)
    jittery: list[tuple[float, str, tuple[str, ...]]] = []
    for clock, names in by_clock.items():
        if len(time := clock.time) < MIN_ROWS:
            continue
        is_measured = any(split_channel(name)[1] in MEASURED for name in names)
        period, steps = clock.step, np.diff(time)
        yield from _holes(time - run.origin, period, end - run.origin, names, is_measured)
        if not is_measured:  # Commands may well be sent only when they change.
            continue
        jitter = np.where(steps > HOLE_STEPS * period, 0, np.abs(steps - period))
        if np.mean(jitter > _JITTER_STEPS * period) > 0.25:
            text = f"the step of {1e3 * period:.3g} ms jitters by up to {1e3 * jitter.max():.2g} ms"
            jittery.append((jitter.max(), f"{text} (row {jitter.argmax() + 1})", names))
    if jittery:  # Empty cells give each column a clock of its own, so only the worst is quoted.
        yield Finding(
            "clock",
            tuple(name for *_, names in jittery for name in names),
            max(jittery)[1],
            "The real stamps are used; if they are times of receipt, log the sender's instead",
        )


def even_stamp_notes(recording: Recording) -> list[str]:
    """No fault, but with no velocities nothing in the log can show that their rate is true."""
    logged = [(split_channel(name)[1], item) for name, item in recording.channels.items()]
    has_speeds = any(kind == "velocity" and item.values.any() for kind, item in logged)
    if recording.simulated or has_speeds:
        return []
    time = next((item.time for kind, item in logged if kind == "position"), np.empty(0))
    if len(time) < MIN_ROWS or not _is_even(time):
        return []
    return [
        f"the stamps are perfectly even at {1 / usual_step(time):.4g} Hz, so they may be counted "
        f"and not measured. If the loop ran at another speed, {TRUE_RATE}"
    ]


def _holes(
    time: Floats, period: float, end: float, names: tuple[str, ...], is_measured: bool
) -> Iterator[Finding]:
    steps = np.diff(time)
    rows = np.flatnonzero(steps > HOLE_STEPS * period)
    holes = [f"{steps[row]:.3g} s before row {row + 1}, at {time[row + 1]:.4g} s" for row in rows]
    if is_measured and end - time[-1] > max(HOLE_STEPS * period, 0.02 * end):
        holes.append(f"the last {end - time[-1]:.3g} s")
    if holes:
        treatment = "nothing is scored inside" if is_measured else "the last command holds"
        yield Finding(
            "dropout",
            names,
            f"{count(len(holes), 'hole')} in time ({listing(holes, 3).replace('s, ', 's; ')}): "
            + treatment,
            "Where a moving command jumps across one, the replay starts again after it",
        )


def _is_even(time: Floats) -> bool:
    """To within the rounding of 32-bit floats or of microseconds."""
    line = np.linspace(time[0], time[-1], len(time))
    return bool(np.abs(time - line).max() <= max(1.1e-6, 2e-7 * (time[-1] - time[0])))
