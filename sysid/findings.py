"""Describes where a search ended, and how far each value can be trusted."""

from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.simulators.parameters.layout import ParameterLayout
from gapmeter.sysid.results import Correlation, FittedParameter, Inseparable
from gapmeter.sysid.stages import Outcome

# In unit coordinates.
_ON_BOUND = 0.005
_UNINFORMATIVE_WIDTH = 0.6
_STRONG_CORRELATION, _MAX_CORRELATIONS = 0.9, 30
_FAR_MASS = 2.0
_GAINS = {"kp_scale", "kd_scale", "strength", "duty_gain", "torque_constant", "resistance"}
_INERTIAS = {"armature", "mass", "inertia_scale", "com_x", "com_y", "com_z"}


def describe_parameters(
    layout: ParameterLayout, outcome: Outcome, vector: Floats, was_tried: bool
) -> dict[str, FittedParameter]:
    space, described = outcome.structure.space, {}
    point = vector[[dimension.indices[0] for dimension in space.dimensions]]
    intervals = _intervals(layout, outcome, point)
    for place, (dimension, unit) in enumerate(
        zip(space.dimensions, space.to_unit(point), strict=True)
    ):
        is_idle, bounds = place in outcome.structure.idle, (dimension.low, dimension.high)
        low, high, identifiable = (*bounds, False) if is_idle else intervals.get(place, (None,) * 3)
        on_bound = "low" if unit < _ON_BOUND else "high" if unit > 1 - _ON_BOUND else None
        for index in dimension.indices:
            described[layout.parameters[index].name] = FittedParameter(
                value=float(vector[index]),
                low=low,
                high=high,
                identifiable=identifiable,
                start=float(space.base[index]),
                unit=layout.parameters[index].unit,
                bounds=bounds,
                on_bound=on_bound if was_tried and not is_idle else None,
                no_effect=is_idle if outcome.was_nudged else None,
                tied_as=dimension.name if len(dimension.indices) > 1 else None,
            )
    return described


def _intervals(
    layout: ParameterLayout, outcome: Outcome, point: Floats
) -> dict[int, tuple[float, float, bool]]:
    uncertainty, space = outcome.uncertainty, outcome.structure.space
    if uncertainty is None:
        return {}
    reach = np.zeros(len(point))
    reach[uncertainty.free] = uncertainty.half_width
    unknown, reach = np.flatnonzero(np.isnan(reach)), np.nan_to_num(reach)
    widths = space.to_unit(space.clip(point + reach)) - space.to_unit(space.clip(point - reach))
    caught = {place for group in uncertainty.inseparable for place in group}
    intervals = {}
    for place in uncertainty.free:
        dimension = space.dimensions[place]
        physical = layout.parameters[dimension.indices[0]]
        if place in unknown and place not in caught:
            continue
        low = max(float(point[place] - reach[place]), physical.lowest)
        high = min(float(point[place] + reach[place]), physical.highest)
        if place in caught:
            low, high = min(low, dimension.low), max(high, dimension.high)
        intervals[place] = (
            low,
            high,
            place not in caught and bool(widths[place] < _UNINFORMATIVE_WIDTH),
        )
    return intervals


def strong_correlations(outcome: Outcome) -> tuple[Correlation, ...]:
    if (uncertainty := outcome.uncertainty) is None:
        return ()
    caught = {place for group in uncertainty.inseparable for place in group}
    dimensions = outcome.structure.space.dimensions
    names = {
        n: dimensions[place].name for n, place in enumerate(uncertainty.free) if place not in caught
    }
    pairs = [
        Correlation(names[a], names[b], float(uncertainty.correlation[a, b]))
        for a, b in combinations(names, 2)
        if abs(uncertainty.correlation[a, b]) >= _STRONG_CORRELATION
    ]
    return tuple(sorted(pairs, key=lambda pair: -abs(pair.value))[:_MAX_CORRELATIONS])


def inseparable_groups(outcome: Outcome) -> tuple[Inseparable, ...]:
    groups = []
    for places in outcome.uncertainty.inseparable if outcome.uncertainty else ():
        members = [outcome.structure.space.dimensions[place] for place in places]
        if len(members) > 1:
            names = tuple(member.name for member in members)
            groups.append(Inseparable(names, _advice({member.kind for member in members})))
    return tuple(groups)


def _advice(kinds: set[str]) -> str:
    fix = "Fix one at a known value (--params and --fix)"
    if kinds & _GAINS and kinds & _INERTIAS:
        return f"Only the ratio of torque to inertia shows. {fix}, or add a run with a known load"
    if kinds == {"damping", "kd_scale"}:
        return f"Both resist speed alike. {fix}, or add a run at another kd"
    if kinds <= _INERTIAS:
        return f"Only their total inertia and gravity load show. {fix}, such as a weighed mass"
    return f"{fix}, or record a wider range of poses, speeds and gains"


def mass_notes(parameters: dict[str, FittedParameter]) -> list[str]:
    far = [
        f"{name} ({own.value / own.start:.2g}×)"
        for name, own in parameters.items()
        if name.endswith(".mass") and own.start > 0
        if not 1 / _FAR_MASS < own.value / own.start < _FAR_MASS
    ]
    note = (
        f"far from the model's: {listing(far)}. Such masses may stand in for something else, and "
        "mislead with a payload or on the ground; to keep the model's, fit with --fix 'link.*'"
    )
    return [note] * bool(far)


def parameter_notes(
    parameters: dict[str, FittedParameter], groups: tuple[Inseparable, ...]
) -> list[str]:
    grouped = {name for group in groups for name in group.parameters}
    idle, at_zero, at_bound, vague = (dict[str, bool]() for _ in range(4))
    for name, parameter in parameters.items():
        label = parameter.tied_as or name
        if parameter.no_effect:
            idle[label] = True
        elif parameter.on_bound == "low" and parameter.bounds[0] == 0:
            at_zero[label] = True
        elif parameter.on_bound:
            at_bound[label] = True
        elif parameter.identifiable is False and label not in grouped:
            vague[label] = True
    texts = {
        "no effect on these runs, so left as they were": idle,
        "ended on a bound, so the best value may lie beyond it (widen it with --space)": at_bound,
        "ended on the bound of zero, so either absent or making up for another error": at_zero,
        "hardly determined by these runs": vague,
    }
    return [f"{text}: {listing(names, 12)}" for text, names in texts.items() if names] + [
        f"the runs cannot separate {listing(group.parameters, 12)}. {group.advice}"
        for group in groups
    ]
