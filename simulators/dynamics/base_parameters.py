"""The combinations of parameters that some motion can show (Gautier and Khalil, 1990)."""

from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.simulators.dynamics.regressor import INERTIAL_PARAMETERS
from gapmeter.simulators.dynamics.torque_model import TorqueModel, plain_motion
from gapmeter.simulators.model.mechanism import Mechanism

# The order in which a body's parameters may lead a combination, as the literature has it.
_PREFERRED = ("zz", "xx", "xy", "xz", "yz", "mx", "my", "yy", "mz", "m")
# Of the largest column. A right angle that is written as 1.5708 makes no new combination.
_TOLERANCE = 1e-4
_STATES = 100


class Basis(NamedTuple):
    """The base parameters are `mix @ linear_parameters`, and `leading` are their columns."""

    leading: Ints
    mix: Floats


def random_regressor(
    mechanism: Mechanism,
    moving: Flags,
    speed: Floats | float = 1.0,
    acceleration: Floats | float = 1.0,
) -> Floats:
    """At seeded states all over the range of the `moving` joints, with those RMS rates."""
    random, shape = np.random.default_rng(0), (_STATES, len(moving))
    low, high = mechanism.joint_limits.T
    middle = mechanism.reference_pose.clip(low, high)
    position = random.uniform(np.fmax(low, middle - np.pi), np.fmin(high, middle + np.pi), shape)
    rates = (random.normal(size=shape) * size * moving for size in (speed, acceleration))
    motion = plain_motion(mechanism, np.where(moving, position, middle), *rates)
    return TorqueModel(mechanism, motion).regressor()


def base_parameters(mechanism: Mechanism, moving: Flags, measured: Flags) -> Basis:
    """For motions of the `moving` joints, where the torques of the `measured` ones are known."""
    whole = random_regressor(mechanism, moving)[:, measured]
    columns = np.asarray(np.linalg.qr(whole.reshape(-1, whole.shape[-1]), mode="r"))
    size, bodies = len(INERTIAL_PARAMETERS), len(mechanism.joints)
    within = [INERTIAL_PARAMETERS.index(kind) for kind in _PREFERRED]
    order = [size * body + place for body in range(bodies) for place in within]
    least = _TOLERANCE * np.linalg.norm(columns[:, order], axis=0).max()
    leading, rest = [], columns.copy()
    for column in (*order, *range(len(order), whole.shape[-1])):
        if (norm := np.linalg.norm(own := rest[:, column])) > least:
            leading.append(column)
            rest -= np.outer(own, own @ rest) / norm**2
    mix = np.linalg.lstsq(columns[:, leading], columns)[0]
    is_real = np.abs(mix) * np.linalg.norm(columns[:, leading], axis=0)[:, None] > least
    return Basis(np.array(leading, int), mix * is_real)
