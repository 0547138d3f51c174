"""Reads a trainer's YAML file as plain data. Its Python tags are dropped, and never looked up."""

from pathlib import Path
from typing import Any

from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.files import read_text
from gapmeter.core.settings import MAX_BYTES, Section


def read_yaml(path: Path) -> Section:
    """Keys are text, and those whose value is null are left out."""
    yaml = require("ruamel.yaml", "policy", path)

    class Plain(yaml.SafeConstructor):  # type: ignore[name-defined, misc]
        def construct_plain(self, node: Any) -> Any:
            if node.id == "mapping":
                items = self.construct_mapping(node, deep=True).items()
                return {str(key): value for key, value in items if value is not None}
            if node.id == "sequence":
                return self.construct_sequence(node, deep=True)
            return self.construct_scalar(node)

    for tag in (None, "tag:yaml.org,2002:map"):
        Plain.add_constructor(tag, Plain.construct_plain)
    parser, text = yaml.YAML(typ="safe", pure=True), read_text(path, MAX_BYTES)
    parser.Constructor = Plain
    try:
        entries = parser.load(text)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(where, f"not valid YAML: {problem[:200]}", "Correct it") from None
    return Section(str(path), "", entries if isinstance(entries, dict) else {})
