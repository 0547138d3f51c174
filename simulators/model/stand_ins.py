"""Tells whether collision meshes that are missing could have mattered to a simulated motion."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError


@dataclass(frozen=True, eq=False)
class StandIns:
    """Rough shapes in the meshes' places. No engine has them: its motion is checked against them.

    Attributes:
        model: A pickled MjModel in which only they collide, with the scene and with other trees.
        places: In its qpos, those of the mechanism's joints and then of its floating bodies' poses.
        errors: By each one's geom, what says which mesh is missing.
    """

    model: bytes
    places: Sequence[int]
    errors: Mapping[int, InputError]
    note: str

    def check(self, position: Floats, pose: Floats, time: Floats, where: str, cure: str) -> None:
        """Refuse a motion in which one touches something. `cure` is the one besides the mesh.

        `position` is the true one, without the encoders' offsets.
        """
        model = _unpickled(self.model)
        data, places = mujoco.MjData(model), np.array(self.places)
        states = np.hstack([position, pose.reshape(len(pose), pose[:1].size)])
        for row in np.flatnonzero(np.isfinite(states).all(axis=1)):
            data.qpos[places] = states[row]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            if data.ncon:
                error = self.errors[max(data.contact.geom[0], key=self.errors.__contains__)]
                problem = f"{error.problem}. It may touch something at {time[row]:.3g} s of {where}"
                if pose.size:  # From which a rule for falls can be written.
                    problem += f", with the base at a height of {pose[row].flat[2]:.2g} m"
                raise InputError(error.where, problem, f"{error.cure}; or {cure}")


@lru_cache(4)
def _unpickled(model: bytes) -> mujoco.MjModel:
    return pickle.loads(model)
