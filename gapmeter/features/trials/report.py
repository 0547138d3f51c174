"""The report of closed-loop trials."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, permutations, zip_longest
from statistics import median

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import count, listing
from gapmeter.core.notes import Note
from gapmeter.features.trials.result import TrialCase, Trials
from gapmeter.features.trials.view import trial_take
from gapmeter.report.blocks import Plot, Report, Section, Table, View
from gapmeter.report.canvas import (
    BLUE,
    RED,
    SERIES,
    add_legend,
    as_png,
    axis_label,
    new_figure,
    new_grid,
    short_name,
)
from gapmeter.report.viewer.block import view
from gapmeter.report.viewer.takes import Take
from gapmeter.report.wording import engine_name, number, seconds
from gapmeter.rollout.episodes import TrialRun

_MAX_MEASURES, _MAX_REASONS, _MAX_DRAWN = 6, 8, 9
_DRAWS_TEXT = "Each mark is one trial, at the value that it drew."
_MARKERS = "osD^vP"


def report(result: Trials) -> Report:
    draw = partial(_sweep_plot if result.units else _case_plot, result)
    rates = Plot("Success rates with their 95% intervals", draw)
    return Report(
        "Trials report",
        _verdict(result),
        _facts(result),
        [
            Section("Success", [rates, _case_table(result)]),
            Section("Why trials failed", [_failure_table(result)]),
            Section("Watch a trial", [_view(result)]),
            Section("Outcome against what was drawn", [_draw_plot(result)], _DRAWS_TEXT),
        ],
        result.notes,
        synthetic=True,
        settings={"model": result.model, "seed": result.seed},
    )


def describe(case: TrialCase, result: Trials) -> str:
    """By what sets it apart from the other cases."""
    return ", ".join(cell for cell in _columns(case, result).values() if cell)


def _verdict(result: Trials) -> str:
    cases = result.cases
    best, worst = (pick(cases, key=lambda case: case.rate) for pick in (max, min))
    if len(cases) == 1:
        return (
            f"In {engine_name(best.simulator)}, {best.policy} succeeds in {best.count} of "
            f"{count(best.runs, 'simulated trial')}: {best.rate:.0%} ({_interval(best)})."
        )
    if best.rate == worst.rate:
        return f"In all {len(cases)} cases, {best.count} of {best.runs} simulated trials succeed."
    return (
        f"Simulated success runs from {best.rate:.0%} ({describe(best, result)}) "
        f"to {worst.rate:.0%} ({describe(worst, result)})."
    )


def _facts(result: Trials) -> list[str]:
    steps = sorted({trial.timestep for case in result.cases for trial in case.trials})
    lines = [
        f"The task is “{result.task}”, for {seconds(result.seconds)}, "
        f"at a step of {listing(f'{1e3 * step:.3g}' for step in steps)} ms.",
        "Intervals are Wilson's, at 95%.",
    ]
    if any(len(own.measures) < len(case.measures) for case in result.cases for own in case.trials):
        lines.append("A mean leaves out the trials that stopped before it could be taken.")
    if len(result.cases) > 1:
        lines.append("Every case meets the same starts, noise and pushes.")
    return lines + _disagreement(result)


def _interval(case: TrialCase) -> str:
    return f"{case.low:.0%} to {case.high:.0%}"


def _case_table(result: Trials) -> Table:
    measures = list(dict.fromkeys(name for case in result.cases for name in case.measures))
    measures = measures[:_MAX_MEASURES]
    first = list(_columns(result.cases[0], result))
    order = list(dict.fromkeys((case.swept, case.value) for case in result.cases))
    rows = [
        (
            *_columns(case, result).values(),
            f"{case.count} of {case.runs}",
            f"{case.rate:.0%}",
            _interval(case),
            *(number(case.measures.get(name)) for name in measures),
        )
        for case in sorted(result.cases, key=lambda case: order.index((case.swept, case.value)))
    ]
    header = (*first, "successes", "rate", "interval", *measures)
    return Table("", header, rows, range(len(first), len(header)))


def _failure_table(result: Trials) -> Table:
    """Failures that differ only in their time or their figures share a row."""
    times = defaultdict(list)
    for trial in (trial for case in result.cases for trial in case.trials):
        if trial.failure:
            fields = trial.failure.fields if isinstance(trial.failure, Note) else {}
            times[fields.get("reason", trial.failure)].append(fields.get("time", trial.seconds))
    reasons = sorted(times, key=lambda reason: -len(times[reason]))[:_MAX_REASONS]
    rows = [
        (reason, str(len(times[reason])), number(median(times[reason]), "s")) for reason in reasons
    ]
    return Table("Why trials failed", ("reason", "trials", "median time"), rows, range(1, 3))


def _view(result: Trials) -> View | None:
    """Failures and successes in turn, with a failure first."""
    if (examples := result.examples) is None:
        return None
    by_outcome = ([x for x in examples.runs if x[1].success == own] for own in (False, True))
    shown = [x for pair in zip_longest(*by_outcome) for x in pair if x]

    def name(case: int, run: TrialRun) -> str:
        outcome = run.failure or "success"
        return f"{describe(result.cases[case], result)}, trial {run.number}: {outcome}"

    def takes() -> Iterator[Take]:
        for case, run in shown:
            time = run.failure.fields.get("time") if isinstance(run.failure, Note) else None
            event = "end" if time is None else "failure"
            assert run.recording is not None
            yield trial_take(examples.mechanism, run.recording, name(case, run), time, event)

    return view(name(*shown[0]), examples.mechanism, takes)


def _draw_plot(result: Trials) -> Plot | None:
    """Of the case with the most mixed outcomes, the conditions that best tell them apart."""
    case = min(result.cases, key=lambda case: abs(case.rate - 0.5))
    if case.count in (0, case.runs):
        return None
    success = np.array([trial.success for trial in case.trials])
    draws = {
        name: np.array([trial.conditions.get(name, np.nan) for trial in case.trials])
        for name in case.trials[0].conditions
    }
    links = {n: abs(np.corrcoef(v, success)[0, 1]) for n, v in draws.items() if np.ptp(v) > 0}
    shown = sorted(links, key=lambda name: -links[name])[:_MAX_DRAWN]

    def draw() -> bytes:
        with new_grid(len(shown), 1.3) as (figure, grid):
            for axes, name in zip(grid, shown, strict=True):
                axes.scatter(
                    draws[name], success, c=np.where(success, BLUE, RED), marker="|", s=200
                )
                axes.set(xlabel=short_name(name), ylim=(-0.6, 1.6))
                axes.set_yticks([0, 1], ["fails", "succeeds"])
            return as_png(figure)

    return Plot(describe(case, result), draw) if shown else None


def _columns(case: TrialCase, result: Trials) -> dict[str, str]:
    columns = {}
    if case.swept is not None:
        columns["condition"] = _condition(case, result)
    if len({other.policy for other in result.cases}) > 1:
        columns["policy"] = case.policy
    if len({other.simulator for other in result.cases}) > 1 or not columns:
        columns["engine"] = engine_name(case.simulator)
    return columns


def _condition(case: TrialCase, result: Trials) -> str:
    return f"{case.swept}={case.value:g} {result.units[str(case.swept)]}".strip()


def _disagreement(result: Trials) -> list[str]:
    pairs = [
        (first, second)
        for first, second in permutations(result.cases, 2)
        if first.label == second.label and first.low > second.high
    ]
    if not pairs:
        return []
    first, second = max(pairs, key=lambda pair: pair[0].rate - pair[1].rate)
    where = f" at {_condition(first, result)}" if first.swept else ""
    return [
        f"The engines disagree{where}: {first.rate:.0%} in {engine_name(first.simulator)} and "
        f"{second.rate:.0%} in {engine_name(second.simulator)}. Trust neither there."
    ]


def _case_plot(result: Trials) -> bytes:
    cases = result.cases
    with new_figure(0.8 + 0.35 * len(cases)) as figure:
        axes, places = figure.subplots(), range(len(cases))
        rates, errors = _percent(cases)
        axes.errorbar(rates, places, xerr=errors, fmt="o", color=BLUE, capsize=3, clip_on=False)
        axes.set_yticks(places, [short_name(describe(case, result)) for case in cases])
        axes.set(xlim=(0, 100), ylim=(len(cases) - 0.5, -0.5), xlabel="success, %")
        return as_png(figure)


def _sweep_plot(result: Trials) -> bytes:
    has_policies = len({case.policy for case in result.cases}) > 1
    with new_grid(len(result.units), 2.7) as (figure, grid):
        for axes, (name, unit) in zip(grid, result.units.items(), strict=True):
            lines = defaultdict(list)
            for case in (case for case in result.cases if case.swept == name):
                label = f"{short_name(case.policy)}, " * has_policies + engine_name(case.simulator)
                lines[label].append(case)
            styles = zip(lines.items(), cycle(SERIES), cycle(_MARKERS))
            for place, ((label, cases), colour, marker) in enumerate(styles):
                values = np.array([case.value for case in cases])
                # Side by side, so that equal rates do not hide each other.
                values = values + 0.012 * np.ptp(values) * (place - (len(lines) - 1) / 2)
                rates, errors = _percent(cases)
                style = {"color": colour, "marker": marker, "ms": 4, "elinewidth": 0.8}
                axes.errorbar(values, rates, errors, label=label, **style)  # type: ignore[arg-type]
            axes.set(xlabel=axis_label(name, unit), ylim=(-3, 103))
        grid[0].set_ylabel("success, %")
        add_legend(figure, grid[0])
        return as_png(figure)


def _percent(cases: Sequence[TrialCase]) -> tuple[Floats, Floats]:
    low, rate, high = 100 * np.array([(case.low, case.rate, case.high) for case in cases]).T
    return rate, np.array([rate - low, high - rate])
