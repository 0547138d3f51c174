"""What puts the fit into an Isaac Lab task. It follows the source of versions 2.3 and 3."""

import math
import re
from functools import partial
from typing import Any

import torch
from isaaclab.actuators import IdealPDActuator, IdealPDActuatorCfg
from isaaclab.envs import mdp
from isaaclab.managers import EventTermCfg, SceneEntityCfg
from scipy.spatial.transform import Rotation

from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.actuators.transmission import is_flexible, link_side
from gapmeter.simulators.export.trainers.drive import Drive
from gapmeter.simulators.export.trainers.fitted import CONTACT, JOINTS, PHYSICS_STEP
from gapmeter.simulators.export.trainers.robots import (
    Robots,
    body_inertials,
    drawn_parts,
    drawn_robots,
    fitted_links,
    fitted_robots,
)
from gapmeter.simulators.link_inertia import KINDS

ASSET = "robot"
_ROBOT = SceneEntityCfg(ASSET)
# In place of an open end. PhysX takes a joint's limits only within a turn of zero.
_WIDEST = 6.283


def configure(cfg: Any, asset: str = ASSET) -> Any:
    """Put the fit into a task's ManagerBasedEnvCfg, and return that. Call it last."""
    if JOINTS:
        getattr(cfg.scene, asset).actuators = {n: own.copy() for n, own in ACTUATORS.items()}
    # First, so that the task's own events vary the fitted robot.
    own_events = {name: own for name, own in vars(cfg.events).items() if name not in EVENTS}
    vars(cfg.events).clear()
    vars(cfg.events).update(_events(asset) | own_events)
    period, frames = cfg.decimation * cfg.sim.dt, cfg.sim.render_interval / cfg.decimation
    cfg.decimation = math.ceil(period / PHYSICS_STEP - 1e-6)  # The policy keeps its rate.
    cfg.sim.dt, cfg.sim.render_interval = (
        period / cfg.decimation,
        math.ceil(frames * cfg.decimation),
    )
    sensed = {mdp.joint_pos_rel: joint_pos_rel, mdp.joint_vel_rel: joint_vel_rel}
    for group in vars(cfg.observations).values():
        for term in getattr(group, "__dict__", {}).values():
            if hasattr(term, "func") and term.params.get("asset_cfg", _ROBOT).name == asset:
                term.func = sensed.get(term.func, term.func)
    return cfg


class FittedActuator(IdealPDActuator):
    """Runs the law. `stiffness` and `damping` are the commanded gains, before the fit's scales."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.columns = [self.joint_names.index(name) for name in JOINTS]
        self._rows = [list(JOINTS).index(name) for name in self.joint_names]
        self.drive = Drive(fitted_robots(len(self.stiffness)), PHYSICS_STEP, self.stiffness.device)
        self.env, self._last_step = None, 0

    def reset(self, env_ids: Any = None) -> None:
        self.drive.reset(env_ids)

    def compute(self, control_action: Any, joint_pos: Any, joint_vel: Any) -> Any:
        drive, action = self.drive, control_action
        given = action.joint_positions, action.joint_velocities, action.joint_efforts
        target, speed, feedforward, position, velocity = (
            own[:, self.columns] for own in (*given, joint_pos, joint_vel)
        )
        # In single precision, a gain may fall just short of a whole number of the firmware's steps.
        kp, kd = (
            own[:, self.columns].double() * 1.0000001 for own in (self.stiffness, self.damping)
        )
        command = Commands(target, speed, kp, kd, feedforward, drive.values["enabled"])
        torques = drive.act(command, position, velocity, torch.zeros_like(kp))
        # An environment also asks for torques after a reset, when no step follows.
        step = self.env._sim_step_counter if self.env else self._last_step + 1
        if step != self._last_step:
            drive.advance()
        self._last_step = step
        self.computed_effort = self.applied_effort = torques.effort[:, self._rows].float()
        action.joint_efforts = torques.torque[:, self._rows].float()
        action.joint_positions = action.joint_velocities = None
        return action


def joint_pos_rel(env: Any, asset_cfg: Any = _ROBOT) -> Any:
    """Isaac Lab's observation of that name, as the fitted encoders read it."""
    return mdp.joint_pos_rel(env, asset_cfg) + _misreading(env, asset_cfg, 0)


def joint_vel_rel(env: Any, asset_cfg: Any = _ROBOT) -> Any:
    """Isaac Lab's observation of that name, as the fitted encoders read it."""
    return mdp.joint_vel_rel(env, asset_cfg) + _misreading(env, asset_cfg, 1)


def draw_robots(env: Any, env_ids: Any, asset: str = ASSET) -> None:
    """A startup event, which gives each environment the fitted robot, varied by RANGES."""
    robots, robot = drawn_robots(env.num_envs), env.scene[asset]
    if "newton" in type(robot).__module__:
        raise NotImplementedError("This file is for PhysX. Choose that backend.")
    _write_bodies(robot, robots)
    for actuator in _fitted_actuators(robot):
        actuator.drive, actuator.env = Drive(robots, env.physics_dt, env.device), env
        _write_joints(robot, robots, env.physics_dt)


def _joint_values(robots: Robots, timestep: float) -> tuple[Any, Any, Any]:
    """The armature, dry friction and damping that PhysX is to hold."""
    link, is_rigid = link_side(robots), ~is_flexible(robots)
    # An implicit kd acts as an explicit one beside this much inertia.
    kd = robots["implicit_kd"] * robots["strength"] * robots["kd_scale"] * robots["kd"]
    armature = link["armature"] + timestep * kd * is_rigid
    return armature, robots["friction"] * is_rigid, link["damping"]


def _write_joints(robot: Any, robots: Robots, timestep: float) -> None:
    def write(name: str, ids: list[int], **values: Any) -> None:
        writer = getattr(robot, f"write_joint_{name}_to_sim_index", None)  # That is version 3's.
        writer = writer or getattr(robot, f"write_joint_{name}_to_sim")
        writer(
            joint_ids=ids, **{k: v.float().contiguous().to(robot.device) for k, v in values.items()}
        )

    ids = [robot.joint_names.index(name) for name in JOINTS]
    armature, friction, damping = _joint_values(robots, timestep)
    write("armature", ids, armature=armature)
    write(
        "friction_coefficient",
        ids,
        joint_friction_coeff=friction,
        joint_dynamic_friction_coeff=friction,
        joint_viscous_friction_coeff=damping,
    )
    ends = torch.stack([robots["lower_limit"], robots["upper_limit"]], -1)
    if limited := ends.isfinite().any(2).all(0).nonzero()[:, 0].tolist():
        ends = ends[:, limited].nan_to_num(posinf=_WIDEST, neginf=-_WIDEST)
        write("position_limit", [ids[joint] for joint in limited], limits=ends)


def _write_bodies(robot: Any, robots: Robots) -> None:
    inertials = body_inertials(robots, robot.body_names, fitted_links() + drawn_parts(*KINDS))
    if not inertials:
        return
    ids = [robot.body_names.index(name) for name in inertials]
    masses, centers, moments, axes = (
        torch.stack([torch.as_tensor(own) for own in field], 1).float()
        for field in zip(*inertials.values(), strict=True)
    )
    turns = torch.as_tensor(Rotation.from_quat(axes.flatten(0, 1)).as_matrix()).float()
    inertias = (turns * moments.view(-1, 1, 3)) @ turns.mT  # PhysX takes them in the link's axes.
    fields = {"masses": masses, "coms": torch.cat([centers, axes], -1)}
    fields["inertias"] = inertias.view(*masses.shape, 9)
    if hasattr(robot, "set_masses_index"):  # That is version 3.
        for name, values in fields.items():
            getattr(robot, f"set_{name}_index")(body_ids=ids, **{name: values.to(robot.device)})
        return
    view, count = robot.root_physx_view, len(masses)
    for name, values in fields.items():
        whole = getattr(view, f"get_{name}")().clone()
        whole.view(count, -1, *values.shape[2:])[:, ids] = values
        getattr(view, f"set_{name}")(whole, torch.arange(count))
    # Isaac Lab's own events start from these.
    robot.data.default_mass = view.get_masses().clone()
    robot.data.default_inertia = view.get_inertias().clone()


def _misreading(env: Any, asset_cfg: Any, derivative: int) -> Any:
    robot = env.scene[asset_cfg.name]
    state = [getattr(own, "torch", own) for own in (robot.data.joint_pos, robot.data.joint_vel)]
    errors, ids = torch.zeros_like(state[0]), [robot.joint_names.index(name) for name in JOINTS]
    for own in _fitted_actuators(robot):
        errors[:, ids] = own.drive.misreadings(*(s[:, ids] for s in state))[derivative].float()
    return errors[:, asset_cfg.joint_ids]


def _fitted_actuators(robot: Any) -> list[FittedActuator]:
    actuators = getattr(robot, "actuators", {}).values()
    return [own for own in actuators if isinstance(own, FittedActuator)]


def _actuator() -> Any:
    robot = fitted_robots(1)
    armature, friction, damping = _joint_values(robot, PHYSICS_STEP)
    fields = {"stiffness": robot["kp"], "damping": robot["kd"], "armature": armature}
    fields |= {"friction": friction, "dynamic_friction": friction, "viscous_friction": damping}
    names = [re.escape(name) for name in JOINTS]
    # The law has the torque limits, and PhysX would also apply the USD's.
    is_third = "joint_effort_limit" in IdealPDActuatorCfg.__dataclass_fields__
    return IdealPDActuatorCfg(
        class_type=FittedActuator,
        joint_names_expr=names,
        **{"joint_effort_limit" if is_third else "effort_limit_sim": 1e9},
        **{name: dict(zip(names, own[0].tolist(), strict=True)) for name, own in fields.items()},
    )


def _events(asset: str) -> dict[str, Any]:
    startup = partial(EventTermCfg, mode="startup")
    events = {"fitted_robots": startup(func=draw_robots, params={"asset": asset})}
    if CONTACT:
        # Its term draws uniformly, so it gets the mean and the deviation of the range.
        draws = drawn_robots(4096)["contact_friction"]
        mean, reach = float(draws.mean()), math.sqrt(3) * float(draws.std())
        params = {"static_friction_range": (max(mean - reach, 0), mean + reach)}
        # The dynamic friction is cut to the static one. From the top, it comes out equal.
        params["dynamic_friction_range"] = (mean + reach, mean + reach)
        params["restitution_range"] = (CONTACT["contact_restitution"],) * 2
        rest = {"asset_cfg": SceneEntityCfg(asset), "num_buckets": 64, "make_consistent": True}
        term = startup(func=mdp.randomize_rigid_body_material, params=params | rest)
        events["fitted_contact"] = term
    return events


ACTUATORS = {"fitted": _actuator()} if JOINTS else {}
EVENTS = _events(ASSET)
