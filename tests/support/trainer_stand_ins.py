"""Stand-ins for Isaac Lab and mjlab, under which an exported module can be imported.

They are not those tools. Their names and signatures follow Isaac Lab 2.3 and 3, and plain MuJoCo
does the physics. benchmarks/in_mjlab/check.py runs the real mjlab.
"""

import copy
import re
import sys
from dataclasses import dataclass, make_dataclass
from types import ModuleType, SimpleNamespace
from unittest import mock

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation

_FIELDS = "class_type joint_names_expr stiffness damping armature"
_FIELDS += " friction dynamic_friction viscous_friction"


class StandInActuator:
    def __init__(self, cfg, joint_names, num_envs, **_):
        self.joint_names = joint_names
        for gain in ("stiffness", "damping"):
            patterns = getattr(cfg, gain).items()
            row = [next(v for p, v in patterns if re.fullmatch(p, name)) for name in joint_names]
            setattr(self, gain, torch.tensor([row] * num_envs))


@dataclass(kw_only=True)
class StandInMjlabCfg:
    target_names_expr: tuple


def imported(path, version=3):
    limit = "joint_effort_limit" if version == 3 else "effort_limit_sim"
    config = make_dataclass("Cfg", [*_FIELDS.split(), limit], namespace={"copy": _copied})
    tool = mock.Mock(IdealPDActuator=StandInActuator, IdealPDActuatorCfg=config)
    tool.configure_mock(Actuator=object, ActuatorCfg=StandInMjlabCfg, EventTermCfg=SimpleNamespace)
    tool.SceneEntityCfg = lambda name: SimpleNamespace(name=name, joint_ids=slice(None))
    tool.mdp.joint_pos_rel = lambda env, asset_cfg: env.scene[asset_cfg.name].data.joint_pos
    text, module = path.read_text("utf-8"), ModuleType("exported")
    names = re.findall(r"^from ((?:mjlab|isaaclab)\S*) import", text, re.M)
    assert not re.search(r"^ *(from|import) gapmeter", text, re.M)
    sys.modules.update(added := dict.fromkeys(names, tool) | {"exported": module})
    try:
        exec(text, vars(module))
    finally:
        for name in added:
            del sys.modules[name]
    return module


def _copied(config):
    return copy.copy(config)


class StandInArticulation:
    """Version 2.3's, on a MuJoCo model for each environment. It lists the joints backwards."""

    device = "cpu"

    def __init__(self, text, count, timestep):
        self.models = [mujoco.MjModel.from_xml_string(text) for _ in range(count)]
        self.states, model = list(map(mujoco.MjData, self.models)), self.models[0]
        self.joint_names = [model.joint(index).name for index in range(model.njnt)][::-1]
        self.body_names = [model.body(index).name for index in range(1, model.nbody)]
        self.data, self.root_physx_view = SimpleNamespace(), self
        for own in self.models:
            own.opt.timestep = own.dof_solref[:, 0] = timestep
            own.dof_solimp[:, :2], own.body_sameframe[:] = 0.9999, 0

    def read(self):
        for name, field in ("joint_pos", "qpos"), ("joint_vel", "qvel"):
            rows = np.array([getattr(own, field)[::-1] for own in self.states])
            setattr(self.data, name, torch.tensor(rows, dtype=torch.float32))
        return self.data.joint_pos, self.data.joint_vel

    def step(self, torques):
        for model, data, torque in zip(self.models, self.states, torques.numpy(), strict=True):
            data.qfrc_applied[::-1] = torque
            mujoco.mj_step(model, data)

    def write_joint_armature_to_sim(self, armature, joint_ids):
        self._set("dof_armature", -1 - np.array(joint_ids), armature)

    def write_joint_friction_coefficient_to_sim(
        self,
        joint_friction_coeff,
        joint_dynamic_friction_coeff,
        joint_viscous_friction_coeff,
        joint_ids,
    ):
        assert (joint_friction_coeff == joint_dynamic_friction_coeff).all()
        self._set("dof_frictionloss", -1 - np.array(joint_ids), joint_friction_coeff)
        self._set("dof_damping", -1 - np.array(joint_ids), joint_viscous_friction_coeff)

    def write_joint_position_limit_to_sim(self, limits, joint_ids):
        self._set("jnt_range", -1 - np.array(joint_ids), limits)

    def get_masses(self):
        return self._get("body_mass")

    def get_inertias(self):
        quaternions, moments = self._get("body_iquat"), self._get("body_inertia")
        axes = Rotation.from_quat(quaternions.flatten(0, 1), scalar_first=True).as_matrix()
        inertias = (axes * moments.view(-1, 1, 3).numpy()) @ axes.mT
        return torch.tensor(inertias).float().view(len(moments), -1, 9)

    def get_coms(self):
        return torch.cat([self._get("body_ipos"), self._get("body_iquat").roll(-1, -1)], -1)

    def set_masses(self, masses, _):
        self._set("body_mass", slice(1, None), masses)

    def set_inertias(self, inertias, _):
        """As in PhysX, they are in the links' axes, and so turn the centres' frames."""
        moments, axes = torch.linalg.eigh(inertias.unflatten(2, (3, 3)).double())
        axes = axes * axes.det()[..., None, None]
        turns = Rotation.from_matrix(axes.flatten(0, 1)).as_quat(scalar_first=True)
        self._set("body_inertia", slice(1, None), moments)
        self._set("body_iquat", slice(1, None), torch.tensor(turns).view(len(axes), -1, 4))

    def set_coms(self, coms, _):
        self._set("body_ipos", slice(1, None), coms[..., :3])
        self._set("body_iquat", slice(1, None), coms[..., 3:].roll(1, -1))

    def _get(self, field):
        return torch.tensor(np.array([getattr(own, field)[1:] for own in self.models])).float()

    def _set(self, field, places, values):
        for model, row in zip(self.models, values.numpy(), strict=True):
            getattr(model, field)[places] = row
            mujoco.mj_setConst(model, mujoco.MjData(model))


class StandInArticulation3:
    """Version 3's setters take keywords, and only the chosen bodies' values."""

    def __init__(self, *arguments):
        self._old = StandInArticulation(*arguments)

    def __getattr__(self, name):
        if name == "root_physx_view" or name.endswith("_to_sim"):
            raise AttributeError(name)
        if not name.startswith("set_"):
            return getattr(self._old, name.removesuffix("_index"))
        field = name.split("_")[1]

        def set_index(*, body_ids, **values):
            whole = getattr(self._old, f"get_{field}")()
            whole[:, body_ids] = values[field]
            getattr(self._old, f"set_{field}")(whole, None)

        return set_index
