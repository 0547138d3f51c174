"""The folder that `widen` writes and `preflight` reads. It holds only plain data."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, write_text
from gapmeter.core.settings import FORMAT_VERSION
from gapmeter.features.randomize.range_files import check_flow_folder
from gapmeter.features.trials.files import write_csv
from gapmeter.features.widen.flow import (
    FLOW_FILE,
    Flow,
    how_to_regenerate,
    read_array,
    read_count,
    read_plain,
    widen_command,
    write_plain,
)
from gapmeter.features.widen.result import Widening
from gapmeter.features.widen.value_function import ValueFunction, array_shapes
from gapmeter.playback.fit_provenance import model_context
from gapmeter.rollout.box import Box, read_box
from gapmeter.rollout.conditions import (
    LOADS,
    canonical_name,
    fixed,
    is_replayable,
)
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Randomizer, Trial
from gapmeter.simulators.parameters.file import CONTEXT, context_tables, read_context
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.learned_residual import TABLE, network_tables, read_networks

_VALUE_FILE, _BOX_FILE, _TRIALS_FILE = "value.toml", "box.toml", "trials.csv"
_LARGEST_SHAPE = {"members": 32, "width": 256}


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


def held_conditions(runner: Runner, box: Box, sim: str, timestep: float) -> HeldConditions:
    layout, stated = runner.robot.layout, runner.randomizer.conditions
    held = {n: own for n, own in stated.items() if n not in box.names and is_replayable(n)}
    centers = {
        n: replace(own, low=own.center, high=own.center, std=None) for n, own in held.items()
    }
    randomizer = Randomizer(layout, runner.randomizer.nominal, centers, 0)
    loads = randomizer.draw(Trial(0)).values
    vector = randomizer.draw(Trial(0, dict.fromkeys(LOADS, fixed(0)))).vector
    changed = np.flatnonzero(vector[: len(layout.stock)] != layout.stock)
    values = Parameters({layout.parameters[i].name: vector.item(i) for i in changed}, timestep)
    fitted_under, networks = runner.parameters.fitted_under, runner.parameters.learned_residual
    context = replace(
        model_context(layout, values), gains=fitted_under.gains if fitted_under else {}
    )
    return HeldConditions(
        task=runner.setup.task.name,
        policy=runner.setup.policies[0].policy.name,
        simulator=sim,
        joints=tuple(layout.mechanism.joint_names),
        parameters=replace(values, fitted_under=context, learned_residual=networks),
        loads={name: loads[name] for name in LOADS if loads[name]},
        drawn=tuple(name for name, own in held.items() if not own.is_fixed),
    )


@dataclass(frozen=True)
class TrainedFlow:
    box: Box
    flow: Flow
    value: ValueFunction
    held: HeldConditions
    units: dict[str, str]


def check_widening_folder(out: Path, output: Output) -> None:
    output.check(*(out / name for name in (FLOW_FILE, _VALUE_FILE, _BOX_FILE, _TRIALS_FILE)))
    check_flow_folder(out)


def save_widening(result: Widening, held: HeldConditions, out: Path) -> None:
    members, _, width = result.value.arrays[0].shape
    entries = {
        "task": held.task,
        "policy": held.policy,
        "simulator": held.simulator,
        "timestep": held.parameters.timestep,
        "joints": held.joints,
        "drawn": held.drawn,
        "ranges": result.ranges,
        "units": result.units,
        "parameters": dict(held.parameters.values),
        "loads": held.loads,
        "shape": {"members": members, "width": width},
    }
    if context := held.parameters.fitted_under:
        entries[CONTEXT] = {"motor": context.motor, **context_tables(context)}
    if networks := held.parameters.learned_residual:
        entries[TABLE] = network_tables(networks)
    result.flow.save(out / FLOW_FILE)
    write_text(out / _BOX_FILE, _box_text(result))
    rows = [
        [source, *values, int(success)]
        for source, own in result.trials.items()
        for values, success in zip(own.values.tolist(), own.success, strict=True)
    ]
    write_csv(out / _TRIALS_FILE, ["drawn_from", *result.ranges, "success"], rows)
    write_plain(out / _VALUE_FILE, entries, result.value.arrays)


def read_trained_flow(folder: Path) -> TrainedFlow:
    folder = folder.parent if folder.name in (FLOW_FILE, _VALUE_FILE) else folder
    if folder.is_file():
        raise InputError(folder, "is no folder", f"Name one from {widen_command()}")
    file = read_plain(folder / _VALUE_FILE, "ranges", "shape", "weights", "joints")
    box, shape = read_box(file), file.section("shape")
    members, width = (read_count(shape, key, most) for key, most in _LARGEST_SHAPE.items())
    shapes = array_shapes(len(box.names), members, width)
    weights, stated, loads = map(file.section, ("weights", "parameters", "loads"))
    arrays = tuple(read_array(weights, str(n), own) for n, own in enumerate(shapes))
    values = {name: stated.number(name, finite=False) for name in stated.entries}
    physical = Parameters(values, file.number("timestep"), file.source, read_context(file))
    held = HeldConditions(
        task=file.text("task"),
        policy=file.text("policy"),
        simulator=file.text("simulator"),
        joints=file.texts("joints"),
        parameters=replace(physical, learned_residual=read_networks(file)),
        loads={canonical_name(name): loads.number(name) for name in loads.entries},
        drawn=file.texts("drawn"),
    )
    flow = Flow.load(folder / FLOW_FILE)
    if list(flow.ranges.items()) != list(box.ranges.items()):
        problem = f"its {FLOW_FILE} and {_VALUE_FILE} are for different ranges"
        raise InputError(folder, problem, how_to_regenerate())
    units = {name: file.section("units").text(name, "") for name in box.names}
    return TrainedFlow(box, flow, ValueFunction(arrays), held, units)


def _box_text(result: Widening) -> str:
    lines = "".join(
        f"{json.dumps(name, ensure_ascii=False)} = [{low:.7g}, {high:.7g}]\n"
        for name, (low, high) in result.best_box.items()
    )
    return f"format_version = {FORMAT_VERSION}\n\n[conditions]\n{lines}"
