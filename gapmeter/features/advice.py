"""What the advice of `gap` and `fit` shares: the next commands follow from the user's own."""

import inspect
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from gapmeter.core.spelling import Step, Variable, in_a_shell, whole_command
from gapmeter.recordings.findings import Finding

MAX_STEPS = 3
_READING = ("start", "end", "kp", "kd", "signal")
_REPLAY = (*_READING, "params", "sim", "base", "window", "joints", "timestep", "allow", "cutoff")
_SCORING = (*_REPLAY, "horizon", "norm", "frames", "hung")
_SEARCH = ("holdout", "free", "fix", "space", "seed", "loss", "search", "polish", "model_choice")
# Of the user's options, those that a next command keeps.
_KEPT = {
    "inspect": _READING,
    "export": (*_REPLAY, "holdout"),
    "gap": _SCORING,
    "fit": (*_SCORING, *_SEARCH, "compiled", "learn_residual"),
}
_PATHS = {"robot", "runs", "holdout", "params", "space", "out"}


@dataclass(frozen=True)
class Call:
    """The arguments that were given, as they can be written down again."""

    given: Mapping[str, Any]

    @classmethod
    def of(cls, function: Callable[..., object], arguments: Mapping[str, Any]) -> Self:
        """From that function's `locals()`."""
        parameters = inspect.signature(function).parameters
        written = {name: _written(name, arguments[name]) for name in parameters}
        return cls({k: v for k, v in written.items() if v not in (parameters[k].default, [])})

    def then(self, name: str, **changes: object) -> str:
        """That command on the same robot and runs. A change to None leaves an option out."""
        kept = {key: v for key, v in self.given.items() if key in ("robot", "runs", *_KEPT[name])}
        options = {key: value for key, value in (kept | changes).items() if value is not None}
        inputs = [options.pop(key) for key in ("robot", "runs")[name == "inspect" :]]
        return whole_command(name, inputs, options)


def fault_steps(findings: Iterable[Finding], call: Call) -> Iterator[Step]:
    """For the first fault that would have stopped the replay if it had not been allowed."""
    if fault := next((finding for finding in findings if finding.stops), None):
        runs = [call.given[key] for key in ("runs", "holdout") if key in call.given]
        every = [x for own in runs for x in (own if isinstance(own, list) else [own])]
        is_written = not any(isinstance(own, Variable) for own in runs)
        command = call.then("inspect", runs=every if is_written else runs[0], **page("log"))
        yield Step(f"Mend the log first: {fault}.", command)


def page(stem: str) -> dict[str, object]:
    """The option that writes a report. Python has none, and a notebook needs none."""
    return {"report": unused_name(stem, ".html")} if in_a_shell() else {}


def unused_name(stem: str, suffix: str = "") -> str:
    """So that following advice never replaces an earlier result."""
    names = (f"{stem}{f'-{n}' * (n > 1)}{suffix}" for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _written(name: str, value: object) -> object:
    if isinstance(value, str | os.PathLike):
        text = str(os.fspath(value))
        return f"./{text}" if name in _PATHS and text.startswith("-") else text
    if isinstance(value, list | tuple) and all(isinstance(x, str | os.PathLike) for x in value):
        items = [_written(name, item) for item in (_as_folder(value) if name in _PATHS else value)]
        return items[0] if len(items) == 1 else items
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, int | float) else Variable(name)


def _as_folder(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Undoes a shell's `train/*`, which may be hundreds of names."""
    files = [*map(Path, paths)]
    with suppress(OSError):
        if len(files) > 2 and set(files) == set(files[0].parent.iterdir()):
            return [files[0].parent]
    return files
