"""Searches for the motion that best determines some parameters, inside the limits.

A motion is a few sections, in each of which every depth along a limb has its own pace, size and
shape. The score is the mean, over the parameters, of the predicted error as a share of a chirp's,
so it needs no common unit and no parameter can be given up for the rest.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.model.limits import Limits
from gapmeter.sysid.choices import Choice, SpaceBuilder
from gapmeter.sysid.excitation import waveforms
from gapmeter.sysid.excitation.shaping import limit_usage, shrunk, within_limits
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.cma import CMA, mirrored
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.space import Space
from gapmeter.sysid.strategies import choose_strategy
from gapmeter.sysid.surrogate import surrogate_for

_POPULATION, _GENERATIONS, _STEP = 16, 60, 0.15
# Pace, size and shape: a creep for friction, long strokes for damping, a shake for inertia.
_START = ((0.3, 0.3, 0.1), (0.75, 0.9, 0.1), (0.95, 0.9, 0.5))
_SECTIONS, _BLEND_SECONDS = len(_START), 0.2
_SHRINKS, _WORST_SCORE = 2, 1e3
# No joint may rest. Where it sticks looks informative, but depends as much on where it started.
_MIN_SIZE = 0.25
# Added to the information, as a share of its own diagonal, so that it can be inverted.
_RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class ExcitationSetup:
    """What every candidate shares. `amplitude` is by joint, and zero for one that holds still."""

    simulation: PlanSimulation
    limits: Limits
    center: Floats
    amplitude: Floats
    top_frequency: float


def design(
    chirp: MotionPlan,
    setup: ExcitationSetup,
    choices: Sequence[Choice],
    seed: int,
    report: OnProgress,
) -> tuple[MotionPlan, dict[str, float]]:
    """The best plan found, which may be the chirp, and each error as a share of the chirp's."""
    evaluator = _Evaluator(chirp, setup, choices)
    start = np.repeat(_START, evaluator.depths.max() + 1)
    optimizer = CMA(np.r_[np.full(_SECTIONS, 0.5), start], _STEP, _POPULATION, seed)
    best, lowest = chirp, 1.0
    for generation in range(_GENERATIONS):
        report(Progress("design", generation / _GENERATIONS, lowest))
        with warnings.catch_warnings(action="ignore"):
            plans = evaluator.nearly_inside([evaluator.plan(asked) for asked in optimizer.ask()])
            scores = [score(shares) for shares in evaluator.shares(plans)]
        optimizer.tell(scores)
        if min(scores) < lowest:
            best, lowest = plans[scores.index(min(scores))], min(scores)
    best = within_limits(best, setup.simulation, setup.limits, setup.center, is_local=True)
    shares = evaluator.shares([best])[0]
    if score(shares) >= 1:
        best, shares = chirp, np.ones_like(shares)
    return best, dict(zip(evaluator.names, shares.tolist(), strict=True))


def score(shares: Floats) -> float:
    """Lower is better. It is capped, as the optimiser cannot rank what is not finite."""
    return float(np.fmin(shares.mean(), _WORST_SCORE))


class _Evaluator:
    def __init__(
        self, chirp: MotionPlan, setup: ExcitationSetup, choices: Sequence[Choice]
    ) -> None:
        self._chirp, self._setup, simulation = chirp, setup, setup.simulation
        joints = simulation.robot.mechanism.joints
        depths: list[int] = []
        for joint in joints:
            depths.append(depths[joint.parent] + 1 if joint.parent >= 0 else 0)
        self.depths = np.array(depths)[chirp.joints]
        with simulation.replayer([chirp]) as replayer:
            self._space = SpaceBuilder(
                replayer, simulation.vectors[0], choices, skip_still=False
            ).space()
            self._timestep = simulation.timestep(replayer)
            self._engine = surrogate_for(replayer, lambda _: None).engine
        moves = np.isin(np.arange(len(joints)), chirp.joints[setup.amplitude > 0])
        parameters = simulation.robot.layout.parameters
        self._free = [
            place
            for place, dimension in enumerate(self._space.dimensions)
            if any(parameters[i].joint < 0 or moves[parameters[i].joint] for i in dimension.indices)
        ]
        if self._free:
            self._free = list(np.compress(np.isfinite(self._deviations([chirp])[0]), self._free))
        if not self._free:
            problem = "none of those parameters has an effect on the joints that move"
            raise InputError(
                option("free"), problem, f"Name others, or move more {option('joints')}"
            )
        self._of_chirp = self._deviations([chirp])[0]
        self.names = [self._space.dimensions[place].name for place in self._free]

    def plan(self, coordinates: Floats) -> MotionPlan:
        """From a length for each section, and by section and depth a pace, a size and a shape."""
        from scipy.ndimage import uniform_filter1d

        unit, setup = mirrored(coordinates), self._setup
        time, top = self._chirp.time, setup.top_frequency
        ends = np.cumsum(unit[:_SECTIONS] + 1e-3)
        section = np.searchsorted(ends[:-1], time / time[-1] * ends[-1])
        by_row = unit[_SECTIONS:].reshape(_SECTIONS, 3, -1)[..., self.depths][section]
        blend = max(round(_BLEND_SECONDS * self._chirp.rate), 1)
        pace, size, shape = uniform_filter1d(by_row, blend, axis=0).swapaxes(0, 1)
        frequency = top * (waveforms.lowest_frequency(top) / top) ** (1 - pace)
        # A triangle of this size would move at the speed limit.
        largest = np.minimum(setup.amplitude, setup.limits.speed / (4 * frequency))
        size = _MIN_SIZE + (1 - _MIN_SIZE) * size
        signal = waveforms.sweep(time, frequency, 2 * shape - 1)
        return self._chirp.with_targets(setup.center + largest * size * signal)

    def nearly_inside(self, plans: list[MotionPlan]) -> list[MotionPlan]:
        """Only the winner is held to the limits exactly, and checked for collisions."""
        setup = self._setup
        for _ in range(_SHRINKS):
            with setup.simulation.replayer(plans) as replayer:
                played = setup.simulation.play_on(
                    self._fast(replayer), plans, self._timestep, collides=False
                )
            limits, center = setup.limits, setup.center
            plans = [
                shrunk(plan, limit_usage(plan, own, limits, center), center, is_local=True)
                for plan, own in zip(plans, played, strict=True)
            ]
        return plans

    def shares(self, plans: Sequence[MotionPlan]) -> Floats:
        shares: Floats = self._deviations(plans) / self._of_chirp
        return shares

    def _deviations(self, plans: Sequence[MotionPlan]) -> Floats:
        with self._setup.simulation.replayer(plans) as replayer:
            each = fisher_information(self._fast(replayer), self._space, self._free, self._timestep)
        return np.array([standard_errors(information) for information in each])

    def _fast(self, replayer: Replayer) -> Replayer:
        return replayer.in_engine(self._engine)


def fisher_information(
    replayer: Replayer, space: Space, free: Sequence[int], timestep: float
) -> list[Floats]:
    """JᵀJ for each run, where J is the Jacobian of its positions per whole range."""
    residual = TrajectoryResidual(replayer, replayer.segments, timestep)
    objective = Objective(residual, space, choose_strategy(replayer).difference_step)
    each = (FiniteDifferences(objective.on([part]), free) for part in replayer.segments)
    return [differences.normal_equations(space.start).hessian.sum(axis=0) for differences in each]


def standard_errors(information: Floats) -> Floats:
    """Each parameter's standard error under unit white noise; infinite if it has no effect."""
    scale = np.sqrt(information.diagonal())
    felt, spread = scale > 0, np.full(len(scale), np.inf)
    balanced = information[np.ix_(felt, felt)] / np.outer(scale[felt], scale[felt])
    inverse = np.linalg.inv(balanced + _RIDGE * np.eye(len(balanced)))
    spread[felt] = np.sqrt(inverse.diagonal()) / scale[felt]
    return spread
