"""The report of an inspection."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gapmeter.core.names import count, listing
from gapmeter.core.notes import notes_of_runs
from gapmeter.core.spelling import option
from gapmeter.features.inspect.result import ChannelSummary, Inspection
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.report.blocks import Alert, Plot, Report, Section, Table
from gapmeter.report.canvas import ORANGE, REAL, RED, short_name
from gapmeter.report.wording import count_runs, run_label, span

_MAX_RUNS, _MAX_PLOTTED_RUNS = 12, 6
_MAX_PANELS = 24
_STYLES = {"target": (f"{ORANGE}b0", 1.0), "position": (REAL, 0.8)}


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
        notes_of_runs([(run.name, run.notes) for run in inspection.runs])[: 2 * _MAX_RUNS],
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
        Plot(run.name, partial(_log_plot, run.recording, inspection.findings), folded=place > 0)
        for place, run in enumerate(runs[:_MAX_PLOTTED_RUNS])
    ]


def _log_plot(run: Recording, findings: Sequence[Finding]) -> bytes:
    """Positions beside commands, joint by joint. The last panel has the time between rows."""
    from gapmeter.report.panels import Line, Panel, line, panels_png

    joints = list(dict.fromkeys(o for o, q in map(split_channel, run.channels) if q in _STYLES))
    marks: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        owners = dict.fromkeys(split_channel(name)[0].casefold() for name in finding.channels)
        is_common = finding.kind in ("clock", "dropout") and 2 * len(owners) > len(joints)
        for owner in ([""] if is_common else owners) if run.name in finding.runs else ():
            marks[owner].append(finding)
    shown = set(sorted(joints, key=lambda joint: not marks[joint.casefold()])[: _MAX_PANELS - 1])
    origin = min(float(channel.time[0]) for channel in run.channels.values())

    def lines_of(joint: str) -> Iterator[Line]:
        for quantity, style in _STYLES.items():
            if channel := run.channels.get(f"{joint}.{quantity}"):
                item = line(channel.time - origin, channel.values, *style, quantity)
                if quantity == "target":  # Each holds until the next.
                    time, values = item.time.repeat(2)[1:], item.values.repeat(2)[:-1]
                    item = replace(item, time=time, values=values)
                yield item

    def panel(
        title: str, joint: str, lines: list[Line], limits: tuple[float, float] | None
    ) -> Panel:
        own = marks[joint.casefold()]
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in own))
        return Panel(title, lines, limits, kinds, RED if any(f.stops for f in own) else "grey")

    panels = [panel(short_name(j), j, [*lines_of(j)], None) for j in joints if j in shown]
    time = max((channel.time for channel in run.channels.values()), key=len)
    steps = line(time[1:] - origin, 1e3 * np.diff(time), "grey", 0.8)
    panels.append(
        panel("time between rows, ms", "", [steps], (0, 1.2 * steps.values.max(initial=1e-3)))
    )
    return panels_png(panels, min(len(panels), 3 if len(panels) > 4 else 2))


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
