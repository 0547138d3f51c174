"""Torque constants: the N·m for one unit of each joint's logged effort, weighed by a known mass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.units import is_current
from gapmeter.simulators.parameters.layout import ParameterLayout
from gapmeter.sysid.payload.regression import LoadRegression, Solution
from gapmeter.sysid.residuals.torque_errors import TorqueErrors
from gapmeter.sysid.results import FittedParameter

# In half widths of its interval. Among several constants, one would leave its own by chance.
_CLEARLY = 2.0


@dataclass(frozen=True)
class Figure:
    """A value and its 95% interval. `low` and `high` are None if the runs do not determine it."""

    value: float
    low: float | None
    high: float | None


def torque_constants(
    solution: Solution, replayer: Replayer, vector: Floats
) -> tuple[dict[int, Figure], bool]:
    """By scored joint, and whether the vector's are wrong. An undetermined one keeps its value."""
    start = vector[replayer.layout.of_kind["effort_scale"]]
    gains, widths = solution.gains, solution.gain_widths()
    figures, are_wrong = {}, False
    for joint in np.flatnonzero(replayer.scored_efforts).tolist():
        own, gain, width = float(start[joint]), float(gains[joint]), float(widths[joint])
        efforts = (run.channels[joint].get("effort") for run in replayer.runs)
        are_wrong |= own == 1 and any(effort and is_current(effort.unit) for effort in efforts)
        figures[joint] = Figure(own, None, None)
        if gain > _CLEARLY * width > 0:
            figures[joint] = Figure(1 / gain, 1 / (gain + width), 1 / (gain - width))
            are_wrong |= abs(gain - 1 / own) > _CLEARLY * width
    return figures, are_wrong


def weighed_link(layout: ParameterLayout, conditioned: Sequence[Mapping[int, float]]) -> int | None:
    """The one moving link whose mass the runs' conditions vary, if there is one."""
    links = [
        link
        for link, index in enumerate(layout.of_kind["mass"])
        if layout.parameters[index].joint >= 0 and len({own.get(index) for own in conditioned}) > 1
    ]
    return links[0] if len(links) == 1 else None


def constants_of_runs(replayer: Replayer, vector: Floats) -> dict[int, Figure]:
    """By their place in the vector, if the runs differ in a known mass and refute its own."""
    layout, runs = replayer.layout, replayer.runs
    link = weighed_link(layout, [run.track.conditioned for run in runs if run.torque])
    if link is None:
        return {}
    masses = np.array([run.track.conditioned[layout.of_kind["mass"][link]] for run in runs])
    errors, joint = TorqueErrors(replayer, vector), replayer.mechanism.carriers[link]
    regression = LoadRegression(errors, vector, joint, masses - masses.min())
    # The conditions have put the mass in the model already, so only its place and size are left.
    figures, are_wrong = torque_constants(regression.solve(0.0, fits_gains=True), replayer, vector)
    places = layout.of_kind["effort_scale"]
    return {places[joint]: own for joint, own in figures.items() if are_wrong}


def as_weighed(
    replayer: Replayer, constants: Mapping[int, Figure], fitted: dict[str, FittedParameter]
) -> dict[str, FittedParameter]:
    """A fit's own interval of a constant leans on the model's links, so it gets no narrower one."""
    fitted = dict(fitted)
    for index, own in constants.items():
        if (item := fitted.get(name := replayer.layout.parameters[index].name)) is not None:
            low, high = own.low or item.bounds[0], own.high or item.bounds[1]
            low, high = min(low, item.value), max(high, item.value)
            fitted[name] = replace(item, low=low, high=high, identifiable=own.low is not None)
    return fitted
