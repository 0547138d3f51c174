"""Describes where a search ended: on a bound, on a parameter with no effect, or well inside."""

from gapmeter.arrays import Floats
from gapmeter.names import listing
from gapmeter.simulators.parameters import ParameterLayout
from gapmeter.sysid.results import FittedParameter
from gapmeter.sysid.space import Space

# In unit coordinates.
_ON_BOUND = 0.005


def describe_parameters(
    layout: ParameterLayout, space: Space, vector: Floats, idle: list[int]
) -> dict[str, FittedParameter]:
    described = {}
    units = space.to_unit(vector[[dimension.indices[0] for dimension in space.dimensions]])
    for place, (dimension, unit) in enumerate(zip(space.dimensions, units, strict=True)):
        on_bound = "low" if unit < _ON_BOUND else "high" if unit > 1 - _ON_BOUND else None
        for index in dimension.indices:
            described[layout.parameters[index].name] = FittedParameter(
                value=float(vector[index]),
                start=float(space.base[index]),
                unit=layout.parameters[index].unit,
                bounds=(float(dimension.low), float(dimension.high)),
                on_bound=None if place in idle else on_bound,
                no_effect=place in idle,
                tied_as=dimension.name if len(dimension.indices) > 1 else None,
            )
    return described


def parameter_notes(parameters: dict[str, FittedParameter]) -> list[str]:
    idle, at_zero, at_bound = {}, {}, {}
    for name, parameter in parameters.items():
        label = parameter.tied_as or name
        if parameter.no_effect:
            idle[label] = True
        elif parameter.on_bound == "low" and parameter.bounds[0] == 0:
            at_zero[label] = True
        elif parameter.on_bound:
            at_bound[label] = True
    texts = {
        "no effect on these runs, so left as they were": idle,
        "ended on a bound, so the best value may lie beyond it (widen it with --space)": at_bound,
        "ended on the bound of zero, so either absent or making up for another error": at_zero,
    }
    return [f"{text}: {listing(names, 12)}" for text, names in texts.items() if names]
