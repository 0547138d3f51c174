"""Runs every check on some runs, in an order that gives one mistake one finding."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gapmeter.core.names import listing
from gapmeter.playback.following import of_interest
from gapmeter.playback.options import POSITION, ReplayOptions
from gapmeter.playback.torque.drive import is_torque_driven, without_commands
from gapmeter.recordings.findings import KINDS, Finding
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation import (
    commands,
    delays,
    freezes,
    saturation,
    speeds,
    stamps,
    swaps,
    tracking,
    tracking_loss,
    units,
)
from gapmeter.validation.bad_samples import without_bad_samples
from gapmeter.validation.balance import load_findings
from gapmeter.validation.efforts import Given, effort_findings
from gapmeter.validation.signal import with_signal
from gapmeter.validation.spikes import spike_finding
from gapmeter.validation.swinging import swing_finding
from gapmeter.validation.views import JointView, RunView

# In radians: a few steps of a hobby servo's encoder.
_UNEXCITED = 0.03


def check_runs(
    recordings: Sequence[Recording],
    robot: Robot | None,
    options: ReplayOptions,
    given: Given | None = None,
) -> tuple[tuple[Finding, ...], list[Recording]]:
    """The findings, and the runs without the measurements that those show to be wrong.

    The worst come first. Findings that differ only in their numbers are given once.
    `given` is for a replay, which checks efforts against the model only if it scores them.
    """
    findings: list[Finding] = []
    usable = []
    is_still: dict[str, bool] = {}
    options = with_signal(recordings, robot, options)
    given = Given() if given is None else None if options.signal == POSITION else given
    for recording in recordings:
        if by_torque := is_torque_driven(of_interest(recording, robot), options):
            recording = without_commands(recording)
        run = RunView(recording, robot, options)
        with np.errstate(all="ignore"):  # Absurd values are findings, not warnings.
            found = list(recording.findings)
            if options.signal != POSITION and (spikes := spike_finding(run)):
                found.append(spikes)  # The other checks would take them for other faults.
                run = RunView(without_bad_samples(recording, [spikes]), robot, options)
            found += _check_run(run, by_torque, given)
            if not any(item.stops for item in found):  # Wrong units would mislead it.
                found += filter(None, [swing_finding(run, recording)])
        usable.append(without_bad_samples(recording, found))
        findings += [
            replace(item, stops=bool(item.stops), runs=(recording.name,)) for item in found
        ]
        for joint in run.joints:
            stays = joint.travel < _UNEXCITED * joint.size and not any(
                joint.channel("position") in item.channels for item in found if item.stops
            )
            is_still[joint.name] = is_still.get(joint.name, True) and bool(stays)
        run.joints.clear()  # They refer back to the run, which would delay freeing their arrays.
    following = robot.following if robot else ()
    if still := [name for name, stays in is_still.items() if stays and name not in following]:
        findings.append(_unexcited(still, recordings))
    ranked = sorted(_merged(findings), key=lambda item: (not item.stops, KINDS.index(item.kind)))
    return tuple(ranked), usable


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

    def each(self, *checks: Callable[[JointView], Finding | None]) -> None:
        for check in checks:
            self.explain(map(check, self.joints))

    def together(self, *checks: Callable[[list[JointView]], Iterable[Finding]]) -> None:
        for check in checks:
            self.explain(check(self.joints))


def _check_run(run: RunView, by_torque: bool, given: Given | None) -> list[Finding]:
    if wrong_unit := stamps.wrong_time_unit(run):
        return [wrong_unit]
    timing = list(stamps.stamp_findings(run))
    if not run.joints:
        return timing

    if impossible := list(commands.impossible_values(run)):
        return timing + impossible  # They would drown everything else.
    left = _Unexplained(run.joints)
    left.together(commands.copied_targets, swaps.swapped_commands, commands.constant_targets)
    left.findings += () if by_torque else commands.missing_commands(run)
    left.together(swaps.swapped_responses, swaps.swapped_velocities)
    left.each(units.gain_finding, units.still_gain_finding, units.unit_finding)
    in_other_units = sum(finding.kind == "units" and finding.stops for finding in left.findings)
    if 3 * in_other_units <= len(run.joints):  # Or the others probably are too, and would mislead.
        dropout, stale = freezes.stale_rows(left.joints)
        timing += filter(None, [dropout])
        left.each(tracking.sign_finding, saturation.clipped_position, freezes.never_moves)
        left.each(tracking.offset_finding, tracking.limit_finding)
        ignored = list(tracking_loss.tracking_loss_findings(left.joints, stale))
        if ignored and not left.findings:  # Swapped soft joints look alike, as do two clocks.
            causes = chain(load_findings(run), delays.delay_findings(left.joints))
            ignored = [item for item in causes if item.stops] or ignored
        left.explain(ignored)
        left.each(lambda joint: freezes.freeze_finding(joint, stale))
        left.findings += speeds.speed_findings(left.joints)
        if not left.findings:  # Any other fault would upset the balance of torques.
            left.explain(load_findings(run))
        left.findings += delays.delay_findings(left.joints)
        if not any(finding.stops for finding in left.findings):
            left.explain(commands.idle_targets(run))
        left.each(saturation.clipped_effort, saturation.demand_over_limit)
    has_other_faults = any(finding.stops or finding.kind == "offset" for finding in left.findings)
    if relative := commands.relative_targets(run, has_other_faults):
        return [*timing, relative]  # It is the cause of the others.
    if given:
        left.findings += effort_findings(run, given, not any(f.stops for f in left.findings))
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
