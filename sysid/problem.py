"""What is to be fitted, and the estimate that each stage of a fit hands to the next."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import OnProgress
from gapmeter.playback.losses import Loss
from gapmeter.playback.options import BOTH, POSITION, TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import choose_timestep
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint
from gapmeter.sysid.choices import SpaceBuilder
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.least_squares import Iterate
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.residuals.residual import Residual
from gapmeter.sysid.residuals.torque_errors import TorqueErrors
from gapmeter.sysid.residuals.torques import CombinedResidual, TorqueResidual
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual, fingerprint, stable_timestep
from gapmeter.sysid.results import TermTrial, Uncertainty
from gapmeter.sysid.scales import MIN_TRAVEL
from gapmeter.sysid.space import Dimension, Space
from gapmeter.sysid.surrogate import surrogate_for

if TYPE_CHECKING:
    from gapmeter.sysid.contact.linearization import Linearization
    from gapmeter.sysid.selection.terms import Term
    from gapmeter.sysid.strategies import Strategy

# A robust loss turns linear at this many median errors.
_ROBUST_SCALE = 2.0
# A candidate loses if it needs this many times the start's steps: it has shed all its inertia.
_MAX_SLOWDOWN = 20


@dataclass(frozen=True, eq=False)
class Estimate:
    """The best point so far in a search space, and what the stages have found out about it.

    Attributes:
        insensitive: The dimensions that change nothing in these runs. No stage moves them.
        is_screened: False if the budget could not pay for finding those.
        halvings: How often model selection has halved the time step that stability asks for.
        engines: Those that have searched, the latest last.
        terms: The further terms that were tried. `plain_terms` are those that it began with.
        is_cut_short: Whether the budget ended model selection early.
        held: The dimensions that selection left at the start's values, each with its interval.
        left_out: The values that the runs would allow the further terms that were not kept.
        shifts: By term that was kept, how far the other dimensions would move without it.
        step_errors: How far the integrator's error may have moved each dimension.
        solution: Where the local optimiser ended, so that the intervals can reuse its Jacobian.
        slopes: Under contact, the latest that were taken.
    """

    space: Space
    point: Floats
    insensitive: tuple[int, ...] = ()
    is_screened: bool = False
    timestep: float = math.nan
    halvings: int = 0
    engines: tuple[str, ...] = ()
    terms: tuple[TermTrial, ...] = ()
    plain_terms: tuple[TermTrial, ...] = ()
    is_cut_short: bool = False
    held: Mapping[Dimension, tuple[float, float] | None] = field(default_factory=dict)
    left_out: Mapping[Dimension, tuple[float, float]] = field(default_factory=dict)
    shifts: Mapping["Term", Mapping[Dimension, float]] = field(default_factory=dict)
    step_errors: Mapping[Dimension, float] = field(default_factory=dict)
    solution: Iterate | None = None
    uncertainty: Uncertainty | None = None
    slopes: "Linearization | None" = None

    @property
    def active(self) -> list[int]:
        return [index for index in range(len(self.space)) if index not in self.insensitive]

    @property
    def vector(self) -> Floats:
        return self.space.vector(self.point)

    def at(self, point: Floats) -> Self:
        """Without what held only at the old point."""
        return replace(self, point=point, solution=None, uncertainty=None)


@dataclass
class Balance:
    """What a torque's error is multiplied by, to count beside a position's."""

    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class FitProblem:
    """One set of runs, what may be changed to match them, and what the search may spend.

    Attributes:
        replayer: The runs to fit on, in the engine that the user named.
        space: The parameters that are free at the start. `builder` can add further ones.
        selects_terms: Whether further terms are tried.
        stand_in: What `residual` gives in place of replays, if anything.
    """

    replayer: Replayer
    start: Parameters
    options: FitOptions
    strategy: "Strategy"
    builder: SpaceBuilder
    space: Space
    selects_terms: bool
    budget: Budget
    report: OnProgress
    checkpoint: Checkpoint | None = None
    balance: Balance = field(default_factory=Balance)
    stand_in: Residual | None = None

    @property
    def signal(self) -> str:
        return self.replayer.options.signal or POSITION

    @property
    def loss(self) -> str:
        """A foot that slips or a body that tips is an outlier, which would dominate an RMSE."""
        is_smooth = self.replayer.scored.any() and not self.replayer.has_contact
        return self.options.loss or ("rmse" if is_smooth else "robust")

    @cached_property
    def searcher(self) -> Replayer:
        """The runs in the engine that searches: a faster surrogate if one is allowed and pays."""
        if self.options.compiled and self.signal != TORQUE:
            return surrogate_for(self.replayer, self.report)
        return self.replayer

    @cached_property
    def motion(self) -> float:
        """The RMS distance of the scored signals from their means; a radian if there are none."""
        if self.signal == TORQUE:
            return self._torque_errors.spread
        spreads = [
            np.nanvar(run.track.position[:, run.scored], axis=0).mean()
            for run in self.replayer.runs
            if run.scored.any()
        ]
        return max(float(np.sqrt(np.mean(spreads or [1]))), MIN_TRAVEL)

    def on(self, replayer: Replayer, start: Parameters) -> Self:
        """The same request on other runs or from another start. It shares this one's budget."""
        builder = SpaceBuilder(replayer, replayer.layout.resolve(start), self.options.choices)
        return replace(self, replayer=replayer, start=start, builder=builder, space=builder.space())

    def begun(self, baseline_error: float | None) -> Self:
        """With the clock of its budget started now, and its checkpoint opened."""
        options, path = self.options, self.options.checkpoint
        checkpoint = None if path is None else Checkpoint(path, options.resume, baseline_error)
        return replace(self, budget=options.new_budget(), checkpoint=checkpoint)

    def under(self, stand_in: Residual) -> Self:
        """That costs nothing to evaluate, so it has no budget and no checkpoint."""
        return replace(self, stand_in=stand_in, budget=Budget(), checkpoint=None)

    def without_surrogate(self) -> Self:
        return replace(self, options=replace(self.options, compiled=False))

    def timestep(self, vector: Floats, halvings: int = 0) -> float:
        return choose_timestep(self.searcher, vector, self.start.timestep)[0] * 0.5**halvings

    def residual(self, timestep: float) -> Residual:
        """On all the runs, in the engine that searches."""
        return self.stand_in or self._with_torques(self.trajectories(timestep))

    def reference(self, timestep: float) -> Residual:
        """On all the runs, in the engine that the user named."""
        named = self.replayer
        return self._with_torques(
            TrajectoryResidual(named, named.segments, timestep, fingerprint=self._fingerprint)
        )

    def trajectories(self, timestep: float) -> TrajectoryResidual:
        """The positions' part of `residual`."""
        searcher, shortest = self.searcher, min(timestep, self._start_step / _MAX_SLOWDOWN)
        return TrajectoryResidual(
            searcher, searcher.segments, timestep, shortest, self._fingerprint
        )

    def torques(self) -> TorqueResidual:
        """The torques' part of `residual`."""
        errors, weight = self._torque_errors, self.balance.weight
        return TorqueResidual.of_whole_runs(errors, self._fingerprint, weight)

    def rebalance(self, vector: Floats, halvings: int = 0) -> None:
        """Weigh positions and torques by the inverse of the errors that are left in each."""
        if self.signal == BOTH and self.budget.allows(2):
            parts = self.trajectories(self.timestep(vector, halvings)), self.torques()
            fixed, nothing = Space([], vector), np.empty(0)
            position, torque = (self.objective(fixed, own).value(nothing) for own in parts)
            if 0 < position < math.inf and torque > 0:
                self.balance.weight *= position / torque

    def objective(
        self, space: Space, residual: Residual, pooled_at: Floats | None = None
    ) -> Objective:
        """The RMSE of that residual. `with_loss` turns it into the loss that was asked for."""
        step, spending = self.strategy.difference_step, (self.budget, self.checkpoint, self.report)
        # With no joint to score, each of the bodies' degrees of freedom counts as one.
        joints = int(self.builder.joints.sum()) or 6 * len(self.replayer.mechanism.bodies)
        return Objective(residual, space, step, Loss(), *spending, joints, pooled_at)

    def with_loss(self, objective: Objective, point: Floats, share: float = 1.0) -> Objective:
        """A robust loss is scaled to that share of the errors at `point`."""
        loss = Loss(self.loss, norm=self.options.norm)
        if loss.kind == "robust":
            scale = share * _ROBUST_SCALE * objective.median_error(point)
            loss = replace(loss, scale=max(scale, 1e-9))
        return replace(objective, loss=loss)

    def parameters(self, estimate: Estimate) -> Parameters:
        """The start, with the values that the estimate moved."""
        names, start = list(self.replayer.layout.index), self.start
        moved = {
            names[index]: factor * float(estimate.point[place])
            for place in estimate.active
            for index, factor in estimate.space.dimensions[place].factors.items()
        }
        base = estimate.space.base
        switched = {names[i]: float(base[i]) for i in np.flatnonzero(base != self.space.base)}
        values = {**start.values, **switched, **moved}
        timestep = start.timestep if self.signal == TORQUE else estimate.timestep
        return Parameters(values, timestep, "fitted parameters", start.fitted_under)

    def _with_torques(self, positions: TrajectoryResidual) -> Residual:
        if self.signal == POSITION:
            return positions
        torques = self.torques()
        return torques if self.signal == TORQUE else CombinedResidual(positions, torques)

    @cached_property
    def _torque_errors(self) -> TorqueErrors:
        return TorqueErrors(self.replayer, self.space.base)

    @cached_property
    def _start_step(self) -> float:
        return stable_timestep(self.searcher, self.space.base, self.start.timestep)

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.replayer) if self.checkpoint else ""


@contextmanager
def single_threaded() -> Iterator[None]:
    """Threaded linear algebra rounds differently on different machines, and its threads spin."""
    import scipy.linalg  # noqa: F401  # Its own BLAS is limited only if it is already loaded.

    with threadpool_limits(1):
        yield
