"""Stops a replay whose figure would mean nothing, and words the other findings as warnings."""

from collections.abc import Collection, Sequence

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import count, listing, select
from gapmeter.core.spelling import command, option
from gapmeter.playback.joint_channels import where
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.findings import KINDS, Finding
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.efforts import Given
from gapmeter.validation.run_checks import check_runs

ALL = "all"
# With no commands there is nothing to go on with.
_NEVER_ALLOWED = "uncommanded"


def require_valid_runs(
    runs: Sequence[Recording],
    robot: Robot,
    options: ReplayOptions,
    allow: Collection[str],
    given: Given | None = None,
) -> tuple[tuple[Finding, ...], list[Recording]]:
    """`allow` names the kinds that only warn. So does a finding on joints that are not scored."""
    allowed = {kind.strip().lower() for text in allow for kind in text.split(",")}
    for kind in allowed - {*KINDS, ALL}:
        raise InputError(option("allow"), f"{kind!r} is not known", suggest(kind, (*KINDS, ALL)))
    findings, usable = check_runs(runs, robot, options, given or Given())
    stopping = [
        finding
        for finding in findings
        if finding.stops
        and (
            finding.kind == _NEVER_ALLOWED
            or (not allowed & {finding.kind, ALL} and _is_scored(finding, robot, options))
        )
    ]
    if not stopping:
        return findings, usable
    # Wrong units cause the others.
    stopping.sort(key=lambda finding: finding.kind not in (_NEVER_ALLOWED, "units"))
    first, kinds = stopping[0], ",".join(dict.fromkeys(finding.kind for finding in stopping))
    more = f", and {count(len(stopping) - 1, 'more finding')}" if len(stopping) > 1 else ""
    way_on = (
        ""
        if first.kind == _NEVER_ALLOWED
        else f". To go on regardless, pass {option('allow', kinds)}"
    )
    raise InputError(
        where(next(run for run in runs if run.name == first.runs[0])),
        f"{first.message} ({first.kind}{more}; see {command('inspect')})",
        first.cure + way_on,
    )


def as_notes(findings: Sequence[Finding], run_count: int) -> tuple[str, ...]:
    return tuple(
        f"{listing(item.runs, 2)}: " * (len(item.runs) < run_count) + f"{item.kind}: {item}"
        for item in findings
    )


def _is_scored(finding: Finding, robot: Robot, options: ReplayOptions) -> bool:
    named = {split_channel(name)[0].casefold() for name in finding.channels}
    joints = [name for name in robot.mechanism.joint_names if name.casefold() in named]
    return any(select(pattern, joints) for pattern in options.joints or ("*",))
