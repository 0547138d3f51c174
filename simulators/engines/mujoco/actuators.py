"""The actuators that MuJoCo runs itself, with no Python between the steps.

They are the model's own that the law cannot stand in for, and then one servo a joint, which
runs a linear law.
"""

from itertools import compress, pairwise

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.simulators.actuators.chain import LinearLaw
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.mujoco_models import plain_joints
from gapmeter.simulators.parameters.kinds import KINDS

_RECORDED = ("qpos", "qvel", "qfrc_actuator")
# MuJoCo zeroes a control past 1e10. This much blows any robot up, as the real value would.
_MAX_TORQUE = 1e9
_Dyn = mujoco.mjtDyn
# The kinds that only the actuator law has, each with the value at which it does nothing.
_LAW_ONLY_KINDS = {k.key: k.default for k in KINDS.values() if k.owner == "actuator" and k.stages}


class SharedLimits:
    """The joints whose `actuatorfrcrange` MuJoCo must apply itself.

    It is normally part of the law's torque limit. At these joints it also bounds a native actuator
    or gravity compensation.
    """

    def __init__(self, mechanism: Mechanism, model: mujoco.MjModel) -> None:
        joints = np.array(plain_joints(model), int)
        is_shared = model.jnt_actgravcomp[joints] != 0
        is_shared[[joint for own in mechanism.native_actuators for joint in own.joints]] = True
        is_shared &= (model.jnt_actfrclimited[joints] != 0) & ~mechanism.shares_drive
        model.jnt_actfrclimited[joints] = is_shared
        self._places = np.flatnonzero(is_shared)
        self._joints = joints[self._places]
        drives = [mechanism.joints[place].drive for place in self._places]
        self._limits = np.array([drive.torque_limit for drive in drives])
        self._own_ranges = np.array([drive.own_range for drive in drives]).clip(
            -_MAX_TORQUE, _MAX_TORQUE
        )

    def apply(self, batch: Batch, values: LaneValues) -> None:
        if len(self._places):
            limits = np.minimum(values["torque_limit"], _MAX_TORQUE) * values["strength"]
            self._scales = limits[:, self._places] / self._limits
            batch.expand("jnt_actfrcrange")[:, self._joints] *= self._scales[..., None]

    def widened(self, law: LinearLaw) -> LinearLaw:
        """The law with only the actuators' own limits at those joints, while they are enabled."""
        if not len(self._places):
            return law
        ends = np.array([law.lowest, law.highest])
        is_enabled = (law.highest > law.lowest)[..., self._places]
        ends[..., self._places] = is_enabled * self._scales * self._own_ranges.T[:, None, None]
        return law._replace(lowest=ends[0], highest=ends[1])


def roll_out(
    batch: Batch, law: LinearLaw, natives: Floats | None, failed: Flags, lanes: Ints | None
) -> list[Floats]:
    """qpos and qvel after each step and the actuators' force during it, (lanes, steps, …) each.

    The law's servos are the model's last actuators. `natives` is `ctrl` for any before them.
    A lane on which MuJoCo gives up is marked in `failed`, and its later numbers mean nothing.
    If `lanes` are given, only they are stepped, and the others read zero.
    """
    settings = np.empty((max(map(len, law[1:])), *law.offset.shape[1:], 4))
    for place, setting in enumerate(law[1:]):
        settings[..., place] = setting
    changes = []
    if len(settings) > 1:
        changes = (np.flatnonzero((settings[1:] != settings[:-1]).any(axis=(1, 2, 3))) + 1).tolist()
    control, parts, joints = law.offset.clip(-_MAX_TORQUE, _MAX_TORQUE), [], law.offset.shape[-1]
    if natives is not None:
        control = np.concatenate([natives[..., :-joints], control], axis=-1)
    control, servos = control.swapaxes(0, 1), slice(batch.model.nactuator - joints, None)
    for first, last in pairwise([0, *changes, len(law.offset)]):
        batch.expand("actuator_biasprm")[:, servos, 1:3] = -settings[first, ..., :2]
        batch.expand("actuator_forcerange")[:, servos] = settings[first, ..., 2:]
        parts.append(_records(batch, control[:, first:last], failed, lanes))
    return parts[0] if len(parts) == 1 else list(map(np.hstack, zip(*parts, strict=True)))


def _records(batch: Batch, control: Floats, failed: Flags, lanes: Ints | None) -> list[Floats]:
    if lanes is not None:
        control = control[lanes]
    records = [np.empty((*control.shape[:2], batch.bind(name).shape[1])) for name in _RECORDED]
    # A lane that is lost starts afresh, as MuJoCo is not safe on the numbers that it ended with.
    if failed.any():
        batch.reset(np.flatnonzero(failed))
    out = dict(zip(_RECORDED, records, strict=True))
    try:
        batch.rollout(control.shape[1], control, record=_RECORDED, ids=lanes, out=out)
    except SimulationError as error:  # The other lanes have run.
        failed[error.ids] = True
    failed |= batch.warning[..., 1].any(axis=1)
    if lanes is None:
        return records
    padded = [np.zeros((len(failed), *record.shape[1:])) for record in records]
    for whole, record in zip(padded, records, strict=True):
        whole[lanes] = record
    return padded


class NativeActuators:
    """They come first among the engine model's actuators, in the mechanism's order."""

    def __init__(self, mechanism: Mechanism, model: mujoco.MjModel) -> None:
        self._model, self._actuators = model, mechanism.native_actuators
        self._joints, count = mechanism.joints, len(self._actuators)
        self._takes_control = model.actuator_ctrlnum[:count] > 0
        self._controls = model.actuator_ctrladr[:count][self._takes_control]

    def apply(self, batch: Batch, values: LaneValues) -> None:
        """Give each actuator the gain scales and strength of the first joint that it moves."""
        for place, actuator in enumerate(self._actuators):
            kp, kd, strength = (
                values[kind][:, actuator.joints[0]] for kind in ("kp_scale", "kd_scale", "strength")
            )
            force_range = batch.expand("actuator_forcerange")[:, place]
            if actuator.has_gains:
                bias = batch.expand("actuator_biasprm")[:, place]
                gain = kp if self._model.actuator_biasprm[place, 1] else kd
                batch.expand("actuator_gainprm")[:, place, 0] *= strength * gain
                bias[:, :3] *= strength[:, None] * np.column_stack([np.ones_like(kp), kp, kd])
                force_range *= strength[:, None]
            is_off = values["native_on"][:, place] == 0
            batch.expand("actuator_forcelimited")[is_off, place], force_range[is_off] = True, 0

    def ignored_kinds(self, values: LaneValues) -> list[str]:
        """The kinds that are set on a running actuator's first joint but have no effect on it."""
        running = list(compress(self._actuators, values["native_on"][0]))
        joints = [own.joints[0] for own in running]
        limits = [self._joints[joint].drive.torque_limit for joint in joints]
        stock = {"torque_limit": limits} | _LAW_ONLY_KINDS
        if all(own.command for own in running):  # The law adds it at a joint that is commanded.
            del stock["gravity_compensation"]
        return [kind for kind, own in stock.items() if (values[kind][0, joints] != own).any()]

    def as_ctrl(self, controls: Floats) -> Floats:
        """(…, natives) as MuJoCo's `ctrl`, with zeros for the law's servos."""
        ctrl = np.zeros((*controls.shape[:-1], self._model.nu))
        ctrl[..., self._controls] = controls[..., self._takes_control]
        return ctrl

    def start(self, batch: Batch, earlier: Floats) -> None:
        """Set the activations that the earlier controls, (steps, lanes, natives), would leave."""
        model, step = self._model, self._model.opt.timestep
        lengths = batch.bind("actuator_length")
        batch.forward(stage=mujoco.mjtStage.mjSTAGE_POS.value)
        for place, actuator in enumerate(self._actuators):
            past = np.clip(earlier[:, :, place], *actuator.control_range)
            kind = model.actuator_dyntype[place]
            seconds = max(model.actuator_dynprm[place, 0], 1e-9)
            if kind == _Dyn.mjDYN_INTEGRATOR.value:  # Its setpoint is not logged.
                start = lengths[:, model.actuator_outadr[place]] * actuator.has_gains
            elif kind in (_Dyn.mjDYN_FILTER.value, _Dyn.mjDYN_FILTEREXACT.value):
                is_exact = kind == _Dyn.mjDYN_FILTEREXACT.value
                memory = np.exp(-step / seconds) if is_exact else max(1 - step / seconds, 0)
                shares = (1 - memory) * memory ** np.arange(len(past))[::-1]
                start = past[0] + shares @ (past - past[0])
            elif kind == _Dyn.mjDYN_MUSCLE.value:
                start = [
                    _muscle_activation(lane, model.actuator_dynprm[place, :3], step)
                    for lane in past.T
                ]
            else:
                continue
            last = model.actuator_actadr[place] + model.actuator_actnum[place] - 1
            batch.bind("act")[:, last] = start


def _muscle_activation(controls: Floats, dynamics: Floats, step: float) -> float:
    activation = float(np.clip(controls[0], 0, 1))
    for control in controls.tolist():
        activation += step * mujoco.mju_muscleDynamics(control, activation, dynamics)
    return activation
