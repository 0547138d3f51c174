"""The Go1's training model, whose solver stops after one iteration, against plain MuJoCo."""

import mujoco
import numpy as np
import onnxruntime
import pytest

import gapmeter


def test_the_go1_is_a_plain_mujoco_loop(real_data, tmp_path):
    robot, task = gapmeter.get_dataset("go1-policy", tmp_path), tmp_path / "short.toml"
    task.write_text('format_version = 1\nname = "short"\nmin_duration = 1\n')
    result = gapmeter.trials(
        robot,
        tmp_path / "policy.toml",
        task=task,
        trials=1,
        keep=True,
        conditions={"latency": 0.032, "command.forward": 1, "start.height": 0.3},
    )
    ours = result.cases[0].trials[0].recording.channels

    spec = mujoco.MjSpec.from_file(str(tmp_path / "model/scene_mjx_feetonly_flat_terrain.xml"))
    for element in (*(geom for geom in spec.geoms if geom.meshname), *spec.meshes):
        spec.delete(element)
    model, pose = spec.compile(), np.tile([0.1, 0.9, -1.8, -0.1, 0.9, -1.8], 2)
    data, network = mujoco.MjData(model), onnxruntime.InferenceSession(tmp_path / "go1_policy.onnx")
    data.qpos[2], data.qpos[7:], action, queue = 0.3, pose, np.zeros(12), [pose] * 8
    for _ in range(50):
        for stage in (mujoco.mj_fwdPosition, mujoco.mj_fwdVelocity, mujoco.mj_sensorVel):
            stage(model, data)
        imu = data.sensor("local_linvel").data, data.sensor("gyro").data, -data.site("imu").xmat[6:]
        seen = np.concatenate([*imu, data.qpos[7:] - pose, data.qvel[6:], action, [1, 0, 0]])
        action = network.run(None, {"obs": seen[None].astype(np.float32)})[0][0].astype(float)
        for _ in range(5):
            queue.append(pose + 0.5 * action)
            data.ctrl = queue.pop(0)
            mujoco.mj_step(model, data)
    angles = [ours[f"{model.joint(j).name}.position"].values[-1] for j in range(1, 13)]
    assert angles == pytest.approx(data.qpos[7:], abs=1e-5)


def test_its_export_keeps_its_solver_settings(sets, tmp_path):
    robot, out = sets / "go1-policy/robot.toml", tmp_path / "go1.xml"
    gapmeter.export(robot, params={"contact.friction": 0.5}, to="mjcf", out=out, kp=35, kd=0)
    option = mujoco.MjSpec.from_file(str(out)).option
    assert (option.iterations, option.ls_iterations, option.impratio) == (1, 5, 1)
