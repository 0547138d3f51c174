"""An inspection in words and tables, which the terminal and the page share."""

from collections import Counter, defaultdict

from gapmeter.core.names import count, listing
from gapmeter.features.gap.report import number
from gapmeter.features.inspect.result import ChannelSummary, Inspection
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import split_channel
from gapmeter.report.tables import TextTable

_MAX_RUNS = 12


def verdict(inspection: Inspection) -> str:
    synthetic = "synthetic " * all(run.synthetic for run in inspection.runs)
    runs = count(len(inspection.runs), f"{synthetic}run")
    stopping = [finding for finding in inspection.findings if finding.stops]
    if not inspection.findings:
        return f"The checks found nothing wrong in {runs}."
    found = f"{count(len(inspection.findings), 'finding')} in {runs}"
    if not stopping:
        return f"{found}; none stops a gap or a fit."
    kinds = ", ".join(dict.fromkeys(finding.kind for finding in stopping))
    return f"{found}; {len(stopping)} would make a gap meaningless ({kinds})."


def facts(inspection: Inspection) -> list[str]:
    if inspection.model:
        return [f"Checked against {inspection.model}."]
    return ["With --robot, joint limits and gravity would be checked too."]


def heading(finding: Finding, run_count: int) -> str:
    where = f", in {listing(finding.runs, 2)}" if len(finding.runs) < run_count else ""
    return f"{finding.kind}{' (stops)' * finding.stops}{where}"


def notes(inspection: Inspection) -> list[str]:
    names = defaultdict(list)
    for run in inspection.runs:
        for note in run.notes:
            names[note].append(run.name)
    return [
        f"{listing(runs, 2)}: " * (len(runs) < len(inspection.runs)) + note
        for note, runs in list(names.items())[: 2 * _MAX_RUNS]
    ]


def run_table(inspection: Inspection) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            run.name + " (synthetic)" * (run.synthetic and "synthetic" not in run.name),
            f"{run.duration:.4g}",
            str(max((item.samples for item in run.channels.values()), default=0)),
            str(len(run.channels)),
            ", ".join(f"{name} {value}" for name, value in run.conditions.items()),
        )
        for run in inspection.runs[:_MAX_RUNS]
    ]
    shown = len(inspection.runs)
    title = f"The first {_MAX_RUNS} of {shown} runs" if shown > _MAX_RUNS else "Runs"
    return TextTable(title, ("run", "seconds", "rows", "channels", "conditions"), rows, range(1, 4))


def joint_table(inspection: Inspection) -> TextTable:
    """Ranges are over all the runs."""
    found: dict[str, dict[str, list[ChannelSummary]]] = defaultdict(lambda: defaultdict(list))
    for run in inspection.runs:
        for name, item in run.channels.items():
            owner, quantity = split_channel(name)
            found[owner][quantity].append(item)
    rows: list[tuple[str, ...]] = [
        (
            owner,
            *(_range(logged.get(quantity, [])) for quantity in ("position", "target")),
            " / ".join(dict.fromkeys(_rate(logged.get(q, [])) for q in ("position", "target"))),
            ", ".join(quantity for quantity in logged if quantity not in ("position", "target")),
        )
        for owner, logged in found.items()
    ]
    return TextTable(
        "Joints, in SI", ("joint", "position", "target", "Hz", "also"), rows, range(1, 4)
    )


def _range(items: list[ChannelSummary]) -> str:
    if not items:
        return "–"
    low, high = min(item.min for item in items), max(item.max for item in items)
    return f"{number(round(low, 4))} to {number(round(high, 4))}"


def _rate(items: list[ChannelSummary]) -> str:
    rates = Counter(f"{item.rate:.3g}" for item in items if item.rate)
    return rates.most_common(1)[0][0].replace("1e+03", "1000") if rates else "–"
