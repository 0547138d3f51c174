"""A recording laid out in a model's joint order, ready to replay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import count, listing, select
from gapmeter.core.notes import kind_of
from gapmeter.core.spelling import option
from gapmeter.playback.body_log import BodyLog, match_bodies, require_place, unlogged_body
from gapmeter.playback.body_start import before_impact, start_notes
from gapmeter.playback.command_sources import (
    CommandSources,
    model_controlled_joints,
    native_controls,
    within_range,
)
from gapmeter.playback.effective_commands import use_effective_commands
from gapmeter.playback.following import follow, following_joints, of_interest
from gapmeter.playback.hanging import BasePath, swing
from gapmeter.playback.joint_channels import JointChannels, check_units, match_joints, where
from gapmeter.playback.locked_columns import lock_notes
from gapmeter.playback.options import BOTH, TORQUE, ReplayOptions
from gapmeter.playback.start_state import measurement_notes
from gapmeter.playback.torque.drive import (
    count_on_leaders,
    drive_by_efforts,
    is_torque_driven,
    scored_efforts,
    without_commands,
)
from gapmeter.playback.torque.filtering import TorqueTrack, filtered_track
from gapmeter.playback.zero_order_hold import HeldCommands, merged_clock, zero_order_hold
from gapmeter.recordings.recording import COMMANDED, DRIVING, GAINS, MEASURED, Channel, Recording
from gapmeter.recordings.steps import jumped_holes, usual_step
from gapmeter.simulators.actuators.controllers import Controllers, controllers_of
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.stability import is_too_stiff

# Stamps this close count as equal. A Unix time in float64 resolves 0.2 microseconds.
TIME_SLACK = 1e-6
# A slower log is far more likely a fast one stamped in milliseconds or in frames.
MAX_PERIOD = 0.9


@dataclass(frozen=True, eq=False)
class Track:
    """All that a worker needs of a run. Time counts from the recording's first stamp.

    Attributes:
        position: (rows, joints) as measured; NaN where missing or not scored.
        pose: (rows, bodies, 7) likewise; `tilt_only` marks bodies whose heading is unknown.
        commands: One for each of `COMMANDED`. They are zero for the joints that follow the log.
        applied: Those that the engine gets, which move these joints too.
        conditioned: The parameters that this run's conditions set, by index.
        controls: One column for each native actuator, if any of them runs.
        swing: How the base is carried, if it hung from a hook.
    """

    time: Floats
    position: Floats
    commands: tuple[HeldCommands, ...]
    conditioned: dict[int, float]
    pose: Floats
    tilt_only: Flags
    controllers: Controllers
    controls: HeldCommands | None
    applied: tuple[HeldCommands, ...]
    swing: BasePath | None = None

    def under_conditions(self, vector: Floats) -> Floats:
        vector = vector.copy()
        vector[list(self.conditioned)] = list(self.conditioned.values())
        return vector

    def command(self, field: str) -> HeldCommands:
        return self.commands[COMMANDED.index(field)]


@dataclass(frozen=True, eq=False)
class AlignedRun:
    """A run matched to a model.

    Attributes:
        stamps: The track's rows on the recording's own clock.
        guessed_gains: The joints that run on the model's own servo, as no gain was recorded.
        lost_commands: Holes, on the recording's clock, that a replay must not run through.
        torque: The filtered torques and motion, if torques are scored.
    """

    recording: Recording
    channels: JointChannels
    stamps: Floats
    track: Track
    scored: Flags
    guessed_gains: Flags
    notes: tuple[str, ...]
    bodies: list[BodyLog]
    lost_commands: list[tuple[float, float]]
    torque: TorqueTrack | None

    @property
    def is_torque_driven(self) -> bool:
        return bool(self.track.controllers["measured_torque"].any())

    @property
    def is_hung(self) -> bool:
        """Whether a floating base is held in this run."""
        return bool(self.track.controllers["hung"].any())


@dataclass(frozen=True, eq=False)
class RunPart(Recording):
    """A run that is replayed from `first_stamp` on. The rows before only give its start state."""

    first_stamp: float = -math.inf


def align(recording: Recording, robot: Robot, options: ReplayOptions) -> AlignedRun:
    mechanism = robot.mechanism
    bodies, is_hung, imu, body_notes = _floating_bodies(recording, robot)
    poses = [channel for body in bodies for channel in body.pose_channels]
    require_measurements(recording, mechanism)
    by_torque = is_torque_driven(of_interest(recording, robot), options)
    logged_run = without_commands(recording) if by_torque else recording
    channels, notes = match_joints(logged_run, mechanism)
    check_units(channels, mechanism, where(recording))
    if options.signal in (TORQUE, BOTH):
        notes += count_on_leaders(channels, robot)
    if by_torque:
        drive_by_efforts(channels, robot)
    follows, follow_notes = following_joints(channels, robot, by_torque, where(recording))
    following = list(compress(mechanism.joint_names, follows))
    for joint in np.flatnonzero(follows):
        channels[joint] = {name: own for name, own in channels[joint].items() if name in MEASURED}
    notes += follow_notes + use_effective_commands(channels, robot, options)
    chosen = _chosen_joints(mechanism, options, following, where(recording))
    pairs = zip(mechanism.joint_names, channels, strict=True)
    scored = np.array([name in chosen and "position" in logged for name, logged in pairs], bool)
    if not (scored.any() or poses):
        names = listing(chosen) or "the base"
        raise _unmeasured(recording, f"holds no measured position for {names}")
    own = model_controlled_joints(channels, robot, options)
    measured_torque = (
        by_torque & ~follows & np.array(["effort" in logged for logged in channels], bool)
    )
    own &= ~measured_torque
    controls = native_controls(logged_run, channels, mechanism, own)
    natives = [mechanism.native_actuators[place] for place in controls]
    sources = CommandSources(channels, robot, options, where(recording), natives, following)
    of_natives = [source for source in controls.values() if isinstance(source, Channel)]
    every = [*poses, *of_natives, *(channel for joint in channels for channel in joint.values())]
    origin = min(float(channel.time[0]) for channel in every)
    if isinstance(recording, RunPart):
        options = replace(options, start=max(options.start or 0, recording.first_stamp - origin))
    if robot.starts_at_impact:
        landing, bodies[0] = before_impact(mechanism, bodies, robot.start_lag, where(recording))
        options = replace(options, start=max(options.start or 0, landing - origin))
        notes.append(
            "the replay starts just before the first impact, at the velocity of the flight"
        )
    measured = merged_clock([*(channels[j]["position"] for j in np.flatnonzero(scored)), *poses])
    needed = [*poses, *of_natives, *_each(channels, ("position", *COMMANDED))]
    begun = max((float(item.time[0]) for item in needed if len(item.time) > 1), default=origin)
    stamps, row_notes = _rows(recording, measured, begun, origin, options)
    pose = np.array([body.measured(stamps) for body in bodies]).reshape(-1, len(stamps), 7)
    tilt_only = np.array([body.is_tilt_only for body in bodies], bool)

    position, scored = _measured_positions(channels, scored, stamps)
    commands = {
        field: zero_order_hold(
            [_compact(joint[field], field) for joint in sources.by_joint], origin
        )
        for field in COMMANDED
    }
    is_stiff = is_too_stiff(robot.layout, robot.known, commands["kd"].values.max(axis=0) * ~own)
    by_native = [controls.get(place, 0.0) for place in range(len(mechanism.native_actuators))]
    conditioned = robot.conditioned_values(recording.conditions, where(recording))
    notes += sources.notes + row_notes + measurement_notes(channels, mechanism, follows, by_torque)
    notes += body_notes
    if not is_hung:
        notes += start_notes(mechanism, bodies, bool(options.window and scored.any()))
    notes += ["kd is too stiff for any explicit step, so it is integrated implicitly"] * is_stiff
    driving = [*_each(channels, DRIVING), *of_natives]
    lost = _lost_commands(driving, stamps)
    if lost:
        holes = count(len(lost), "hole")
        notes.append(f"commands jump across {holes}, so the replay starts again after each")
    torque = None
    if options.signal in (TORQUE, BOTH):
        efforts = scored_efforts(recording, channels, mechanism, scored)
        if efforts.any():
            cutoff, name = options.cutoff, where(recording)
            torque = filtered_track(mechanism, channels, efforts, stamps, cutoff, name)
        elif by_torque:
            cure = "Map the column <joint>.effort under [log] in robot.toml"
            raise InputError(where(recording), "holds no measured torque to score", cure)
    notes += lock_notes(recording, mechanism, stamps[0], stamps[-1])
    sent = tuple(within_range(held, field, mechanism, own) for field, held in commands.items())
    paths = follow(mechanism, channels, follows, stamps[[0, -1]])
    track = Track(
        stamps - origin,
        position,
        sent,
        conditioned,
        pose.swapaxes(0, 1),
        tilt_only,
        controllers_of(
            mechanism, own, controls, is_stiff, measured_torque, paths.armature, is_hung, bool(imu)
        ),
        zero_order_hold(by_native, origin) if controls else None,
        paths.in_place_of(sent, origin),
        swing(robot, imu, channels, stamps[[0, -1]], origin, where(recording)) if imu else None,
    )
    return AlignedRun(
        recording,
        channels,
        stamps,
        track,
        scored,
        np.isin(mechanism.joint_names, list(sources.own_servos)),
        (*recording.notes, *notes),
        bodies,
        lost,
        torque,
    )


def _floating_bodies(
    recording: Recording, robot: Robot
) -> tuple[list[BodyLog], bool, BodyLog | None, list[str]]:
    """Their logs, whether the robot hung, the IMU that shows its swing if so, and notes."""
    mechanism = robot.mechanism
    bodies, body_notes = match_bodies(recording, mechanism)
    is_hung = "base" in mechanism.bodies and (robot.base == "fixed" or robot.is_hung(recording))
    imu = bodies[0] if is_hung and robot.hook and bodies[0].shows_turning else None
    if is_hung:
        bodies = [unlogged_body(body.name) for body in bodies]
        held = "swings from its hook as its IMU shows" if imu else "is held still"
        body_notes.append(f"it hung, so its base {held}, touches nothing, and is not scored")
    elif "base" in mechanism.bodies:
        require_place(recording, mechanism, bodies[0])
    return bodies, is_hung, imu, body_notes


def _measured_positions(
    channels: JointChannels, chosen: Flags, stamps: Floats
) -> tuple[Floats, Flags]:
    """(stamps, joints) with NaN where there is no sample, and the joints that have any."""
    scored = chosen.copy()
    position = np.full((len(stamps), len(channels)), np.nan)
    for joint in np.flatnonzero(scored):
        channel = channels[joint]["position"]
        within = slice(
            np.searchsorted(channel.time, stamps[0]),
            np.searchsorted(channel.time, stamps[-1], "right"),
        )
        # The stamps include each channel's own, so as many of them are the same ones.
        is_whole = within.stop - within.start == len(stamps)
        rows = slice(None) if is_whole else np.searchsorted(stamps, channel.time[within])
        position[rows, joint] = channel.values[within]
        scored[joint] = within.stop > within.start
    return position, scored


def _lost_commands(driving: list[Channel], stamps: Floats) -> list[tuple[float, float]]:
    lost = sorted({hole for item in driving for hole in jumped_holes(item)})
    return [(start, end) for start, end in lost if start < stamps[-1] and stamps[0] < end]


def _each(channels: JointChannels, quantities: Sequence[str]) -> list[Channel]:
    return [joint[name] for joint in channels for name in quantities if name in joint]


def _compact(source: Channel | float, field: str) -> Channel | float:
    """Gains and switches seldom change, so only their changes are kept."""
    if field not in (*GAINS, "enabled") or not isinstance(source, Channel):
        return source
    changes = np.append(0, 1 + np.flatnonzero(source.values[1:] != source.values[:-1]))
    return Channel(source.time[changes], source.values[changes])


def require_measurements(recording: Recording, mechanism: Mechanism) -> None:
    has_joints = any(name.endswith(".position") for name in recording.channels)
    if not (has_joints or any(b.pose_channels for b in match_bodies(recording, mechanism)[0])):
        held = listing(recording.channels) or "its stamps"
        raise _unmeasured(recording, f"holds no measured state, only {held}")


def _unmeasured(recording: Recording, problem: str) -> InputError:
    cure = "A gap needs a column <joint>.position; record one, or map it under [log] in robot.toml"
    unused = (f" ({note})" for note in recording.notes if kind_of(note) == "unused_columns")
    return InputError(where(recording), problem, cure + "".join(unused))


def check_period(recording: Recording, stamps: Floats) -> None:
    if (period := usual_step(stamps)) > MAX_PERIOD:
        raise InputError(
            where(recording),
            f"its rows are {period:g} s apart, and the limit is {MAX_PERIOD} s",
            "If time is not in seconds, give its unit: `time [ms]` in the header, or in robot.toml",
        )


def _chosen_joints(
    mechanism: Mechanism, options: ReplayOptions, following: list[str], run: str
) -> list[str]:
    names = mechanism.joint_names
    for pattern in options.joints:
        if not select(pattern, [*names, *mechanism.locked.positions]):
            raise InputError(
                option("joints"), f"{pattern!r} matches no joint", suggest(pattern, names)
            )
    chosen = [name for pattern in options.joints or ("*",) for name in select(pattern, names)]
    if names and set(chosen) <= set(following) and not mechanism.bodies:
        problem = "every joint to score is locked or follows the log"
        raise InputError(
            run, problem, f"Change `lock` or `follow` in robot.toml, or {option('joints')}"
        )
    return [name for name in chosen if name not in following]


def _rows(
    recording: Recording, stamps: Floats, begun: float, origin: float, options: ReplayOptions
) -> tuple[Floats, list[str]]:
    """The stamps to replay: the chosen ones, from when every needed channel has `begun`."""
    check_period(recording, stamps)
    length = stamps[-1] - origin
    wanted = stamps >= origin + (options.start or 0) - TIME_SLACK
    if options.end is not None:
        wanted &= stamps <= origin + options.end + TIME_SLACK
    is_kept = wanted & (stamps >= begun)
    kept = stamps if is_kept.all() else stamps[is_kept]
    if len(kept) < 2:
        raise InputError(
            where(recording),
            f"has under two rows to replay; it lasts {length:g} s, and all its channels have "
            f"begun by {begun - origin:g} s",
            f"Check that its channels share a clock, and that {option('start')} and "
            f"{option('end')} are within it",
        )
    if len(kept) == wanted.sum():
        return kept, []
    return kept, [f"the replay starts at {kept[0] - origin:g} s, once every channel has a value"]
