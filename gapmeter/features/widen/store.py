"""The folder that `widen` writes and `preflight` reads. It holds only plain data."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, write_text
from gapmeter.core.settings import FORMAT_VERSION
from gapmeter.features.randomize.range_files import check_flow_folder
from gapmeter.features.widen import plain_data
from gapmeter.features.widen.box import Box
from gapmeter.features.widen.conditions import HeldConditions
from gapmeter.features.widen.flow import FLOW_FILE, Flow
from gapmeter.features.widen.result import Widening
from gapmeter.features.widen.value_function import ValueFunction, array_shapes
from gapmeter.rollout.conditions import canonical_name
from gapmeter.simulators.parameters.file import CONTEXT, context_tables, read_context
from gapmeter.simulators.parameters.layout import Parameters

_VALUE_FILE, _BOX_FILE, _TRIALS_FILE = "value.toml", "box.toml", "trials.csv"
_MAX_MEMBERS, _MAX_WIDTH = 32, 256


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
        "weights": {str(n): plain_data.flat(array) for n, array in enumerate(result.value.arrays)},
    }
    if context := held.parameters.fitted_under:
        entries[CONTEXT] = {"motor": context.motor, **context_tables(context)}
    result.flow.save(out / FLOW_FILE)
    write_text(out / _BOX_FILE, _box_text(result))
    write_text(out / _TRIALS_FILE, _trials_text(result))
    plain_data.write_plain(out / _VALUE_FILE, entries)


def read_trained_flow(folder: Path) -> TrainedFlow:
    folder = folder.parent if folder.name in (FLOW_FILE, _VALUE_FILE) else folder
    if folder.is_file():
        raise InputError(folder, "is no folder", f"Name one from {plain_data.widen_command()}")
    file = plain_data.read_plain(folder / _VALUE_FILE, "ranges", "shape", "weights", "joints")
    box, shape = plain_data.read_box(file), file.section("shape")
    shapes = array_shapes(
        len(box.names),
        plain_data.read_count(shape, "members", _MAX_MEMBERS),
        plain_data.read_count(shape, "width", _MAX_WIDTH),
    )
    weights, stated, loads = map(file.section, ("weights", "parameters", "loads"))
    arrays = tuple(plain_data.read_array(weights, str(n), own) for n, own in enumerate(shapes))
    values = {name: stated.number(name, finite=False) for name in stated.entries}
    held = HeldConditions(
        task=file.text("task"),
        policy=file.text("policy"),
        simulator=file.text("simulator"),
        joints=file.texts("joints"),
        parameters=Parameters(values, file.number("timestep"), file.source, read_context(file)),
        loads={canonical_name(name): loads.number(name) for name in loads.entries},
        drawn=file.texts("drawn"),
    )
    flow = Flow.load(folder / FLOW_FILE)
    if list(flow.ranges.items()) != list(box.ranges.items()):
        problem = f"its {FLOW_FILE} and {_VALUE_FILE} are for different ranges"
        raise InputError(folder, problem, plain_data.make_again())
    units = {name: file.section("units").text(name, "") for name in box.names}
    return TrainedFlow(box, flow, ValueFunction(arrays), held, units)


def _box_text(result: Widening) -> str:
    lines = "".join(
        f"{json.dumps(name, ensure_ascii=False)} = [{low:.7g}, {high:.7g}]\n"
        for name, (low, high) in result.best_box.items()
    )
    return f"format_version = {FORMAT_VERSION}\n\n[conditions]\n{lines}"


def _trials_text(result: Widening) -> str:
    """A name is a condition or a parameter's glob, so no spreadsheet takes it for a formula."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["drawn_from", *result.ranges, "success"])
    for source, own in result.trials.items():
        for values, success in zip(own.values.tolist(), own.success, strict=True):
            writer.writerow([source, *values, int(success)])
    return table.getvalue()
