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
from gapmeter.playback.start_state import has_usable_velocity
from gapmeter.recordings.recording import COMMANDED, Recording
from gapmeter.simulators.mechanism import Mechanism
from gapmeter.simulators.robot import Robot

# Stamps this close count as equal. A Unix time in float64 resolves 0.2 microseconds.
TIME_SLACK = 1e-6
# A slower log is far more likely a fast one stamped in milliseconds or in frames.
MAX_PERIOD = 0.9
# In radians or metres past a joint's limits, where no flex or calibration error reaches.
_FAR_OUTSIDE = 1.0


@dataclass(frozen=True, eq=False)
class Track:
    """All that a worker needs of a run. Time counts from the recording's first stamp.

    Attributes:
        position: (rows, joints) as measured; NaN where missing or not scored.
        commands: One for each of `COMMANDED`.
    """

    time: Floats
    position: Floats
    commands: tuple[Held, ...]

    def command(self, field: str) -> Held:
        return self.commands[COMMANDED.index(field)]


@dataclass(frozen=True, eq=False)
class AlignedRun:
    """`stamps` are the track's rows on the recording's own clock."""

    recording: Recording
    channels: JointChannels
    stamps: Floats
    track: Track
    scored: Flags
    notes: tuple[str, ...]


def align(recording: Recording, robot: Robot, options: ReplayOptions) -> AlignedRun:
    mechanism = robot.mechanism
    channels, notes = match_joints(recording, mechanism)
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
    notes += sources.notes + row_notes + _measurement_notes(channels, mechanism)
    return AlignedRun(
        recording,
        channels,
        stamps,
        Track(stamps - origin, position, commands),
        ~np.isnan(position).all(axis=0),
        (*recording.notes, *notes),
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
            "A gap needs a column <joint>.position; add one, or map it in robot.toml",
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
            "If time is not in seconds, say so in its header, as in `time [ms]`",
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
            "Check --start and --end, which count from the first stamp",
        )
    if len(kept) == wanted.sum():
        return kept, []
    return kept, [f"the replay starts at {kept[0] - origin:g} s, once every channel has a value"]


def _measurement_notes(channels: JointChannels, mechanism: Mechanism) -> list[str]:
    unmeasured, estimated, outside = [], [], []
    for joint, logged in zip(mechanism.joints, channels, strict=True):
        if "position" not in logged:
            unmeasured.append(joint.name)
            continue
        if not has_usable_velocity(logged):
            estimated.append(joint.name)
        values = logged["position"].values
        if joint.limits and np.abs(values - np.clip(values, *joint.limits)).max() > _FAR_OUTSIDE:
            outside.append(joint.name)
    notes = {
        "not measured, so not scored, and started at its target or the model's pose": unmeasured,
        "no usable velocity, so the start velocity is estimated from positions": estimated,
        "positions lie far outside the model's limits (degrees, or another zero?)": outside,
    }
    return [
        f"{text}: {'all joints' if len(joints) == len(channels) > 1 else listing(joints)}"
        for text, joints in notes.items()
        if joints
    ]
