"""Trials for the better models that no slope leads to, once the promising ones are used up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.optimizers.jacobian import FiniteDifferences, Probe
from gapmeter.sysid.selection.screening import ModelFit, Screening, dimensions_of
from gapmeter.sysid.selection.terms import (
    CONTROLLER_RATE,
    INTEGRAL_LIMIT,
    LIKE_STRENGTH,
    STRENGTH,
    Model,
    Term,
    without,
)
from gapmeter.sysid.space import Space

# A model, and the points to refit it from.
Leap = tuple[Model, list[Floats]]

# A limited integral is tried at this gain over kp, per second, and at this many limits.
_INTEGRAL_RATE, _LIMITS = 2.0, 8
# In seconds: whole milliseconds, and 400, 60 and 50 Hz. They need a step of at most this.
_PERIODS = (*(count / 1000 for count in (2, 3, 4, 5, 6, 7, 8, 10)), 1 / 400, 1 / 60, 1 / 50)
_FINE_STEP = 1e-3
# A period is refitted if it promises to leave this share of the squared error.
_PROMISING = 0.95


def without_masses(fit: ModelFit, screening: Screening) -> Iterator[Leap]:
    """Masses and gains can be far off together, and still replay well."""
    kinds = {item.kind for item in fit.objective.space.dimensions}
    if "mass" in kinds and kinds & {"kp_scale", "strength"}:
        of_links = (term for term in fit.model if any(x.kind == "mass" for x in term.dimensions))
        model = without(fit.model, *of_links)
        yield model, screening.start(model)


def as_strength(fit: ModelFit, screening: Screening, terms: Sequence[Term]) -> Iterator[Leap]:
    """Weak motors pass for lower gains, damping and limits, or for heavier links and rotors."""
    stand_ins = [term for term in fit.model if term.name in LIKE_STRENGTH]
    for strength in (term for term in terms if term.name == STRENGTH and stand_ins):
        model = without(fit.model, *stand_ins) | {strength, *(x for x in terms if x.is_plain)}
        yield model, screening.start(model)


def with_limited_integral(
    replayer: Replayer, fit: ModelFit, terms: Sequence[Term]
) -> Iterator[Leap]:
    """Without its limit only a weak integral fits, and that never reaches a limit."""
    for limit in (term for term in terms if term.name == INTEGRAL_LIMIT and term not in fit.model):
        model = fit.model | {limit, *(term for term in terms if term.is_plain)}
        space = Space(dimensions_of(model), fit.objective.space.base)
        of_kind = replayer.layout.of_kind
        # Whatever else was fitted may have been making up for the integral.
        vectors, (own,) = np.repeat([fit.vector, space.base], _LIMITS, axis=0), limit.dimensions
        vectors[:, of_kind["torque_bias"]] = space.base[of_kind["torque_bias"]]
        vectors[:, of_kind["integral_gain"]] = _INTEGRAL_RATE * replayer.highest("kp")
        limits = np.geomspace(own.high / 50, own.high, _LIMITS)
        vectors[:, own.indices] = np.tile(limits, 2)[:, None] * (own.proportions or 1)
        yield model, [space.nearest_point(vector) for vector in vectors]


def at_exact_rate(fit: ModelFit, terms: Sequence[Term], is_clean: bool) -> Iterator[Leap]:
    """Other values can make up for a controller's lag. Its ripple tells, at just the right rate."""
    objective, space = fit.objective, fit.objective.space
    rate = next((term for term in terms if term.name == CONTROLLER_RATE), None)
    if rate is None or not objective.budget.allows(len(space) + len(_PERIODS) + 1):
        return
    if not (is_clean or rate in fit.model):  # No ripple would show.
        return
    model, indices = fit.model | {rate}, rate.dimensions[0].indices
    halving = next((term for term in terms if term.halves_step and term not in model), None)
    if halving and fit.timestep > _FINE_STEP:
        model |= {halving}
        objective = replace(objective, residual=objective.residual.refined())
    free = [place for place, item in enumerate(space.dimensions) if item.indices != indices]
    probes = [Probe(dict.fromkeys(indices, period), 1) for period in _PERIODS]
    equations = FiniteDifferences(objective, free, probes).normal_equations(fit.point)
    hessian, gradient = equations.hessian.sum(axis=0), equations.gradient.sum(axis=0)
    size = len(free)
    pulls = gradient[:size, None] + hessian[:size, size:]
    steps = -np.linalg.lstsq(hessian[:size, :size], pulls)[0]
    left = 2 * gradient[size:] + hessian.diagonal()[size:] + (pulls * steps).sum(axis=0)
    left += equations.squares.sum()
    if rate in fit.model or left.min() < _PROMISING * np.median(left):
        point = fit.point.copy()
        point[free] += steps[:, left.argmin()] * space.width[free]
        vector = space.vector(space.clip(point))
        vector[list(indices)] = _PERIODS[left.argmin()]
        yield model, [Space(dimensions_of(model), space.base).nearest_point(vector)]
