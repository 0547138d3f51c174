"""Runs every check on some runs, in an order that gives one mistake one finding."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gapmeter.core.names import listing
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.findings import KINDS, Finding
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation import (
    commands,
    delays,
    freezes,
    ranges,
    saturation,
    speeds,
    stamps,
    swaps,
    tracking,
    tracking_loss,
)
from gapmeter.validation.bad_samples import without_bad_samples
from gapmeter.validation.expected_loads import ExpectedLoads
from gapmeter.validation.loads import load_findings
from gapmeter.validation.views import JointView, RunView, view_run

# In radians: a few steps of a hobby servo's encoder.
_UNEXCITED = 0.03
_Check = Callable[[JointView], Finding | None]


def check_runs(
    recordings: Sequence[Recording], robot: Robot | None, options: ReplayOptions
) -> tuple[tuple[Finding, ...], list[Recording]]:
    """The findings, and the runs without the measurements that those show to be wrong.

    The worst come first. Findings that differ only in their numbers are given once.
    """
    findings: list[Finding] = []
    usable = []
    is_still: dict[str, bool] = {}
    for recording in recordings:
        run = view_run(recording, robot, options)
        with np.errstate(all="ignore"):  # Absurd values are findings, not warnings.
            found = [*recording.findings, *_check_run(run)]
        usable.append(without_bad_samples(recording, found))
        findings += [
            replace(item, stops=bool(item.stops), runs=(recording.name,)) for item in found
        ]
        for joint in run.joints:
            stays = joint.travel < _UNEXCITED * joint.size and not any(
                joint.channel("position") in item.channels for item in found if item.stops
            )
            is_still[joint.name] = is_still.get(joint.name, True) and bool(stays)
    if still := [name for name, stays in is_still.items() if stays]:
        findings.append(_unexcited(still, recordings))
    return tuple(
        sorted(_merged(findings), key=lambda f: (not f.stops, KINDS.index(f.kind)))
    ), usable


class _Unexplained:
    """The joints that no finding explains yet."""

    def __init__(self, joints: list[JointView]) -> None:
        self.joints = joints
        self.findings: list[Finding] = []

    def explain(self, findings: Iterable[Finding | None]) -> None:
        found = [finding for finding in findings if finding]
        named = {split_channel(name)[0] for finding in found for name in finding.channels}
        self.findings += found
        self.joints = [joint for joint in self.joints if joint.name not in named]

    def each(self, *checks: _Check) -> None:
        for check in checks:
            self.explain(map(check, self.joints))


def _check_run(run: RunView) -> list[Finding]:
    if wrong_unit := stamps.wrong_time_unit(run):
        return [wrong_unit]
    timing = list(stamps.stamp_findings(run))
    if not run.joints:
        return timing

    if impossible := list(commands.impossible_values(run)):
        return timing + impossible  # They would drown everything else.
    expected, left = ExpectedLoads(run), _Unexplained(run.joints)
    left.explain(commands.copied_targets(left.joints, run.origin))
    left.explain(swaps.swapped_commands(left.joints, expected))
    left.explain(commands.constant_targets(left.joints, run.origin, expected))
    left.findings += commands.missing_commands(run, expected)
    left.explain(swaps.swapped_responses(left.joints, expected))
    left.explain(swaps.swapped_velocities(left.joints, expected))
    left.each(lambda joint: tracking.gain_finding(joint, expected))
    left.each(tracking.still_gain_finding, ranges.unit_finding)
    in_other_units = sum(finding.kind == "units" and finding.stops for finding in left.findings)
    if 3 * in_other_units <= len(run.joints):  # Or the others probably are too, and would mislead.
        stale, stale_steps = freezes.stale_rows(left.joints, run.origin)
        timing += filter(None, [stale])
        left.each(lambda joint: tracking.sign_finding(joint, expected))
        left.each(saturation.clipped_position, lambda joint: freezes.never_moves(joint, expected))
        left.each(lambda joint: tracking.offset_finding(joint, expected))
        left.each(lambda joint: ranges.limit_finding(joint, expected.is_tied(joint)))
        ignored = list(
            tracking_loss.tracking_loss_findings(left.joints, run.origin, expected, stale_steps)
        )
        if ignored and not left.findings:  # Swapped soft joints look alike, as do two clocks.
            causes = chain(load_findings(run), delays.delay_findings(left.joints, expected))
            ignored = [item for item in causes if item.stops] or ignored
        left.explain(ignored)
        left.each(lambda joint: freezes.freeze_finding(joint, run.origin, stale_steps))
        left.findings += speeds.speed_findings(left.joints, len(run.joints), expected)
        if not left.findings:  # Any other fault would upset the balance of torques.
            left.explain(load_findings(run))
        left.findings += delays.delay_findings(left.joints, expected)
        if not any(finding.stops for finding in left.findings):
            left.explain(commands.idle_targets(run.joints, expected))
        left.each(saturation.clipped_effort, saturation.demand_over_limit)
    has_other_faults = any(finding.stops or finding.kind == "offset" for finding in left.findings)
    if relative := commands.relative_targets(run.joints, expected, has_other_faults):
        return [*timing, relative]  # It is the cause of the others.
    return timing + left.findings


def _unexcited(joints: list[str], recordings: Sequence[Recording]) -> Finding:
    return Finding(
        "unexcited",
        tuple(f"{name}.position" for name in joints),
        f"barely any motion in {listing(joints)}, so a fit learns nothing of inertia or friction "
        "there",
        "Record a run that moves every joint",
        runs=tuple(recording.name for recording in recordings),
    )


def _merged(findings: list[Finding]) -> list[Finding]:
    """Each keeps the numbers of the first run that shows it."""
    alike: dict[object, Finding] = {}
    seen = Counter[object]()
    for finding in findings:
        # The cure tells one check from another, except where it holds the run's own estimate.
        cure = "" if finding.kind in ("units", "offset") else finding.cure
        is_of_the_run = finding.kind in ("clock", "dropout") and len(finding.channels) > 1
        check = finding.kind, finding.stops, () if is_of_the_run else finding.channels, cure
        seen[finding.runs, check] += 1  # Those of one run all differ.
        first = alike.setdefault(key := (check, seen[finding.runs, check]), finding)
        channels = tuple(dict.fromkeys(first.channels + finding.channels))
        runs = tuple(dict.fromkeys(first.runs + finding.runs))
        alike[key] = replace(first, channels=channels, runs=runs)
    return list(alike.values())
