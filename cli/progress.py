"""Shows progress on standard error: a live bar on a terminal, and otherwise a line now and then."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import NamedTuple

from rich.console import Console

from gapmeter.core.progress import Progress
from gapmeter.report.terminal import plain

STOPPED = "Stopped."
_SECONDS_BETWEEN_LINES = 60


class Stage(NamedTuple):
    """A `Progress.stage` in words, and the part of the whole bar that it fills.

    A warning is printed at once even where there is no bar.
    """

    label: str
    start: float = 0.0
    end: float = 1.0
    is_warning: bool = False


# The stages that many commands have. A command passes its own to `working`.
_COMMON_STAGES = {
    "read": Stage("Reading"),
    "replay": Stage("Replaying"),
    "trials": Stage("Running trials"),
    "report": Stage("Writing the report"),
}


class ProgressBar:
    """The library's `progress=` function."""

    def __init__(self, stage: str, stages: Mapping[str, Stage]) -> None:
        from rich import progress

        self._stage, self._stages, self._printed_at = stage, stages, time.monotonic()
        self.display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[loss]}"),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        # The bar pulses until a stage knows how far it is.
        self._task = self.display.add_task(stages[stage].label, total=None, loss="")

    def __call__(
        self, state: Progress, prefix: str = "", span: tuple[float, float] = (0, 1)
    ) -> None:
        """`span` is the part of the bar for one of several jobs, which `prefix` names."""
        bar, console = self.display, self.display.console
        stage = self._stages.get(state.stage, Stage(state.stage.capitalize(), 0, 0))
        label = prefix + stage.label
        if self._stage == "read" != state.stage:  # Reading filled a bar of its own.
            bar.remove_task(self._task)
            self._task = bar.add_task(label, total=None, loss="")
        self._stage = state.stage
        done = stage.start + state.done * (stage.end - stage.start)
        done = max(span[0] + done * (span[1] - span[0]), bar.tasks[0].completed)
        loss = "" if state.loss is None else f"loss {state.loss:.3g}"
        total = 1 if done else None
        bar.update(self._task, description=label, total=total, completed=done, loss=loss)
        is_due = stage.is_warning or time.monotonic() - self._printed_at > _SECONDS_BETWEEN_LINES
        if is_due and not console.is_terminal:
            self._printed_at = time.monotonic()
            line = f"{label}, {done:.0%} {loss}".strip() if done else label
            console.print(plain(line), soft_wrap=True)


@contextmanager
def working(
    first_stage: str, stages: Mapping[str, Stage] | None = None, on_interrupt: str = STOPPED
) -> Iterator[ProgressBar]:
    """Shows progress. What a user's own code prints meanwhile stays out of standard output."""
    bar = ProgressBar(first_stage, {**_COMMON_STAGES, **(stages or {})})
    console = bar.display.console
    try:
        with bar.display if console.is_terminal else nullcontext(), redirect_stdout(sys.stderr):
            yield bar
    except KeyboardInterrupt:
        console.print(plain(on_interrupt), soft_wrap=True)
        sys.exit(130)
