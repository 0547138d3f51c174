"""Prints a report. Users' text is never read as markup, and never carries control characters."""

import re
from collections.abc import Iterable, Iterator

import rich.text
from rich.console import Console

from gapmeter.report.blocks import Alert, Block, Bullets, Report, Section, Table, Text, shown_in

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPE_COLUMNS = 200


def print_report(report: Report) -> None:
    say(report.verdict, "bold")
    _print_answers(report)
    for fact in report.facts:
        say(fact)
    print_blocks(report.blocks)
    print_notes(report.notes)


def _print_answers(report: Report) -> None:
    for question, sentences in report.answers.items():
        if sentences:
            say(f"\n{question}", "bold")
            say("\n".join(sentences))
    if report.steps:
        say("\nWhat to do next", "bold")
    for place, step in enumerate(report.steps, 1):
        say(f"{place}. {step.text}")
        if step.command:  # A line break would break it when it is pasted.
            Console().print(plain(f"   {step.command}", "cyan"), soft_wrap=True)
    if report.facts and (report.answers or report.steps):
        say()


def print_blocks(blocks: Iterable[Block | None]) -> None:
    """With an empty line around each."""
    leaves = list(_leaves(blocks))
    for block in leaves:
        say()
        match block:
            case Text():
                say(block.text.rstrip("\n"))
            case Bullets():
                say("\n".join(block.points))
            case Alert():
                say(block.heading, "bold red" if block.is_error else "bold yellow")
                say("\n".join(f"  {line}" for line in block.lines))
            case Table():
                _print_table(block)
    if leaves:
        say()


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        Console().print(rich.text.Text.assemble(("note: ", "yellow"), plain(note)), soft_wrap=True)


def say(text: str = "", style: str = "") -> None:
    console = Console()
    console.print(plain(text, style), soft_wrap=not console.is_terminal)


def plain(text: str, style: str = "") -> rich.text.Text:
    return rich.text.Text(_CONTROL.sub("?", text), style)


def _leaves(blocks: Iterable[Block | None]) -> Iterator[Block]:
    for block in shown_in("terminal", blocks):
        yield from _leaves(block.blocks) if isinstance(block, Section) else [block]


def _print_table(table: Table) -> None:
    from rich import box
    from rich.table import Table as RichTable

    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for index, name in enumerate(table.header):
        numeric = index in table.numeric
        drawn.add_column(
            plain(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*map(plain, row))
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_COLUMNS)
    if table.title:
        console.print(plain(table.title, "bold"))
    console.print(drawn)
