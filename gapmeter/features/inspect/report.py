"""The report of an inspection."""

from collections import Counter, defaultdict
from functools import partial

from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.features.inspect.plots import log_plot
from gapmeter.features.inspect.result import ChannelSummary, Inspection
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import split_channel
from gapmeter.report.blocks import Alert, Plot, Report, Section, Table
from gapmeter.report.wording import count_runs, run_label, span

_MAX_RUNS, _MAX_PLOTTED_RUNS = 12, 6


def report(inspection: Inspection) -> Report:
    scope = f"With {option('robot')}, joint limits and gravity would be checked too."
    return Report(
        "Log report",
        _verdict(inspection),
        [f"Checked against {inspection.model}." if inspection.model else scope],
        [
            *(finding_alert(finding, len(inspection.runs)) for finding in inspection.findings),
            Section("Positions and commands", _plots(inspection)),
            Section("Content", [_run_table(inspection), _joint_table(inspection)]),
        ],
        _notes(inspection),
        synthetic=any(run.synthetic for run in inspection.runs),
    )


def finding_alert(finding: Finding, run_count: int) -> Alert:
    where = f", in {listing(finding.runs, 2)}" if len(finding.runs) < run_count else ""
    heading = f"{finding.kind}{' (stops)' * finding.stops}{where}"
    return Alert(heading, [f"{finding.message}.", f"{finding.cure}."], finding.stops)


def _verdict(inspection: Inspection) -> str:
    runs = count_runs(len(inspection.runs), all(run.synthetic for run in inspection.runs))
    stopping = [finding for finding in inspection.findings if finding.stops]
    if not inspection.findings:
        return f"The checks found nothing wrong in {runs}."
    found = f"{count(len(inspection.findings), 'finding')} in {runs}"
    if not stopping:
        return f"{found}; none stops a gap or a fit."
    kinds = ", ".join(dict.fromkeys(finding.kind for finding in stopping))
    return f"{found}; {len(stopping)} would make a gap meaningless ({kinds})."


def _plots(inspection: Inspection) -> list[Plot]:
    """The runs with findings come first."""
    named = [name for finding in inspection.findings for name in finding.runs]
    runs = sorted(inspection.runs, key=lambda run: [*named, run.name].index(run.name))
    return [
        Plot(run.name, partial(log_plot, run.recording, inspection.findings), folded=place > 0)
        for place, run in enumerate(runs[:_MAX_PLOTTED_RUNS])
    ]


def _notes(inspection: Inspection) -> list[str]:
    names = defaultdict(list)
    for run in inspection.runs:
        for note in run.notes:
            names[note].append(run.name)
    return [
        f"{listing(runs, 2)}: " * (len(runs) < len(inspection.runs)) + note
        for note, runs in list(names.items())[: 2 * _MAX_RUNS]
    ]


def _run_table(inspection: Inspection) -> Table:
    rows = [
        (
            run_label(run.name, run.synthetic),
            f"{run.duration:.4g}",
            str(max((item.samples for item in run.channels.values()), default=0)),
            str(len(run.channels)),
            ", ".join(f"{name} {value}" for name, value in run.conditions.items()),
        )
        for run in inspection.runs[:_MAX_RUNS]
    ]
    shown = len(inspection.runs)
    title = f"The first {_MAX_RUNS} of {shown} runs" if shown > _MAX_RUNS else "Runs"
    return Table(title, ("run", "seconds", "rows", "channels", "conditions"), rows, range(1, 4))


def _joint_table(inspection: Inspection) -> Table:
    """Ranges are over all the runs."""
    found: dict[str, dict[str, list[ChannelSummary]]] = defaultdict(lambda: defaultdict(list))
    for run in inspection.runs:
        for name, item in run.channels.items():
            owner, quantity = split_channel(name)
            found[owner][quantity].append(item)
    rows = [
        (
            owner,
            *(_range(logged.get(quantity, [])) for quantity in ("position", "target")),
            " / ".join(dict.fromkeys(_rate(logged.get(q, [])) for q in ("position", "target"))),
            ", ".join(quantity for quantity in logged if quantity not in ("position", "target")),
        )
        for owner, logged in found.items()
    ]
    return Table("Joints, in SI", ("joint", "position", "target", "Hz", "also"), rows, range(1, 4))


def _range(items: list[ChannelSummary]) -> str:
    if not items:
        return "–"
    low, high = min(item.min for item in items), max(item.max for item in items)
    return span(round(low, 4), round(high, 4))


def _rate(items: list[ChannelSummary]) -> str:
    rates = Counter(f"{float(f'{item.rate:.3g}'):g}" for item in items if item.rate)
    return rates.most_common(1)[0][0] if rates else "–"
