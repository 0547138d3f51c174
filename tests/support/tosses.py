"""A brick that plain MuJoCo tosses onto a floor. The logs are synthetic."""

import mujoco
import numpy as np

STATE = ["x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz"]
OPTIONS = '<option timestep="0.001" cone="elliptic" impratio="100"/>'
BRICK = (
    f'<mujoco>{OPTIONS}<default><geom friction="{{friction}}" solref="0.002 1"/></default>'
    '<worldbody><geom type="plane" size="0 0 1"/><body name="brick"><freejoint/>'
    '<geom type="box" size=".06 .05 .02" mass="0.4"/></body></worldbody></mujoco>'
)


def plain_motion(text, seconds, pose=None, twist=0.0, target=None):
    """Columns at 100 Hz, from plain MuJoCo."""
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.qpos[:7], data.qvel[:6] = data.qpos[:7] if pose is None else pose, twist
    time, rows = np.arange(round(100 * seconds) + 1) / 100, []
    for now in time:
        goal = target(now) if target else 0.0
        rows.append([*data.qpos[:7], *data.qvel[:6], goal, *data.qpos[7:], *data.qvel[6:]])
        for _ in range(10):
            data.qfrc_applied[6:] = 40 * (goal - data.qpos[7:]) - data.qvel[6:]
            mujoco.mj_step(model, data)
    values, joints = np.array(rows).T, [model.joint(n).name for n in range(1, model.njnt)]
    names = [f"{joint}.{quantity}" for quantity in ("position", "velocity") for joint in joints]
    columns = {"time": time} | {f"base.{name}": values[i] for i, name in enumerate(STATE)}
    columns |= dict(zip(names, values[14:], strict=True))
    return columns | {f"{joint}.target": values[13] for joint in joints}


def toss(friction=0.3, speed=1.5, height=0.02, spin=(0, 0, 0), seconds=0.6):
    pose = [0, 0, height, 1, 0, 0, 0]
    return plain_motion(BRICK.format(friction=friction), seconds, pose, [speed, 0.3, 0, *spin])
