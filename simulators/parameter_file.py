"""params.toml: Parameters on disk. See docs/robots.md."""

from pathlib import Path

import tomli_w

from gapmeter.files import write_text
from gapmeter.settings import FORMAT_VERSION, read_settings
from gapmeter.simulators.parameters import Parameters


def read_parameters(path: Path) -> Parameters:
    """The [parameters] header may be left out, and so may the quotes around plain names."""
    entries = read_settings(path).flattened()
    values: dict[str, float] = {}
    for key in entries.entries:
        name = key.removeprefix("parameters.")
        if name in values:
            raise entries.error(key, "given twice", "Keep one")
        values[name] = entries.number(key, finite=False)
    timestep = values.pop("timestep", None)
    return Parameters(values, timestep, str(path))


def write_parameters(parameters: Parameters, path: Path, comment: str = "") -> None:
    document: dict[str, object] = {"format_version": FORMAT_VERSION}
    if parameters.timestep is not None:
        document["timestep"] = parameters.timestep
    document["parameters"] = {name: float(value) for name, value in parameters.values.items()}
    header = "".join(f"# {line}\n" for line in comment.splitlines())
    write_text(path, header + tomli_w.dumps(document))
