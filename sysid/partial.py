"""Fits in which only some indices of the parameter vector, the `allowed` ones, may move."""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from gapmeter.core.progress import OnProgress
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.initial_estimate import stable_armature
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import define_problem, estimate_parameters
from gapmeter.sysid.problem import FitProblem, single_threaded
from gapmeter.sysid.results import Fit
from gapmeter.sysid.selection.terms import candidate_terms
from gapmeter.sysid.space import Space

# Of the armature that the gains need at the model's own time step.
_MIN_ARMATURE = 0.25


class PartialFits:
    """All else stays as in `start`. The budget of the options is for each fit."""

    def __init__(self, train: Replayer, start: Parameters, options: FitOptions) -> None:
        self._default = define_problem(train, start, replace(options, choices=()), lambda _: None)
        self._layout, space = train.layout, self._default.space
        self._by_default = {index for dimension in space.dimensions for index in dimension.indices}

    def afresh(self, allowed: Set[int], report: OnProgress) -> Parameters | None:
        """The default fit, with term selection. None if that tries nothing that is allowed."""
        allowed, selects_terms = self._with_rotors(allowed), self._default.selects_terms
        if allowed & self._by_default:
            return self._fit(self._default.start, [], allowed, selects_terms, report)
        first = self._first_term(allowed)
        return (
            self._fit(self._default.start, first, allowed, selects_terms, report) if first else None
        )

    def again(self, fit: Fit, allowed: Set[int], report: OnProgress) -> Parameters:
        """What is allowed of that fit's own parameters, searched for again from its values."""
        allowed, index = self._with_rotors(allowed), self._layout.index
        kept = {
            name: item
            for name, item in fit.parameters.items()
            if index[name] in allowed and not item.no_effect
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
        # What the fit set without searching for it, such as the law of dry friction.
        settings = {
            name: value
            for name, value in fit.params.values.items()
            if name not in fit.parameters and index.get(name) in allowed
        }
        # At a longer step than the fit's, the integrator's error would count against each group.
        values = {**self._default.start.values, **settings}
        start = replace(self._default.start, values=values, timestep=fit.params.timestep)
        if not choices:
            return start
        return self._fit(start, [*choices.values()], {index[n] for n in kept}, False, report)

    def _fit(
        self,
        start: Parameters,
        freed: Sequence[Choice],
        allowed: Set[int],
        selects_terms: bool,
        report: OnProgress,
    ) -> Parameters:
        default, index = self._default, self._layout.index
        fixed = [Choice(name, fixed=True) for name in index if index[name] not in allowed]
        options = replace(default.options, choices=(*freed, *fixed))
        problem = define_problem(default.replayer, start, options, report)
        problem = replace(problem, selects_terms=selects_terms)
        if self._by_default.intersection(self._layout.of_kind["kp_scale"]) - allowed:
            problem = _with_min_armature(problem)
        with single_threaded():
            return problem.parameters(estimate_parameters(problem))

    def _with_rotors(self, allowed: Set[int]) -> Set[int]:
        """Backlash needs a rotor, which a joint held at no armature lacks."""
        of_kind, base = self._layout.of_kind, self._default.space.base
        pairs = zip(of_kind["backlash"], of_kind["armature"], strict=True)
        return allowed - {play for play, own in pairs if own not in allowed and not base[own]}

    def _first_term(self, allowed: Set[int]) -> list[Choice]:
        """What term selection builds on where none of the default parameters is allowed."""
        default = self._default
        if not (default.selects_terms and default.replayer.mechanism.joints):
            return []
        for term in candidate_terms(default.replayer, default.builder.joints):
            if choices := [choice for choice, places in term.selections if allowed & set(places)]:
                return choices
        return []


def _with_min_armature(problem: FitProblem) -> FitProblem:
    """Held to a servo gain that is a stiff placeholder, a fit would shed armature without end."""
    replayer, base = problem.replayer, problem.space.base
    needed = stable_armature(replayer, base, replayer.mechanism.timestep)
    dimensions = list(problem.space.dimensions)
    for place, item in enumerate(dimensions):
        if item.kind == "armature":
            joint = replayer.layout.parameters[item.indices[0]].joint
            low = float(min(_MIN_ARMATURE * needed[joint], base[item.indices[0]]))
            dimensions[place] = replace(item, low=low, start=max(item.start, low))
    return replace(problem, space=Space(dimensions, base))
