"""A small quadruped that plain MuJoCo walks, clamps or hangs on a rope. The logs are synthetic."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from tosses import STATE

KP, KD = 15.0, 0.3
STOCK = {"armature": 0.01, "damping": 0.05, "friction": 0.02, "mass": 3.0, "grip": 0.8}
TRUTH = {"armature": 0.016, "damping": 0.15, "friction": 0.08, "mass": 4.0, "grip": 0.4}
HOOK = [0.0, 0.0, 0.15]
IMUS = {
    "none": [],
    "pose": STATE,
    "imu": ["qw", "qx", "qy", "qz", "wx", "wy", "wz"],
    "quaternion": ["qw", "qx", "qy", "qz"],
    "tilt": ["gx", "gy", "gz"],
    "gyro": ["wx", "wy", "wz"],
}
_LEGS = {"fl": (1, 1), "fr": (1, -1), "rl": (-1, 1), "rr": (-1, -1)}
JOINTS = [f"{leg}_{joint}" for leg in _LEGS for joint in ("hip", "knee")]
_STANCE = np.tile([0.6, -1.2], 4)


def mjcf(values=STOCK, held="free", rope=0.0):
    """`held` is "free", "fixed", or "rope": on one of that length, or a ball joint if it is 0."""
    legs = "".join(
        f'<body pos="{0.15 * x} {0.1 * y} 0"><joint name="{leg}_hip"/>'
        '<geom fromto="0 0 0 0 0 -.14" mass=".35"/>'
        f'<body pos="0 0 -.14"><joint name="{leg}_knee"/><geom fromto="0 0 0 0 0 -.14" mass=".2"/>'
        '<geom type="sphere" size=".02" pos="0 0 -.14" mass=".1" contype="1"/></body></body>'
        for leg, (x, y) in _LEGS.items()
    )
    ball = '<joint type="ball" pos="0 0 {}" armature="0" damping="0" frictionloss="0"/>'
    joint = {"free": "<freejoint/>", "fixed": "", "rope": ball.format(HOOK[2])}[held]
    trunk = (
        f'<body name="trunk" pos="0 0 0.251">{joint}'
        f'<inertial pos="0 0 0" mass="{values["mass"]}" diaginertia=".01 .04 .045"/>{legs}</body>'
    )
    if rope:
        top = ball.format(0.251 + HOOK[2] + rope)
        inertial = '<inertial pos="0 0 .4" mass=".01" diaginertia="1e-3 1e-3 1e-3"/>'
        trunk = f"<body>{top}{inertial}{trunk}</body>"
    floor = '<geom type="plane" size="0 0 1" conaffinity="1"/>' * (held == "free")
    return f"""<mujoco><option timestep="0.002"/><default>
      <joint axis="0 1 0" armature="{values["armature"]}" damping="{values["damping"]}"
        frictionloss="{values["friction"]}"/>
      <geom type="capsule" size=".015" contype="0" conaffinity="0" friction="{values["grip"]}"/>
      </default><worldbody>{floor}{trunk}</worldbody></mujoco>"""


def trot(time):
    phase = 2 * np.pi * 2 * time + np.pi * np.array([0, 1, 1, 0])
    lift = 0.25 * np.maximum(np.sin(phase), 0)
    return _STANCE + min(2 * time, 1) * np.c_[0.25 * np.cos(phase) + lift, -2 * lift].ravel()


def chirp(time):
    phase = 2 * np.pi * (0.5 * time + 0.6 * time**2)
    return _STANCE + 0.4 * np.sin(phase * np.tile([1, 1.3], 4) + np.arange(8) // 4 * 0.5)


def log(model, motion, seconds, sensor="none", noise=0.0, seed=0):
    """Columns at 250 Hz. `noise` is in radians, and the speeds have 20 times as much a second."""
    model = mujoco.MjModel.from_xml_string(model)
    data, trunk, rows = mujoco.MjData(model), model.body("trunk").id, []
    data.qpos[-8:], time = _STANCE, np.arange(round(250 * seconds) + 1) / 250
    for target in map(motion, time):
        mujoco.mj_forward(model, data)
        turn = Rotation.from_matrix(data.xmat[trunk].reshape(3, 3)).inv()
        base = [*data.xpos[trunk], *data.xquat[trunk], *data.qvel[:3]]
        base += [*turn.apply(data.cvel[trunk, :3]), *turn.apply([0, 0, -1])]
        rows.append([*data.qpos[-8:], *data.qvel[-8:], *target, *base])
        for _ in range(2):
            data.qfrc_applied[-8:] = KP * (target - data.qpos[-8:]) - KD * data.qvel[-8:]
            mujoco.mj_step(model, data)
    names = [f"{j}.{name}" for name in ("position", "velocity", "target") for j in JOINTS]
    names += [f"base.{name}" for name in (*STATE, *IMUS["tilt"])]
    sizes = noise * np.repeat([1, 20, 0, 0, 1, 0, 20, 1], [8, 8, 8, 3, 4, 3, 3, 3])
    values = np.random.default_rng(seed).normal(rows, sizes).T
    kept = {*names[:24], *(f"base.{name}" for name in IMUS[sensor])}
    columns = {name: own for name, own in zip(names, values, strict=True) if name in kept}
    return {"time": time} | columns


def as_parameters(values):
    own = {f"joint.*.{kind}": values[kind] for kind in ("armature", "damping", "friction")}
    return own | {"link.trunk.mass": values["mass"], "contact.friction": values["grip"]}
