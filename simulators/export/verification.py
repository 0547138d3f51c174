"""Checks that an export loads in its engine, and that an MJCF moves there as it does here."""

import math
import os
import tempfile
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.simulators.actuators.delay_line import earlier_steps
from gapmeter.simulators.actuators.gearing import drive_commands, on_joints
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.quiet import mujoco_warnings, silenced
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.kinematics import joint_inertias
from gapmeter.simulators.loading.actuators import actuators_on
from gapmeter.simulators.loading.meshes import find_urdf_mesh
from gapmeter.simulators.loading.mjcf import mjcf_spec
from gapmeter.simulators.loading.scene import hold_free_links
from gapmeter.simulators.model.assembly import assembled, assembler_of
from gapmeter.simulators.model.mechanism import BALL_JOINTS
from gapmeter.simulators.model.mujoco_models import plain_joints
from gapmeter.simulators.model.xml_text import parse_document

# In radians or metres: under an encoder's step, and above what the solver's rounding grows to.
SAME_MOTION = 1e-4
_SECONDS, _MAX_STEPS = 0.5, 2000
_FREQUENCY = 4 * math.pi
_HINGE_TRAVEL, _SLIDER_TRAVEL = 0.3, 0.03
_Dyn = mujoco.mjtDyn
_FILTERED = _Dyn.mjDYN_FILTER.value, _Dyn.mjDYN_FILTEREXACT.value, _Dyn.mjDYN_MUSCLE.value


def differences_in_mujoco(path: Path, exported: ExportedModel) -> dict[str, float]:
    """Each joint's largest difference between the file and gapmeter in a brief swing.

    It is infinite if either replay fails. The swing is made up, since there may be no run, or one
    that begins at rest.
    """
    if exported.mechanism.shapes or exported.mechanism.bodies:
        return {}  # The file has no scene to stand on.
    start, travel = _swing(exported)
    commands = _commands(exported, start, travel)
    reading = start + exported.values["encoder_offset"][0]
    natives = _native_controls(exported)
    plain = _plain(path, exported, reading, commands, natives)
    difference = plain - _own(exported, reading, commands, natives)
    largest = np.nan_to_num(np.abs(difference).max(axis=0), nan=math.inf, posinf=math.inf)
    return dict(zip(exported.mechanism.joint_names, largest.tolist(), strict=True))


def _swing(exported: ExportedModel) -> tuple[Floats, Floats]:
    """Where each joint starts and how far it is sent, clear of its limits."""
    mechanism = exported.mechanism
    low, high = exported.stops.T
    travel = np.array([_SLIDER_TRAVEL if j.slides else _HINGE_TRAVEL for j in mechanism.joints])
    travel = np.minimum(travel, (high - low) / 5)
    aside = mechanism.reference_pose + travel
    start = np.clip(aside, low + 2 * travel, high - 2 * travel)
    leaders = [own.joints[0] for own in mechanism.actuators] or range(len(start))
    is_known = np.isin(range(len(start)), list(set(leaders) - mechanism.couplings.keys()))
    return assembled(mechanism, start[None], 0 * start[None], is_known)[0][0], travel


def _commands(exported: ExportedModel, start: Floats, travel: Floats) -> Commands:
    """The swing's commands, (steps, joints) each."""
    mechanism, step = exported.mechanism, exported.timestep
    time = step * np.arange(min(math.ceil(_SECONDS / step), _MAX_STEPS))
    wave = travel * np.sin(_FREQUENCY * time[:, None] + np.arange(len(start)))
    inertia = joint_inertias(mechanism, start, exported.inertials)
    felt = on_joints(mechanism, exported.values, even_coupled=True)
    push = (inertia + felt["armature"][0]) * _FREQUENCY**2 / 4
    swings = {
        "target": start + wave,
        "target_velocity": _FREQUENCY * wave,
        "feedforward": (push + 2 * felt["friction"][0] / travel) * wave,
    }
    fields = {name: np.zeros_like(wave) for name in Commands._fields}
    for name, gains in exported.gains.items():
        joint = mechanism.joint_names.index(name)
        _, lowest, highest = exported.control(name)
        fields[gains.command][:, joint] = swings[gains.command][:, joint].clip(lowest, highest)
        for field, value in (("kp", gains.kp), ("kd", gains.kd), ("enabled", 1.0)):
            fields[field][:, joint] = value
    return Commands(**fields)


def _native_controls(exported: ExportedModel) -> Floats:
    """A constant control for each of the actuators that MuJoCo runs itself."""
    ranges = [own.control_range for own in exported.mechanism.native_actuators]
    ends = np.array([own if math.isfinite(own[1]) else (0, _HINGE_TRAVEL) for own in ranges])
    controls: Floats = ends.reshape(-1, 2) @ [0.6, 0.4] * exported.values["native_on"][0]
    return controls


def _own(exported: ExportedModel, reading: Floats, commands: Commands, natives: Floats) -> Floats:
    simulator, step = MujocoSimulator(exported.mechanism), exported.timestep
    lane = Commands(*(field[:, None] for field in commands))
    steps = earlier_steps(exported.values, step)
    earlier = Commands(*(field[:1].repeat(steps, axis=0) for field in lane))
    simulator.reset(exported.values, reading[None], 0 * reading[None], earlier, step)
    if exported.values["native_on"].any():
        controls = np.tile(natives, (len(commands.target), 1, 1))
        simulator.control(controls, controls[:1])
    return simulator.advance(lane).position[:, 0]


def _plain(
    path: Path, exported: ExportedModel, reading: Floats, commands: Commands, natives: Floats
) -> Floats:
    positions, mechanism = np.full(commands.target.shape, np.nan), exported.mechanism
    with mujoco_warnings():
        try:
            model = _held_model(path)
            data, angles = mujoco.MjData(model), model.jnt_qposadr[plain_joints(model)]
            if BALL_JOINTS in mechanism.features and mechanism.has_equalities:
                start = reading - exported.values["encoder_offset"]
                known = np.ones(len(angles), bool)
                data.qpos[:] = assembler_of(mechanism).solve(start, 0 * start, known)[0][0]
            data.qpos[angles] = reading
            controls = _controls(model, exported, commands, natives)
            _fill_histories(model, data, controls[0])
            for name, state in exported.integral_states(reading).items():
                data.act[model.actuator_actadr[_servo_of(name, model, exported)]] = state
            for position, control in zip(positions, controls, strict=True):
                data.ctrl[:] = control
                mujoco.mj_step(model, data)
                position[:] = data.qpos[angles]
        except (ValueError, mujoco.FatalError):
            pass  # What was not reached stays NaN.
    return positions


def _held_model(path: Path) -> mujoco.MjModel:
    spec = mjcf_spec(path, path.read_text(encoding="utf-8"), contact=False)[0]
    hold_free_links(spec)
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    return model


def _controls(
    model: mujoco.MjModel, exported: ExportedModel, commands: Commands, natives: Floats
) -> Floats:
    """The file's `ctrl` for each step."""
    controls, mechanism = np.zeros((len(commands.target), model.nu)), exported.mechanism
    for own, control in zip(mechanism.native_actuators, natives, strict=True):
        if model.actuator_ctrlnum[own.index]:
            controls[:, model.actuator_ctrladr[own.index]] = control
    commands = drive_commands(mechanism, commands)
    for name, gains in exported.gains.items():
        command = getattr(commands, gains.command)[:, mechanism.joint_names.index(name)]
        index = _servo_of(name, model, exported)
        controls[:, model.actuator_ctrladr[index]] = command * exported.control(name).scale
    return controls


def _servo_of(joint: str, model: mujoco.MjModel, exported: ExportedModel) -> int:
    if motor := exported.coupled_drive(joint):
        on_tendons = model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON.value
        return int(
            (on_tendons & (model.actuator_trnid[:, 0] == model.tendon(motor.tendon).id)).argmax()
        )
    same = exported.same_actuator(joint)
    return same.index if same else actuators_on(model, model.joint(joint).id)[0]


def _fill_histories(model: mujoco.MjModel, data: mujoco.MjData, ctrl: Floats) -> None:
    """Fills the delay buffers and filters with the first control, as a replay does."""
    mujoco.mj_fwdPosition(model, data)
    for index in np.flatnonzero(model.actuator_ctrlnum).tolist():
        first, dynamics = model.actuator_ctrladr[index], model.actuator_dyntype[index]
        control = ctrl[first : first + model.actuator_ctrlnum[index]]
        if samples := model.actuator_history[index, 0]:
            mujoco.mj_initCtrlHistory(model, data, index, None, np.tile(control, (samples, 1)))
        last = model.actuator_actadr[index] + model.actuator_actnum[index] - 1
        if dynamics in _FILTERED:
            data.act[last] = control[0]
        elif dynamics == _Dyn.mjDYN_INTEGRATOR.value and model.actuator_biasprm[index, 1:3].any():
            data.act[last] = data.actuator_length[model.actuator_outadr[index]]


def check_loads(text: str, out: Path) -> None:
    """Refuse an MJCF or URDF that its plain engine does not load."""
    out.parent.mkdir(parents=True, exist_ok=True)
    # The trial file is beside `out`, for relative paths.
    descriptor, name = tempfile.mkstemp(out.suffix.lower(), ".gapmeter-", out.parent)
    os.close(descriptor)
    try:
        load = _pybullet_problem if name.endswith(".urdf") else _mujoco_problem
        problem = load(text, Path(name))
    finally:
        Path(name).unlink()
    if problem:
        cure = "Check that the model itself loads there"
        raise InputError(out, f"was not written, as {problem}", cure)


def _mujoco_problem(text: str, trial: Path) -> str | None:
    trial.write_text(text, encoding="utf-8", errors="replace")
    try:
        with mujoco_warnings():
            mujoco.MjModel.from_xml_path(str(trial))
    except (ValueError, mujoco.FatalError) as error:
        return f"MuJoCo refuses it: {' '.join(str(error).split())}"
    return None


def _pybullet_problem(text: str, trial: Path) -> str | None:
    """Shapes whose files are not on this machine are left out of the trial."""
    document = parse_document(text)
    for node in list(document.descendants("mesh", "texture")):
        if not find_urdf_mesh(document.root, node.get("filename"), trial.parent):
            shape = node.parent.parent if node.tag == "mesh" and node.parent else None
            (shape or node).remove()
    trial.write_text(str(document), encoding="utf-8", errors="replace")
    with silenced():
        import pybullet

        client = pybullet.connect(pybullet.DIRECT)
        try:
            pybullet.loadURDF(str(trial), useFixedBase=True, physicsClientId=client)
        except pybullet.error:
            return "PyBullet refuses it"
        finally:
            pybullet.disconnect(client)
    return None
