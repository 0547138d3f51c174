"""What to do after `gap`, with the most urgent first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from gapmeter.core.spelling import Step, in_a_shell
from gapmeter.features.advice import MAX_STEPS, Call, fault_steps, page, unused_name
from gapmeter.features.gap.answers import falls, is_closed, is_the_models
from gapmeter.metrics.results import Gap
from gapmeter.simulators.stability import MIN_TIMESTEP
from gapmeter.sysid.windows import SHORT_WINDOW


def with_next_steps(gap: Gap, call: Call) -> Gap:
    return replace(gap, next_steps=tuple(islice(_steps(gap, call), MAX_STEPS)))


def _steps(gap: Gap, call: Call) -> Iterator[Step]:
    yield from fault_steps(gap.findings, call)
    if is_closed(gap) and not falls(gap):
        return
    source = None if is_the_models(gap) or gap.sources is None else gap.sources.main
    if gap.diverged_at is not None:  # A fit would only bend the values until the step is stable.
        yield _shorter_step(gap, call)
        return
    if falls(gap):
        text = "Measure it in windows, each of which starts from the measured state."
        yield Step(text, call.then("gap", window=SHORT_WINDOW, **page("gap")))
    elif source == "timestep":
        yield _shorter_step(gap, call)
    elif source == "start":
        yield _another_start(gap, call)
    elif source:
        yield Step("A fit would gain little on these runs. Record larger or faster motions.")
    if falls(gap) or not source:
        yield from _fit(gap, call)
    if gap.sources is None and not falls(gap):
        text = "See the plots, and how much of the gap is noise, the start or the time step."
        yield Step(text, call.then("gap", **(page("gap") if in_a_shell() else {"sources": True})))


def _shorter_step(gap: Gap, call: Call) -> Step:
    if gap.diverged_at is not None and "timestep" in call.given:
        return Step(
            "Let gapmeter choose the time step.", call.then("gap", timestep=None, **page("gap"))
        )
    step = max(float(f"{gap.timestep / 4:.3g}"), MIN_TIMESTEP)
    return Step("Shorten the time step.", call.then("gap", timestep=step, **page("gap")))


def _another_start(gap: Gap, call: Call) -> Step:
    if gap.windows or gap.horizon <= 2 * SHORT_WINDOW:
        return Step("Log more of the state that a replay starts from, such as the velocities.")
    text = "Replay in windows, so that one poor start does not decide the whole run."
    return Step(text, call.then("gap", window=SHORT_WINDOW, **page("gap")))


def _fit(gap: Gap, call: Call) -> Iterator[Step]:
    if gap.suspects == () and "params" in call.given:
        return
    start = "again from these values" if "params" in call.given else "the model"
    text = f"Fit {start}. If these runs are your holdout, put others in their place."
    yield Step(text, call.then("fit", out=unused_name("fitted")))
