"""What the reports of a gap and of a fit say of the torques."""

from collections.abc import Mapping

import numpy as np

from gapmeter.features.gap import plots
from gapmeter.metrics.results import EffortGap, Gap
from gapmeter.report.blocks import Medium, Section, Table
from gapmeter.report.wording import cutoffs, number, run_label, seconds

_MAX_RUNS = 12
_TEXT = (
    "The predicted torque is what the model needs for the measured motion: the rigid links' "
    "inverse dynamics, with the drives' inertia, friction and bias. No engine has a part in it. "
    "The positions and the measured torques both pass {filter}, at {cutoffs}, and the speeds and "
    "accelerations are those of the filtered positions."
)

# Keys are "predicted", or "before" and "after".
Efforts = Mapping[str, EffortGap]


def torque_facts(gap: Gap) -> list[str]:
    if (effort := gap.effort) is None:
        return []
    peaks = []
    for run in effort.runs:
        traces = run.traces
        is_pooled = [effort.joints[name].unit == effort.unit for name in traces.joints]
        errors = np.nan_to_num(np.abs(traces.simulated - traces.measured)) * is_pooled
        row, column = np.unravel_index(errors.argmax(), errors.shape)
        peaks.append(
            (errors[row, column], traces.joints[column], float(traces.time[row]), run.name)
        )
    size, joint, time, name = max(peaks)
    return [
        f"The worst torque error is {number(size, effort.unit)}, in {joint}, at {seconds(time)} "
        f"of {name}."
    ]


def torque_section(series: plots.Series, of_runs: str) -> Section | None:
    """Of one gap, or of the gaps before and after a fit."""
    efforts = {
        "predicted" if len(series) == 1 else label: gap.effort
        for label, gap in series.items()
        if gap.effort
    }
    if not efforts:
        return None
    gap, last = list(series.values())[-1], list(efforts.values())[-1]
    blocks = [_joint_table(efforts, of_runs), _run_table(efforts, gap)]
    text = _TEXT.format(filter=last.filter, cutoffs=cutoffs(last))
    return Section(f"Measured against predicted torque{of_runs}", blocks, text)


def _rmse_columns(efforts: Efforts) -> list[str]:
    return ["RMSE"] if len(efforts) == 1 else [f"RMSE {label}" for label in efforts]


def _joint_table(efforts: Efforts, of_runs: str) -> Table:
    last = list(efforts.values())[-1]
    rows = [
        (
            name,
            *(number(own.joints[name].rmse) for own in efforts.values()),
            number(joint.max),
            number(_measured_rms(last, name)),
            joint.unit,
        )
        for name, joint in last.joints.items()
    ]
    header = ("joint", *_rmse_columns(efforts), "largest", "measured RMS", "unit")
    return Table(f"Torque error by joint{of_runs}", header, rows, range(1, len(header) - 1))


def _measured_rms(effort: EffortGap, joint: str) -> float:
    traces = (run.traces for run in effort.runs if joint in run.traces.joints)
    values = np.concatenate([own.measured[:, own.joints.index(joint)] for own in traces])
    return float(np.sqrt(np.nanmean(values**2)))


def _worst_first(effort: EffortGap) -> list[int]:
    return sorted(range(len(effort.runs)), key=lambda index: -effort.runs[index].rmse)


def _run_table(efforts: Efforts, gap: Gap) -> Table:
    last, synthetic = list(efforts.values())[-1], {run.name for run in gap.runs if run.synthetic}
    shown, title = list(range(len(last.runs))), "Torque error by run"
    if len(shown) > _MAX_RUNS:
        title = f"Torque error of the worst {_MAX_RUNS} of {len(shown)} runs"
        shown = _worst_first(last)[:_MAX_RUNS]
    rows = [
        (
            run_label(last.runs[index].name, last.runs[index].name in synthetic),
            *(number(own.runs[index].rmse) for own in efforts.values()),
            f"{last.runs[index].cutoff:.3g}",
        )
        for index in shown
    ]
    header = ("run", *_rmse_columns(efforts), "cutoff, Hz")
    # The first sentence has all the figures of a single run.
    only: Medium | None = "page" if len(rows) == 1 or len(efforts) > 1 else None
    return Table(f"{title}, {last.unit}", header, rows, range(1, len(header)), only=only)
