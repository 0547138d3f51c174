"""The conditions that `widen` varies, and those that it holds, which `preflight` replays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.features.widen.box import Box
from gapmeter.playback.fit_provenance import model_context
from gapmeter.rollout.conditions import (
    VALUE,
    Distribution,
    fixed,
    is_parameter,
    split_mode,
)
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Randomizer, Trial
from gapmeter.simulators.parameters.layout import Parameters

# The built-in conditions that are offsets on parameters, and so show in a replay.
LOADS = ("latency", "payload")


@dataclass(frozen=True)
class HeldConditions:
    """What the trials held constant, which a replay must hold too.

    Attributes:
        parameters: Those that differ from the robot's own, by their exact names.
        loads: The latency and payload, where they were not varied.
        drawn: Conditions that were random but not varied, and stand at their centre here.
    """

    task: str
    policy: str
    simulator: str
    joints: tuple[str, ...]
    parameters: Parameters
    loads: dict[str, float]
    drawn: tuple[str, ...]


def is_replayable(name: str) -> bool:
    return is_parameter(name) or name in LOADS


def box_conditions(names: Iterable[str], low: Floats, high: Floats) -> dict[str, Distribution]:
    """A box's keys end in `*=` for factors and in `+=` for offsets."""
    rows = zip(map(split_mode, names), low.tolist(), high.tolist(), strict=True)
    return {
        name: Distribution(first, last, mode=mode, where=option("vary", name))
        for (name, mode), first, last in rows
    }


def trial_at(number: int, names: Iterable[str], values: Floats) -> Trial:
    return Trial(number, box_conditions(names, values, values))


def check_varied(randomizer: Randomizer, box: Box) -> None:
    """Refuse bad values, and two conditions on one parameter, which no replay can tell apart."""
    for corner in (box.low, box.high):
        randomizer.draw(trial_at(0, box.names, corner))
    stated, vary = randomizer.conditions, option("vary")
    for name, mode in map(split_mode, box.names):
        if mode != VALUE and name in stated:  # A later draw would replace it.
            problem = f"sets the same parameter that {vary} scales, {name}"
            raise InputError(stated[name].where, problem, f"Give it in {option('params')}")
    owners: dict[int, str] = {}
    scaling = [name for name, own in stated.items() if own.mode != VALUE]
    for name in filter(is_parameter, (*box.names, *scaling)):
        for index in randomizer.layout.matching(split_mode(name)[0], vary):
            if owners.get(index, name) != name:
                problem = f"{owners[index]} and {name} set the same parameter"
                raise InputError(vary, problem, "Keep one, or narrow the glob")
            if name in box.names:
                owners[index] = name


def held_conditions(runner: Runner, box: Box, sim: str, timestep: float) -> HeldConditions:
    layout, stated = runner.robot.layout, runner.randomizer.conditions
    held = {n: own for n, own in stated.items() if n not in box.names and is_replayable(n)}
    centers = {
        n: replace(own, low=own.center, high=own.center, std=None) for n, own in held.items()
    }
    randomizer = Randomizer(layout, runner.randomizer.nominal, centers, 0)
    loads = randomizer.draw(Trial(0)).values
    vector = randomizer.draw(Trial(0, dict.fromkeys(LOADS, fixed(0)))).vector
    changed = np.flatnonzero(vector != layout.stock)
    values = Parameters({layout.parameters[i].name: vector.item(i) for i in changed}, timestep)
    fitted_under = runner.parameters.fitted_under
    context = replace(
        model_context(layout, values), gains=fitted_under.gains if fitted_under else {}
    )
    return HeldConditions(
        task=runner.setup.task.name,
        policy=runner.setup.policies[0].policy.name,
        simulator=sim,
        joints=tuple(layout.mechanism.joint_names),
        parameters=replace(values, fitted_under=context),
        loads={name: loads[name] for name in LOADS if loads[name]},
        drawn=tuple(name for name, own in held.items() if not own.is_fixed),
    )
