"""Printing. Users' text is never read as markup, and never carries control characters."""

from __future__ import annotations

import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from gapmeter.core.errors import InputError

if TYPE_CHECKING:
    from gapmeter.core.progress import OnProgress, Progress
    from gapmeter.report.tables import TextTable

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
STOPPED = "Stopped."
_SECONDS_A_LINE = 60
# Each stage's label, and the part of the whole bar that it fills.
_STAGES = {
    "download": ("Fetching", 0, 1),
    "read": ("Reading", 0, 1),
    "plan": ("Fitting the motion into the limits", 0, 0.05),
    "design": ("Designing the motion", 0.05, 1),
    "replay": ("Replaying", 0, 1),
    "crawl": ("Replaying slowly: such light joints need short steps (a fit adds armature)", 0, 1),
    "report": ("Writing the report", 0, 1),
    "trials": ("Running trials", 0, 1),
    "judge": ("Judging the runs", 0, 1),
    "ablate": ("Leaving out one group at a time", 0, 1),
    "spread": ("Searching for the spread that explains the runs", 0, 1),
    "flow": ("Training the flow", 0, 1),
    "belief": ("Weighing what the runs allow", 0, 1),
    "transfer": ("Trying its fit in the other engines", 0, 1),
    "synthesise": ("Making synthetic runs", 0, 0.02),
    "measure": ("Measuring the start", 0.02, 0.04),
    "compile": ("Loading the compiled engine (slow the first time)", 0.04, 0.04),
    "nudge": ("Nudging each parameter", 0.04, 0.06),
    "search": ("Searching with Nevergrad", 0.06, 0.25),
    "refine": ("Refining with Nevergrad", 0.25, 0.95),
    "settle": ("Fitting the plain model", 0.25, 0.3),
    "choose": ("Trying richer models", 0.3, 0.7),
    "polish": ("Polishing by least squares", 0.7, 0.88),
    "refit": ("Refitting on everything", 0.88, 0.93),
    "intervals": ("Taking intervals", 0.93, 0.95),
    "check": ("Measuring the result", 0.95, 0.99),
}


def say(text: str = "", style: str = "") -> None:
    console = Console()
    console.print(_plain(text, style), soft_wrap=not console.is_terminal)


def complain(text: str, kind: str = "error") -> None:
    message = Text.assemble((f"{kind}: ", "bold red"), _plain(text))
    Console(stderr=True).print(message, soft_wrap=True)


def show_verdict(verdict: str, facts: Iterable[str] = ()) -> None:
    say(verdict, "bold")
    for fact in facts:
        say(fact)


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        Console().print(Text.assemble(("note: ", "yellow"), _plain(note)), soft_wrap=True)


def show_json(result: object) -> None:
    from gapmeter.report.as_json import to_json

    print(to_json(result))


def show_tables(tables: Iterable[TextTable]) -> None:
    from rich import box
    from rich.table import Table

    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 200)
    for source in tables:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
        for index, name in enumerate(source.header):
            numeric = index in source.numeric
            table.add_column(
                _plain(name),
                justify="right" if numeric else "left",
                no_wrap=numeric,
                overflow="fold",
            )
        for row in source.rows:
            table.add_row(*map(_plain, row))
        console.print()
        if source.title:
            console.print(_plain(source.title, "bold"))
        console.print(table)
    console.print()


@contextmanager
def working(first_stage: str, on_interrupt: str = STOPPED) -> Iterator[OnProgress]:
    """Shows progress. What a user's own code prints meanwhile stays out of standard output."""
    try:
        with _progress_bar(first_stage) as progress, on_standard_error():
            yield progress
    except KeyboardInterrupt:
        Console(stderr=True).print(_plain(on_interrupt), soft_wrap=True)
        sys.exit(130)


@contextmanager
def _progress_bar(first_stage: str) -> Iterator[OnProgress]:
    """On standard error: a live bar on a terminal, and otherwise a line now and then."""
    from rich import progress

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[best]}"),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    # The bar pulses until a stage knows how far it is.
    task = bar.add_task(_STAGES[first_stage][0], total=None, best="")

    last_line, stage = time.monotonic(), first_stage

    def update(state: Progress) -> None:
        nonlocal last_line, stage, task
        from gapmeter.features.compare.engines import EngineProgress
        from gapmeter.features.gap.report import engine_name

        best = "" if state.loss is None else f"loss {state.loss:.3g}"
        label, first, last = _STAGES[state.stage]
        done = first + state.done * (last - first)
        if isinstance(state, EngineProgress):
            label = f"{engine_name(state.simulator)}: {label}"
            done = state.span[0] + done * (state.span[1] - state.span[0])
        if stage == "read" != state.stage:  # Reading filled a bar of its own.
            bar.remove_task(task)
            task = bar.add_task(label, total=None, best="")
        done, stage = max(done, bar.tasks[0].completed), state.stage
        bar.update(task, description=label, total=1 if done else None, completed=done, best=best)
        is_due = time.monotonic() - last_line > _SECONDS_A_LINE or stage == "crawl"
        if is_due and not console.is_terminal:
            last_line = time.monotonic()
            console.print(
                _plain(f"{label}, {done:.0%} {best}".strip() if done else label), soft_wrap=True
            )

    with bar if console.is_terminal else nullcontext():
        yield update


def on_standard_error() -> AbstractContextManager[object]:
    return redirect_stdout(sys.stderr)


def ask(question: str, instead: str) -> bool:
    """Only a yes is a yes. `instead` is the option for when no one can answer."""
    Console(stderr=True).print(_plain(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise InputError("standard input", "gave no answer", f"Use a terminal, or {instead}")
    return answer.strip().lower() in ("y", "yes")


def command_line() -> str:
    return shlex.join(["gapmeter", *sys.argv[1:]])


def _plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("?", text), style)
