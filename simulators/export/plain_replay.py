"""Checks that a written MJCF moves, through its own actuators, as gapmeter replays its values."""

import math
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.export.blueprint import Blueprint
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.loading.actuators import actuators_on
from gapmeter.simulators.loading.mjcf import mjcf_spec
from gapmeter.simulators.model.assembly import assembled, assembler_of
from gapmeter.simulators.model.mechanism import BALL_JOINTS
from gapmeter.simulators.model.mujoco_models import plain_joints

# In radians or metres: under an encoder's step, and above what the solver's rounding grows to.
SAME_MOTION = 1e-4
_SECONDS, _MAX_STEPS = 0.5, 2000
_RADIANS_A_SECOND = 4 * math.pi
_HINGE_TRAVEL, _SLIDER_TRAVEL = 0.3, 0.03
_Dyn = mujoco.mjtDyn
_FOLLOWERS = _Dyn.mjDYN_FILTER.value, _Dyn.mjDYN_FILTEREXACT.value, _Dyn.mjDYN_MUSCLE.value


def plain_differences(path: Path, blueprint: Blueprint) -> dict[str, float]:
    """Each joint's largest difference in a brief swing; infinite if either
    replay fails. The swing is made up, as a run may be missing or may begin at rest."""
    if blueprint.mechanism.shapes or blueprint.mechanism.bodies:
        return {}  # The file has no scene to stand on.
    start, travel = _swing(blueprint)
    commands = _commands(blueprint, start, travel)
    reading = start + blueprint.values["encoder_offset"][0]
    natives = _native_controls(blueprint)
    plain = _plain(path, blueprint, reading, commands, natives)
    difference = plain - _own(blueprint, reading, commands, natives)
    largest = np.nan_to_num(np.abs(difference).max(axis=0), nan=math.inf, posinf=math.inf)
    return dict(zip(blueprint.mechanism.joint_names, largest.tolist(), strict=True))


def _swing(blueprint: Blueprint) -> tuple[Floats, Floats]:
    """Where each joint starts and how far it is sent, clear of its limits."""
    mechanism = blueprint.mechanism
    low, high = np.array([joint.limits or (-math.inf, math.inf) for joint in mechanism.joints]).T
    travel = np.array([_SLIDER_TRAVEL if j.slides else _HINGE_TRAVEL for j in mechanism.joints])
    travel = np.minimum(travel, (high - low) / 5)
    aside = np.array([joint.reference for joint in mechanism.joints]) + travel
    start = np.clip(aside, low + 2 * travel, high - 2 * travel)
    leaders = [own.joints[0] for own in mechanism.actuators] or range(len(start))
    is_known = np.isin(range(len(start)), list(set(leaders) - mechanism.couplings.keys()))
    return assembled(mechanism, start[None], 0 * start[None], is_known)[0][0], travel


def _commands(blueprint: Blueprint, start: Floats, travel: Floats) -> Commands:
    """(steps, joints) each."""
    mechanism, step = blueprint.mechanism, blueprint.timestep
    time = step * np.arange(min(math.ceil(_SECONDS / step), _MAX_STEPS))
    wave = travel * np.sin(_RADIANS_A_SECOND * time[:, None] + np.arange(len(start)))
    inertia = mass_and_gravity(mechanism, start[None], blueprint.inertials)[0][0].diagonal()
    push = (inertia + blueprint.values["armature"][0]) * _RADIANS_A_SECOND**2 / 4
    swings = {
        "target": start + wave,
        "target_velocity": _RADIANS_A_SECOND * wave,
        "feedforward": (push + 2 * blueprint.values["friction"][0] / travel) * wave,
    }
    fields = {name: np.zeros_like(wave) for name in Commands._fields}
    for name, gains in blueprint.gains.items():
        joint = mechanism.joint_names.index(name)
        fields[gains.command][:, joint] = swings[gains.command][:, joint].clip(
            *blueprint.control(name)[1:]
        )
        for field, value in (("kp", gains.kp), ("kd", gains.kd), ("enabled", 1.0)):
            fields[field][:, joint] = value
    return Commands(**fields)


def _native_controls(blueprint: Blueprint) -> Floats:
    """A steady one for each of the actuators that MuJoCo runs itself."""
    ranges = [own.control_range for own in blueprint.mechanism.native_actuators]
    ends = np.array([own if math.isfinite(own[1]) else (0, _HINGE_TRAVEL) for own in ranges])
    controls: Floats = ends.reshape(-1, 2) @ [0.6, 0.4] * blueprint.values["native_on"][0]
    return controls


def _own(blueprint: Blueprint, reading: Floats, commands: Commands, natives: Floats) -> Floats:
    simulator, step = MujocoSimulator(blueprint.mechanism), blueprint.timestep
    lane = Commands(*(field[:, None] for field in commands))
    steps = earlier_steps(blueprint.values, step)
    earlier = Commands(*(field[:1].repeat(steps, axis=0) for field in lane))
    simulator.reset(blueprint.values, reading[None], 0 * reading[None], earlier, step)
    if blueprint.values["native_on"].any():
        controls = np.tile(natives, (len(commands.target), 1, 1))
        simulator.control(controls, controls[:1])
    return simulator.advance(lane).position[:, 0]


def _plain(
    path: Path, blueprint: Blueprint, reading: Floats, commands: Commands, natives: Floats
) -> Floats:
    positions, mechanism = np.full(commands.target.shape, np.nan), blueprint.mechanism
    with mujoco_warnings():
        try:
            model = _held_model(path)
            data, angles = mujoco.MjData(model), model.jnt_qposadr[plain_joints(model)]
            if BALL_JOINTS in mechanism.features and mechanism.has_equalities:
                start, known = (
                    reading - blueprint.values["encoder_offset"],
                    np.ones(len(angles), bool),
                )
                data.qpos[:] = assembler_of(mechanism).solve(start, 0 * start, known)[0][0]
            data.qpos[angles] = reading
            controls = _controls(model, blueprint, commands, natives)
            _as_if_it_had_stood(model, data, controls[0])
            for position, control in zip(positions, controls, strict=True):
                data.ctrl[:] = control
                mujoco.mj_step(model, data)
                position[:] = data.qpos[angles]
        except (ValueError, mujoco.FatalError):
            pass  # What was not reached stays NaN.
    return positions


def _held_model(path: Path) -> mujoco.MjModel:
    spec = mjcf_spec(path, path.read_text(encoding="utf-8"))[0]
    for joint in [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]:
        spec.delete(joint)
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    return model


def _controls(
    model: mujoco.MjModel, blueprint: Blueprint, commands: Commands, natives: Floats
) -> Floats:
    """`ctrl` for each step."""
    controls, mechanism = np.zeros((len(commands.target), model.nu)), blueprint.mechanism
    for own, control in zip(mechanism.native_actuators, natives, strict=True):
        if model.actuator_ctrlnum[own.index]:
            controls[:, model.actuator_ctrladr[own.index]] = control
    for name, gains in blueprint.gains.items():
        command = getattr(commands, gains.command)[:, mechanism.joint_names.index(name)]
        same = blueprint.same_actuator(name)
        index = same.index if same else actuators_on(model, model.joint(name).id)[0]
        controls[:, model.actuator_ctrladr[index]] = command * blueprint.control(name).scale
    return controls


def _as_if_it_had_stood(model: mujoco.MjModel, data: mujoco.MjData, ctrl: Floats) -> None:
    """Fills the delay buffers and filters with the first control, as a replay does."""
    mujoco.mj_fwdPosition(model, data)
    for index in np.flatnonzero(model.actuator_ctrlnum).tolist():
        first, dynamics = model.actuator_ctrladr[index], model.actuator_dyntype[index]
        control = ctrl[first : first + model.actuator_ctrlnum[index]]
        if samples := model.actuator_history[index, 0]:
            mujoco.mj_initCtrlHistory(model, data, index, None, np.tile(control, (samples, 1)))
        last = model.actuator_actadr[index] + model.actuator_actnum[index] - 1
        if dynamics in _FOLLOWERS:
            data.act[last] = control[0]
        elif dynamics == _Dyn.mjDYN_INTEGRATOR.value and model.actuator_biasprm[index, 1:3].any():
            data.act[last] = data.actuator_length[model.actuator_outadr[index]]
