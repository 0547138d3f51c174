"""What a program may rely on. Words may be added to public_api.txt, and none may ever go.

After adding some, run this file to write it anew.
"""

import dataclasses
import inspect
import typing
from pathlib import Path

import pytest
import typer

import gapmeter
from gapmeter.cli.main import app

PINNED = Path(__file__).parents[1] / "public_api.txt"
# To pass from call to call, and not to look into.
HANDLES = {"Robot"}
# Options that the command reads itself, and the commands that are no function of the same name.
OWN_OPTIONS = {
    *(
        "as_json",
        "report",
        "overwrite",
        "max_delta",
        "max_rmse",
        "min_success",
        "plot",
        "assignments",
        "condition",
    ),
    *("yes", "ask", "port", "interface", "setting"),
}
VERBS = {"import": ["import_runs"], "randomize": ["randomize", "widen"], "adapt run": ["adapt"]}


def arguments(function):
    """Those that may be given by place keep it, and keywords follow `*` in any order."""
    own = [item for item in inspect.signature(function).parameters.values() if item.name != "self"]
    keywords = sorted(item.name for item in own if item.kind == item.KEYWORD_ONLY)
    placed = [item.name for item in own if item.name not in keywords]
    return " ".join([*placed, *["*"] * bool(keywords), *keywords])


def records_in(hint):
    if inspect.isclass(hint) and dataclasses.is_dataclass(hint):
        yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from records_in(part)


def is_our_function(member):
    is_function = inspect.isfunction(member) or inspect.ismethod(member)
    return is_function and member.__module__.startswith("gapmeter.")


def members(name, kind, seen):
    """With the records that it holds under their keys, which are those of the JSON too."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    is_named = "." not in name
    shown = [field.name for field in fields if is_named or field.metadata.get("json", True)]
    yield f"{name}: {' '.join(shown or getattr(kind, '_fields', ()))}".strip()
    for key, member in inspect.getmembers(kind, is_our_function) if is_named else ():
        is_hook = key in getattr(kind, "__abstractmethods__", ())
        if key[0] != "_" or is_hook or (key == "__init__" and not fields):
            yield f"{name}.{key}: {arguments(member)}".strip()
    hints = typing.get_type_hints(kind) if fields else {}
    for field in (field for field in fields if field.metadata.get("json", True)):
        yield from held(f"{name}.{field.name}", hints[field.name], seen)


def held(name, hint, seen):
    for kind in records_in(hint):
        if kind not in seen:
            seen.add(kind)
            yield from members(name, kind, seen)


def library():
    items = {name: getattr(gapmeter, name) for name in gapmeter.__all__}
    seen = set(items.values())
    for name, item in items.items():
        if name in HANDLES:
            yield f"{name}:"
        elif inspect.isclass(item):
            yield from members(name, item, seen)
        else:
            yield f"{name}: {arguments(item)}"
            for key, hint in typing.get_type_hints(item).items():
                yield from held(f"{name}.{key}", hint, seen)


def commands(group, path=()):
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(commands(typer.main.get_command(app)))


def described():
    yield from library()
    for name, command in COMMANDS.items():
        flags = (flag for own in command.params for flag in (*own.opts, *own.secondary_opts))
        yield f"gapmeter {name}: {' '.join(sorted(f for f in flags if f.startswith('--')))}"


def test_names_arguments_fields_and_flags_are_as_pinned():
    assert list(described()) == PINNED.read_text().splitlines()


@pytest.mark.parametrize(
    "name", [name for name in COMMANDS if name in VERBS or name.replace(" ", "_") in dir(gapmeter)]
)
def test_a_commands_options_are_its_functions_keywords(name):
    verbs = [getattr(gapmeter, verb) for verb in VERBS.get(name, [name.replace(" ", "_")])]
    keywords = {key for verb in verbs for key in inspect.signature(verb).parameters}
    options = {own.name for own in COMMANDS[name].params if own.opts[0].startswith("--")}
    assert options - OWN_OPTIONS <= keywords


@pytest.mark.parametrize(
    "name", ["gap", "fit", "compare", "export", "ablate", "randomize", "preflight"]
)
def test_every_command_that_replays_takes_the_same_options(name):
    shared = "sim base window start end joints kp kd timestep allow workers scheduler"
    assert {f"--{word}" for word in shared.split()} <= {p.opts[0] for p in COMMANDS[name].params}


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in described()))
