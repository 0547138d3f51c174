"""Synthetic logs of a two-link arm in plain MuJoCo, under firmware that is written out by hand."""

import mujoco
import numpy as np

import rigs

KP, KD = 10.0, 0.3
# Each as the parameters that describe it. The arm's model never has the payload.
CONTROLLERS = {
    "integral": {"integral_gain": 25.0},
    "integral limit": {"integral_gain": 40.0, "integral_limit": 0.4},
    "integral preload": {"integral_gain": 5.0, "integral_preload": 1.0},
    "gravity": {"gravity_compensation": 0.9},
    "dead band": {"deadband": 0.05},
    "period": {"control_period": 0.007},
}
PAYLOAD = {"link.forearm.mass": 0.8}


def as_values(firmware):
    return PAYLOAD | {f"actuator.*.{kind}": value for kind, value in firmware.items()}


def firmware_log(
    seconds=1.0,
    *,
    integral_gain=0.0,
    integral_limit=np.inf,
    integral_preload=0.0,
    gravity_compensation=0.0,
    deadband=0.0,
    control_period=rigs.STEP,
    torque_limit=np.inf,
    off=(0, 0),
):
    """The motors are disabled between the two times of `off`."""
    stock, model = (mujoco.MjModel.from_xml_string(rigs.two_links()) for _ in "12")
    model.body("forearm").mass, model.opt.timestep = PAYLOAD["link.forearm.mass"], rigs.STEP
    data, at_rest = mujoco.MjData(model), mujoco.MjData(stock)
    mujoco.mj_setConst(model, data)
    data.qpos[:] = 0.4

    def holding():
        at_rest.qpos[:] = data.qpos
        mujoco.mj_forward(stock, at_rest)
        return at_rest.qfrc_bias

    time = np.arange(round(seconds * 100) + 1) / 100
    targets = 0.2 + 0.4 * np.sin(5 * time[:, None] + [0, 1])
    enabled = ~((off[0] <= time) & (time < off[1]))
    integral, states = integral_preload * holding(), []
    for step in range(10 * len(time)):
        states.append([data.qpos.copy(), data.qvel.copy()])
        if step % round(control_period / rigs.STEP) == 0:
            error, is_on = targets[step // 10] - data.qpos, enabled[step // 10]
            error = np.sign(error) * np.maximum(abs(error) - deadband, 0)
            integral = is_on * (integral + integral_gain * error * control_period)
            integral = integral.clip(-integral_limit, integral_limit)
            torque = KP * error - KD * data.qvel + integral + gravity_compensation * holding()
            data.qfrc_applied[:] = is_on * torque.clip(-torque_limit, torque_limit)
        mujoco.mj_step(model, data)
    position, velocity = np.array(states)[::10].swapaxes(0, 1)
    columns = {"time": time}
    for index, joint in enumerate(("j1", "j2")):
        own = {"position": position, "velocity": velocity, "target": targets}
        columns |= {f"{joint}.{name}": values[:, index] for name, values in own.items()}
        columns |= {f"{joint}.kp": 0 * time + KP, f"{joint}.kd": 0 * time + KD}
        columns |= {f"{joint}.enabled": 1.0 * enabled} if off[1] else {}
    return rigs.recording(columns)
