"""What puts the fit into an mjlab task."""

import math
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import mujoco
import numpy as np
import torch
from mjlab.actuator import Actuator, ActuatorCfg
from mjlab.entity import EntityArticulationInfoCfg
from mjlab.envs import mdp
from mjlab.managers.event_manager import EventTermCfg, RecomputeLevel, requires_model_fields
from mjlab.managers.scene_entity_config import SceneEntityCfg

from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.actuators.transmission import is_flexible, link_side
from gapmeter.simulators.export.trainers.drive import Drive
from gapmeter.simulators.export.trainers.fitted import CONTACT, JOINTS, MUJOCO, PHYSICS_STEP
from gapmeter.simulators.export.trainers.robots import (
    Robots,
    body_inertials,
    drawn_parts,
    drawn_robots,
    fitted_links,
    fitted_robots,
)
from gapmeter.simulators.link_inertia import KINDS
from gapmeter.simulators.parameters.stops import NO_LIMIT

ASSET = "robot"
# An actuator needs a joint, even if the law has only friction to add.
_DRIVEN = [name for name, own in JOINTS.items() if own.get("enabled")] or list(JOINTS)
_WXYZ = [3, 0, 1, 2]
_ROTOR, _STOPS = ("backlash", "series_stiffness"), ("lower_limit", "upper_limit")
# For each field of a joint in MuJoCo's model, the kinds that it follows.
_JOINT_FIELDS = {
    "dof_armature": ("armature", *_ROTOR),
    "dof_damping": ("damping", *_ROTOR),
    "dof_frictionloss": ("friction", *_ROTOR),
    "qpos0": ("encoder_offset",),
    "qpos_spring": ("encoder_offset",),
    "jnt_range": ("encoder_offset", *_STOPS),
}
_BODY_FIELDS = ("body_mass", "body_ipos", "body_inertia", "body_iquat")


def configure(cfg: Any, asset: str = ASSET) -> Any:
    """Put the fit into a task's ManagerBasedRlEnvCfg, and return that. Call it last."""
    robot, options = cfg.scene.entities[asset], cfg.sim.mujoco
    articulation = replace(robot.articulation or EntityArticulationInfoCfg(), actuators=ACTUATORS)
    robot = cfg.scene.entities[asset] = replace(robot, articulation=articulation)
    if not ACTUATORS:
        robot.spec_fn = partial(_fitted_spec, robot.spec_fn)
    cfg.events |= {name: replace(own, params={"asset": asset}) for name, own in EVENTS.items()}
    period = cfg.decimation * options.timestep  # The policy keeps its rate.
    cfg.decimation = math.ceil(period / PHYSICS_STEP - 1e-6)
    cfg.sim.mujoco = replace(options, timestep=period / cfg.decimation, **MUJOCO["options"])
    cfg.sim.mujoco.disableflags += MUJOCO["disableflags"]
    sensed = {mdp.joint_pos_rel: joint_pos_rel, mdp.joint_vel_rel: joint_vel_rel}
    for term in (own for group in cfg.observations.values() for own in group.terms.values()):
        if JOINTS and term and getattr(term.params.get("asset_cfg"), "name", ASSET) == asset:
            term.func = sensed.get(term.func, term.func)
    return cfg


def fit_spec(spec: Any) -> None:
    """Write the fit into an MjSpec. Values replace the model's, so it may hold them already."""
    robot, bodies = fitted_robots(1), _by_name(spec.bodies)
    fields = {name: own[0].numpy() for name, own in _joint_fields(robot).items()}
    for index, (name, joint) in enumerate(zip(JOINTS, _joints(spec), strict=True)):
        is_angle = joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        unit = math.degrees(1) if is_angle else 1
        armature, damping, friction, zero, rest, ends = (own[index] for own in fields.values())
        joint.armature, joint.damping[0], joint.frictionloss = armature, damping, friction
        joint.ref, joint.springref, joint.springdamper = unit * zero, unit * rest, [0, 0]
        joint.limited = int(abs(ends).min() < NO_LIMIT or name in drawn_parts(*_STOPS))
        joint.range = unit * ends * int(joint.limited)
        joint.solref_friction, joint.solimp_friction = MUJOCO["friction"][name]
    for name, own in body_inertials(robot, bodies, fitted_links()).items():
        body = bodies[name]
        body.mass, body.ipos, body.inertia = own.mass[0], own.center[0], own.moments[0]
        body.iquat, body.ialt.type = own.axes[0, _WXYZ], mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.explicitinertial, body.fullinertia[0] = True, math.nan
    for body in spec.bodies * MUJOCO["replaces_gravcomp"]:
        body.gravcomp = 0
    for name, tendon in _by_name(spec.tendons).items():
        if name in MUJOCO["folded_tendons"]:
            tendon.armature = tendon.damping[0] = tendon.frictionloss = 0
    for name, surfaces in CONTACT.get("surfaces", {}).items():
        geoms = [own for own in getattr(bodies.get(name), "geoms", ()) if _collides(own)]
        if len(geoms) != len(surfaces):  # Other shapes than the fit's take its last one's values.
            surfaces = [{k: own for k, own in surfaces[-1].items() if k != "size"}] * len(geoms)
        for geom, surface in zip(geoms, surfaces, strict=True):
            for field, value in surface.items():
                setattr(geom, field, value)


@dataclass(kw_only=True)
class FittedActuatorCfg(ActuatorCfg):
    """The gains are the commanded ones, by joint. The fit's scales act on top of them."""

    stiffness: dict[str, float]
    damping: dict[str, float]

    def build(self, entity: Any, target_ids: list[int], target_names: list[str]) -> Any:
        return FittedActuator(self, entity, target_ids, target_names)


class FittedActuator(Actuator):
    """Runs the law on all the fitted joints. In `ctrl` are the torques of the driven ones."""

    def edit_spec(self, spec: Any, target_names: list[str]) -> None:
        if not self._mjs_actuators:  # With `sort_actuators`, each joint has a call of its own.
            fit_spec(spec)
            self._joints = _joints(spec)
            self._names = _remove_actuators(spec, [_by_name(spec.joints)[n].name for n in _DRIVEN])
            if Drive(drawn_robots(1), PHYSICS_STEP, "cpu").needs.external_torque:
                # MuJoCo finds the contacts' forces on the bodies only if a sensor needs them.
                sensor = spec.add_sensor(name="gapmeter_loads", objname=spec.bodies[-1].name)
                sensor.type = mujoco.mjtSensor.mjSENS_FRAMELINACC
                sensor.objtype = mujoco.mjtObj.mjOBJ_BODY
        for name in target_names:
            spec.joint(name).actfrclimited = spec.joint(name).actgravcomp = 0
            motor = spec.add_actuator(mujoco.MjSpec().default, name=self._names[name], target=name)
            motor.trntype, motor.classname = mujoco.mjtTrn.mjTRN_JOINT, spec.default
            self._mjs_actuators.append(motor)
        for key in spec.keys:
            key.ctrl, key.act = np.zeros(len(spec.actuators)), []

    def initialize(self, mj_model: Any, model: Any, data: Any, device: str) -> None:
        super().initialize(mj_model, model, data, device)
        self._model, self._data, ids = model, data, [joint.id for joint in self._joints]
        as_tensor = partial(torch.as_tensor, device=device)
        listed = [joint.id for joint in self.entity.indexing.joints]
        self.columns = as_tensor([listed.index(own) for own in ids])
        self._dofs = as_tensor(mj_model.jnt_dofadr[ids]).long()
        driven = [ids.index(mj_model.actuator_trnid[own.id, 0]) for own in self._mjs_actuators]
        self._driven = as_tensor(driven)
        self._is_passive = as_tensor(~np.isin(range(len(ids)), driven))
        gains = self.cfg.stiffness, self.cfg.damping
        kp, kd = np.array([[own.get(name, 0.0) for name in JOINTS] for own in gains])
        self._gains = as_tensor(kp), as_tensor(kd)
        # mjlab copies an ONNX policy's gains from these. The simulation has a model of its own.
        motors = [own.id for own in self._mjs_actuators]
        mj_model.actuator_gainprm[motors, 0] = kp[driven]
        mj_model.actuator_biasprm[motors, 2] = -kd[driven]
        beyond = np.eye(mj_model.nbody, dtype=np.float32)
        for body in range(mj_model.nbody - 1, 0, -1):
            beyond[mj_model.body_parentid[body]] += beyond[body]
        self._beyond = as_tensor(beyond[mj_model.jnt_bodyid[ids]])
        self.drive = Drive(fitted_robots(data.nworld), float(mj_model.opt.timestep), device)
        self._load = torch.zeros_like(self.drive.values["delay"])
        self._written: dict[str, Any] = {}
        _check_model(mj_model, _by_name(self.entity.indexing.bodies))

    def state(self) -> tuple[Any, Any]:
        """The true positions and the velocities. As in a log, `qpos` has the encoder's offset."""
        data, offset = self.entity.data, self.drive.values["encoder_offset"]
        return data.joint_pos[:, self.columns] - offset, data.joint_vel[:, self.columns]

    def compute(self, cmd: Any) -> Any:
        drive, data, (position, velocity) = self.drive, self.entity.data, self.state()
        sent = data.joint_pos_target, data.joint_vel_target, data.joint_effort_target
        target, speed, feedforward = (own[:, self.columns] for own in sent)
        command = Commands(target, speed, *self._gains, feedforward, drive.values["enabled"])
        load, needs = self._load, drive.needs
        if needs.external_torque:
            load = torch.where(drive.is_new, -self._data.qfrc_bias[:, self._dofs], load)
        if varies := needs.varying_friction or needs.network:
            self._adopt("dof_frictionloss", drive.values["friction"])
        _, torque, friction, implicit = drive.act(command, position, velocity, load)
        if varies:
            self._write("dof_frictionloss", friction)
        if needs.implicit_kd:  # As joint damping whose drag is paid back.
            self._adopt("dof_damping", drive.values["damping"])
            self._write("dof_damping", link_side(drive.values)["damping"] + implicit)
        if needs.implicit_kd or len(self._driven) < len(JOINTS):
            applied = implicit * velocity + self._is_passive * torque
            self._data.qfrc_applied[:, self._dofs] = applied.float()
        return torque[:, self._driven].float()

    def update(self, dt: float) -> None:
        self.drive.advance()
        if self.drive.needs.external_torque:
            data, dofs = self._data, self._dofs
            contacts = (data.cdof[:, dofs] * (self._beyond @ data.cfrc_ext[:])).sum(-1)
            self._load = (contacts - data.qfrc_bias[:, dofs]).double()

    def reset(self, env_ids: Any = None) -> None:
        super().reset(env_ids)
        self.drive.reset(env_ids)

    def _adopt(self, field: str, values: Any) -> None:
        """Take into the law what an event has written to a field since the law last did."""
        now = getattr(self._model, field)[:, self._dofs]
        is_rigid = ~is_flexible(self.drive.values)
        is_new = is_rigid & (now != self._written[field]) if field in self._written else is_rigid
        values.copy_(torch.where(is_new, now, values))

    def _write(self, field: str, values: Any) -> None:
        array = getattr(self._model, field)
        if len(values) > 1 and array.stride(0) == 0:
            raise RuntimeError(f"Each environment needs its own {field}. Call configure(cfg).")
        array[:, self._dofs] = self._written[field] = values.float()


def joint_pos_rel(env: Any, biased: bool = False, asset_cfg: Any = None) -> Any:
    """mjlab's observation of that name, as the fitted encoders read it."""
    asset_cfg = asset_cfg or SceneEntityCfg(ASSET)
    return mdp.joint_pos_rel(env, biased, asset_cfg) + _misreading(env, asset_cfg, 0)


def joint_vel_rel(env: Any, asset_cfg: Any = None) -> Any:
    """mjlab's observation of that name, as the fitted encoders read it."""
    asset_cfg = asset_cfg or SceneEntityCfg(ASSET)
    return mdp.joint_vel_rel(env, asset_cfg) + _misreading(env, asset_cfg, 1)


@requires_model_fields(
    *_JOINT_FIELDS, *_BODY_FIELDS, "geom_friction", recompute=RecomputeLevel.set_const
)
def draw_robots(env: Any, env_ids: Any, asset: str = ASSET) -> None:
    """A startup event, which gives each environment a robot of its own from RANGES."""
    robots, entity, model = drawn_robots(env.num_envs), env.scene[asset], env.sim.model
    joints, bodies = _by_name(entity.indexing.joints), _by_name(entity.indexing.bodies)
    as_tensor = partial(torch.as_tensor, dtype=torch.float32, device=env.device)
    host = env.sim.mj_model
    addresses = {"dof": host.jnt_dofadr, "qpo": host.jnt_qposadr, "jnt": range(host.njnt)}
    for field, values in _joint_fields(robots).items():
        for name in drawn_parts(*_JOINT_FIELDS[field]):
            place, own = addresses[field[:3]][joints[name].id], list(JOINTS).index(name)
            getattr(model, field)[:, place] = as_tensor(values[:, own])
    for name, inertial in body_inertials(robots, bodies, drawn_parts(*KINDS)).items():
        for field, values in zip(
            _BODY_FIELDS, (*inertial[:3], inertial.axes[:, _WXYZ]), strict=True
        ):
            getattr(model, field)[:, bodies[name].id] = as_tensor(values)
    if drawn_parts("contact_friction"):
        usual = CONTACT["contact_friction"]  # A pair of materials keeps its own.
        geoms = [own.id for own in entity.indexing.geoms if own.friction[0] == usual]
        model.geom_friction[:, geoms, 0] = as_tensor(robots["contact_friction"])
    for actuator in _fitted_actuators(entity):
        actuator.drive = Drive(robots, env.physics_dt, env.device)


def _joint_fields(robots: Robots) -> dict[str, Any]:
    link, offset = link_side(robots), robots["encoder_offset"]
    ends = torch.stack([robots[kind] + offset for kind in _STOPS], -1).clamp(-NO_LIMIT, NO_LIMIT)
    friction = robots["friction"] * ~is_flexible(robots)
    zeros = robots["reference"] + offset, robots["spring_reference"] + offset
    values = link["armature"], link["damping"], friction, *zeros, ends
    return dict(zip(_JOINT_FIELDS, values, strict=True))


def _remove_actuators(spec: Any, joints: list[str]) -> dict[str, str]:
    """Remove what would drive these joints too. Returns a name for each one's new actuator."""
    names, kinds = dict[str, str](), mujoco.mjtTrn
    for own in list(spec.actuators):
        is_direct = own.trntype in (kinds.mjTRN_JOINT, kinds.mjTRN_JOINTINPARENT)
        if own.trntype == kinds.mjTRN_TENDON or (is_direct and own.target in joints):
            if is_direct and own.name:  # Sensors may name it.
                names.setdefault(own.target, own.name)
            spec.delete(own)
    taken = {*names.values(), *(own.name for own in spec.actuators)}
    for sensor in list(spec.sensors):
        if sensor.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR and sensor.objname not in taken:
            spec.delete(sensor)
    return {joint: names.get(joint, joint + "_drive" * (joint in taken)) for joint in joints}


def _check_model(model: Any, bodies: dict[str, Any]) -> None:
    for name, own in body_inertials(fitted_robots(1), bodies, fitted_links()).items():
        if not math.isclose(model.body_mass[bodies[name].id], own.mass[0], rel_tol=1e-6):
            cure = "Take inertiafromgeom, settotalmass and boundmass out of its <compiler>"
            raise ValueError(f"The model overrules the fitted mass of {name}. {cure}.")
    if model.opt.timestep > 1.001 * PHYSICS_STEP:
        problem = f"The robot was fitted at a step of {PHYSICS_STEP} s, and this one is longer"
        warnings.warn(f"{problem}. Call configure(cfg).", stacklevel=1)


def _misreading(env: Any, asset_cfg: Any, derivative: int) -> Any:
    entity = env.scene[asset_cfg.name]
    errors = torch.zeros_like(entity.data.joint_pos)
    for own in _fitted_actuators(entity):
        in_qpos = own.drive.values["encoder_offset"] * (derivative == 0)
        errors[:, own.columns] = (own.drive.misreadings(*own.state())[derivative] - in_qpos).float()
    return errors[:, asset_cfg.joint_ids]


def _fitted_actuators(entity: Any) -> list[FittedActuator]:
    return [own for own in entity.actuators if isinstance(own, FittedActuator)]


def _fitted_spec(spec_fn: Any) -> Any:
    fit_spec(spec := spec_fn())
    return spec


def _by_name(elements: Iterable[Any]) -> dict[str, Any]:
    """Also without the prefixes that attaching adds to a name."""
    named = [(own.name.split("/"), own) for own in elements]
    tails = {"/".join(words[n:]): own for words, own in named for n in range(1, len(words))}
    return tails | {"/".join(words): own for words, own in named}


def _joints(spec: Any) -> list[Any]:
    joints = _by_name(spec.joints)
    if missing := [name for name in JOINTS if name not in joints]:
        raise ValueError(f"The robot has no joint {missing[0]!r}. Use the model that was fitted.")
    return [joints[name] for name in JOINTS]


def _collides(geom: Any) -> bool:
    return bool(geom.contype or geom.conaffinity)


ACTUATORS = (
    FittedActuatorCfg(
        target_names_expr=tuple(dict.fromkeys(re.escape(n.split("/")[-1]) for n in _DRIVEN)),
        stiffness={name: JOINTS[name].get("kp", 0.0) for name in _DRIVEN},
        damping={name: JOINTS[name].get("kd", 0.0) for name in _DRIVEN},
    ),
) * bool(JOINTS)
EVENTS = {"fitted_robots": EventTermCfg(func=draw_robots, mode="startup")}
