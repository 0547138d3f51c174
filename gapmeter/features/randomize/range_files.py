"""Writes a distribution of parameters for `trials`, Isaac Lab and mjlab."""

import math
from pathlib import Path

import tomli_w

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, write_text
from gapmeter.core.names import count, listing, select
from gapmeter.core.spelling import command, option
from gapmeter.features.widen.flow import FLOW_FILE
from gapmeter.simulators.export.event_terms import Range, isaaclab_events, mjlab_events
from gapmeter.simulators.parameters.file import context_text, write_parameters
from gapmeter.simulators.parameters.layout import ParameterLayout
from gapmeter.sysid.randomization.results import Randomization, RandomParameter

_MARK, _RANGES_FILE = "by gapmeter randomize", "ranges.toml"
_TOOLS = {
    "isaaclab_events.py": ("Isaac Lab", isaaclab_events),
    "mjlab_events.py": ("mjlab", mjlab_events),
}


def check_range_folder(out: Path, output: Output) -> None:
    output.check(*(out / name for name in (_RANGES_FILE, "params.toml", *_TOOLS, "report.html")))
    if (out / FLOW_FILE).is_file():
        raise _stale_file(out, f"a policy's {FLOW_FILE}")


def check_flow_folder(out: Path) -> None:
    """Refuse to put a flow beside ranges that were found from logs."""
    file = out / _RANGES_FILE
    if file.is_file() and _MARK in file.read_text("utf-8", "replace"):
        raise _stale_file(out, f"a {_RANGES_FILE} found from logs")


def _stale_file(out: Path, what: str) -> InputError:
    problem = f"holds {what}, which would pass for a part of the new result"
    return InputError(out, problem, f"Choose another {option('out')}, or empty that folder")


def save_ranges(result: Randomization, layout: ParameterLayout, out: Path) -> list[str]:
    """Write the files, and return notes on what some of them cannot express."""
    runs = count(len(result.runs), "synthetic run" if result.synthetic else "run")
    origin = f"Found {_MARK} in {result.simulator} on {runs}. Values are in SI units."
    conditions, untied = _conditions(result, layout)
    lines = "".join(_line(name, value) for name, value in conditions.items())
    context = context_text(result.params.fitted_under)
    key = "mean and std are the normal's, before it is cut at low and high."
    write_text(out / _RANGES_FILE, f"# {origin}\n# {key}\n{context}\n[conditions]\n{lines}")
    write_parameters(result.params, out / "params.toml", f"{origin}\nThese are the means.")
    notes = [f"ranges.toml draws each of {listing(untied)} by itself"] if untied else []
    ranges = {name: _uniform(own) for name, own in result.parameters.items() if own.std}
    for file, (tool, write) in _TOOLS.items():
        text, left_out = write(ranges)
        write_text(out / file, text)
        if left_out:
            kinds = dict.fromkeys(_glob_of_kind(name) for name in left_out)
            notes.append(
                f"{tool}'s own terms in {file} cannot draw {listing(kinds, 8)}; "
                f"{command('export')} with {option('ranges')} carries more"
            )
    return notes


def _conditions(
    result: Randomization, layout: ParameterLayout
) -> tuple[dict[str, RandomParameter | float], list[str]]:
    """A shared draw is a glob, which comes first so that exact names overrule it."""
    exact: dict[str, RandomParameter | float] = dict(result.params.values)
    ties: dict[tuple[str, str], list[str]] = {}
    for name, own in result.parameters.items():
        exact[name] = own if own.std else own.mean
        if own.std and own.tied_as:
            ties.setdefault((own.tied_as, name.rpartition(".")[2]), []).append(name)
    globs: dict[str, RandomParameter | float] = {}
    untied, taken = list[str](), set[str]()
    for (pattern, _), names in sorted(ties.items(), key=lambda item: len(item[1])):
        is_of_one_kind = len({_glob_of_kind(name) for name in select(pattern, layout.index)}) == 1
        glob = pattern if is_of_one_kind else _glob_of_kind(names[0])
        if glob in globs or taken.intersection(names):
            untied.append(pattern)
            continue
        globs = {glob: exact[names[0]], **globs}
        for name in select(glob, layout.index):
            if name in names:
                del exact[name]
            elif name not in taken:
                exact.setdefault(name, float(layout.stock[layout.index[name]]))
            taken.add(name)
    return globs | exact, untied


def _glob_of_kind(name: str) -> str:
    group, *middle, kind = name.split(".")
    return f"{group}.*.{kind}" if middle else name


def _line(name: str, value: RandomParameter | float) -> str:
    if not isinstance(value, RandomParameter):
        return tomli_w.dumps({name: float(value)})
    fields = {"mean": value.center, "std": value.scale, "low": value.low, "high": value.high}
    inline = ", ".join(f"{key} = {number!r}" for key, number in fields.items())
    return tomli_w.dumps({name: 0}).removesuffix("0\n") + f"{{ {inline} }}\n"


def _uniform(own: RandomParameter) -> Range:
    """The uniform range with the same deviation, limited to the normal's bounds."""
    room = min(own.mean - own.low, own.high - own.mean)
    return Range(own.mean, min(math.sqrt(3) * own.std, room))
