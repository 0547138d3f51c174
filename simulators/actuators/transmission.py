"""Backlash and series elasticity: a rotor that moves apart from its link, outside the engine."""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.actuators.law import LaneValues

_MIN_INERTIA = 1e-9


def is_flexible(values: LaneValues) -> Flags:
    flexible: Flags = np.isfinite(values["series_stiffness"]) | (values["backlash"] > 0)
    return flexible


def rotor_inertia(values: LaneValues) -> Floats:
    """The part of the armature that is on the motor's side; zero for a rigid joint.

    Backlash with no stated stiffness leaves half on the link, so that its teeth can be hard
    however light the link is.
    """
    share = np.where(np.isfinite(values["series_stiffness"]), 1.0, 0.5) * is_flexible(values)
    inertia: Floats = share * values["armature"]
    return inertia


def link_side(values: LaneValues) -> LaneValues:
    """The values for the engine. The law itself simulates a rotor that moves apart."""
    return {
        **values,
        "armature": values["armature"] - rotor_inertia(values),
        "damping": values["damping"] * ~is_flexible(values),
    }


def rotor_side(values: LaneValues, timestep: float) -> LaneValues:
    """The constants that `wiring` needs for a rotor and its coupling to the link."""
    flexible, inertia = is_flexible(values), np.maximum(rotor_inertia(values), _MIN_INERTIA)
    # Hard teeth are as stiff and as damped as this step can carry between the two halves.
    stated, reduced = np.isfinite(values["series_stiffness"]), inertia / 2
    stiffness = np.where(stated, values["series_stiffness"], reduced / (4 * timestep**2))
    return {
        "_flexible": 1.0 * flexible,
        "_senses_rotor": 1.0 * (flexible & (values["output_encoder"] == 0)),
        "_rotor_inertia": inertia,
        "_coupling_stiffness": stiffness,
        "_coupling_damping": np.where(stated, values["series_damping"], reduced / (2 * timestep)),
    }
