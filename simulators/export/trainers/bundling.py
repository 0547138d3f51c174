"""Copies a module, and what it uses of gapmeter, into one text that does not import gapmeter.

So an export runs the very functions of the actuator law. In those, torch stands in for NumPy.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import gapmeter.simulators

_OWN, _LAW = "gapmeter.", "gapmeter.simulators.actuators."
_TRAINERS = "gapmeter.simulators.export.trainers."
_NUMBERS, _TORCH = f"{_TRAINERS}fitted", f"{_TRAINERS}torch_arrays"


class Bundle(NamedTuple):
    """`numbers` has the remark above each name of `fitted` that the code reads."""

    imports: str
    numbers: dict[str, str]
    code: str


class _Module:
    def __init__(self, name: str) -> None:
        self.text = (_path(name) or Path()).read_text("utf-8")
        if name.startswith(_LAW):
            self.text = re.sub(r"\bnp\.", "xp.", self.text)
        self.body = ast.parse(self.text).body
        self.defined = {own: node for node in self.body for own in _defined_by(node)}
        # By local name: the module, and the name there or None for the module itself.
        self.imported: dict[str, tuple[str, str | None]] = {"xp": (_TORCH, "xp")}
        for node in self.body:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = (
                    (node.module or "", alias.name) if isinstance(node, ast.ImportFrom) else None
                )
                self.imported[alias.asname or alias.name] = source or (alias.name, None)

    def source(self, node: ast.stmt) -> str:
        """With its decorators, and the comment above it."""
        first = min(own.lineno for own in (node, *getattr(node, "decorator_list", ()))) - 1
        lines = self.text.splitlines()
        while lines[first - 1].startswith("#"):
            first -= 1
        return "\n".join(lines[first : node.end_lineno])


class _Bundler:
    def __init__(self) -> None:
        self.open = cache(_Module)
        self.homes: dict[str, str] = {}
        self.imports: dict[str, set[str]] = {}
        self.qualified: dict[str, set[str]] = {}
        self.uses: dict[str, dict[str, None]] = {}

    def take(self, module: str, name: str) -> None:
        """Take a name as that module sees it, unless it is local or built in."""
        own = self.open(module)
        if name in own.defined:
            if self.homes.get(name) != module:
                assert name not in self.homes, f"{name} is in {module} and {self.homes[name]}"
                self.homes[name] = module
                self._take_from(module, own.defined[name])
        elif name in own.imported:
            source, there = own.imported[name]
            if not source.startswith(_OWN):
                start = f"from {source} import" if there else f"import {source}"
                self.imports.setdefault(start, set()).add(there or f"as {name}" * (name != source))
            elif there and not _path(f"{source}.{there}"):
                self._take_for(module, source, there)

    def in_order(self, module: str, done: dict[str, None]) -> dict[str, None]:
        """The modules, each after those that it uses."""
        for used in self.uses.get(module, ()):
            if used not in done:
                self.in_order(used, done)
        done[module] = None
        return done

    def section(self, module: str) -> str:
        own = self.open(module)
        taken = (n for n in own.body if any(self.homes.get(k) == module for k in _defined_by(n)))
        parts = [f"# From {module}", *map(own.source, taken)]
        if names := sorted(self.qualified.get(module, ())):
            fields = "".join(f"    {name}={name},\n" for name in names)
            parts.append(f"{module.rpartition('.')[2]} = SimpleNamespace(\n{fields})")
        return "\n\n\n".join(parts)

    def _take_from(self, module: str, definition: ast.stmt) -> None:
        for node in ast.walk(definition):
            if isinstance(node, ast.Name):
                self.take(module, node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                package, there = self.open(module).imported.get(node.value.id, ("", None))
                if package.startswith(_OWN) and _path(source := f"{package}.{there}"):
                    self.qualified.setdefault(source, set()).add(node.attr)
                    self.imports.setdefault("from types import", set()).add("SimpleNamespace")
                    self._take_for(module, source, node.attr)

    def _take_for(self, module: str, source: str, name: str) -> None:
        self.uses.setdefault(module, {})[source] = None
        self.take(source, name)


def bundle(trainer: str) -> Bundle:
    """All of the module for that trainer, such as "mjlab"."""
    bundler, entry = _Bundler(), f"{_TRAINERS}in_{trainer}"
    for name in bundler.open(entry).defined:
        bundler.take(entry, name)
    fitted = bundler.open(_NUMBERS)
    bundler.take(_NUMBERS, "NOT_CARRIED")
    numbers = {
        name: fitted.source(node).rpartition("\n")[0]
        for name, node in fitted.defined.items()
        if name in bundler.homes
    }
    starts = sorted(bundler.imports, key=lambda start: (start.startswith("from"), start))
    lines = (f"{start} {', '.join(sorted(bundler.imports[start]))}".strip() for start in starts)
    sections = (bundler.section(own) for own in bundler.in_order(entry, {}) if own != _NUMBERS)
    return Bundle("\n".join(lines), numbers, "\n\n\n".join(sections))


def _path(module: str) -> Path | None:
    """Found without importing it, as these modules need their trainer."""
    top, *rest = module.removeprefix(_OWN).split(".")
    folder = Path(gapmeter.simulators.__file__).parent if top == "simulators" else None
    path = (folder or Path(gapmeter.__file__).parent / top).joinpath(*rest).with_suffix(".py")
    return path if rest and rest[-1].islower() and path.is_file() else None


def _defined_by(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        yield from (n.id for own in targets for n in ast.walk(own) if isinstance(n, ast.Name))
