"""The half of check.py that runs in mjlab's environment, where there is no gapmeter.

It takes a pickled list of jobs, builds a task for each as a user would, and pickles the results.
"""

import importlib.util
import pickle
import sys
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
import torch
from mjlab.entity import EntityCfg
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.envs.mdp.actions import JointPositionActionCfg
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.observation_manager import ObservationGroupCfg, ObservationTermCfg
from mjlab.managers.termination_manager import TerminationTermCfg
from mjlab.rl.exporter_utils import get_base_metadata
from mjlab.scene import SceneCfg
from mjlab.sim import MujocoCfg, SimulationCfg
from mjlab.terrains import TerrainEntityCfg


def imported(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def model_of(job):
    """Without the visual meshes, which the data sets lack, and held unless it is to stand."""
    spec = mujoco.MjSpec.from_file(job["model"])
    meshes = [geom for geom in spec.geoms if geom.meshname]
    free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    removed = [*meshes, *spec.meshes, *spec.keys, *free * ("height" not in job)]
    for element in removed + spec.actuators * job.get("without_actuators", False):
        spec.delete(element)
    for geom in spec.geoms:  # MuJoCo Warp refuses a margin on a box.
        geom.margin = 0
    return spec


def task_of(job, envs):
    def start(env, env_ids):
        state = (torch.tensor(job[name], dtype=torch.float32)[env_ids] for name in ("q", "v"))
        env.scene["robot"].write_joint_state_to_sim(*state, env_ids=env_ids)

    def ends(env):  # Every other environment starts again part way, while the others go on.
        is_time = env.common_step_counter == job.get("restart")
        return (torch.arange(envs) % 2 == 1) & is_time

    stands = "height" in job
    place = EntityCfg.InitialStateCfg(pos=(0, 0, job.get("height", 0)))
    cfg = ManagerBasedRlEnvCfg(
        decimation=1,
        scene=SceneCfg(
            num_envs=envs,
            entities={"robot": EntityCfg(init_state=place, spec_fn=partial(model_of, job))},
            terrain=TerrainEntityCfg(terrain_type="plane") if stands else None,
        ),
        sim=SimulationCfg(
            njmax=300,
            mujoco=MujocoCfg(timestep=job["period"], disableflags=("contact",) * (not stands)),
        ),
        actions={"joint_pos": JointPositionActionCfg(entity_name="robot", actuator_names=(".*",))},
        observations={
            "actor": ObservationGroupCfg({"joint_pos": ObservationTermCfg(func=mdp.joint_pos_rel)})
        },
        terminations={"restart": TerminationTermCfg(func=ends)},
        seed=0,
    )
    if "q" in job:
        cfg.events["start"] = EventTermCfg(func=start, mode="reset")
    imported(job["module"]).configure(cfg)
    if "events" in job:
        cfg.events |= imported(job["events"]).EVENTS
    return ManagerBasedRlEnv(cfg, "cpu")


def replayed(job):
    """What the policy would observe after each of its steps: (steps, environments, joints)."""
    env = task_of(job, len(job["q"]))
    # As on a GPU. Otherwise most of the time goes on launching kernels from Python.
    env.sim.use_cuda_graph = True
    env.sim.create_graph()
    env.reset()
    targets = torch.tensor(job["targets"], dtype=torch.float32)
    seen = np.array([env.step(row)[0]["actor"].numpy() for row in targets])
    return {"positions": seen, "metadata": get_base_metadata(env, "")}


def drawn(job):
    """By name, what the simulation holds for each environment once it has stepped."""
    env = task_of(job, job["envs"])
    env.reset()
    robot, model, held = env.scene["robot"], env.sim.model, {}
    env.step(torch.zeros(env.num_envs, robot.num_joints))
    for place, name in enumerate(robot.joint_names):
        dof, position = robot.indexing.joint_v_adr[place], robot.indexing.joint_q_adr[place]
        for kind in "armature", "damping":
            held[f"joint.{name}.{kind}"] = getattr(model, f"dof_{kind}")[:, dof]
        # The law has these. It adds the load's share to the friction that the model then holds.
        for owner, kind in (
            ("joint", "friction"),
            ("actuator", "delay"),
            ("actuator", "torque_bias"),
        ):
            held[f"{owner}.{name}.{kind}"] = robot.actuators[0].drive.values[kind][:, place]
        held[f"actuator.{name}.encoder_offset"] = model.qpos0[:, position]
    for name, body in zip(robot.body_names, robot.indexing.body_ids, strict=True):
        held[f"link.{name}.mass"] = model.body_mass[:, body]
        for axis, letter in enumerate("xyz"):
            held[f"link.{name}.com_{letter}"] = model.body_ipos[:, body, axis]
    solid = [geom.id for geom in robot.indexing.geoms if geom.contype]
    held["contact.friction"] = model.geom_friction[:, solid[-1], 0]
    return {name: values.numpy().astype(float) for name, values in held.items()}


if __name__ == "__main__":
    jobs = pickle.loads(Path(sys.argv[1]).read_bytes())
    results = [replayed(job) if "targets" in job else drawn(job) for job in jobs]
    Path(sys.argv[2]).write_bytes(pickle.dumps(results))
