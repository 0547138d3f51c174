"""Checks that a written MJCF moves, through its own actuators, as gapmeter replays its values."""

import math
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engines.mujoco_engine import MujocoSimulator
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.loading.mjcf import mjcf_spec
from gapmeter.simulators.quiet import mujoco_warnings
from gapmeter.simulators.writers.blueprint import Blueprint

# In radians or metres: under an encoder's step, and above what the solver's rounding grows to.
SAME_MOTION = 1e-4
_SECONDS, _MOST_STEPS = 0.5, 2000
_RADIANS_A_SECOND = 4 * math.pi
_HINGE_TRAVEL, _SLIDER_TRAVEL = 0.3, 0.03


def plain_differences(path: Path, blueprint: Blueprint) -> dict[str, float]:
    """Each driven or measured joint's largest difference in a brief swing; infinite if either
    replay fails. The swing is made up, as a run may be missing or may begin at rest."""
    if blueprint.mechanism.shapes or blueprint.mechanism.bodies:
        return {}  # The file has no scene to stand on.
    start, travel = _swing(blueprint)
    commands = _commands(blueprint, start, travel)
    reading = start + blueprint.values["encoder_offset"][0]
    difference = _plain(path, blueprint, reading, commands) - _own(blueprint, reading, commands)
    largest = np.nan_to_num(np.abs(difference).max(axis=0), nan=math.inf, posinf=math.inf)
    pairs = zip(blueprint.mechanism.joint_names, largest.tolist(), strict=True)
    chosen = blueprint.replayed_joints
    return {name: value for name, value in pairs if name in chosen or not chosen}


def _swing(blueprint: Blueprint) -> tuple[Floats, Floats]:
    """Where each joint starts and how far it is sent, clear of its limits."""
    mechanism = blueprint.mechanism
    low, high = np.array([joint.limits or (-math.inf, math.inf) for joint in mechanism.joints]).T
    travel = np.array([_SLIDER_TRAVEL if j.slides else _HINGE_TRAVEL for j in mechanism.joints])
    travel = np.minimum(travel, (high - low) / 5)
    aside = np.array([joint.reference for joint in mechanism.joints]) + travel
    start = np.clip(aside, low + 2 * travel, high - 2 * travel)
    for follower, (leader, offset, factor) in mechanism.couplings.items():
        start[follower] = offset + factor * start[leader]
    return start, travel


def _commands(blueprint: Blueprint, start: Floats, travel: Floats) -> Commands:
    """(steps, joints) each."""
    mechanism, step = blueprint.mechanism, blueprint.timestep
    time = step * np.arange(min(math.ceil(_SECONDS / step), _MOST_STEPS))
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
        fields[gains.command][:, joint] = swings[gains.command][:, joint]
        for field, value in (("kp", gains.kp), ("kd", gains.kd), ("enabled", 1.0)):
            fields[field][:, joint] = value
    return Commands(**fields)


def _own(blueprint: Blueprint, reading: Floats, commands: Commands) -> Floats:
    simulator, step = MujocoSimulator(blueprint.mechanism), blueprint.timestep
    lane = Commands(*(field[:, None] for field in commands))
    steps = earlier_steps(blueprint.values, step)
    earlier = Commands(*(field[:1].repeat(steps, axis=0) for field in lane))
    simulator.reset(blueprint.values, reading[None], 0 * reading[None], earlier, step)
    return simulator.advance(lane).position[:, 0]


def _plain(path: Path, blueprint: Blueprint, reading: Floats, commands: Commands) -> Floats:
    positions = np.full(commands.target.shape, np.nan)
    with mujoco_warnings():
        try:
            model = _held_model(path)
            data, names = mujoco.MjData(model), blueprint.mechanism.joint_names
            # A joint with no name in the file has the same place there.
            named = [mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name) for name in names]
            joints = [found if found >= 0 else place for place, found in enumerate(named)]
            data.qpos[joints] = reading
            controls = _controls(model, data, blueprint, commands)
            for position, control in zip(positions, controls, strict=True):
                data.ctrl[:] = control
                mujoco.mj_step(model, data)
                position[:] = data.qpos[joints]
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
    model: mujoco.MjModel, data: mujoco.MjData, blueprint: Blueprint, commands: Commands
) -> Floats:
    """`ctrl` for each step. The delay buffers are filled with the first."""
    controls = np.zeros((len(commands.target), model.nu))
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
    for name, gains in blueprint.gains.items():
        command = getattr(commands, gains.command)[:, blueprint.mechanism.joint_names.index(name)]
        own = on_joints & (model.actuator_trnid[:, 0] == model.joint(name).id)
        for actuator in np.flatnonzero(own).tolist():
            controls[:, model.actuator_ctrladr[actuator]] = command
            if samples := model.actuator_history[actuator, 0]:
                first = np.full((samples, 1), command[0])
                mujoco.mj_initCtrlHistory(model, data, actuator, None, first)
    return controls
