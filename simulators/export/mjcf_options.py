"""Writes an MJCF's <option>: the step, gravity, integrator and solver of the fit."""

import mujoco

from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import setting
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS
from gapmeter.simulators.model.xml_text import Node

_NEEDED_FLAGS = ("constraint", "frictionloss", "damper", "gravity", "actuation")
_COUNTS = {
    name: SOLVER_OPTIONS[name] for name in ("iterations", "ls_iterations", "noslip_iterations")
}


def is_implicit(exported: ExportedModel) -> bool:
    """Whether some actuator's damping was fitted as an implicit one, and so must stay that."""
    values, mechanism = exported.values, exported.mechanism
    stays = values["own_servo"].all() or values["native_on"].any()
    return bool(values["implicit_kd"].any() or (mechanism.is_implicit and stays))


def edit_options(root: Node, exported: ExportedModel, model: mujoco.MjModel) -> list[str]:
    notes, gravity = [], exported.mechanism.gravity
    option = root.ensure("option", first=True)
    if float(setting(root, "timestep", "option") or 0) != exported.timestep:
        option.set(timestep=exported.timestep)
    stated = [float(g) for g in (setting(root, "gravity", "option") or "0 0 -9.81").split()]
    if list(gravity) != stated:
        option.set(gravity=gravity)
    for name, kind in _COUNTS.items():
        if (count := round(exported.value(f"mujoco.{kind}", 0))) != getattr(model.opt, name):
            option.set(**{name: count})
    own = setting(root, "integrator", "option") or "Euler"
    integrator = own if exported.mechanism.is_implicit else "implicitfast"
    if not is_implicit(exported):
        integrator = own if exported.values["own_servo"].all() else "Euler"
    if integrator != own:
        option.set(integrator=integrator)
        notes.append(
            f"the integrator is now {integrator}, as under {own} kd would not act as fitted"
        )
    for flag in root.at("option", "flag"):
        if flag.get("constraint") == "disable":
            flag.set(limit="disable", equality="disable", contact="disable")
        # What these switched off is written as zero, unless it was fitted.
        flag.unset(*(name for name in _NEEDED_FLAGS if flag.get(name) == "disable"))
    damping = "enable" if exported.value("mujoco.implicit_damping", 0) >= 0.5 else "disable"
    if damping != (setting(root, "eulerdamp", "option", "flag") or "enable"):
        option.ensure("flag").set(eulerdamp=damping)
    return notes
