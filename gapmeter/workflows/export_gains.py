"""Decides which joints an export drives, by which command and with which gains."""

from collections.abc import Collection, Iterable

import numpy as np

from gapmeter.errors import InputError
from gapmeter.names import listing
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.robot import Robot
from gapmeter.simulators.writers.blueprint import Gains


def gains_of_runs(replayer: Replayer) -> tuple[dict[str, Gains], list[str]]:
    """The runs' gains while their motors were on. Where they differ, the options name them."""
    gains = {}
    for index, joint in enumerate(replayer.mechanism.joint_names):
        chosen = {}
        for gain in ("kp", "kd"):
            used = _used_gains(replayer, gain, index)
            if not used:
                continue
            chosen[gain] = used[0]
            if not np.isclose(used[0], used[-1], rtol=1e-6, atol=0):
                if (option := getattr(replayer.options, gain)) is None:
                    raise InputError(
                        f"--{gain}",
                        f"the runs hold several values of {gain} for {joint} "
                        f"({listing(f'{value:g}' for value in used)}), and an export holds one",
                        f"Name it with --{gain}, or give only runs that agree",
                    )
                chosen[gain] = option
        if chosen:
            gains[joint] = _with_command(chosen["kp"], chosen["kd"])
    unused = [
        f"--{gain} is not used where the runs agree on their own"
        for gain in ("kp", "kd")
        if (option := getattr(replayer.options, gain)) is not None
        and any(getattr(item, gain) != option for item in gains.values())
    ]
    return gains, unused


def other_gains_notes(gains: dict[str, Gains], replayers: Iterable[Replayer]) -> list[str]:
    """A run can only be compared with a replay under the gains that it was recorded with."""
    differ = any(
        not np.allclose(_used_gains(replayer, gain, index), getattr(gains[joint], gain), 1e-6, 0)
        for replayer in replayers
        for index, joint in enumerate(replayer.mechanism.joint_names)
        for gain in ("kp", "kd")
        if joint in gains
    )
    note = "some runs have other gains than the file's, so its gap is with theirs in their place"
    return [note] * differ


def stated_gains(
    robot: Robot, options: ReplayOptions, actuated: Collection[str]
) -> dict[str, Gains]:
    """With no runs: the options', else robot.toml's, else those of the model's own servo.

    If the model has actuators, only their joints and those in robot.toml are driven.
    """
    gains = {}
    for index, joint in enumerate(robot.mechanism.joints):
        is_driven = joint.name in actuated if actuated else index not in robot.mechanism.couplings
        if not (is_driven or joint.name in robot.kp):
            continue
        kp = _first(options.kp, robot.kp.get(joint.name), robot.servo_gain(joint, "kp"))
        kd = _first(options.kd, robot.kd.get(joint.name), robot.servo_gain(joint, "kd"))
        if kp is None or (kd is None and kp and robot.layout.motor == PD):
            raise InputError(
                "--kp" if kp is None else "--kd",
                f"nothing gives the gains of {joint.name}",
                "Give the runs, or --kp and --kd; --kp 0 --kd 0 gives motors that take a torque",
            )
        gains[joint.name] = _with_command(kp, kd or 0)
    return gains


def _used_gains(replayer: Replayer, gain: str, joint: int) -> list[float]:
    used: set[float] = set()
    for run in replayer.runs:
        track = run.track
        on = track.command("enabled").at(track.time)[:, joint] > 0
        used.update(np.unique(track.command(gain).at(track.time)[on, joint]).tolist())
    return sorted(used)


def _with_command(kp: float, kd: float) -> Gains:
    return Gains("target" if kp else "target_velocity" if kd else "feedforward", kp, kd)


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)
