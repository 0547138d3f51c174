"""Reads and writes parameter files such as params.toml. See docs/reference/parameters.md."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from gapmeter.core.files import write_text
from gapmeter.core.settings import Section, read_settings
from gapmeter.recordings.recording import GAINS
from gapmeter.simulators.parameters.fit_context import ROBOT, SOURCES, Fingerprint, FitContext, Gain
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.learned_residual import TABLE, networks_text, read_networks

# Version 1 had no table CONTEXT. Only a file with a learned residual needs the version after.
VERSION, CONTEXT = 2, "fitted_under"


def read_parameters(path: Path) -> Parameters:
    """The [parameters] header may be left out, and so may the quotes around plain names."""
    file = read_settings(path, VERSION + 1)
    rest = {key: value for key, value in file.entries.items() if key not in (CONTEXT, TABLE)}
    entries = replace(file, entries=rest).flattened()
    values: dict[str, float] = {}
    for key in entries.entries:
        name = key.removeprefix("parameters.")
        if name in values:
            raise entries.error(key, "given twice", "Keep one")
        values[name] = entries.number(key, finite=False)
    timestep = values.pop("timestep", None)
    is_old_fit = file.version == 1 and timestep is not None
    context, networks = read_context(file), read_networks(file)
    return Parameters(values, timestep, str(path), context, is_old_fit, networks)


def write_parameters(parameters: Parameters, path: Path, comment: str = "") -> None:
    head: dict[str, object] = {"format_version": VERSION + bool(parameters.learned_residual)}
    if parameters.timestep is not None:
        head["timestep"] = parameters.timestep
    values = {name: float(value) for name, value in parameters.values.items()}
    text = "".join(f"# {line}\n" for line in comment.splitlines()) + tomli_w.dumps(head)
    # The values come last, so that a line added at the end is one of them.
    text += context_text(parameters.fitted_under) + networks_text(parameters.learned_residual)
    text += "\n" + tomli_w.dumps({"parameters": values})
    write_text(path, text)


def read_context(file: Section) -> FitContext | None:
    if CONTEXT not in file:
        return None
    table = file.section(CONTEXT).allowing("motor", "gains", "stated", "model", "fitted_model")
    gains, stated = table.section("gains"), table.section("stated").flattened()
    return FitContext(
        table.text("motor"),
        {joint: _read_gains(gains.section(joint)) for joint in gains.entries},
        {name: stated.number(name, finite=False) for name in stated.entries},
        *(_read_fingerprint(table.section(key)) for key in ("model", "fitted_model")),
    )


def context_text(context: FitContext | None) -> str:
    """The table `fitted_under` as TOML, with one line for each joint or link."""
    if context is None:
        return ""
    text = "\n" + tomli_w.dumps({CONTEXT: {"motor": context.motor}})
    for name, table in context_tables(context).items():
        if table:
            lines = (toml_line(key, value) for key, value in table.items())
            text += f"\n[{CONTEXT}.{name}]\n" + "".join(f"{line}\n" for line in lines)
    return text


def context_tables(context: FitContext) -> dict[str, Mapping[str, Any]]:
    gains = {
        joint: {name: gain.value for name, gain in own.items()}
        | {f"{name}_from": gain.source for name, gain in own.items()}
        for joint, own in context.gains.items()
    }
    fingerprints = {"model": context.model, "fitted_model": context.fitted_model}
    return {"gains": gains, "stated": context.stated, **fingerprints}


def toml_line(key: str, value: object) -> str:
    """With a table written inline."""
    if not isinstance(value, Mapping):
        return tomli_w.dumps({key: value}).rstrip()
    inline = ", ".join(toml_line(*item) for item in value.items())
    return toml_line(key, 0).removesuffix("0") + f"{{ {inline} }}"


def _read_gains(entry: Section) -> dict[str, Gain]:
    entry, gains = entry.allowing(*GAINS, *(f"{name}_from" for name in GAINS)), {}
    for name in filter(entry.__contains__, GAINS):
        source = entry.choice(f"{name}_from", SOURCES) if f"{name}_from" in entry else ROBOT
        gains[name] = Gain(entry.number(name), source)
        if gains[name].value < 0:
            raise entry.error(name, "is negative", "Give zero or more")
    return gains


def _read_fingerprint(table: Section) -> Fingerprint:
    parts = {part: table.section(part) for part in table.entries}
    return {
        part: {
            key: (own.text if key in ("type", "parent") else own.number)(key) for key in own.entries
        }
        for part, own in parts.items()
    }
