"""Exports, and their replay in plain MuJoCo to set beside gapmeter's."""

import mujoco
import numpy as np

import gapmeter

import rigs

FITTED = {
    "joint.*.armature": 0.02,
    "joint.*.damping": 0.05,
    "joint.*.friction": 0.1,
    "actuator.*.delay": 0.0124,
    "actuator.*.torque_bias": 0.15,
}
OFFSETS = {"actuator.j1.encoder_offset": 0.1, "actuator.j2.encoder_offset": -0.07}
TENDON = '<tendon><fixed name="t" {}><joint joint="j1" coef="2"/></fixed></tendon>'
_WHEEL, _LIMIT = rigs.inertial(z=0), '<limit effort="9" velocity="9" {}/>'
# Wheels that are free to turn from 0 to -1, though not in PyBullet.
ODD_JOINTS = {
    "long axis": rigs.pendulum(_WHEEL).replace('xyz="0 1 0"', 'xyz="0 1 1"'),
    "equal ends": rigs.pendulum(_WHEEL, "", _LIMIT.format('lower="0" upper="0"'), "revolute"),
    "one end": rigs.pendulum(_WHEEL, "", _LIMIT.format('lower="-1"'), "revolute"),
}


def two_link_mjcf(more="", j1="", j2="", arm=""):
    return f"""<mujoco><option timestep="0.001"/><worldbody><site name="hook" pos="0.2 0 0"/>
      <body name="arm" {arm}><joint name="j1" axis="0 1 0" {j1}/><site name="eye" pos="0 0 -0.2"/>
        <inertial pos="0 0 -0.2" mass="1" diaginertia="0.01 0.01 0.01"/>
        <body name="forearm" pos="0 0 -0.4"><joint name="j2" axis="0 1 0" {j2}/>
          <inertial pos="0 0 -0.15" mass="0.5" diaginertia="0.01 0.01 0.01"/>
        </body>
      </body></worldbody>{more}</mujoco>"""


def export(robot, values, to, out, runs=(), holdout=(), motor=None, **options):
    loaded, params = gapmeter.load_robot(robot, motor=motor), gapmeter.Parameters(values, rigs.STEP)
    return gapmeter.export(loaded, runs, params=params, to=to, out=out, holdout=holdout, **options)


def table(run, names, quantity):
    return np.array([run.channels[f"{name}.{quantity}"].values for name in names]).T


def native_replay(path, run, quantity="target"):
    """Joint positions at the run's stamps, through the file's own actuators with the base held."""
    spec = mujoco.MjSpec.from_file(str(path))
    for element in (*spec.keys, *(j for j in spec.joints if j.type == mujoco.mjtJoint.mjJNT_FREE)):
        spec.delete(element)
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    data = mujoco.MjData(model)
    names = [model.joint(index).name for index in range(model.njnt)]
    time, step = run.channels[f"{names[0]}.position"].time, model.opt.timestep
    commands = np.zeros((len(time), model.nu))
    for actuator in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value):
        if channel := run.channels.get(f"{names[model.actuator_trnid[actuator, 0]]}.{quantity}"):
            is_servo = model.actuator_biasprm[actuator, 1] and quantity == "target"
            gear = model.actuator_gear[actuator, 0] if is_servo else 1
            commands[:, actuator] = gear * channel.values
    data.qpos[:], data.qvel[:] = (table(run, names, name)[0] for name in ("position", "velocity"))
    for actuator, samples in enumerate(model.actuator_history[:, 0]):
        if samples:
            first = np.full((samples, 1), commands[0, actuator])
            mujoco.mj_initCtrlHistory(model, data, actuator, None, first)
    data.act[:] = commands[0, model.actuator_actnum > 0]
    clock, states = time[0] + step * np.arange(round((time[-1] - time[0]) / step) + 1), []
    for row in np.searchsorted(time, clock + step / 2) - 1:
        states.append(data.qpos.copy())
        data.ctrl[:] = commands[row]
        mujoco.mj_step(model, data)
    return names, np.array([np.interp(time, clock, joint) for joint in np.array(states).T]).T


def own_replay(robot, values, run, names, **options):
    parameters = gapmeter.Parameters(values, rigs.STEP)
    return table(gapmeter.replay(robot, [run], params=parameters, **options)[0], names, "position")


def chirp(text=None, name="synthetic", **options):
    return rigs.recording(rigs.plain_log(text or rigs.two_links(), seconds=1.0, **options), name)
