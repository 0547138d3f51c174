"""Following joints and frames, against closed forms and synthetic logs of plain MuJoCo."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import gapmeter
from gapmeter import InputError
from gapmeter.features.gap.report import report

from rigs import (
    INERTIA,
    WEIGHT_TORQUE,
    inertial,
    joint,
    plain_log,
    recording,
    two_links,
    with_tool,
    write,
)

ENGINES = ("mujoco", "compiled", "pybullet", "dart", "physx")
# A pendulum on a cart, whose own friction, range and servo would each keep it from its path.
CART = (
    '<mujoco><option timestep="0.001"/><worldbody><body name="cart"><joint name="x" type="slide" '
    'axis="1 0 0" range="-0.09 0.09" frictionloss="50" damping="90"/><inertial pos="0 0 0" '
    'mass="0.1" diaginertia="1e-3 1e-3 1e-3"/><body name="arm"><joint name="swing" axis="0 1 0"/>'
    '<inertial pos="0 0 -0.2" mass="1" diaginertia="0.01 0.01 0.01"/></body></body></worldbody>'
    '<actuator><position joint="x" kp="9" forcerange="-1 1" timeconst="0.1" '
    'ctrlrange="0.01 0.02"/></actuator></mujoco>'
)


def robot(folder, text, model=None):
    name = write(folder, "model.xml" if model == CART else "model.urdf", model or two_links()).name
    return write(folder, "robot.toml", f'model = "{name}"\n{text}')


def cart_log(rate=100):
    def slope(time, state):
        push = -0.1 * 3**2 * np.sin(3 * time)
        return state[1], (
            0.2 * push * np.cos(state[0]) - WEIGHT_TORQUE * np.sin(state[0])
        ) / INERTIA

    time = np.arange(2 * rate + 1) / rate
    angle, speed = solve_ivp(slope, (0, 2), (0, 0), t_eval=time, rtol=1e-10, atol=1e-12).y
    swing = {"swing.position": angle, "swing.velocity": speed}
    return {"time": time, "x.position": 0.1 * np.sin(3 * time)} | swing


@pytest.mark.parametrize("sim", ENGINES)
def test_a_pendulum_feels_the_cart_that_follows_the_log(tmp_path, sim):
    toml, log = robot(tmp_path, 'follow = "x"', CART), cart_log()
    gap = gapmeter.gap(toml, [recording(log)], sim=sim)
    assert np.ptp(log["swing.position"]) > 0.2
    assert (list(gap.joints), gap.timestep) == (["swing"], 0.001)
    assert gap.delta < 1e-3
    assert not any("limit" in note for note in gap.notes)
    (run,) = gapmeter.replay(toml, [recording(log)], sim=sim)
    assert run.channels["x.position"].values == pytest.approx(log["x.position"], abs=3e-4)


def test_noise_does_not_shake_the_rest(tmp_path):
    log = cart_log(500)
    log["x.position"] = log["x.position"] + np.random.default_rng(0).normal(0, 2e-4, 1001)
    (run,) = gapmeter.replay(robot(tmp_path, 'follow = "x"', CART), [recording(log)])
    # Differences of the raw rows would give about 0.6 rad/s.
    assert np.std(run.channels["swing.velocity"].values - log["swing.velocity"]) < 0.05


def test_any_motor_model_and_any_parameters(tmp_path):
    text = 'follow = "x"\nmotor = "voltage"\n[parameters]\n"actuator.x.delay" = 0.1\n'
    for name in ("torque_constant", "resistance", "duty_gain", "supply_voltage", "x.strength"):
        text += f'"actuator.{"" if "." in name else "*."}{name}" = 0.5\n'
    assert gapmeter.gap(robot(tmp_path, text, CART), [recording(cart_log())]).delta < 1e-3


@pytest.fixture(scope="module")
def arm_log():
    return plain_log(
        two_links(), time=np.arange(1001) / 500, top=2, damping=[0.2, 0.9], frictionloss=[0.1, 0.3]
    )


@pytest.mark.parametrize("sim", ENGINES)
def test_a_joint_with_a_wrong_model_and_no_gains_does_no_harm(tmp_path, arm_log, sim):
    log = {name: own for name, own in arm_log.items() if name not in ("j2.kp", "j2.kd")}
    log["j2.effort"] = 5 * np.sin(log["time"])
    params = {"joint.j1.damping": 0.2, "joint.j1.friction": 0.1}
    gap = gapmeter.gap(robot(tmp_path, 'follow = "j2"'), [recording(log)], params=params, sim=sim)
    assert (gap.signal, gap.findings) == ("position", ())
    assert gap.delta < 1e-3


@pytest.mark.slow
def test_a_fit_finds_the_others_and_reports_the_frame(tmp_path, arm_log):
    toml, runs = robot(tmp_path, 'follow = "j2"'), [recording(arm_log)]
    fit = gapmeter.fit(toml, runs, frames="forearm", model_choice=False, workers=1)
    assert not any("j2" in name for name in fit.params.values)
    assert fit.parameters["joint.j1.damping"].value == pytest.approx(0.2, rel=0.05)
    assert fit.parameters["joint.j1.friction"].value == pytest.approx(0.1, rel=0.05)
    before, after = (gap.frames["forearm"] for gap in (fit.train.before, fit.train.after))
    assert after.rmse < 0.2 < 5 < before.rmse
    assert gapmeter.fit(toml, runs, model_choice=False, workers=1).params == fit.params


def torque_log(elbow):
    """The shoulder's torque in closed form, for `two_links` with the elbow moving by that much."""
    time = np.arange(1501) / 500
    (q1, q2), (v1, v2), (a1, a2) = (
        [size * w**n * np.sin(w * time + n * np.pi / 2) for size, w in ((0.5, 3), (elbow, 5))]
        for n in range(3)
    )
    fore, cross = 0.01 + 0.5 * 0.15**2, 0.5 * 0.4 * 0.15
    torque = (INERTIA + fore + 0.5 * 0.4**2 + 2 * cross * np.cos(q2)) * a1
    torque += (fore + cross * np.cos(q2)) * a2 - cross * np.sin(q2) * (2 * v1 + v2) * v2
    torque += (WEIGHT_TORQUE + 0.5 * 9.81 * 0.4) * np.sin(q1) + 0.5 * 9.81 * 0.15 * np.sin(q1 + q2)
    return {
        "time": time,
        "j1.position": q1,
        "j1.velocity": v1,
        "j1.effort": torque,
        "j2.position": q2,
    }


@pytest.mark.parametrize(
    ("case", "words"),
    [("no effort", "no measured torque"), ("zeros", "no measured torque"), ("absent", "held")],
)
def test_a_joint_that_no_torque_drives_does_not_swing(tmp_path, case, words):
    log = torque_log(0.0 if case == "absent" else 0.8)
    if case == "zeros":
        log["j2.effort"] = 0 * log["time"]
    if case == "absent":
        del log["j2.position"]
    gap = gapmeter.gap(robot(tmp_path, ""), [recording(log)])
    assert (gap.signal, list(gap.joints)) == ("torque", ["j1"])
    assert gap.delta < 5e-4
    assert any(words in note and note.endswith("j2") for note in gap.notes)


def test_joints_under_one_motor_follow_together(tmp_path, arm_log):
    table = '[[transmission]]\njoints = ["j1", "j2"]\nratios = [[1, 1], [1, -1]]\ncontrol = "motor"'
    with pytest.raises(InputError, match="j2, which follows the log, and j1"):
        gapmeter.gap(robot(tmp_path, f'follow = "j2"\n{table}'), [recording(arm_log)])
    with pytest.raises(InputError, match="every joint to score"):
        gapmeter.gap(robot(tmp_path, 'follow = "*"'), [recording(arm_log)])


@pytest.mark.parametrize("sim", ["mujoco", "pybullet", "dart", "physx"])
def test_a_light_coupled_wrist_follows(tmp_path, sim):
    hand = f'<link name="hand">{inertial(1e-3, 0, (1e-7,) * 3)}</link>' + joint(
        "j3", "forearm", "hand"
    )
    table = (
        '[[transmission]]\njoints = ["j2", "j3"]\nratios = [[45, 0], [32, 32]]\ncontrol = "motor"'
    )
    toml = robot(
        tmp_path, f'follow = "j[23]"\n{table}', two_links().replace("</robot>", f"{hand}</robot>")
    )
    log = torque_log(0.8)
    log = {name: own[:300] for name, own in (log | {"j3.position": 1 - log["j2.position"]}).items()}
    (run,) = gapmeter.replay(toml, [recording(log)], sim=sim)
    for name in ("j1.position", "j2.position", "j3.position"):
        assert run.channels[name].values == pytest.approx(log[name], abs=1e-2)


@pytest.mark.parametrize("window", [None, 1.0])
def test_a_frames_error_is_the_chord_of_the_joints(tmp_path, window):
    """The replay hangs still at the start of each second, while the log moves."""
    time = np.arange(5001) / 1000
    angle = 0.5 * np.sin(np.pi * time) ** 2
    log = {"time": time, "j1.position": angle, "j1.velocity": np.pi / 2 * np.sin(2 * np.pi * time)}
    toml = robot(tmp_path, "", with_tool())
    gap = gapmeter.gap(toml, [recording(log)], frames="tool", window=window)
    tool, angle = gap.frames["tool"], angle[1 if window else 0 :]
    chord = 2 * 400 * np.sin(angle / 2)
    assert (tool.unit, tool.rotation_unit) == ("mm", "rad")
    assert (tool.delta, tool.rotation_delta) == pytest.approx((chord.max(), 0.5))
    assert tool.rmse == pytest.approx(np.sqrt(np.mean(chord**2)))
    assert tool.rotation_rmse == pytest.approx(np.sqrt(np.mean(angle**2)))
    (table,) = (b for b in report(gap).blocks if getattr(b, "title", "") == "Error by frame")
    assert (table.header[1], table.rows[0][:2]) == ("Δ, mm", ("tool", "198"))


@pytest.mark.parametrize(("name", "words"), [("forarm", "forearm"), ("base", "no joint")])
def test_bad_frames(tmp_path, arm_log, name, words):
    with pytest.raises(InputError, match=words):
        gapmeter.gap(robot(tmp_path, ""), [recording(arm_log)], frames=name)
