"""The library is also called from Python, where there are no flags."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_only_commands_spell_flags_themselves():
    folders = ("gapmeter/[!c]*", "gapmeter/core", "recordings", "simulators", "sysid")
    files = {file.resolve() for folder in folders for file in ROOT.glob(f"{folder}/**/*.py")}
    assert len(files) > 400
    for file in (file for file in files if file.name != "command.py"):
        tree = ast.parse(file.read_text("utf-8"))
        allowed = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            allowed |= set(call.args) if getattr(call.func, "id", "") == "command" else set()
        texts = (
            n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and n not in allowed
        )
        assert not [text for text in texts if re.search(r"(?<![\w!-])--[a-z]{2}", str(text))], file
