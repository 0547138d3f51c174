"""One self-contained HTML page for success rates."""

from importlib.metadata import version
from pathlib import Path

from gapmeter.features.success import report, tables
from gapmeter.features.success.plots import (
    MAX_POLICIES,
    MAX_SIMULATORS,
    agreement_plot,
    rates_plot,
)
from gapmeter.features.success.report import INTERVAL_NAMES, level
from gapmeter.features.success.result import REAL, SuccessRates
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable

_MAX_RUNS = 500
_DIFFERENCE_TEXT = (
    "Above zero, the simulator is too hopeful. An interval that holds zero does not show that the "
    "simulator is right: any difference within it fits these trials."
)
_POWERED_TEXT = (
    "The simulated rate over all conditions, corrected by the simulator's error on those that the "
    "robot ran too (SureSim). It holds if the robot's conditions were picked at random and the "
    "simulator was not fitted on them. Choose between it and the real trials alone before "
    "looking: always taking the narrower misses more often than stated."
)
_RANKING_TEXT = (
    "MMRV is the real success lost, at worst, by trusting the simulator's order of two policies, "
    "averaged over policies; 0 is best. These figures take the measured rates as exact."
)


def write_page(result: SuccessRates, path: Path, command: str | None) -> None:
    interval = f"{level(result)} {INTERVAL_NAMES[result.interval]}"
    ranking, agreement = tables.ranking_table(result), []
    if ranking.rows:
        caption = "Each point is a policy. Above the dashed line, the simulator is too hopeful."
        agreement = [Picture(caption, agreement_plot(result))]
    rates = Picture(f"Rates with {interval} intervals{_left_out(result)}", rates_plot(result))
    sections = [
        (tables.rate_table(result), "", [rates]),
        (tables.difference_table(result), _DIFFERENCE_TEXT, []),
        (ranking, _RANKING_TEXT, agreement),
        (tables.powered_table(result), _POWERED_TEXT, []),
        (tables.more_trials_table(result), "", []),
        (tables.run_table(result, _MAX_RUNS), "", []),
    ]
    settings: list[tuple[str, ...]] = [
        ("intervals", interval),
        ("outcomes", f"{sum(rate.runs for rate in result.rates):,}"),
        ("versions", ", ".join(f"{name} {version(name)}" for name in ("gapmeter", "numpy"))),
    ]
    content: dict[str, object] = {
        "title": "Success rates",
        "verdict": report.verdict(result),
        "synthetic": False,  # Each rate names its own source.
        "facts": report.facts(result),
        "summary": [],
        "parts": [
            Part(table.title, text, pictures, [table])
            for table, text, pictures in sections
            if table.rows
        ],
        "notes": result.notes,
        "settings": TextTable("", ("setting", "value"), settings),
    }
    render_page(content, path, command)


def _left_out(result: SuccessRates) -> str:
    policies = {rate.policy for rate in result.rates}
    simulators = {rate.source for rate in result.rates} - {REAL}
    if len(policies) <= MAX_POLICIES and len(simulators) <= MAX_SIMULATORS:
        return ""
    return f", for at most the first {MAX_POLICIES} policies and {MAX_SIMULATORS} simulators"
