"""Each actuator model against its published test value or a closed form, in every engine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapmeter
from gapmeter import InputError, MotorModel, MotorParameter, Parameters
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators import law
from gapmeter.simulators.actuators.motors import VOLTAGE_SERVO
from gapmeter.simulators.link_inertia import lane_inertials

import rigs

WHEEL = rigs.pendulum(rigs.inertial(z=0))  # An inertia of 0.01, and no gravity torque.
STS3215 = {"torque_constant": 1.2116, "resistance": 2.6762, "duty_gain": 0.166}
STS3215 |= {"supply_voltage": 7.4, "max_duty": 0.97, "max_current": np.inf}


@pytest.fixture
def move(tmp_path, sim):
    """j1's position and velocity under constant commands, with parameters given by kind."""

    def run(model, seconds, params, motor=None, timestep=None, change=None, **commands):
        robot = gapmeter.load_robot(rigs.write(tmp_path, "m.urdf", model), motor=motor)
        columns = rigs.constant_log(seconds, **({"position": 0} | commands))
        for name, (row, value) in (change or {}).items():
            columns[f"j1.{name}"][row:] = value
        values = {f"*.j1.{kind}": value for kind, value in params.items()}
        run = gapmeter.replay(
            robot, rigs.recording(columns), sim=sim, params=values, timestep=timestep
        )
        return [run[0].channels[f"j1.{name}"].values for name in ("position", "velocity")]

    return run


def test_published_values_of_pace_saturation_and_the_bam_servo():
    assert law.speed_limited(-89.0, 89.0, 5.0, 140.0, 8.5) == pytest.approx((-89, 57.647), abs=1e-3)
    command = law.Commands(0.1, 0.0, 32.0, 0.0, 0.0, 1.0)
    assert VOLTAGE_SERVO.torque(command, 0.0, 1.0, STS3215) == pytest.approx(1.231, abs=1e-3)
    limited = STS3215 | {"max_current": 0.5}
    assert VOLTAGE_SERVO.torque(command, 0.0, 1.0, limited) == pytest.approx(0.5 * 1.2116)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({}, 0.1),
        ({"stribeck_friction": 0.2}, 0.1 + 0.2 / np.e),
        ({"load_friction": 0.1}, 0.1 + 0.3),
        ({"load_friction": 0.1, "load_stribeck": 0.2}, 0.4 + 0.6 / np.e),
        ({"motor_load_friction": 0.1, "external_load_friction": 0.3}, 0.1 + 0.5),
        ({"motor_load_stribeck": 0.1, "external_load_stribeck": 0.3}, 0.1 + 0.5 / np.e),
        ({"external_quadratic": 0.5, "motor_quadratic": 9}, 0.1 + 0.5 / np.e),
    ],
    ids=["M1", "M2", "M3", "M4", "M5", "M5 at rest", "M6"],
)
def test_friction_budgets_by_hand(pendulum, terms, expected):
    """At the Stribeck speed, with a motor torque of 2 against an external one of -1."""
    layout = gapmeter.load_robot(pendulum).layout
    values = {f"joint.j1.{kind}": value for kind, value in (terms | {"friction": 0.1}).items()}
    lane = layout.unpack(layout.resolve(Parameters(values))[None])
    assert law.friction_budget(np.array(-0.2), 2.0, -1.0, lane) == pytest.approx(expected)


def test_strength_and_torque_speed_line(move, sim):
    assert move(WHEEL, 1, {"strength": 0.5}, feedforward=0.02)[1][-1] == pytest.approx(
        1, rel=rigs.rounding(sim, 1e-6)
    )
    _, speed = move(WHEEL, 1, {"stall_torque": 0.2, "no_load_speed": 5}, feedforward=9)
    assert speed == pytest.approx(5 * (1 - np.exp(-4 * np.arange(101) / 100)), abs=0.005)


def test_gain_steps_round_down(move):
    params = {"kp_step": 4, "kd_step": 0.3}
    position, _ = move(WHEEL, 2, params, target=0, kp=11, kd=0.5, feedforward=1)
    assert position[-1] == pytest.approx(1 / 8)
    assert move(WHEEL, 1, params, kd=0.5, feedforward=0.6)[1][-1] == pytest.approx(2)


@pytest.mark.slow
def test_stribeck_friction_holds_until_it_breaks_away(move):
    params = {"friction": 0.05, "stribeck_friction": 0.1, "damping": 0.05}
    assert np.abs(move(WHEEL, 2, params, feedforward=0.14)[0]).max() < 1e-4
    assert move(WHEEL, 3, params, feedforward=0.2)[1][-1] == pytest.approx(3, rel=1e-3)


def test_load_friction_locks_a_loaded_joint(move):
    """With the motor off, friction is the load times the coefficient: over 1, nothing falls."""
    assert np.ptp(move(rigs.pendulum(), 1, {"load_friction": 1.1}, position=1)[0]) < 1e-4
    _, speed = move(rigs.pendulum(), 0.02, {"load_friction": 0.6}, position=1)
    falling = 0.4 * rigs.WEIGHT_TORQUE * np.sin(1) / rigs.INERTIA
    assert speed[-1] == pytest.approx(-0.02 * falling, rel=2e-3)


@pytest.mark.slow
def test_engines_agree_on_the_external_torque_of_a_tree(tmp_path):
    robot = rigs.write(tmp_path, "tree.xml", rigs.random_tree(4))
    log = rigs.recording(rigs.plain_log(rigs.random_tree(4), seconds=0.5, kp=30))
    params = {"joint.*.external_load_friction": 0.5}
    in_mujoco = gapmeter.replay(robot, log, params=params)
    assert gapmeter.gap(robot, in_mujoco, params=params, sim="pybullet").delta < 1e-3
    assert gapmeter.gap(robot, in_mujoco, sim="pybullet").delta > 0.02


def test_voltage_servo_tops_out_and_coasts_with_torque_off(move):
    commands = {"target": 99, "kp": 32, "enabled": 1, "change": {"enabled": (50, 0)}}
    _, speed = move(WHEEL, 1, STS3215, VOLTAGE_SERVO, **commands)
    assert speed[[49, -1]] == pytest.approx(7.4 * 0.97 / 1.2116)


def test_target_rate_limit(move):
    step = {"target": (20, 1.0)}
    position, speed = move(WHEEL, 1, {"target_rate_limit": 2}, target=0, kp=100, kd=2, change=step)
    assert (speed[60], position[-1]) == pytest.approx((2, 1), rel=1e-3)


@pytest.mark.slow
def test_series_spring_rings_at_its_closed_form_frequency(move):
    params = {"series_stiffness": 4, "armature": 0.03}
    _, speed = move(WHEEL, 1, params, timestep=2e-4, feedforward=0.04)
    time, omega = np.arange(101) / 100, np.sqrt(4 * (1 / 0.03 + 1 / 0.01))
    assert speed == pytest.approx(time + np.sin(omega * time) / (3 * omega), abs=1e-4)


def test_backlash_leaves_the_link_still_until_the_play_is_taken_up(move):
    params = {"backlash": 0.1, "armature": 0.02, "damping": 1.0}
    commands = {"feedforward": 0.1}
    link, _ = move(WHEEL, 0.6, params | {"output_encoder": 1}, **commands)
    rotor, _ = move(WHEEL, 0.6, params, **commands)
    assert link[rotor < 0.0499].max() == 0
    assert rotor[-1] - link[-1] == pytest.approx(0.05, abs=0.003)
    with pytest.raises(InputError, match="no rotor inertia"):
        move(WHEEL, 0.1, {"backlash": 0.1})


def test_sensor_delay_and_velocity_filter(move, sim):
    time = np.arange(101) / 100
    _, late = move(WHEEL, 1, {"sensor_delay": 0.0255}, feedforward=0.01)
    assert late == pytest.approx(np.maximum(time - 0.0255, 0), abs=rigs.rounding(sim, 1e-9))
    _, smooth = move(WHEEL, 1, {"velocity_filter": 0.05}, feedforward=0.01)
    assert smooth == pytest.approx(time - 0.05 * (1 - np.exp(-time / 0.05)), abs=3e-4)


@pytest.mark.slow
def test_sensor_delay_acts_inside_the_loop(move):
    """dv/dt = -a·v(t - d) is unstable once a·d passes π/2. Here a is 50."""
    for delay, grows in ((0.028, False), (0.034, True)):
        _, speed = move(WHEEL, 2, {"sensor_delay": delay}, velocity=0.01, kd=0.5)
        assert (np.abs(speed[-30:]).max() > 0.01) == grows


def test_a_plain_lane_is_the_same_beside_lanes_that_need_every_stage(two_links, sim):
    log = rigs.recording(rigs.plain_log(rigs.two_links(), seconds=0.5))
    rich = {"armature": 0.02, "backlash": 0.01, "load_friction": 0.1, "sensor_delay": 0.003}
    rich |= {"velocity_filter": 0.002, "target_rate_limit": 3, "kd_step": 0.07, "kp_scale": 2}
    rich |= {"stall_torque": 3, "no_load_speed": 9, "stribeck_friction": 0.1}
    with Replayer(
        gapmeter.load_robot(two_links), [log], ReplayOptions(sim=sim, window=0.2)
    ) as bench:
        plain, other = (
            bench.layout.resolve(Parameters({f"*.{kind}": value for kind, value in values.items()}))
            for values in ({"friction": 0.1, "delay": 0.004}, rich)
        )
        together = rigs.losses(bench, np.array([plain, other]), bench.segments, 0.001)
        apart = [rigs.losses(bench, v[None], bench.segments, 0.001)[0] for v in (plain, other)]
        assert together.tolist() == apart


@pytest.mark.slow
def test_a_users_own_motor_model_runs_and_is_fitted(pendulum, sim):
    def soft(command, position, velocity, parameters):
        stiffness = parameters["stiffness"] * command.kp
        return stiffness * (command.target - position) - command.kd * velocity

    motor = MotorModel("soft", soft, {"stiffness": MotorParameter(1.0, bounds=(0.1, 2))})
    columns = rigs.plain_log(rigs.pendulum(), seconds=1, kp=6)
    columns["j1.kp"][:] = 10
    robot, log = gapmeter.load_robot(pendulum, motor=motor), rigs.recording(columns)
    fit = gapmeter.fit(robot, log, free="*.stiffness", search=False, sim=sim)
    assert fit.parameters["actuator.j1.stiffness"].value == pytest.approx(0.6, rel=1e-3)


def test_centre_of_mass_and_inertia_equal_an_edited_file(pendulum, sim):
    edited = rigs.pendulum(rigs.inertial(1, -0.25, (0.05, 0.05, 0.02)))
    params = {"link.arm.com_z": -0.25, "link.arm.inertia_scale": 2, "link.arm.stretch_z": 2}
    log = rigs.recording(rigs.plain_log(edited))
    assert gapmeter.gap(pendulum, log, params=params, sim=sim).delta < rigs.rounding(sim, 1e-7)


@given(
    st.lists(st.floats(0.01, 20), min_size=4, max_size=4),
    st.lists(st.floats(-9, 9), min_size=3, max_size=3),
)
def test_no_parameters_give_an_impossible_inertia(tmp_path_factory, factors, shears):
    thin = rigs.pendulum(rigs.inertial(moments=(0.01, 0.02, 0.0299)))
    layout = gapmeter.load_robot(rigs.write(tmp_path_factory.mktemp("m"), "p.urdf", thin)).layout
    kinds = (
        "inertia_scale",
        "stretch_x",
        "stretch_y",
        "stretch_z",
        "shear_xy",
        "shear_xz",
        "shear_yz",
    )
    values = {f"link.arm.{kind}": v for kind, v in zip(kinds, factors + shears, strict=True)}
    lane = layout.unpack(layout.resolve(Parameters(values))[None])
    a, b, c = np.linalg.eigvalsh(lane_inertials(layout.mechanism, lane)[1].inertia)
    assert a > 0
    assert a + b >= c * (1 - 1e-12)


def test_an_impossible_inertia_is_repaired_only_on_request(tmp_path, sim):
    rigs.write(tmp_path, "bad.urdf", rigs.pendulum(rigs.inertial(moments=(0.01, 0.01, 0.1))))
    log = rigs.recording(rigs.plain_log(rigs.pendulum(rigs.inertial(moments=(0.04,) * 3))))
    for mend in ("repair_inertias = true", "inertia.arm = [0.04, 0.04, 0.04]"):
        robot = rigs.write(tmp_path, "robot.toml", f'model = "bad.urdf"\n[mend]\n{mend}')
        assert gapmeter.gap(robot, log, sim=sim).delta < rigs.rounding(sim, 1e-7)


def test_each_runs_conditions_set_its_own_parameters(tmp_path, pendulum):
    text = """
        model = "p.urdf"
        [conditions]
        load = "link.arm.mass"
        length = { parameter = "link.arm.com_z", scale = -1 }
    """
    robot, runs = rigs.write(tmp_path, "robot.toml", text), []
    for load, length in ((0.5, 0.1), (2.0, 0.3)):
        channels = rigs.recording(
            rigs.plain_log(rigs.pendulum(rigs.inertial(load, -length)))
        ).channels
        runs.append(gapmeter.Recording(f"{load}", channels, {"load": load, "length": length}))
    assert gapmeter.gap(robot, runs, params={"link.arm.mass": 9}).delta < 1e-7
    with pytest.raises(InputError, match="no number for its condition 'load'"):
        gapmeter.gap(robot, gapmeter.Recording("bare", runs[0].channels))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MotorModel("m", np.tanh, {"knee": 20.0}), "'knee' is a float.*MotorParameter"),
        (lambda: MotorModel("m", np.tanh, [MotorParameter(1.0)]), "Give a dict"),
        (lambda: MotorModel("m", {"knee": MotorParameter(1.0)}), "Pass a function"),
        (lambda: MotorParameter((2, 60)), "default"),
        (lambda: MotorParameter(20.0, 60), "bounds"),
        (lambda: MotorParameter(20.0, (60, 2)), "bounds"),
    ],
)
def test_a_malformed_motor_model_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_no_load_speed_with_no_torque_to_fall_from_is_refused(pendulum):
    log = rigs.recording(rigs.constant_log(1, position=0))
    with pytest.raises(InputError, match=r"actuator\.j1\.stall_torque"):
        gapmeter.gap(pendulum, log, params={"*.no_load_speed": 9})


def test_a_lead_takes_its_time_off_the_lag_behind_a_ramp(tmp_path, sim):
    """A damped servo trails a steady motion by kd / kp seconds, and a held target by half a row."""
    robot = rigs.write(tmp_path, "m.urdf", WHEEL)
    columns = rigs.constant_log(1, position=0, kp=20, kd=1)
    run = rigs.recording(columns | {"j1.target": columns["time"]})
    [replayed] = gapmeter.replay(robot, run, sim=sim, params={"actuator.*.target_lead": 0.03})
    lag = 1 - replayed.channels["j1.position"].values[-1]
    assert lag == pytest.approx(1 / 20 + 0.005 - 0.03, abs=1.5e-3)
