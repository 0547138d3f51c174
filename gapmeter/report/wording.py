"""Numbers and names as every report writes them."""

import math
from collections.abc import Iterable

from gapmeter.core.names import count, listing
from gapmeter.metrics.results import EFFORT, JOINTS, SLIDERS, EffortGap, Figures, Gap
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import split_channel
from gapmeter.tasks.intervals import Rate

NORM_NAMES = {"l2": "L2", "linf": "L∞", "l1": "L1", "rms": "RMS"}
_ENGINE_NAMES = {
    "mujoco": "MuJoCo",
    "pybullet": "PyBullet",
    "dart": "DART",
    "physx": "PhysX",
    "warp": "MuJoCo Warp",
}
_ENGINE_PACKAGES = {"dart": "dartpy", "physx": "sapien", "warp": "mujoco-warp"}
_MAX_RUN_NAMES = 40


def number(value: float | None, unit: str = "") -> str:
    """Three significant digits, or a dash for a figure that does not exist."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "none"
    text = f"{value:.0f}" if 99.95 <= abs(value) < 1e6 else f"{value:#.3g}" if value else "0"
    return f"{text} {unit}".rstrip()


def number_or_diverged(value: float | None) -> str:
    return "diverged" if value is None else number(value)


def figure_text(figures: Figures, name: str) -> str:
    return number(getattr(figures, name)) if figures.diverged_at is None else "diverged"


def percent(share: float) -> str:
    """With two significant digits, and never rounded up to the whole."""
    if share < 1e-4:
        return "under 0.01%"
    return "over 99%" if 0.99 < share < 1 else f"{float(f'{100 * share:.2g}'):g}%"


def span(low: float | None, high: float | None, unit: str = "") -> str:
    return f"{number(low)} to {number(high, unit)}"


def interval(low: float | None, high: float | None) -> str:
    return "–" if low is None else f"{low:.2g} to {high:.2g}"


def seconds(value: float) -> str:
    return f"{round(value, 3) or value:.6g} s"


def rate(share: Rate) -> str:
    return f"{share.count} of {share.runs}, {share.rate:.0%} ({share.low:.0%} to {share.high:.0%})"


def and_list(items: Iterable[str]) -> str:
    """`a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def engine_name(name: str) -> str:
    return _ENGINE_NAMES.get(name, name)


def engine_package(name: str) -> str:
    return _ENGINE_PACKAGES.get(name, name)


def part_name(part: str) -> str:
    """`base.rotation` as "the base's rotation"."""
    named = {JOINTS: "the joints", SLIDERS: "the sliding joints", EFFORT: "the torques"}
    return named.get(part) or "the {}'s {}".format(*split_channel(part))


def on_part(part: str, gap: Gap) -> str:
    """Names the part only if the gap has more than its joints."""
    if gap.parts:
        return f" on {part_name(part)}"
    return " on the positions" if gap.effort else ""


def cutoffs(effort: EffortGap) -> str:
    ends = (f"{end(run.cutoff for run in effort.runs):.3g}" for end in (min, max))
    return f"{' to '.join(dict.fromkeys(ends))} Hz"


def torque_method(effort: EffortGap) -> str:
    return f"the model's inverse dynamics on the measured motion, filtered at {cutoffs(effort)}"


def what_drives(gap: Gap) -> str:
    """What the replays were driven by, as a plural."""
    driven = [run.torque_driven for run in gap.runs]
    if all(driven):
        return "the measured torques"
    return "the recorded commands" + " (or the measured torques, in runs with none)" * any(driven)


def driven_windows(gap: Gap) -> str:
    """For a gap in which a measured torque drove some run."""
    whose = "" if all(run.torque_driven for run in gap.runs) else " where a run has no commands"
    return f"windows of {gap.horizon:.3g} s driven by the measured torque{whose}"


def has_driven_windows(gap: Gap) -> bool:
    return any(run.torque_driven for run in gap.runs)


def count_runs(total: int, synthetic: bool) -> str:
    return count(total, "synthetic run" if synthetic else "run")


def run_label(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic)" if synthetic and "synthetic" not in name else name


def run_names(gap: Gap) -> str:
    return listing((run.name for run in gap.runs), _MAX_RUN_NAMES)


def kind_of_runs(gap: Gap) -> str:
    kinds = {"synthetic" if run.synthetic else "real" for run in gap.runs}
    return kinds.pop() if len(kinds) == 1 else "logged"


def fault_facts(findings: Iterable[Finding]) -> list[str]:
    """A sentence on the faults in a log that would have stopped the replay if not allowed."""
    kinds = ", ".join(dict.fromkeys(finding.kind for finding in findings if finding.stops))
    return [f"These figures may mean nothing, as the log has faults: {kinds}."] if kinds else []
