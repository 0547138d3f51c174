"""A linear actuator law on MuJoCo's own actuators, with no Python between the steps."""

from itertools import pairwise

import numpy as np
from mujoco.batch import Batch, SimulationError

from gapmeter.arrays import Flags, Floats, Ints
from gapmeter.simulators.actuators.chain import LinearLaw

_RECORDED = ("qpos", "qvel", "actuator_force")
# MuJoCo zeroes a control past 1e10. This much blows any robot up, as the real value would.
_MOST_PUSH = 1e9


def roll_out(batch: Batch, law: LinearLaw, failed: Flags, lanes: Ints | None) -> list[Floats]:
    """qpos and qvel after each step and the torque during it, (lanes, steps, …) each.

    A lane on which MuJoCo gives up is marked in `failed`, and its later numbers mean nothing.
    If `lanes` are given, only they are stepped, and the others read zero.
    """
    settings = np.empty((max(map(len, law[1:])), *law.push.shape[1:], 4))
    for place, setting in enumerate(law[1:]):
        settings[..., place] = setting
    changes = []
    if len(settings) > 1:
        changes = (np.flatnonzero((settings[1:] != settings[:-1]).any(axis=(1, 2, 3))) + 1).tolist()
    control, parts = law.push.swapaxes(0, 1).clip(-_MOST_PUSH, _MOST_PUSH), []
    for first, last in pairwise([0, *changes, len(law.push)]):
        batch.expand("actuator_biasprm")[..., 1:3] = -settings[first, ..., :2]
        batch.expand("actuator_forcerange")[:] = settings[first, ..., 2:]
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
