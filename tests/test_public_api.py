"""What a program may rely on. Words may be added to public_api.txt, and none may ever go."""

import dataclasses
import inspect
from pathlib import Path

import typer

import gapmeter
from gapmeter.cli.main import app

PINNED = Path(__file__).with_name("public_api.txt")


def arguments(function):
    """Those that may be given by place keep it, and keywords follow `*` in any order."""
    own = [item for item in inspect.signature(function).parameters.values() if item.name != "self"]
    keywords = sorted(item.name for item in own if item.kind == item.KEYWORD_ONLY)
    placed = [item.name for item in own if item.name not in keywords]
    return " ".join([*placed, *["*"] * bool(keywords), *keywords])


def library():
    for name in gapmeter.__all__:
        item = getattr(gapmeter, name)
        if not inspect.isclass(item):
            yield f"{name}: {arguments(item)}"
            continue
        fields = dataclasses.fields(item) if dataclasses.is_dataclass(item) else ()
        names = [field.name for field in fields] or getattr(item, "_fields", ())
        yield f"{name}: {' '.join(names)}".strip()
        for key, member in sorted(vars(item).items()):
            if inspect.isfunction(member) and not key.startswith("_"):
                yield f"{name}.{key}: {arguments(member)}".strip()


def commands(group, path):
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        else:
            flags = (flag for own in command.params for flag in (*own.opts, *own.secondary_opts))
            yield f"{path} {name}: {' '.join(sorted(f for f in flags if f.startswith('--')))}"


def described():
    return [*library(), *commands(typer.main.get_command(app), "gapmeter")]


def test_names_arguments_fields_and_flags_are_as_pinned():
    assert described() == PINNED.read_text().splitlines()
