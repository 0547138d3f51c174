"""`inspect`: summarises runs and checks them."""

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.names import listing
from gapmeter.core.progress import OnProgress
from gapmeter.features.inputs import mapping_of, on_share
from gapmeter.features.inspect.result import ChannelSummary, Inspection, RunSummary
from gapmeter.playback.command_sources import CommandSources
from gapmeter.playback.following import of_interest
from gapmeter.playback.joint_channels import match_joints, where
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.torque.drive import is_torque_driven
from gapmeter.recordings.recording import JOINT_QUANTITIES, Recording, split_channel
from gapmeter.recordings.sources import Runs, read_runs
from gapmeter.recordings.steps import usual_step
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.run_checks import check_runs
from gapmeter.validation.signal import with_signal
from gapmeter.validation.stamps import even_stamp_notes


def inspect(
    runs: Runs,
    *,
    robot: PathLike | Robot | None = None,
    start: float | None = None,
    end: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    signal: str | None = None,
    progress: OnProgress | None = None,
) -> Inspection:
    """Summarise runs and look for wiring mistakes in them. Arguments are as for `gap`."""
    options = ReplayOptions(start=start, end=end, kp=kp, kd=kd, signal=signal)
    mapping, loaded = mapping_of(robot)
    recordings = read_runs(runs, mapping, on_share(progress, "read"))
    options = with_signal(recordings, loaded, options)
    summaries = tuple(_summary(recording, loaded, options) for recording in recordings)
    findings = check_runs(recordings, loaded, options)[0]
    return Inspection(findings, summaries, loaded.source if loaded else None)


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
    if is_torque_driven(of_interest(run, robot), options):
        if any(name.endswith(".effort") for name in run.channels):
            return ["it is scored on its measured torques, which also drive its replay"]
        return ["it cannot be scored on torque, as it has no efforts"]
    try:
        if robot:
            CommandSources(match_joints(run, robot.mechanism)[0], robot, options, run.name)
    except InputError as error:
        return [f"it cannot be replayed yet: {error.problem}. {error.cure}"]
    return []


def _content_notes(run: Recording, robot: Robot | None) -> list[str]:
    parts = [split_channel(name) for name in run.channels]
    notes = [] if robot and robot.mapping.rate else even_stamp_notes(run)
    if all(quantity != "position" for _, quantity in parts):
        notes.append("it holds no measured state, so no gap can be measured from it")
    if robot:
        known = {name.casefold() for name in robot.mechanism.joint_names}
        owners = dict.fromkeys(owner for owner, quantity in parts if quantity in JOINT_QUANTITIES)
        if unknown := [owner for owner in owners if owner.casefold() not in known]:
            notes.append(f"not joints of the model, so checked without it: {listing(unknown)}")
    return notes
