"""Which parameters to free: by default, by globs, or by a file. See docs/fitting.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.errors import InputError
from gapmeter.playback.replayer import Replayer
from gapmeter.settings import read_settings
from gapmeter.simulators.parameters import ParameterLayout
from gapmeter.sysid.scales import Scales
from gapmeter.sysid.space import Dimension, Space

MAX_DIMENSIONS = 700
_KD_SPREAD = 1.5


@dataclass(frozen=True)
class Choice:
    """Frees what a glob matches. What is None takes its default; only delays are tied by it."""

    pattern: str
    where: str = "--free"
    low: float | None = None
    high: float | None = None
    start: float | None = None
    tied: bool | None = None


def read_choices(path: Path) -> list[Choice]:
    file = read_settings(path).allowing("free")
    choices = []
    for section in file.sections("free"):
        entry = section.allowing("name", "low", "high", "start", "tied")
        choices.append(
            Choice(
                entry.text("name"),
                f"{path}, {entry.name}",
                entry.optional_number("low"),
                entry.optional_number("high"),
                entry.optional_number("start"),
                entry.flag("tied", False) if "tied" in entry else None,
            )
        )
    if not choices:
        raise file.error("", "frees nothing", 'Add [[free]] with name = "joint.*.damping"')
    return choices


def build_space(replayer: Replayer, base: Floats, choices: Sequence[Choice]) -> Space:
    """With no choices, the default space. Where choices overlap, the later one wins."""
    layout, scales = replayer.layout, Scales(replayer, base)
    selections = [(choice, layout.matching(choice.pattern, choice.where)) for choice in choices]
    selections = selections or _default_selections(replayer)
    owner = {index: choice for choice, indices in selections for index in indices}
    dimensions = []
    for choice in dict.fromkeys(choice for choice, _ in selections):
        by_kind: dict[str, list[int]] = {}
        for index in (index for index in sorted(owner) if owner[index] == choice):
            by_kind.setdefault(layout.parameters[index].kind, []).append(index)
        for kind, indices in by_kind.items():
            tied = kind == "delay" if choice.tied is None else choice.tied
            groups = [indices] if tied else [[index] for index in indices]
            dimensions += [_dimension(choice, group, layout, scales, base) for group in groups]
    if len(dimensions) > MAX_DIMENSIONS:
        raise InputError(
            "--free",
            f"{len(dimensions)} free parameters are over the limit of {MAX_DIMENSIONS}",
            "Free fewer, or tie them in a --space file",
        )
    return Space(dimensions, base)


def _default_selections(replayer: Replayer) -> list[tuple[Choice, list[int]]]:
    """Of each scored joint its armature, damping and friction; if driven, its bias; one delay."""
    driven = replayer.highest("enabled") > 0
    joints_by_pattern = {
        "joint.*.armature": replayer.scored,
        "joint.*.damping": replayer.scored,
        "joint.*.friction": replayer.scored,
        "actuator.*.torque_bias": replayer.scored & driven,
        "actuator.*.kd_scale": replayer.scored & _kd_varies(replayer),
        "actuator.*.delay": driven,
    }
    layout = replayer.layout
    return [
        (
            Choice(pattern),
            [i for i in layout.matching(pattern, "") if joints[layout.parameters[i].joint]],
        )
        for pattern, joints in joints_by_pattern.items()
    ]


def _kd_varies(replayer: Replayer) -> Flags:
    """At one kd, a wrong kd and the joint's damping are the same thing. At several they are not."""
    least = np.full(len(replayer.scored), np.inf)
    for run in replayer.runs:
        kd = run.track.command("kd").values
        least = np.minimum(least, np.where(kd > 0, kd, np.inf).min(axis=0))
    varies: Flags = replayer.highest("kd") >= _KD_SPREAD * least
    return varies


def _dimension(
    choice: Choice, indices: list[int], layout: ParameterLayout, scales: Scales, base: Floats
) -> Dimension:
    first = layout.parameters[indices[0]]
    for value in (choice.low, choice.high, choice.start):
        if value is not None:
            layout.check(indices[0], value, choice.where)
    lows, highs = zip(*(scales.bounds(index) for index in indices), strict=True)
    low = min(lows) if choice.low is None else choice.low
    high = max(highs) if choice.high is None else choice.high
    if first.kind == "mass" and first.nominal > 0:  # Zero could leave a joint nothing to move.
        low = max(low, 1e-6 * high)
    if not low < high:
        raise InputError(
            choice.where,
            f"{first.name} would range from {low:.4g} to {high:.4g}",
            "Give a `low` below its `high`; to hold it at one value, use --params instead",
        )
    if choice.start is not None and not low <= choice.start <= high:
        raise InputError(
            choice.where, f"start is outside {low:.4g} to {high:.4g}", "Move it or the bounds"
        )
    start = float(np.median(base[indices])) if choice.start is None else choice.start
    name = first.name if len(indices) == 1 else choice.pattern
    return Dimension(name, first.kind, tuple(indices), low, high, float(np.clip(start, low, high)))
