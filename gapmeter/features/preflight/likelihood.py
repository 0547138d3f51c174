"""Short windows of the runs, replayed under candidate values of the varied conditions."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.features.preflight.nuisance import leeway
from gapmeter.features.widen.box import Box
from gapmeter.features.widen.policy_study import is_replayable, trial_at
from gapmeter.features.widen.store import Learnt
from gapmeter.playback.deviation import deviations
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.rollout.conditions import fixed
from gapmeter.rollout.sampling import Randomizer

MIN_WINDOWS, MAX_WINDOWS, MIN_ROWS = 8, 300, 3
_MAX_ROWS = 25
# The weighted error that stands for a replay that diverged.
_DIVERGED = 10.0
# A sensor's noise enters at the row, and through the window's start position and velocity.
_NOISE_ENTERS = 3


class Evidence:
    """Points are in the unit cube of `box`, which has only the conditions that a replay shows.

    Attributes:
        starts: Each window's first row among the errors.
    """

    def __init__(self, replayer: Replayer, learnt: Learnt) -> None:
        self._replayer, layout, setting = replayer, replayer.layout, learnt.setting
        if set(setting.joints) != set(replayer.mechanism.joint_names):
            problem = f"has other joints than the flow's robot ({listing(setting.joints)})"
            raise InputError(replayer.robot.source, problem, "Name the robot that it was made for")
        self.replayed = np.array([self._shows(name) for name in learnt.box.names])
        if not self.replayed.any():
            problem = f"a replay of these runs shows none of {listing(learnt.box.names)}"
            cure = "Vary a parameter or the latency, or record the robot on the ground"
            raise InputError("--flow", problem, cure)
        names = tuple(name for name in learnt.box.names if self._shows(name))
        self.box = Box(names, learnt.box.low[self.replayed], learnt.box.high[self.replayed])
        loads = {name: fixed(load) for name, load in setting.loads.items() if self._shows(name)}
        stated = {n: v for n, v in setting.parameters.values.items() if n in layout.index}
        self._dealer = Randomizer(layout, replace(setting.parameters, values=stated), loads, 0)
        corners = self._vectors(np.array([np.zeros(len(names)), np.ones(len(names))]))
        self._leeway = leeway(layout, corners[0], corners[0] != corners[1])
        self._timestep = min(
            choose_timestep(replayer, corner, setting.parameters.timestep)[0] for corner in corners
        )
        usable = self._usable(float(corners[:, layout.of_kind["delay"]].max(initial=0)))
        kept = np.linspace(0, len(usable) - 1, min(len(usable), MAX_WINDOWS)).round()
        self.windows, self.left_out = [usable[int(n)] for n in kept], len(usable) - len(kept)
        self._stride = max(min(len(window.rows) for window in self.windows) // _MAX_ROWS, 1)
        self.starts = np.cumsum([0, *(len(w.rows[:: self._stride]) for w in self.windows[:-1])])

    def errors(self, points: Floats) -> Floats:
        """(points, columns, rows)."""
        return self._errors(self._vectors(points))

    def errors_astray(self, point: Floats) -> Floats:
        """(ways, columns, rows) at one point, with the model off in each way of its leeway."""
        vectors = self._vectors(point[None]) + self._leeway
        return self._errors(vectors) if len(vectors) else self.errors(point[None])

    def _errors(self, vectors: Floats) -> Floats:
        errors = self._replayer.errors(vectors, self.windows, self._timestep, self._stride)
        return np.nan_to_num(errors, nan=_DIVERGED).clip(-_DIVERGED, _DIVERGED).astype(float)

    def misfit(self, errors: Floats) -> tuple[float, str]:
        """The worst column's error beyond noise, over how far it or the average column moves."""
        parts = np.split(errors, self.starts[1:], axis=1)
        # What is left of an error after two differences is white, with six times its variance.
        noise = (np.hstack([np.diff(part, 2) for part in parts]) ** 2).mean(axis=1) / 6
        excess = np.maximum((errors**2).mean(axis=1) - _NOISE_ENTERS * noise, 0)
        motion = (np.vstack([self._motion(window) for window in self.windows]) ** 2).mean(axis=0)
        usual = motion[motion > 0].mean() if motion.any() else 0
        shares = np.sqrt(excess / np.maximum(motion, max(usual, 1e-12)))
        mechanism = self._replayer.mechanism
        columns = [*mechanism.joint_names, *(body for body in mechanism.bodies for _ in range(6))]
        return float(shares.max()), columns[int(shares.argmax())]

    def _motion(self, window: Segment) -> Floats:
        rows = slice(window.rows.start, window.rows.stop)
        still = (np.repeat(at[None], len(window.rows), 0) for at in (window.position, window.pose))
        moved = deviations(self._replayer.runs[window.run].track, rows, *still)
        return np.asarray(np.nan_to_num(moved) * self._replayer.weights)

    def _shows(self, name: str) -> bool:
        mechanism = self._replayer.mechanism
        if name.startswith("contact."):
            return bool(mechanism.shapes)
        return "base" in mechanism.bodies if name == "payload" else is_replayable(name)

    def _vectors(self, points: Floats) -> Floats:
        trials = (trial_at(0, self.box.names, row) for row in self.box.values_at(points))
        return np.array([self._dealer.draw(trial).vector for trial in trials])

    def _usable(self, delay: float) -> list[Segment]:
        """Until the longest delay has passed, commands from before the log may still act."""
        windows = self._replayer.segments
        usable = [w for w in windows if w.start >= delay and len(w.rows) >= MIN_ROWS]
        if len(usable) < MIN_WINDOWS:
            raise InputError(
                listing(run.recording.name for run in self._replayer.runs),
                f"{count(len(usable), 'window')} of {MIN_ROWS} rows or more are too few",
                f"Record enough for {MIN_WINDOWS} after the longest delay, or give a "
                f"{'longer' if len(windows) > 2 * MIN_WINDOWS else 'shorter'} --window",
            )
        return usable
