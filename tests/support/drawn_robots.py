"""Synthetic runs of robots that are drawn from a known distribution."""

import mujoco
import numpy as np

import rigs

TRUTH = {"damping": (0.2, 0.03), "armature": (0.02, 0.003), "friction": (0.15, 0.02)}


def drawn_runs(text, count, seed, noise=0.0, velocities=True, truth=TRUTH, seconds=2.0):
    """Each run has its own values for each joint."""
    random, runs = np.random.default_rng(seed), []
    joints = mujoco.MjSpec.from_string(text).compile().nv
    for number in range(count):
        drawn = {kind: random.normal(*normal, joints) for kind, normal in truth.items()}
        drawn["frictionloss"] = drawn.pop("friction")
        columns = rigs.plain_log(text, seconds=seconds, **drawn)
        for name in (name for name in columns if name.endswith(".position")):
            columns[name] += random.normal(0, noise, len(columns[name]))
        columns = columns if velocities else rigs.without(columns, "velocity")
        runs.append(rigs.recording(columns, f"run{number}"))
    return runs


def go2_text(path):
    """Held, with no limits that a swing about zero would meet, and no shapes."""
    spec = mujoco.MjSpec.from_file(str(path))
    free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    for part in (*spec.keys, *spec.sensors, *spec.actuators, *spec.geoms, *spec.meshes, *free):
        spec.delete(part)
    for joint in spec.joints:
        joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE
    spec.option.timestep = rigs.STEP
    return spec.to_xml()


def ratios(result, truth):
    """The found mean and deviation over the true ones, for each parameter that varies."""
    kinds = {name: truth.get(name.rpartition(".")[2], (0, 0)) for name in result.parameters}
    return [
        (result.parameters[name].mean / mean, result.parameters[name].std / std)
        for name, (mean, std) in kinds.items()
        if std
    ]
