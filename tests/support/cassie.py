"""The Menagerie's Cassie, which squats and sways under PD in plain MuJoCo. The log is synthetic."""

import mujoco
import numpy as np

from tosses import STATE

# By motor of one leg: kp, kd, and its sines' sizes in a squat and in a sway.
_LEG = {
    "hip-roll": (800, 8, 0, 0.03),
    "hip-yaw": (200, 4, 0, 0.03),
    "hip-pitch": (400, 10, 0.1, 0),
    "knee": (900, 15, -0.2, 0),
    "foot": (200, 3, -0.1, 0),
}
MOTORS = [f"{side}-{name}" for side in ("left", "right") for name in _LEG]
# The real robot has encoders on these too.
PASSIVE = [f"{side}-{name}" for side in ("left", "right") for name in ("shin", "tarsus")]


def standing_log(path, seconds):
    """Columns at 500 Hz, of every hinge and of the base."""
    spec = mujoco.MjSpec.from_file(str(path))
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for part in (*(geom for geom in spec.geoms if geom.meshname), *spec.meshes, *spec.textures):
        spec.delete(part)
    plane = mujoco.mjtGeom.mjGEOM_PLANE  # As in the Menagerie's scene.xml.
    spec.worldbody.add_geom(type=plane, size=[0, 0, 1], conaffinity=15, condim=3)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE.value)
    driven = model.actuator_trnid[:, 0]
    angles, dofs = model.jnt_qposadr[driven], model.jnt_dofadr[driven]
    kp, kd, squat, sway = np.tile(list(_LEG.values()), (2, 1)).T
    home, is_foot, rows = data.qpos[angles].copy(), np.arange(10) % 5 == 4, []
    for now in (time := np.arange(round(500 * seconds) + 1) / 500):
        # The feet and the legs' lengths keep its balance.
        forward, leftward = data.qpos[:2] + 0.15 * data.qvel[:2]
        depth = 0.5 * (1 - np.cos(6 * now)) - 6 * leftward * np.repeat([1, -1], 5)
        target = home + squat * depth + sway * np.sin(8 * now) - is_foot * 5 * forward
        state = data.qpos[model.jnt_qposadr[hinges]], data.qvel[model.jnt_dofadr[hinges]]
        rows.append(np.r_[data.qpos[:7], data.qvel[:6], *state, target, kp, kd])
        for _ in range(4):
            torque = kp * (target - data.qpos[angles]) - kd * data.qvel[dofs]
            data.ctrl[:] = torque / model.actuator_gear[:, 0]
            mujoco.mj_step(model, data)
    names = [f"base.{name}" for name in STATE]
    names += [f"{model.joint(j).name}.{name}" for name in ("position", "velocity") for j in hinges]
    names += [f"{motor}.{name}" for name in ("target", "kp", "kd") for motor in MOTORS]
    return {"time": time} | dict(zip(names, np.array(rows).T, strict=True))


def sensed(columns, joints, base):
    """Only those joints' columns, and those quantities of the base."""
    kept = {"time", *(f"base.{name}" for name in base)}
    return {n: own for n, own in columns.items() if n in kept or n.partition(".")[0] in joints}
