"""The modules for Isaac Lab and mjlab, on synthetic robots and under stand-ins for those tools."""

import ast
import builtins
import symtable
from types import SimpleNamespace
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import torch
from every_term import IN_THE_ACTUATOR, VARYING_FRICTION, engine_replay, seeded_networks, waves
from export_rigs import FITTED, OFFSETS, chirp, export, two_link_mjcf
from scipy import stats
from trainer_stand_ins import StandInArticulation, StandInArticulation3, imported

import gapmeter
from gapmeter.simulators.actuators.motors import MOTORS

import rigs

pytestmark = pytest.mark.slow
ARM = two_link_mjcf(j1='range="-120 120"', j2='range="-120 120"')
LINKS = {"link.forearm.mass": 0.7, "link.forearm.payload_x": 0.1, "link.arm.shear_xz": 0.3}
STICKS = {"engine.mujoco.sticking_friction": 1}
GAINS, REPEAT = {"kp": 10, "kd": 0.3}, 10
START, TARGETS = (np.full((2, 2), 0.2), np.zeros((2, 2))), waves(30, 2, 2, REPEAT * rigs.STEP)


def in_gapmeter(robot, params, targets=TARGETS):
    values = robot.layout.unpack(np.tile(robot.layout.resolve(params), (2, 1)))
    return engine_replay(robot, values, START, targets, GAINS.values(), REPEAT, rigs.STEP)


def isaac_task(module):
    observed = SimpleNamespace(func=module.mdp.joint_pos_rel, params={})
    cfg = SimpleNamespace(
        scene=SimpleNamespace(robot=SimpleNamespace()),
        events=SimpleNamespace(add_base_mass="the task's own"),
        observations=SimpleNamespace(policy=SimpleNamespace(joint_pos=observed, noisy=True)),
        sim=SimpleNamespace(dt=REPEAT * rigs.STEP / 2, render_interval=2),
        decimation=2,
    )
    return module.configure(cfg), observed


@pytest.mark.parametrize("version", [2, 3])
def test_isaac_labs_module_moves_a_stand_in_as_gapmeter_does_through_a_reset(tmp_path, version):
    source = rigs.write(tmp_path, "arm.xml", ARM)
    values = IN_THE_ACTUATOR | LINKS | STICKS | {"joint.j2.upper_limit": 0.22}
    result = export(source, values, "isaaclab", tmp_path / "a.py", **GAINS)
    assert not result.dropped and not result.run_in_target
    module = imported(result.file, version)
    assert "NOT RUN" in module.__doc__
    cfg, observed = isaac_task(module)
    assert (cfg.decimation, cfg.sim.dt) == (REPEAT, pytest.approx(rigs.STEP))
    assert list(vars(cfg.events)) == ["fitted_robots", "add_base_mass"]

    robot = (StandInArticulation3 if version == 3 else StandInArticulation)(ARM, 2, rigs.STEP)
    (own,) = cfg.scene.robot.actuators.values()
    actuator = own.class_type(own, joint_names=robot.joint_names, num_envs=2)
    robot.actuators = {"fitted": actuator}
    env = SimpleNamespace(scene={"robot": robot}, num_envs=2, device="cpu", physics_dt=cfg.sim.dt)
    env._sim_step_counter, event = 0, cfg.events.fitted_robots
    event.func(env, None, **event.params)

    def torques(target):
        target = torch.tensor(target[:, ::-1].copy(), dtype=torch.float32)
        idle = {"joint_velocities": 0 * target, "joint_efforts": 0 * target}
        action = SimpleNamespace(joint_positions=target, **idle)
        return actuator.compute(action, *robot.read()).joint_efforts

    def reset(*ids):
        for index in ids:
            mujoco.mj_resetData(robot.models[index], robot.states[index])
            robot.states[index].qpos[:] = [0.1, 0.2]  # The first encoder reads 0.1 more.
        actuator.reset(list(ids))
        torques(np.zeros((2, 2)))  # As Isaac Lab does, with no step.

    seen = []
    reset(0, 1)
    for row, target in enumerate(TARGETS):
        if row == 15:
            reset(1)
        for _ in range(cfg.decimation):
            env._sim_step_counter += 1
            robot.step(torques(target))
        robot.read()
        seen.append(observed.func(env).numpy()[:, ::-1])
    fit = gapmeter.load_robot(source), gapmeter.Parameters(values)
    expected = in_gapmeter(*fit)
    expected[15:, 1] = in_gapmeter(*fit, TARGETS[15:])[:, 1]
    assert np.array(seen) == pytest.approx(expected, abs=1e-5)
    assert robot.models[0].body("forearm").mass == pytest.approx(0.7)


def fitted_model(module, path):
    module.fit_spec(spec := mujoco.MjSpec.from_file(str(path)))
    module._remove_actuators(spec, list(module.JOINTS))
    spec.option.timestep = rigs.STEP
    return spec.compile()


@pytest.mark.parametrize("motor", MOTORS)
def test_mjlabs_law_and_model_move_as_gapmeter_does_in_plain_mujoco(tmp_path, motor):
    source = rigs.write(tmp_path, "arm.xml", ARM)
    robot, values = (
        gapmeter.load_robot(source, motor=MOTORS[motor]),
        IN_THE_ACTUATOR | VARYING_FRICTION,
    )
    if motor == "voltage":
        own = {"torque_constant": 0.5, "resistance": 3, "duty_gain": 0.3, "supply_voltage": 12}
        values |= {f"actuator.*.{kind}": value for kind, value in own.items()}
    networks = seeded_networks(robot.mechanism)
    params = gapmeter.Parameters(values | LINKS, rigs.STEP, learned_residual=networks)
    result = gapmeter.export(robot, params=params, to="mjlab", out=tmp_path / "a.py", **GAINS)
    assert not result.dropped and "NOT RUN" not in result.file.read_text("utf-8")
    module = imported(result.file)
    model, drive = (
        fitted_model(module, source),
        module.Drive(module.fitted_robots(1), rigs.STEP, "cpu"),
    )
    data, offset, seen = mujoco.MjData(model), drive.values["encoder_offset"], []
    data.qpos[:] = 0.2
    mujoco.mj_forward(model, data)

    def state():
        return torch.tensor(data.qpos[None]) - offset, torch.tensor(data.qvel[None])

    for target in torch.tensor(TARGETS[:, :1]).repeat_interleave(REPEAT, 0):
        gains = drive.values["kp"], drive.values["kd"]
        command = module.Commands(target, 0 * target, *gains, 0 * target, drive.values["enabled"])
        torques = drive.act(command, *state(), -torch.tensor(data.qfrc_bias[None]))
        data.qfrc_applied[:], model.dof_frictionloss[:] = torques.torque[0], torques.friction[0]
        mujoco.mj_step(model, data)
        drive.advance()
        seen.append((state()[0] + drive.misreadings(*state())[0])[0].numpy())
    expected = in_gapmeter(robot, params)[:, 0]
    assert np.array(seen)[REPEAT - 1 :: REPEAT] == pytest.approx(expected, abs=1e-7)


def test_mjlabs_module_makes_one_robot_of_the_stock_model_and_of_its_mjcf_export(tmp_path):
    servo = '<actuator><position name="j1" joint="j1" kp="50"/></actuator>'
    source = rigs.write(tmp_path, "arm.xml", ARM.replace("</mujoco>", f"{servo}</mujoco>"))
    values = FITTED | OFFSETS | LINKS | STICKS | {"actuator.*.gravity_compensation": 0.5}
    module = imported(export(source, values, "mjlab", tmp_path / "a.py", **GAINS).file)
    mjcf = export(source, values, "mjcf", tmp_path / "a.xml", **GAINS).file
    accelerations = []
    for path in source, mjcf, rigs.write(tmp_path, "bare.xml", ARM):
        model = fitted_model(module, path)
        data = mujoco.MjData(model)
        data.qpos[:], data.qvel[:] = [2.21, -0.4], [1, -2]  # Just past a stop.
        mujoco.mj_forward(model, data)
        assert model.nu == 0 and model.qpos0.tolist() == pytest.approx([0.1, -0.07])
        accelerations.append(data.qacc)
    assert np.ptp(accelerations, axis=0).max() < 1e-5


def test_coupled_motors_count_once_on_an_mjcf_export_that_has_them_as_tendons(tmp_path):
    source = rigs.write(tmp_path, "arm.xml", ARM)
    text = 'model = "arm.xml"\n[[transmission]]\njoints = ["j1", "j2"]\nmotors = ["a", "b"]\n'
    robot = rigs.write(
        tmp_path, "robot.toml", f'{text}ratios = [[2, 2], [2, -2]]\ncontrol = "motor"'
    )
    values = {"motor.*.armature": 0.01, "motor.*.friction": 0.02}
    module = imported(export(robot, values, "mjlab", tmp_path / "a.py", **GAINS).file)
    for path in source, export(robot, values, "mjcf", tmp_path / "a.xml", **GAINS).file:
        model = fitted_model(module, path)
        assert model.dof_armature == pytest.approx([0.08] * 2) and model.nu == 0
        assert not (model.tendon_armature.any() or model.tendon_frictionloss.any())
    assert model.ntendon == 2


def test_a_link_that_the_trainer_fused_counts_into_its_parent(tmp_path):
    source = rigs.write(tmp_path, "p.urdf", rigs.with_tool(rigs.inertial(0.5, -0.1)))
    module = imported(
        export(source, {"link.tool.mass": 3}, "isaaclab", tmp_path / "a.py", **GAINS).file
    )
    robots = module.fitted_robots(1)
    (arm,) = module.body_inertials(robots, ["arm"], module.fitted_links()).values()
    # 1 kg at 0.2 m and 3 kg at 0.5 m.
    assert arm.mass == pytest.approx(4) and arm.center[0] == pytest.approx([0, 0, -0.425])
    assert arm.moments[0] == pytest.approx([0.02, *[0.02 + 0.75 * 0.3**2] * 2])
    with pytest.raises(ValueError, match="no body 'arm'"):
        module.body_inertials(robots, ["other"], module.fitted_links())


def test_the_ranges_draw_what_they_say(tmp_path):
    ranges = """[conditions]
        "actuator.*.delay" = { mean = 0.01, std = 0.004, low = 0.008, high = 0.02 }
        "joint.*.damping" = [0.1, 0.3]
        "joint.j2.damping" = 0.7
        "link.*.mass" = { low = 0.5, high = 2, as = "factor", each = true }
        "actuator.j1.effort_scale" = [1, 2]
        push = [0, 1]"""
    rigs.write(tmp_path, "found/ranges.toml", ranges)
    source, out = rigs.write(tmp_path, "arm.xml", ARM), tmp_path / "a.py"
    result = export(source, FITTED, "mjlab", out, ranges=tmp_path / "found", **GAINS)
    module = imported(out)
    torch.manual_seed(0)
    drawn = {kind: own.numpy().T for kind, own in module.drawn_robots(4000).items()}
    for draws, law in (
        (drawn["delay"][0], stats.truncnorm(-0.5, 2.5, 0.01, 0.004)),
        (drawn["damping"][0], stats.uniform(0.1, 0.2)),
        (drawn["mass"][1], stats.uniform(0.25, 0.75)),
    ):
        assert stats.kstest(draws, law.cdf).pvalue > 0.01
    assert (drawn["delay"][0] == drawn["delay"][1]).all() and (drawn["damping"][1] == 0.7).all()
    assert abs(np.corrcoef(drawn["mass"])[0, 1]) < 0.05
    assert module.NOT_CARRIED == {"actuator.j1.effort_scale": (1, 2), "push": (0, 1)}
    assert len(result.ranges) == 3 and any("cannot draw" in note for note in result.notes)
    with pytest.raises(gapmeter.InputError, match="holds a single robot"):
        export(source, FITTED, "mjcf", tmp_path / "a.xml", ranges=tmp_path / "found", **GAINS)
    with pytest.raises(gapmeter.InputError, match="is outside"):
        export(source, FITTED, "mjlab", out, ranges={"actuator.*.delay": [5, 9]}, **GAINS)


def test_a_range_moves_with_a_value_that_is_refitted(two_links, tmp_path):
    values = {"joint.*.friction": 0.1, "joint.*.load_friction": 0.1}
    ranges, runs = {"joint.j1.friction": [0.08, 0.12]}, [chirp(frictionloss=0.3)]
    result = export(two_links, values, "isaaclab", tmp_path / "a.py", runs, ranges=ranges)
    assert result.refitted and [own.what for own in result.dropped] == ["load_friction"]
    draws = imported(result.file).drawn_robots(500)["friction"][:, 0]
    assert (draws.min(), draws.max()) == pytest.approx((0.28, 0.32), abs=0.005)


def unknown_names(table, known):
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()} - known
    return own.union(*(unknown_names(child, known) for child in table.get_children()))


@pytest.mark.parametrize("to", ["isaaclab", "mjlab"])
def test_a_module_defines_all_that_it_uses_and_names_stay_text(tmp_path, to):
    name = "a\"'<&.*)\\\n"
    robot = ElementTree.fromstring(rigs.pendulum())
    robot.find("joint").set("name", name)
    source = rigs.write(tmp_path, "p.urdf", ElementTree.tostring(robot, encoding="unicode"))
    result = export(source, FITTED, to, tmp_path / "a.py", kp=5, kd=0.1)
    module, text = imported(result.file), result.file.read_text("utf-8")
    assert list(module.JOINTS) == [name] and module.ACTUATORS and module.EVENTS
    assert module.PHYSICS_STEP == rigs.STEP
    assert not unknown_names(symtable.symtable(text, "a", "exec"), {*vars(module), *dir(builtins)})
    defined = [node.name for node in ast.parse(text).body if hasattr(node, "name")]
    assert len(defined) == len(set(defined))
    out = export(source, FITTED, "mjcf", tmp_path / "a.xml", kp=5, kd=0).file
    assert mujoco.MjModel.from_xml_path(str(out)).actuator(0).name == name


def test_a_servo_with_a_locked_joint_keeps_its_motor_model_and_an_mjcf_is_refitted(tmp_path):
    rigs.write(tmp_path, "two.urdf", rigs.two_links())
    stated = {"torque_constant": 0.5, "resistance": 3, "duty_gain": 0.3, "supply_voltage": 12}
    text = 'model = "two.urdf"\nmotor = "voltage"\nlock = ["j2"]\n[parameters]\n'
    text += "".join(f'"actuator.*.{kind}" = {value}\n' for kind, value in stated.items())
    robot, values = rigs.write(tmp_path, "robot.toml", text), {"joint.j1.load_friction": 0.1}
    runs = [rigs.recording(rigs.without(rigs.plain_log(rigs.pendulum(), seconds=0.5), "kd"))]
    module = imported(export(robot, values, "mjlab", tmp_path / "a.py", runs).file)
    assert module.MOTOR == "voltage" and module.JOINTS["j1"]["resistance"] == 3
    assert module.ACTUATORS[0].target_names_expr == ("j1",)
    assert export(robot, values, "mjcf", tmp_path / "a.xml", runs).refitted  # The log has no kd.
