"""Applies parameters to the user's own MjModel."""

import pickle
from typing import Any

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing, select
from gapmeter.core.quaternions import IDENTITY
from gapmeter.simulators.apply.drive import JointDrive, ValuesUnder
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.mujoco.pairs import PairedShapes, paired_shapes
from gapmeter.simulators.engines.mujoco.solver import SOFTNESS, portable_surfaces
from gapmeter.simulators.engines.mujoco.tendons import FIELDS
from gapmeter.simulators.loading.motors import tendons_along
from gapmeter.simulators.model.inertial import Inertial, in_frame, welded
from gapmeter.simulators.model.mechanism import GRAVCOMP, Link
from gapmeter.simulators.model.mujoco_models import (
    ACTUATOR_GROUPS,
    ON_JOINTS,
    SOLVER_OPTIONS,
    bodies_beyond,
    body_inertial,
    colliding_geoms_of,
    contact_torque,
    enable_fitted_physics,
    enable_limits,
    joint_addresses,
    links_of_bodies,
    moved_dofs,
    pair_row,
)
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.sticking import STICKING_IMPEDANCE, creeping_joints
from gapmeter.simulators.parameters.stops import closed_ends


class MujocoDrive(JointDrive):
    """A compiled model cannot grow a delay buffer, so the law runs here, through `qfrc_applied`."""

    def __init__(
        self,
        model: mujoco.MjModel,
        data: mujoco.MjData,
        robot: Robot,
        parameters: Parameters,
        under: ValuesUnder,
    ) -> None:
        super().__init__(robot, parameters, under, parameters.timestep or float(model.opt.timestep))
        self._model, self._data = model, data
        self._scratch, self._beyond = mujoco.MjData(model), bodies_beyond(model)
        self._require_joints([model.joint(i).name for i in range(model.njnt)], "the MjModel")
        self._positions, self._dofs = joint_addresses(robot.mechanism, model)
        # An exported MJCF holds its encoder offsets in `ref`, and the law adds them itself.
        # A URDF has no `ref`, and already counts from the mechanism's zero.
        stated = model.qpos0[self._positions]
        references = self._mechanism.reference_pose
        self._shift = np.where(stated == 0, 0, stated - references)
        self._set_inertials()
        self._set_joints()
        self._silence_actuators()
        self._set_solver()
        if any(name.startswith("contact.") for name in self._given):
            self._set_contacts()
        model.opt.timestep = self.timestep
        model.opt.gravity[:] = self._mechanism.gravity
        if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4.value:
            model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER.value
            self.notes.append("the integrator is now Euler, as in the fit")
        flags = model.opt.disableflags
        enable_fitted_physics(model)
        if model.opt.disableflags != flags:
            self.notes.append(
                "dry friction, implicit damping and gravity are now on, as in the fit"
            )
        self._set_stops()
        # It moves the shapes' bounds with the new inertial frames, and overwrites the data's state.
        mujoco.mj_setConst(model, self._scratch)

    def _state(self) -> tuple[Floats, Floats]:
        return self._data.qpos[self._positions] - self._shift, self._data.qvel[self._dofs]

    def _external_torque(self) -> Floats:
        model, scratch = self._model, self._scratch
        for field in ("qpos", "qvel", "qfrc_applied", "qacc_warmstart"):
            getattr(scratch, field)[:] = getattr(self._data, field)
        mujoco.mj_fwdPosition(model, scratch)
        mujoco.mj_fwdVelocity(model, scratch)
        torque: Floats = -scratch.qfrc_bias
        if scratch.ncon:  # Under the last step's torques.
            mujoco.mj_forwardSkip(model, scratch, mujoco.mjtStage.mjSTAGE_VEL, skipsensor=True)
            mujoco.mj_rnePostConstraint(model, scratch)
            torque += contact_torque(self._beyond, scratch.cdof, scratch.cfrc_ext)
        return torque[self._dofs]

    def _apply(self, torque: Floats, friction: Floats, implicit_kd: Floats) -> None:
        # As joint damping whose drag is paid back.
        self._model.dof_damping[self._dofs] = self._damping + implicit_kd
        self._data.qfrc_applied[self._dofs] = torque + implicit_kd * self._data.qvel[self._dofs]
        self._model.dof_frictionloss[self._dofs] = friction

    def _set_joints(self) -> None:
        model, dofs = self._model, self._dofs
        model.dof_armature[dofs], model.dof_damping[dofs] = self._armature, self._damping
        model.dof_frictionloss[dofs] = self._values["friction"][0]
        if self._values["mujoco.sticking_friction"][0, 0] >= 0.5:
            creeping = dofs[creeping_joints(model)[dofs]]
            model.dof_solimp[creeping, :2] = STICKING_IMPEDANCE
            model.dof_solref[creeping, 0] = 2 * self.timestep
        for motor in self._mechanism.coupled_motors:  # The drive applies what such a tendon has.
            tendons = [tendon for tendon, _ in tendons_along(model, motor, self.joint_names)]
            for field in FIELDS.values():
                getattr(model, f"tendon_{field}")[tendons] = 0
        for pattern in self._robot.repairs.unlimited_joints:
            for name in select(pattern, self.joint_names):
                model.joint(name).limited[:] = 0
        if self._values["gravity_compensation"].any() and GRAVCOMP not in self._mechanism.features:
            # An export holds it as `gravcomp`, and the law adds it itself.
            model.body_gravcomp[np.isin(model.body_weldid, model.dof_bodyid[dofs])] = 0

    def _set_stops(self) -> None:
        """Sets only those that a parameter moves, so the user's edits stay."""
        for index in np.flatnonzero((self._stops != self._mechanism.joint_limits).any(axis=1)):
            enable_limits(self._model)
            joint, stops = self._model.joint(self.joint_names[index]), self._stops[index]
            joint.limited[:] = np.isfinite(stops).any()
            joint.range[:] = closed_ends(stops + self._shift[index])

    def _set_solver(self) -> None:
        for field, setting in SOLVER_OPTIONS.items():
            if f"engine.mujoco.{setting}" in self._given:
                value = float(self._values[f"mujoco.{setting}"][0, 0])
                setattr(self._model.opt, field, value if field == "impratio" else round(value))

    def _set_contacts(self) -> None:
        robot, model, friction = self._robot, self._model, self._values["contact_friction"][0, 0]
        mechanism = self._mechanism if self._mechanism.shapes else robot.with_base("free").mechanism
        sharp = {**self._values, "contact_edge_radius": np.zeros((1, 1))}
        if self._values["contact_edge_radius"].any():  # Applied twice, it would shrink boxes twice.
            self.notes.append("not applied to your own model: contact.edge_radius")
        fitted = MujocoSimulator(mechanism).configured_model(sharp, self.timestep)
        stock = pickle.loads(mechanism.mujoco_model)
        model.opt.cone, model.opt.impratio = fitted.opt.cone, fitted.opt.impratio
        own_geoms = {
            geom: mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, fitted.geom(geom).name)
            for geom in range(fitted.ngeom)
        }
        for body, parts in links_of_bodies(mechanism, model).items():
            surfaces = portable_surfaces(fitted, mechanism.links[parts[0]].name, friction)
            if not surfaces:
                continue
            geoms, first = colliding_geoms_of(model, body), next(iter(surfaces))
            sources = list(surfaces) if len(surfaces) == len(geoms) else [first] * len(geoms)
            own_geoms |= dict(zip(sources, geoms, strict=True))
            for geom, source in zip(geoms, sources, strict=True):
                priority = max(model.geom_priority[geom], 1)
                for field, value in (surfaces[source] | {"priority": priority}).items():
                    getattr(model, f"geom_{field}")[geom] = value
            pairs = np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms)
            model.pair_friction[pairs, :2] = friction
            model.pair_dim[pairs] = np.maximum(model.pair_dim[pairs], 3)
            for field in SOFTNESS:
                value = surfaces[first][field]
                if not np.array_equal(value, getattr(stock, f"geom_{field}")[first]):
                    getattr(model, f"pair_{field}")[pairs] = value
        paired = paired_shapes(mechanism, fitted, self._values)
        if lost := {own.name: None for own in paired if not self._set_paired(own, own_geoms)}:
            self.notes.append(f"your model needs a <pair> for the values of: {listing(lost)}")

    def _set_paired(self, paired: PairedShapes, own_geoms: dict[int, int]) -> bool:
        """A compiled model cannot grow a <pair>, so a shape that meets the scene may stand in."""
        model = self._model
        if (row := pair_row(model, *(own_geoms[geom] for geom in paired.geoms))) is not None:
            for field, value in paired.attributes.items():
                getattr(model, f"pair_{field.removeprefix('con')}")[row] = value
            return True
        if paired.on_scene is None or (geom := own_geoms[paired.on_scene]) < 0:
            return False
        for field, value in paired.as_surface(model.geom_priority[geom]).items():
            getattr(model, f"geom_{field}")[geom] = value
        return True

    def _silence_actuators(self) -> None:
        model = self._model
        is_driven = np.isin(model.actuator_trnid[:, 0], model.dof_jntid[self._dofs])
        own = np.isin(model.actuator_trntype, ON_JOINTS) & is_driven
        # A servo may also push the joints with no command of its own, as through a tendon.
        pushes = np.array([np.isin(dofs, self._dofs).any() for dofs in moved_dofs(model)], bool)
        has_bias = (model.actuator_biastype != 0) & model.actuator_biasprm.any(axis=1)
        if servos := np.flatnonzero(pushes & has_bias & ~own).tolist():
            own[servos] = True
            names = listing(model.actuator(index).name or f"number {index}" for index in servos)
            self.notes.append(f"these servos would fight the drive, so they are silenced: {names}")
        if own.any():
            # By group, as a DC motor whose gains are zero divides by its resistance.
            spare = max(set(ACTUATOR_GROUPS) - set(model.actuator_group[~own]))
            model.actuator_group[own] = spare
            model.opt.disableactuator |= 1 << spare
        for field in ("armature", "damping", "dampingpoly", "forcelimited"):
            getattr(model, f"actuator_{field}")[own] = 0

    def _set_inertials(self) -> None:
        """Sets only the bodies that a parameter or a repair changes, so the user's edits stay."""
        model, links, repairs = self._model, self._mechanism.links, self._robot.repairs
        changes = {}
        for body, parts in links_of_bodies(self._mechanism, model).items():
            if repairs.repair_inertias or any(
                self._inertials[i] is not links[i].inertial or links[i].name in repairs.inertias
                for i in parts
            ):
                is_simple = model.body_simple[body] and model.body_dofnum[body]
                fields_of = _simple_inertial if is_simple else body_inertial
                whole = welded([self._inertials[i] for i in parts])
                changes[body] = fields_of(links[parts[0]], whole)
        for body, fields in changes.items():  # Only now, so that a refusal changes nothing.
            model.body_simple[body] *= model.body_dofnum[body] > 0
            for field, value in fields.items():
                getattr(model, f"body_{field}")[body] = value


def _simple_inertial(link: Link, inertial: Inertial) -> dict[str, Any]:
    """As `body_inertial`, for a body whose centre and axes MuJoCo has compiled in."""
    local = in_frame(inertial, link.position, link.rotation)
    moments = local.inertia.diagonal()
    is_aligned = np.allclose(local.inertia, np.diag(moments), atol=1e-14)
    if np.abs(local.center).max() > 1e-12 or not is_aligned:
        raise InputError(
            f"the MjModel, body {link.name}",
            "was compiled as simple, so its centre of mass and axes cannot move",
            'Compile it with simple="false"',
        )
    return {"mass": local.mass, "inertia": moments, "ipos": local.center, "iquat": IDENTITY}
