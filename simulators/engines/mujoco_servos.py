"""A linear actuator law on MuJoCo's own actuators, with no Python between the steps."""

from itertools import pairwise

import numpy as np
from mujoco.batch import Batch, SimulationError

from gapmeter.arrays import Flags, Floats
from gapmeter.simulators.actuators.chain import LinearLaw

_RECORDED = ("qpos", "qvel", "actuator_force")
# MuJoCo zeroes a control past 1e10. This much blows any robot up, as the real value would.
_MOST_PUSH = 1e9


def roll_out(batch: Batch, law: LinearLaw, failed: Flags) -> list[Floats]:
    """qpos and qvel after each step and the torque during it, (lanes, steps, …) each.

    A lane on which MuJoCo gives up is marked in `failed`, and is NaN or stands still from then on.
    """
    steps, lanes, _ = law.push.shape
    records = {
        name: np.full((lanes, steps, batch.bind(name).shape[1]), np.nan) for name in _RECORDED
    }
    settings = np.stack(law[1:], axis=-1)
    changes = np.flatnonzero((settings[1:] != settings[:-1]).any(axis=(1, 2, 3))) + 1
    control = np.clip(law.push, -_MOST_PUSH, _MOST_PUSH).swapaxes(0, 1)
    for first, last in pairwise([0, *changes, steps]):
        sound = np.flatnonzero(~failed)
        if not len(sound):
            break
        batch.expand("actuator_biasprm")[..., 1:3] = -settings[first, ..., :2]
        batch.expand("actuator_forcerange")[:] = settings[first, ..., 2:]
        part = {name: record[sound, first:last] for name, record in records.items()}
        try:
            batch.rollout(
                last - first, control[sound, first:last], record=_RECORDED, ids=sound, out=part
            )
        except SimulationError as error:
            failed[error.ids] = True
        failed |= batch.warning[..., 1].any(axis=1)
        for name, record in records.items():
            record[sound, first:last] = part[name]
    return list(records.values())
