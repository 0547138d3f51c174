"""Short windows of the runs, replayed under candidate values of the varied conditions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.features.preflight.posterior import Posterior, infer
from gapmeter.features.widen.store import TrainedFlow
from gapmeter.playback.deviation import deviations
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.rollout.box import Box
from gapmeter.rollout.conditions import fixed, is_replayable
from gapmeter.rollout.sampling import Randomizer
from gapmeter.simulators.link_inertia import CENTER
from gapmeter.simulators.parameters.layout import ParameterLayout
from gapmeter.simulators.parameters.sticking import CONVERGED_SOLVER

MIN_WINDOWS, MAX_WINDOWS, MIN_ROWS = 8, 300, 3
_MAX_ROWS = 25
# The weighted error that stands for a replay that diverged.
_DIVERGED = 10.0
# A sensor's noise enters at the row, and through the window's start position and velocity.
_NOISE_ENTERS = 3
# The nuisance parameters' deviations, as shares of their values and the base's radius of gyration.
_JOINT_KINDS, _SHARE, _CENTER_SHARE = ("friction", "damping", "armature"), 0.15, 0.1


class Likelihood:
    """Points are in the unit cube of `box`, which has only the conditions that a replay shows."""

    def __init__(self, replayer: Replayer, trained: TrainedFlow) -> None:
        self._replayer, layout, held = replayer, replayer.layout, trained.held
        if set(held.joints) != set(replayer.mechanism.joint_names):
            problem = f"has other joints than the flow's robot ({listing(held.joints)})"
            raise InputError(replayer.robot.source, problem, "Name the robot that it was made for")
        self.replayed = np.array([self._shows(name) for name in trained.box.names])
        if not self.replayed.any():
            problem = f"a replay of these runs shows none of {listing(trained.box.names)}"
            cure = "Vary a parameter or the latency, or record the robot on the ground"
            raise InputError(option("flow"), problem, cure)
        names = tuple(name for name in trained.box.names if self._shows(name))
        self.box = Box(names, trained.box.low[self.replayed], trained.box.high[self.replayed])
        loads = {name: fixed(load) for name, load in held.loads.items() if self._shows(name)}
        stated = {n: v for n, v in held.parameters.values.items() if n in layout.index}
        nominal = layout.resolve(replace(held.parameters, values=stated))
        # A solver that a training file cuts short adds noise, which no real robot has.
        for name, iterations in CONVERGED_SOLVER.items():
            nominal[layout.index[name]] = max(nominal[layout.index[name]], iterations)
        self._randomizer = Randomizer(layout, nominal, loads, 0)
        corners = self._vectors(np.array([np.zeros(len(names)), np.ones(len(names))]))
        self._nuisance_steps = _nuisance_steps(layout, corners[0], corners[0] != corners[1])
        self._timestep = min(
            choose_timestep(replayer, corner, held.parameters.timestep)[0] for corner in corners
        )
        usable = self._usable(float(corners[:, layout.of_kind["delay"]].max(initial=0)))
        kept = np.linspace(0, len(usable) - 1, min(len(usable), MAX_WINDOWS)).round()
        self.windows, self.left_out = [usable[int(n)] for n in kept], len(usable) - len(kept)
        self._stride = max(min(len(window.rows) for window in self.windows) // _MAX_ROWS, 1)
        self._starts = np.cumsum([0, *(len(w.rows[:: self._stride]) for w in self.windows[:-1])])

    def posterior(self, random: np.random.Generator, report: Callable[[float], None]) -> Posterior:
        def errors(points: Floats) -> Floats:
            return self._errors(self._vectors(points))

        def nuisance_errors(point: Floats) -> Floats:
            vectors = self._vectors(point[None]) + self._nuisance_steps
            return self._errors(vectors) if len(vectors) else errors(point[None])

        return infer(errors, len(self.box.names), self._starts, random, report, nuisance_errors)

    def _errors(self, vectors: Floats) -> Floats:
        errors = self._replayer.errors(vectors, self.windows, self._timestep, self._stride)
        return np.nan_to_num(errors, nan=_DIVERGED).clip(-_DIVERGED, _DIVERGED).astype(float)

    def misfit(self, errors: Floats) -> tuple[float, str]:
        """The worst column's error beyond noise, relative to its motion, and that column's name."""
        parts = np.split(errors, self._starts[1:], axis=1)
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
        trials = (self.box.trial(0, row) for row in self.box.values_at(points))
        return np.array([self._randomizer.draw(trial).vector for trial in trials])

    def _usable(self, delay: float) -> list[Segment]:
        """Skip windows within the longest delay, where commands from before the log still act."""
        windows = self._replayer.segments
        usable = [w for w in windows if w.start >= delay and len(w.rows) >= MIN_ROWS]
        if len(usable) < MIN_WINDOWS:
            raise InputError(
                listing(run.recording.name for run in self._replayer.runs),
                f"{count(len(usable), 'window')} of {MIN_ROWS} rows or more are too few",
                f"Record enough for {MIN_WINDOWS} after the longest delay, or give a "
                f"{'longer' if len(windows) > 2 * MIN_WINDOWS else 'shorter'} {option('window')}",
            )
        return usable


def _nuisance_steps(layout: ParameterLayout, nominal: Floats, is_varied: Flags) -> Floats:
    """One standard deviation along each nuisance direction, as (directions, parameters).

    These are differences between robot and model that the flow does not vary. Each would pass for
    a change in the condition that acts most like it, so the posterior is widened by that much.
    They are not inferred, since a short run's noise would mislead them and the conditions.
    """
    directions = np.zeros((len(_JOINT_KINDS) + len(CENTER), len(nominal)))
    for direction, kind in zip(directions, _JOINT_KINDS, strict=False):
        direction[layout.of_kind[kind]] = _SHARE * nominal[layout.of_kind[kind]]
    if (base := layout.mechanism.bodies.get("base")) is not None:
        inertial = layout.mechanism.links[base].inertial
        radius = np.sqrt(np.trace(inertial.inertia) / 2 / (inertial.mass or np.inf))
        for direction, kind in zip(directions[len(_JOINT_KINDS) :], CENTER, strict=True):
            direction[layout.of_kind[kind][base]] = _CENTER_SHARE * radius
    directions[:, is_varied] = 0
    return directions[directions.any(axis=1)]
