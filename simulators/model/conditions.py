"""How a run's conditions, such as a load or a voltage, set parameters for that run alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gapmeter.core.errors import InputError
from gapmeter.core.settings import Section
from gapmeter.recordings.recording import Condition
from gapmeter.simulators.parameters.layout import ParameterLayout


@dataclass(frozen=True)
class ConditionRule:
    """parameter = condition × scale + offset."""

    condition: str
    parameter: str
    scale: float = 1.0
    offset: float = 0.0


def parse_conditions(section: Section, layout: ParameterLayout) -> tuple[ConditionRule, ...]:
    rules = []
    for name, value in section.entries.items():
        if isinstance(value, dict):
            entry = section.section(name).allowing("parameter", "scale", "offset")
            scale, offset = entry.number("scale", 1.0), entry.number("offset", 0.0)
            rules.append(ConditionRule(name, entry.text("parameter"), scale, offset))
        else:
            rules.append(ConditionRule(name, section.text(name)))
        layout.matching(rules[-1].parameter, f"{section.source}, {section.name}.{name}")
    return tuple(rules)


def conditioned_values(
    rules: Sequence[ConditionRule],
    conditions: Mapping[str, Condition],
    layout: ParameterLayout,
    where: str,
) -> dict[int, float]:
    """The values that a run's conditions set, by their place in the parameter vector."""
    by_folded = {name.casefold(): value for name, value in conditions.items()}
    values = {}
    for rule in rules:
        stated = by_folded.get(rule.condition.casefold())
        if stated is None or isinstance(stated, str):
            raise InputError(
                where,
                f"has no number for its condition {rule.condition!r}, which sets {rule.parameter}",
                "Add it to the log, or take it out of [conditions] in robot.toml",
            )
        for index in layout.matching(rule.parameter, where):
            values[index] = stated * rule.scale + rule.offset
            layout.check(index, values[index], f"{where}, condition {rule.condition}")
    return values
