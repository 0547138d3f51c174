"""The report of a preflight check."""

from functools import partial

import numpy as np

from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.features.preflight.result import Marginal, Preflight
from gapmeter.report.blocks import Plot, Report, Section, Table
from gapmeter.report.canvas import (
    BLUE,
    ORANGE,
    REAL,
    add_legend,
    as_png,
    axis_label,
    new_grid,
)
from gapmeter.report.wording import count_runs, engine_name, number, seconds, span

_CAPTION = "The chance along each range is with the other conditions as believed."
_UNEXPLAINED = "These values come closest to the runs, but do not explain them."
_BINS = 60


def report(result: Preflight) -> Report:
    belief = [Plot(_CAPTION, partial(_belief_plot, result)), _belief_table(result)]
    return Report(
        "Preflight check",
        f"{result.verdict.capitalize()}: {_why(result)}",
        _facts(result),
        [Section("The belief", belief, _UNEXPLAINED if result.chance is None else "")],
        result.notes,
        synthetic=result.synthetic,
        settings={"model": result.model, "runs": listing(result.runs), "seed": result.seed},
    )


def _facts(result: Preflight) -> list[str]:
    runs = count_runs(len(result.runs), result.synthetic)
    runs += " taken as one robot" * (len(result.runs) > 1)
    return [
        f"The task is “{result.task}”, and the chance is that of simulated trials.",
        f"The belief is from {seconds(result.seconds)} of {runs}, replayed in "
        f"{engine_name(result.simulator)} as {result.windows} windows.",
        f"The misfit is {result.misfit:.0%} of the motion at worst, in {result.misfit_part}; "
        f"{result.max_misfit:.0%} is allowed.",
        *[f"{result.in_flow:.0%} of the belief lies within the flow."]
        * (result.chance is not None),
    ]


def _belief_table(result: Preflight) -> Table:
    rows = [
        (name, number(own.value), span(own.low, own.high), span(*own.range), own.unit, _remark(own))
        for name, own in result.parameters.items()
    ]
    return Table(
        "", ("condition", "belief", "likely within", "range", "unit", ""), rows, range(1, 4)
    )


def _why(result: Preflight) -> str:
    if result.chance is None:
        widen = f". Or widen the range of {result.blame}" * bool(result.blame)
        return (
            "no value in the flow's ranges explains the runs. "
            f"Look for a fault, fit the model first, or give {option('vary')} what else may "
            f"differ{widen}."
        )
    # Rounded down, so that a chance that falls short never reads as the one needed.
    percent = min(int(100 * result.chance), 99)
    chance = f"the chance that {result.policy} succeeds on this robot is {percent}%"
    if result.blame is None:
        return f"{chance}."
    name, own = result.blame, result.parameters[result.blame]
    if result.reason == "uninformed":
        return f"the runs tell too little. Record a livelier motion, above all to show {name}."
    if result.reason == "edge":
        end = number(own.range[own.edge == "high"], own.unit)
        return f"{name} seems to lie at or past the {own.edge} end of its range, {end}."
    short = f"{chance}, under the {100 * result.min_chance:g}% needed"
    if result.reason == "unlikely":
        at = f", at about {number(own.value, own.unit)}" * own.informed
        return f"{short}. Most to blame is {name}{at}."
    if not own.replayed:
        return f"{short}. It turns on {name}, which these runs cannot show."
    interval = span(own.low, own.high, own.unit)
    return f"{short}. It turns on {name}, which may be {interval}."


def _remark(own: Marginal) -> str:
    if own.edge:
        return f"piles up at the {own.edge} end"
    if not own.replayed:
        return "the runs cannot show it"
    return "" if own.informed else "the runs say little"


def _belief_plot(result: Preflight) -> bytes:
    with new_grid(len(result.parameters), 2.2) as (figure, grid):
        for axes, (name, own) in zip(grid, result.parameters.items(), strict=True):
            heights, edges = np.histogram(own.draws, _BINS, own.range)
            shares, label = 100 * heights / heights.max(), "the belief, % of its peak"
            axes.stairs(shares, edges, fill=True, color=BLUE, alpha=0.5, label=label)
            places = np.linspace(*own.range, len(own.chances))
            axes.plot(places, 100 * own.chances, color=REAL, label="chance of success, %")
            axes.axhline(100 * result.min_chance, color=ORANGE, ls="--", lw=1, label="needed")
            axes.set(xlabel=axis_label(name, own.unit), xlim=own.range, ylim=(0, 103))
        add_legend(figure, grid[0])
        return as_png(figure)
