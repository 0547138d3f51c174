"""A recording laid out in a model's joint order, ready to replay."""

from dataclasses import dataclass

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.errors import InputError, suggest
from gapmeter.names import listing, select
from gapmeter.playback.command_sources import CommandSources
from gapmeter.playback.held import Held, hold_together, merged_clock
from gapmeter.playback.joint_channels import JointChannels, match_joints, where
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.plausibility import check_units, measurement_notes, unwrap_angles
from gapmeter.recordings.recording import COMMANDED, Recording
from gapmeter.simulators.conditions import conditioned_values
from gapmeter.simulators.mechanism import Mechanism
from gapmeter.simulators.robot import Robot

# Stamps this close count as equal. A Unix time in float64 resolves 0.2 microseconds.
TIME_SLACK = 1e-6
# A slower log is far more likely a fast one stamped in milliseconds or in frames.
MAX_PERIOD = 0.9


@dataclass(frozen=True, eq=False)
class Track:
    """All that a worker needs of a run. Time counts from the recording's first stamp.

    Attributes:
        position: (rows, joints) as measured; NaN where missing or not scored.
        commands: One for each of `COMMANDED`.
        conditioned: The parameters that this run's conditions set, by index.
    """

    time: Floats
    position: Floats
    commands: tuple[Held, ...]
    conditioned: dict[int, float]

    def under_conditions(self, vector: Floats) -> Floats:
        vector = vector.copy()
        vector[list(self.conditioned)] = list(self.conditioned.values())
        return vector

    def command(self, field: str) -> Held:
        return self.commands[COMMANDED.index(field)]


@dataclass(frozen=True, eq=False)
class AlignedRun:
    """A run matched to a model.

    Attributes:
        stamps: The track's rows on the recording's own clock.
        guessed_gains: The joints that run on the model's own servo, as no gain was recorded.
    """

    recording: Recording
    channels: JointChannels
    stamps: Floats
    track: Track
    scored: Flags
    guessed_gains: Flags
    notes: tuple[str, ...]


def align(recording: Recording, robot: Robot, options: ReplayOptions) -> AlignedRun:
    mechanism = robot.mechanism
    _require_measurements(recording)
    channels, notes = match_joints(recording, mechanism)
    check_units(channels, mechanism, where(recording))
    notes += unwrap_angles(channels, mechanism)
    scored = _scored_joints(recording, channels, mechanism, options)
    sources = CommandSources(channels, robot, options, where(recording))
    origin = min(float(channel.time[0]) for joint in channels for channel in joint.values())
    stamps, row_notes = _rows(recording, channels, scored, origin, options)

    position = np.full((len(stamps), len(channels)), np.nan)
    for joint in np.flatnonzero(scored):
        channel = channels[joint]["position"]
        within = (stamps[0] <= channel.time) & (channel.time <= stamps[-1])
        position[np.searchsorted(stamps, channel.time[within]), joint] = channel.values[within]
    commands = tuple(
        hold_together([joint[field] for joint in sources.by_joint], origin) for field in COMMANDED
    )
    conditioned = conditioned_values(
        robot.conditions, recording.conditions, robot.layout, where(recording)
    )
    notes += sources.notes + row_notes + measurement_notes(channels, mechanism)
    return AlignedRun(
        recording,
        channels,
        stamps,
        Track(stamps - origin, position, commands, conditioned),
        ~np.isnan(position).all(axis=0),
        np.isin(mechanism.joint_names, list(sources.own_servos)),
        (*recording.notes, *notes),
    )


def _require_measurements(recording: Recording) -> None:
    if not any(name.endswith(".position") for name in recording.channels):
        unused = "".join(f" ({note})" for note in recording.notes if note.startswith("unused"))
        raise InputError(
            where(recording),
            f"holds no measured state, only {listing(recording.channels) or 'its stamps'}",
            "A gap needs a measured position for a joint; record one, or map it under [log] in "
            f"robot.toml{unused}",
        )


def _scored_joints(
    recording: Recording, channels: JointChannels, mechanism: Mechanism, options: ReplayOptions
) -> Flags:
    names = mechanism.joint_names
    chosen: set[str] = set()
    for pattern in options.joints or ("*",):
        matches = select(pattern, names)
        if not matches:
            raise InputError("--joints", f"{pattern!r} matches no joint", suggest(pattern, names))
        chosen.update(matches)
    pairs = zip(names, channels, strict=True)
    scored = np.array([name in chosen and "position" in logged for name, logged in pairs])
    if not scored.any():
        raise InputError(
            where(recording),
            f"holds no measured position for {listing(name for name in names if name in chosen)}",
            "A gap needs a column <joint>.position; add one, or check `position` under "
            "[log.columns] in robot.toml"
            + "".join(f" ({note})" for note in recording.notes if note.startswith("unused")),
        )
    return scored


def _rows(
    recording: Recording,
    channels: JointChannels,
    scored: Flags,
    origin: float,
    options: ReplayOptions,
) -> tuple[Floats, list[str]]:
    """The stamps to replay: the measured ones, from when every needed channel has begun."""
    stamps = merged_clock([channels[joint]["position"] for joint in np.flatnonzero(scored)])
    length = stamps[-1] - origin
    if len(stamps) > 1 and (period := float(np.median(np.diff(stamps)))) > MAX_PERIOD:
        raise InputError(
            where(recording),
            f"its rows are {period:g} s apart, and the limit is {MAX_PERIOD} s",
            "If time is not in seconds, give its unit: `time [ms]` in the header, or in robot.toml",
        )
    begun = max(
        (
            float(channel.time[0])
            for logged in channels
            for quantity, channel in logged.items()
            if quantity in ("position", *COMMANDED) and len(channel.time) > 1
        ),
        default=origin,
    )
    wanted = stamps >= origin + (options.start or 0) - TIME_SLACK
    if options.end is not None:
        wanted &= stamps <= origin + options.end + TIME_SLACK
    kept = stamps[wanted & (stamps >= begun)]
    if len(kept) < 2:
        raise InputError(
            where(recording),
            f"has under two rows to replay; it lasts {length:g} s, and all its channels have "
            f"begun by {begun - origin:g} s",
            "Check that its channels share a clock, and that --start and --end are within it",
        )
    if len(kept) == wanted.sum():
        return kept, []
    return kept, [f"the replay starts at {kept[0] - origin:g} s, once every channel has a value"]
