"""What the stages of a fit share: its engine, its loss, its time step and what replays cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gapmeter.core.arrays import Floats
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.sysid.model_choice import Structure
from gapmeter.sysid.objective import Objective, needed_step
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.response import Probe
from gapmeter.sysid.results import TermTrial
from gapmeter.sysid.samples import split_blocks
from gapmeter.sysid.surrogate import faster_replayer
from gapmeter.sysid.uncertainty import Uncertainty
from gapmeter.sysid.workbench import Workbench

SEARCH_WINDOWS = 12
# A robust loss turns linear at this many median errors.
_ROBUST_SCALE = 2.0
# A candidate loses if it needs this many times the start's steps: it has shed all its inertia.
_MAX_SLOWDOWN = 20


@dataclass(frozen=True, eq=False)
class Outcome:
    structure: Structure
    timestep: float
    terms: tuple[TermTrial, ...]
    was_nudged: bool
    engines: tuple[str, ...]
    uncertainty: Uncertainty | None = None


def loss_for(replayer: Replayer, plan: FitOptions) -> str:
    """A body that tips onto another face is an outlier, on which the RMSE would spend all."""
    return plan.loss or ("rmse" if replayer.scored.any() else "robust")


class Stages:
    """`bench` is in the engine that searches, and `named` in the one that the user named.

    `fitted_at` is the time step that came with the start values, if any.
    """

    def __init__(self, bench: Workbench, plan: FitOptions, fitted_at: float | None) -> None:
        self.named, self.plan, self.fitted_at = bench, plan, fitted_at
        self.replayer = faster_replayer(bench) if plan.compiled else bench.replayer
        self.bench, self.budget = replace(bench, replayer=self.replayer), bench.budget
        self.loss = loss_for(bench.replayer, plan)

    def objective(self, structure: Structure, segments: Sequence[Segment]) -> Objective:
        timestep = self.timestep(structure.space.vector(structure.point))
        at_start = needed_step(self.replayer, structure.space.base, self.fitted_at)
        shortest = min(timestep, at_start / _MAX_SLOWDOWN)
        return Objective(self.bench, structure.space, segments, timestep, shortest_step=shortest)

    def timestep(self, vector: Floats) -> float:
        return choose_timestep(self.replayer, vector, self.fitted_at)[0]

    def under_loss(self, objective: Objective, point: Floats, share: float = 1.0) -> Objective:
        loss = Loss(self.loss, norm=self.plan.norm)
        if loss.kind == "robust":
            loss = replace(
                loss, scale=max(share * _ROBUST_SCALE * objective.typical_error(point), 1e-9)
            )
        return replace(objective, loss=loss)

    def slope_seconds(self, objective: Objective, structure: Structure) -> float:
        steps = sum(segment.duration for segment in objective.segments) / objective.timestep
        return Probe(objective, structure.active).cost * self.replayer.cost(steps)

    def affordable_blocks(
        self, whole: Objective, structure: Structure, slope_seconds: float
    ) -> tuple[list[Segment], list[Segment]]:
        seconds = sum(segment.duration for segment in whole.segments)
        affordable = seconds * slope_seconds / self.slope_seconds(whole, structure)
        return split_blocks(self.replayer, affordable)
