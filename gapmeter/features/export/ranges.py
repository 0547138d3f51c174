"""Takes the conditions that `randomize` wrote, or a user did, into an export's ranges."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gapmeter.rollout.conditions import LOADS, OFFSET, VALUE, Conditions, Distribution, is_parameter
from gapmeter.rollout.sampling import Randomizer, Trial
from gapmeter.simulators.export.exported_model import Ranges
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters


def with_fixed_values(
    layout: ParameterLayout, parameters: Parameters, conditions: Conditions
) -> Parameters:
    """As in trials, a value among the conditions overrules the parameters."""
    Randomizer(layout, layout.resolve(parameters), conditions, 0).draw(Trial(0))  # It checks them.
    fixed = {
        layout.parameters[index].name: own.low
        for own, indices in _with_places(layout, conditions).values()
        if own.mode == VALUE and own.is_fixed
        for index in indices
    }
    return replace(parameters, values={**parameters.values, **fixed})


def carried_ranges(
    conditions: Conditions,
    kinds: Collection[str],
    full: tuple[ParameterLayout, Parameters],
    carried: tuple[ParameterLayout, Parameters],
) -> Ranges:
    """`full` is the robot as it was fitted, and `carried` as the file holds it."""
    layout, ranges, places = full[0], Ranges({}, {}), _with_places(full[0], conditions)
    before, after = (own.resolve(parameters) for own, parameters in (full, carried))
    for name, (own, indices) in places.items():
        if own.mode == VALUE and own.is_fixed:
            continue
        targets: list[tuple[Any, ...]] = []
        for index in indices:
            parameter, place = layout.parameters[index], carried[0].index
            kind, part = parameter.kind, parameter.name.partition(".")[2].rpartition(".")[0]
            if parameter.name not in place or not _can_be_drawn(kind, kinds, layout):
                ranges.not_carried[parameter.name] = own.low, own.high
                continue
            old, new = float(before[index]), float(after[place[parameter.name]])
            is_scale = kind in KINDS and KINDS[kind].default == 1 and old != 0
            moved = (new / old, 0.0) if is_scale else (1.0, new - old)
            targets.append((kind, part, *(moved if own.mode == VALUE and new != old else ())))
        if targets:
            fields = ("low", "high", "mean", "std", "mode", "each")
            ranges.drawn[name] = {field: getattr(own, field) for field in fields} | {"on": targets}
    ranges.not_carried.update(
        {n: (c.low, c.high) for n, c in conditions.items() if n not in places}
    )
    return ranges


def _can_be_drawn(kind: str, kinds: Collection[str], layout: ParameterLayout) -> bool:
    if kind == "contact_friction":
        return bool(layout.mechanism.shapes)
    return kind in kinds and (
        kind not in KINDS or KINDS[kind].owner in ("joint", "actuator", "link")
    )


def _with_places(
    layout: ParameterLayout, conditions: Conditions
) -> dict[str, tuple[Distribution, list[int]]]:
    """The conditions on the model, values first, each with the parameters on which it holds."""
    found: dict[str, tuple[Distribution, list[int]]] = {}
    for name, own in sorted(conditions.items(), key=lambda item: item[1].mode != VALUE):
        if is_parameter(name):
            indices = layout.matching(name, own.where)
            for _, earlier in found.values() if own.mode == VALUE else ():
                earlier[:] = (index for index in earlier if index not in indices)
            found[name] = own, indices
    for name in (name for name in LOADS if name in conditions):
        base = layout.mechanism.bodies.get("base")
        masses = [] if base is None else [layout.of_kind["mass"][base]]
        indices = layout.of_kind["delay"] if name == "latency" else masses
        found[name] = replace(conditions[name], mode=OFFSET, each=False), indices
    return found
