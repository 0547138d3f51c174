"""A summary of some runs, with what is wrong in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.playback.command_sources import CommandSources
from gapmeter.playback.joint_channels import match_joints, where
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import JOINT_QUANTITIES, Condition, Recording, split_channel
from gapmeter.recordings.steps import usual_step
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.run_checks import check_runs
from gapmeter.validation.stamps import even_stamp_notes


@dataclass(frozen=True)
class ChannelSummary:
    """`rate` is in samples a second, and None for one value that holds throughout."""

    samples: int
    rate: float | None
    min: float
    max: float


@dataclass(frozen=True)
class RunSummary:
    name: str
    source: str
    duration: float
    synthetic: bool
    conditions: dict[str, Condition]
    channels: dict[str, ChannelSummary] = field(repr=False)
    notes: tuple[str, ...]
    recording: Recording = field(repr=False, compare=False, metadata={"json": False})


@dataclass(frozen=True)
class Inspection:
    """`model` is None if the runs were checked against themselves alone."""

    findings: tuple[Finding, ...]
    runs: tuple[RunSummary, ...] = field(repr=False)
    model: str | None


def inspect_runs(
    recordings: Sequence[Recording], robot: Robot | None, options: ReplayOptions
) -> Inspection:
    summaries = tuple(_summary(recording, robot, options) for recording in recordings)
    model = robot.source if robot else None
    return Inspection(check_runs(recordings, robot, options)[0], summaries, model)


def _summary(run: Recording, robot: Robot | None, options: ReplayOptions) -> RunSummary:
    channels = {
        name: ChannelSummary(
            len(item.time),
            1 / usual_step(item.time) if len(item.time) > 1 else None,
            float(item.values.min()),
            float(item.values.max()),
        )
        for name, item in run.channels.items()
    }
    stamps = [float(stamp) for item in run.channels.values() for stamp in item.time[[0, -1]]]
    duration = max(stamps, default=0.0) - min(stamps, default=0.0)
    notes = (*run.notes, *_content_notes(run, robot), *_command_notes(run, robot, options))
    conditions = dict(run.conditions)
    return RunSummary(
        run.name, where(run), duration, run.simulated, conditions, channels, notes, run
    )


def _command_notes(run: Recording, robot: Robot | None, options: ReplayOptions) -> list[str]:
    try:
        if robot:
            CommandSources(match_joints(run, robot.mechanism)[0], robot, options, run.name)
    except InputError as error:
        return [f"it cannot be replayed yet: {error.problem}. {error.cure}"]
    return []


def _content_notes(run: Recording, robot: Robot | None) -> list[str]:
    parts = [split_channel(name) for name in run.channels]
    notes = even_stamp_notes(run)
    if all(quantity != "position" for _, quantity in parts):
        notes.append("it holds no measured state, so no gap can be measured from it")
    if robot:
        known = {name.casefold() for name in robot.mechanism.joint_names}
        owners = dict.fromkeys(owner for owner, quantity in parts if quantity in JOINT_QUANTITIES)
        if unknown := [owner for owner in owners if owner.casefold() not in known]:
            notes.append(f"not joints of the model, so checked without it: {listing(unknown)}")
    return notes
