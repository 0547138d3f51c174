"""What becomes of coupled motors in the formats that have only joints."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.export.actuation import Actuation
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
