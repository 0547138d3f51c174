"""Fits in which only some places of the parameter vector, the `allowed` ones, may move."""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.core.progress import OnProgress
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import motor_gains
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint
from gapmeter.sysid.choices import Choice, SpaceBuilder
from gapmeter.sysid.exploring import explore
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import as_parameters
from gapmeter.sysid.results import Fit
from gapmeter.sysid.settling import settle
from gapmeter.sysid.space import Space
from gapmeter.sysid.stages import Stages
from gapmeter.sysid.terms import richer_terms
from gapmeter.sysid.workbench import Workbench

# Of the armature that the gains need at the model's own time step.
_MIN_ARMATURE = 0.25


class _StiffChooser(SpaceBuilder):
    """Held to a servo gain that is a stiff placeholder, a fit would shed armature without end."""

    def space(self) -> Space:
        replayer, step = self._replayer, self._replayer.mechanism.timestep
        values = self._layout.unpack(self._base[None])
        gains = (motor_gains(replayer, run, values) for run in range(len(replayer.runs)))
        needed = np.max([step * kd + 2 * step**2 * kp for kp, kd in gains], axis=0)
        dimensions = list(super().space().dimensions)
        for place, item in enumerate(dimensions):
            if item.kind == "armature":
                joint = self._layout.parameters[item.indices[0]].joint
                low = min(_MIN_ARMATURE * needed[joint], self._base[item.indices[0]])
                dimensions[place] = replace(item, low=float(low), start=max(item.start, float(low)))
        return Space(dimensions, self._base)


class PartialFits:
    """All else stays as in `start`. The plan's budget is for each fit."""

    def __init__(self, train: Replayer, start: Parameters, plan: FitOptions) -> None:
        self._train, self._start, self._plan = train, start, plan
        self._layout, self._base = train.layout, train.layout.resolve(start)
        chooser = SpaceBuilder(train, self._base, ())
        plain, self._joints = chooser.space(), chooser.joints
        self._plain = {place for dimension in plain.dimensions for place in dimension.indices}

    def afresh(self, allowed: Set[int], report: OnProgress) -> Parameters | None:
        """The default fit, with model choice. None if that tries nothing that is allowed."""
        allowed = self._with_rotors(allowed)
        if allowed & self._plain:
            return self._fit([], allowed, self._plan, report)
        first = self._first_term(allowed)
        return self._fit(first, allowed, self._plan, report) if first else None

    def again(self, fit: Fit, allowed: Set[int], report: OnProgress) -> Parameters:
        """What is allowed of that fit's own parameters, searched for again from its values."""
        allowed = self._with_rotors(allowed)
        kept = {
            name: item
            for name, item in fit.parameters.items()
            if self._layout.index[name] in allowed and not item.no_effect
        }
        # Ties come first, since a later choice takes its parameter out of one.
        choices = {
            item.tied_as or name: Choice(
                item.tied_as or name,
                low=item.bounds[0],
                high=item.bounds[1],
                start=float(np.clip(item.value, *item.bounds)),
                tied=bool(item.tied_as),
            )
            for name, item in sorted(kept.items(), key=lambda pair: not pair[1].tied_as)
        }
        if not choices:
            return self._start
        plan = replace(self._plan, choose_model=False)
        return self._fit([*choices.values()], {self._layout.index[n] for n in kept}, plan, report)

    def _fit(
        self, freed: Sequence[Choice], allowed: Set[int], plan: FitOptions, report: OnProgress
    ) -> Parameters:
        train, index = self._train, self._layout.index
        fixed = [Choice(name, fixed=True) for name in index if index[name] not in allowed]
        bench = Workbench(
            train, Budget(plan.max_evaluations, plan.max_seconds), Checkpoint(), report
        )
        stages = Stages(bench, plan, self._start.timestep)
        guessed_gains = self._plain.intersection(self._layout.of_kind["kp_scale"]) - allowed
        chooser = (_StiffChooser if guessed_gains else SpaceBuilder)(
            train, self._base, [*freed, *fixed]
        )
        with threadpool_limits(1):
            outcome = explore(stages, chooser)
            outcome = settle(stages, outcome, "polish", with_intervals=False)
        return as_parameters(train, self._start, outcome)

    def _with_rotors(self, allowed: Set[int]) -> Set[int]:
        """Backlash needs a rotor, which a joint held at no armature lacks."""
        of_kind = self._layout.of_kind
        pairs = zip(of_kind["backlash"], of_kind["armature"], strict=True)
        return allowed - {play for play, own in pairs if own not in allowed and not self._base[own]}

    def _first_term(self, allowed: Set[int]) -> list[Choice]:
        """What model choice builds on where nothing of the plain model is left."""
        mechanism = self._train.mechanism
        if not self._plan.chooses_model or mechanism.shapes or not mechanism.joints:
            return []
        for term in richer_terms(self._train, self._joints):
            if choices := [choice for choice, places in term.selections if allowed & set(places)]:
                return choices
        return []
