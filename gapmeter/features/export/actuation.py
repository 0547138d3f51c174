"""Decides which joints an export drives, with which command and gains, and at what time step."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.joint_channels import is_commanded
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import choose_timestep
from gapmeter.recordings.recording import GAINS
from gapmeter.simulators.actuators.controllers import Controllers, controllers_of
from gapmeter.simulators.actuators.motors import PD, effective_gains
from gapmeter.simulators.export.exported_model import Gains
from gapmeter.simulators.export.mjcf_actuators import actuated_joints
from gapmeter.simulators.export.model_files import ModelFiles
from gapmeter.simulators.export.targets import Target
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.stability import StabilityLimit, is_too_stiff, link_masses, model_timestep


@dataclass(frozen=True)
class Actuation:
    """How the exported model is driven. `gains` has an entry for each joint that gets a servo."""

    gains: dict[str, Gains]
    controllers: Controllers
    timestep: float
    notes: list[str]


def choose_actuation(
    robot: Robot,
    parameters: Parameters,
    target: Target,
    source: ModelFiles,
    replayers: Sequence[Replayer],
    options: ReplayOptions,
) -> Actuation:
    """The first of the `replayers` gives the gains. With no commands, the options and files do."""
    vector, first = robot.layout.resolve(parameters), next(iter(replayers), None)
    gains: dict[str, Gains] = {}
    notes: list[str] = []
    controllers = controllers_of(robot.mechanism)
    if target.has_actuators:
        commanded = first if first and _commanded_runs(first) else None
        if commanded:
            gains, notes = _gains_of_runs(commanded)
            notes += _other_gains_notes(gains, replayers)
        else:
            scales = vector[robot.layout.of_kind["kp_scale"] + robot.layout.of_kind["kd_scale"]]
            is_unscaled, fit = bool((scales == 1).all()), parameters.fitted_under
            has_torques = bool(first or (fit and not fit.gains and is_unscaled))
            actuated, keeps_motors = actuated_joints(source.root), target.is_mjcf and is_unscaled
            gains = _stated_gains(robot, options, actuated, keeps_motors, has_torques)
        gains, controllers = with_own_actuators(robot, gains, commanded)
    step = options.timestep or parameters.timestep or robot.mechanism.timestep
    if first:
        step = choose_timestep(first, vector, parameters.timestep)[0]
    stable = step if options.timestep else _stable_step(robot, vector, gains, controllers, step)
    if stable != step:
        notes.append(
            f"these gains are unstable at {1e3 * step:.3g} ms, so the step is {1e3 * stable:.3g} ms"
        )
    return Actuation(gains, controllers, stable, notes)


def _commanded_runs(replayer: Replayer) -> list[AlignedRun]:
    """A measured torque says nothing of the controller that chose it."""
    return [run for run in replayer.runs if not run.is_torque_driven]


def _gains_of_runs(replayer: Replayer) -> tuple[dict[str, Gains], list[str]]:
    """The runs' gains while their motors were on. Where they differ, the options name them."""
    gains = {}
    for index, joint in enumerate(replayer.mechanism.joint_names):
        chosen = {}
        for gain in GAINS:
            used = _used_gains(replayer, gain, index)
            if not used:
                continue
            chosen[gain] = used[0]
            if not np.isclose(used[0], used[-1], rtol=1e-6, atol=0):
                if (wanted := getattr(replayer.options, gain)) is None:
                    raise InputError(
                        option(gain),
                        f"the runs hold several values of {gain} for {joint} "
                        f"({listing(f'{value:g}' for value in used)}), and an export holds one",
                        f"Name it with {option(gain)}, or give only runs that agree",
                    )
                chosen[gain] = wanted
        if chosen and not _is_left_to_mujoco(replayer, index):
            own = _with_command(chosen["kp"], chosen["kd"])
            tracks = (run.track for run in _commanded_runs(replayer))
            given = [track.command(own.command).values[:, index] for track in tracks]
            span = min(values.min() for values in given), max(values.max() for values in given)
            gains[joint] = replace(own, span=tuple(map(float, span)))
    unused = [
        f"{option(gain)} is not used where the runs agree on their own"
        for gain in GAINS
        if (wanted := getattr(replayer.options, gain)) is not None
        and any(getattr(item, gain) != wanted for item in gains.values())
    ]
    return gains, unused


def _other_gains_notes(gains: dict[str, Gains], replayers: Iterable[Replayer]) -> list[str]:
    """Warn if a run has other gains than the file, since it is replayed under its own."""
    differ = any(
        not np.allclose(_used_gains(replayer, gain, index), getattr(gains[joint], gain), 1e-6, 0)
        for replayer in replayers
        for index, joint in enumerate(replayer.mechanism.joint_names)
        for gain in GAINS
        if joint in gains
    )
    note = "some runs have other gains than the file's, so its gap is with theirs in their place"
    return [note] * differ


def _stated_gains(
    robot: Robot,
    options: ReplayOptions,
    actuated: Collection[str],
    keeps_motors: bool,
    has_torques: bool,
) -> dict[str, Gains]:
    """The gains without runs: the options', else robot.toml's, else the model's own servo's.

    If the model has actuators, only their joints and those in robot.toml are driven. Those
    of its joints that nobody gives gains are left for `with_own_actuators`. Failing all that,
    a robot that `has_torques` and no gains in its runs or its fit gets motors that take a torque.
    """
    gains = {}
    gives_all = options.kp is not None or options.kd is not None or robot.layout.motor != PD
    for index, joint in enumerate(robot.mechanism.joints):
        is_driven = joint.name in actuated if actuated else index not in robot.mechanism.couplings
        if not (is_driven or joint.name in robot.kp):
            continue
        # A motor's gains come from a controller, which only a file that keeps the motor can lack.
        is_native = any(index in own.joints for own in robot.mechanism.native_actuators)
        needs_none = keeps_motors or is_native or robot.servo_gain(joint, "kd") is not None
        is_given = gives_all or joint.name in robot.kp or joint.name in robot.kd
        if joint.name in actuated and needs_none and not is_given:
            continue
        kp = _first(options.kp, robot.kp.get(joint.name), robot.servo_gain(joint, "kp"))
        kd = _first(options.kd, robot.kd.get(joint.name), robot.servo_gain(joint, "kd"))
        if kp is None and kd is None and has_torques:
            kp = 0.0
        if kp is None or (kd is None and kp and robot.layout.motor == PD):
            raise InputError(
                option("kp" if kp is None else "kd"),
                f"nothing gives the gains of {joint.name}",
                f"Give the runs, or {option('kp')} and {option('kd')}; with both at 0, the motors "
                "take a torque",
            )
        gains[joint.name] = _with_command(kp, kd or 0)
    return gains


def with_own_actuators(
    robot: Robot, gains: dict[str, Gains], replayer: Replayer | None
) -> tuple[dict[str, Gains], Controllers]:
    """Keep the model's actuators wherever no given gain or other command replaces them."""
    mechanism, gains, own = robot.mechanism, dict(gains), []
    for index, joint in enumerate(mechanism.joints):
        commands = {
            a.command for a in mechanism.actuators if a.joints == (index,) and not a.is_native
        }
        runs = _commanded_runs(replayer) if replayer else []
        stays = bool(runs) and all(run.track.controllers["own_servo"][index] for run in runs)
        if joint.name in gains:
            own.append(stays and gains[joint.name].command in commands)
            continue
        own.append(True)
        if commands and robot.layout.motor == PD:
            gains[joint.name] = _with_command(*(robot.servo_gain(joint, g) or 0.0 for g in GAINS))
    flags = np.array(own, bool)
    kd = np.array([gains[name].kd if name in gains else 0 for name in mechanism.joint_names])
    natives = [i for i, a in enumerate(mechanism.native_actuators) if flags[list(a.joints)].all()]
    gains = {name: gains[name] for name in mechanism.joint_names if name in gains}
    return gains, controllers_of(
        mechanism, flags, natives, is_too_stiff(robot.layout, robot.known, kd * ~flags)
    )


def _is_left_to_mujoco(replayer: Replayer, joint: int) -> bool:
    """Whether only actuators that the law cannot stand in for drive it."""
    natives = [own for own in replayer.mechanism.native_actuators if joint in own.joints]
    is_direct = any(own.command for own in natives)
    return bool(natives) and all(
        not is_commanded(run.channels[joint])
        or (
            is_direct
            and run.track.controllers["own_servo"][joint]
            and run.track.controllers["native_on"].any()
        )
        for run in _commanded_runs(replayer)
    )


def _used_gains(replayer: Replayer, gain: str, joint: int) -> list[float]:
    used: set[float] = set()
    for run in _commanded_runs(replayer):
        track = run.track
        on = track.command("enabled").at(track.time)[:, joint] > 0
        used.update(np.unique(track.command(gain).at(track.time)[on, joint]).tolist())
    return sorted(used)


def _with_command(kp: float, kd: float) -> Gains:
    return Gains("target" if kp else "target_velocity" if kd else "feedforward", kp, kd)


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)


def _stable_step(
    robot: Robot, vector: Floats, gains: dict[str, Gains], controllers: Controllers, step: float
) -> float:
    """The step of the fit, unless the exported gains are unstable at it."""
    mechanism = robot.mechanism
    given = [gains.get(name, Gains("feedforward", 0, 0)) for name in mechanism.joint_names]
    kp, kd = np.array([(item.kp, item.kd) for item in given], float).reshape(-1, 2).T

    def limit_of(vector: Floats) -> StabilityLimit:
        values, limit = robot.layout.unpack(vector[None], controllers), StabilityLimit()
        stiffness, damping = effective_gains(robot.layout.motor, kp, kd, values)
        masses = link_masses(mechanism, mechanism.reference_pose[None], values)
        limit.add(mechanism, masses, values, stiffness[0], damping[0])
        return limit

    limit, own = limit_of(vector), model_timestep(mechanism, True, controllers["own_servo"] > 0)
    is_stable = limit.allows(step, own, lambda: limit_of(robot.layout.stock))
    return step if is_stable else limit.smooth_step(step)
