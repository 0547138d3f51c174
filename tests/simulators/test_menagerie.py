"""Public models, each replayed on a synthetic log that it made of itself in plain MuJoCo."""

import mujoco
import numpy as np
import pytest

import gapmeter

import own_logs
import rigs


@pytest.mark.parametrize("name", own_logs.MENAGERIE)
def test_a_model_replays_its_own_log(real_data, name):
    path = real_data / "menagerie" / name
    run = rigs.recording(own_logs.own_log(own_logs.held_model(path)))
    gap = gapmeter.gap(path, run, base="fixed")
    assert gap.delta < 1e-5
    assert gap.sliders is None or gap.sliders.delta < 1e-6


def test_the_g1_keeps_the_damping_of_its_file(real_data):
    robot = gapmeter.load_robot(real_data / "menagerie/unitree_g1/g1.xml", base="fixed")
    kd = {joint.name: joint.drive.kd for joint in robot.mechanism.joints}
    assert kd["waist_yaw_joint"] == pytest.approx(10.3, abs=0.05)


def test_cassie_replays_in_windows_with_her_rods_unmeasured(real_data):
    path = real_data / "menagerie/agility_cassie/cassie.xml"
    model = own_logs.held_model(path)
    data, rows = mujoco.MjData(model), []
    motors = model.actuator_trnid[:, 0]
    angles, dofs = model.jnt_qposadr[motors], model.jnt_dofadr[motors]
    time = np.arange(151) / 50
    targets = model.qpos0[angles] + 0.12 * (np.cos(4 * time[:, None]) - 1)
    model.actuator_ctrllimited[:] = False
    for target in targets:
        rows.append((data.qpos.copy(), data.qvel.copy()))
        for _ in range(40):
            torque = 40 * (target - data.qpos[angles]) - 2 * data.qvel[dofs]
            data.ctrl[:] = torque / model.actuator_gear[:, 0]
            mujoco.mj_step(model, data)
    position, velocity = map(np.array, zip(*rows, strict=True))
    columns = {"time": time}
    for joint in map(model.joint, range(model.njnt)):
        if "rod" not in joint.name:
            columns[f"{joint.name}.position"] = position[:, joint.qposadr[0]]
            columns[f"{joint.name}.velocity"] = velocity[:, joint.dofadr[0]]
    columns |= {f"{model.joint(j).name}.target": targets[:, i] for i, j in enumerate(motors)}
    gap = gapmeter.gap(path, rigs.recording(columns), base="fixed", kp=40, kd=2, window=0.5)
    assert gap.delta < 2e-3
