"""What becomes of coupled motors in the formats that have only joints."""

import pickle

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.export.actuation import Actuation
from gapmeter.simulators.loading.motors import tendons_along
from gapmeter.simulators.model.mechanism import Mechanism


def spread_drives(mechanism: Mechanism, actuation: Actuation, values: dict[str, Floats]) -> None:
    """Give each joint the gains and limit that it feels while the others are held. In place."""
    matrix, shared = np.abs(mechanism.drive_matrix), mechanism.shares_drive
    strength = values["strength"][0]
    for gain in ("kp", "kd"):
        each = (actuation.gains.get(name) for name in mechanism.joint_names)
        given = strength * [getattr(own, gain) if own else 0.0 for own in each]
        scale = values[f"{gain}_scale"][0]
        np.divide(given * scale @ matrix**2, given, out=scale, where=shared & (given > 0))
    limit = values["torque_limit"][0]
    limit[:] = (matrix * np.where(matrix > 0, limit[:, None], 0)).sum(axis=0)


def motor_tendons(mechanism: Mechanism) -> tuple[str, ...]:
    """The tendons that may hold a coupled motor's values, in the model or in its MJCF export."""
    model, joints = pickle.loads(mechanism.mujoco_model), mechanism.joint_names
    along = (own for m in mechanism.coupled_motors for own in tendons_along(model, m, joints))
    names = (model.tendon(tendon).name for tendon, _ in along)
    return tuple(
        dict.fromkeys([*filter(None, names), *(m.tendon for m in mechanism.coupled_motors)])
    )
