"""A linear actuator law on MuJoCo's own actuators, with no Python between the steps."""

from itertools import pairwise

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.simulators.actuators.chain import LinearLaw
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.mujoco_models import plain_joints

_RECORDED = ("qpos", "qvel", "qfrc_actuator")
# MuJoCo zeroes a control past 1e10. This much blows any robot up, as the real value would.
_MAX_TORQUE = 1e9


class SharedLimits:
    """The joints whose `actuatorfrcrange` MuJoCo must apply itself.

    It is normally part of the law's torque limit. At these joints it also bounds a native actuator
    or gravity compensation.
    """

    def __init__(self, mechanism: Mechanism, model: mujoco.MjModel) -> None:
        joints = np.array(plain_joints(model), int)
        is_shared = model.jnt_actgravcomp[joints] != 0
        is_shared[[joint for own in mechanism.native_actuators for joint in own.joints]] = True
        is_shared &= model.jnt_actfrclimited[joints] != 0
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
