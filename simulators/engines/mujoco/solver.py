"""Gives each lane its `engine.mujoco.*` solver settings. See docs/reference/parameters.md."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from gapmeter.core.arrays import Flags
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS
from gapmeter.simulators.parameters.sticking import STICKING_IMPEDANCE


def switched_off(values: LaneValues, setting: str) -> Flags:
    lanes: Flags = values[f"mujoco.{setting}"][:, 0] < 0.5
    return lanes


def apply_solver_settings(batch: Batch, values: LaneValues, can_creep: Flags) -> None:
    """`can_creep` are the degrees of freedom whose dry friction has MuJoCo's default softness."""
    settings = {field: values[f"mujoco.{name}"][:, 0] for field, name in SOLVER_OPTIONS.items()}
    # A pyramid shares a contact's spring out between its edges, which changes its stiffness.
    has_spring = np.isfinite(values["contact_stiffness"]) | (values["contact_restitution"] > 0)
    settings["cone"] = np.maximum(settings["cone"], has_spring[:, 0])
    for field, stated in settings.items():
        option = batch.expand(f"opt.{field}")
        option[:] = stated.round() if option.dtype.kind == "i" else stated
    is_explicit = switched_off(values, "implicit_damping") & ~values["implicit_kd"].any(axis=1)
    for lane in np.flatnonzero(is_explicit):
        batch.expand("opt.disableflags")[lane] |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
    for lane in np.flatnonzero(~switched_off(values, "sticking_friction")):
        batch.expand("dof_solref")[lane, can_creep, 0] = 2 * batch.model.opt.timestep
        batch.expand("dof_solimp")[lane, can_creep, :2] = STICKING_IMPEDANCE
