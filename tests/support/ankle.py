"""A differential ankle, and synthetic logs of it from a hand-written MJCF in plain MuJoCo."""

import mujoco
import numpy as np

import rigs

# Each motor's angle from the pitch and the roll, and the true values at its shaft.
RATIOS = np.array([[6.0, 4.0], [6.0, -4.0]])
MOTORS = {
    "left": {"armature": 4e-4, "damping": 2e-3, "friction": 0.02},
    "right": {"armature": 2e-4, "damping": 4e-3, "friction": 0.035},
}
TRUTH = {f"motor.{name}.{kind}": v for name, own in MOTORS.items() for kind, v in own.items()}
KP, KD, LIMIT = 0.3, 0.004, 0.4
TRANSMISSION = f"""[[transmission]]
joints = ["pitch", "roll"]
motors = ["left", "right"]
ratios = {RATIOS.tolist()}
"""
CONTROLLED = f'{TRANSMISSION}log = "motor"\nkp = {KP}\nkd = {KD}\ntorque_limit = {LIMIT}\n'


def mjcf(more=""):
    return f"""<mujoco><compiler angle="radian"/><option timestep="{rigs.STEP}"/><worldbody>
      <body name="cross"><joint name="pitch" axis="0 1 0"/>
        <inertial pos="0 0 0" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/>
        <body name="foot"><joint name="roll" axis="1 0 0"/>
          <inertial pos="0.03 0.01 -0.05" mass="0.6" diaginertia="5e-4 2e-3 2e-3"/>
        </body>
      </body></worldbody>{more}</mujoco>"""


def on_tendons(motors=MOTORS, servos=True):
    """The whole ankle as a MuJoCo user would write it, with friction that sticks."""
    tendons = "".join(
        f'<fixed name="{name}" armature="{own["armature"]}" damping="{own["damping"]}" '
        f'frictionloss="{own["friction"]}" solimpfriction="0.9999 0.9999" '
        f'solreffriction="{2 * rigs.STEP} 1">'
        f'<joint joint="pitch" coef="{pitch}"/><joint joint="roll" coef="{roll}"/></fixed>'
        for (name, own), (pitch, roll) in zip(motors.items(), RATIOS, strict=True)
    )
    actuators = "".join(
        f'<position tendon="{name}" kp="{KP}" kv="{KD}" forcerange="{-LIMIT} {LIMIT}"/>'
        for name in motors
    )
    return mjcf(f"<tendon>{tendons}</tendon><actuator>{actuators * servos}</actuator>")


def robot_file(folder, text=CONTROLLED, model=None):
    rigs.write(folder, "ankle.xml", model or mjcf())
    return rigs.write(folder, "robot.toml", f'model = "ankle.xml"\n{text}')


def motor_log(model, seconds=2.0, top=6.0):
    """Columns of the motors' angles, speeds and targets at 200 Hz, under a chirp."""
    data, time = mujoco.MjData(model), np.arange(round(seconds * 200) + 1) / 200
    phase = 2 * np.pi * (0.4 * time + (top - 0.4) * time**2 / (2 * seconds))
    targets = 1.5 * np.column_stack([np.sin(phase), np.sin(0.7 * phase + 1)])
    states = []
    for target in targets:
        states.append([RATIOS @ data.qpos, RATIOS @ data.qvel, target])
        data.ctrl[:] = target
        mujoco.mj_step(model, data, round(0.005 / model.opt.timestep))
    return {"time": time} | {
        f"{name}.{quantity}": np.array(states)[:, kind, place]
        for place, name in enumerate(MOTORS)
        for kind, quantity in enumerate(("position", "velocity", "target"))
    }


def write_log(folder, name="run.csv", motors=MOTORS, **chirp):
    model = mujoco.MjModel.from_xml_string(on_tendons(motors))
    return rigs.write_csv(folder, name, motor_log(model, **chirp))
