"""The gap in torque, on synthetic logs from closed forms and from plain MuJoCo."""

import mujoco
import numpy as np
import pytest

import gapmeter

import rigs

TIME = np.arange(4000) / 1000
RATE = 2 * np.pi * 0.7
TRUTH = {"joint.j1.armature": 0.02, "joint.j1.damping": 0.3, "joint.j1.friction": 0.2}


def swing(time=TIME, rate=RATE):
    """The pendulum along a sine, with the torque that `TRUTH` needs for it."""
    angle, speed = 0.3 + np.sin(rate * time), rate * np.cos(rate * time)
    effort = (rigs.INERTIA + 0.02) * -(rate**2) * np.sin(rate * time)
    effort += rigs.WEIGHT_TORQUE * np.sin(angle) + 0.3 * speed + 0.2 * np.sign(speed)
    return {"time": time, "j1.position": angle, "j1.effort": effort}


@pytest.fixture
def pendulum(tmp_path):
    return rigs.write(tmp_path, "pendulum.urdf", rigs.pendulum())


def test_the_true_values_leave_no_gap_and_the_stock_ones_leave_what_they_lack(pendulum):
    run = rigs.recording(swing())
    true, stock = (gapmeter.gap(pendulum, run, params=own) for own in (TRUTH, None))
    assert (true.signal, true.horizon, true.effort.unit) == ("torque", 0.1, "N·m")
    assert true.effort.rmse < 0.004
    assert true.delta < 0.001 < 0.05 < stock.delta
    speed, acceleration = RATE * np.cos(RATE * TIME), -(RATE**2) * np.sin(RATE * TIME)
    lacking = 0.02 * acceleration + 0.3 * speed + 0.2 * np.sign(speed)
    assert stock.effort.joints["j1"].rmse == pytest.approx(np.sqrt(np.mean(lacking**2)), rel=0.02)


def test_no_controller_or_limit_acts_on_a_measured_torque(pendulum):
    run = rigs.recording(swing())
    kinds = {"delay": 0.03, "torque_limit": 0.1, "strength": 0.5, "gravity_compensation": 1.0}
    params = TRUTH | {f"actuator.j1.{kind}": value for kind, value in kinds.items()}
    gap = gapmeter.gap(pendulum, run, params=params)
    assert gap.delta == gapmeter.gap(pendulum, run, params=TRUTH).delta


def test_a_models_gravcomp_does_not_add_to_a_measured_torque(pendulum, tmp_path):
    spec = mujoco.MjSpec.from_file(str(pendulum))
    spec.bodies[-1].gravcomp = 1
    model = rigs.write(tmp_path, "compensated.xml", spec.to_xml())
    params = TRUTH | {"joint.j1.friction": 0}
    log = swing()
    log["j1.effort"] -= 0.2 * np.sign(np.cos(RATE * TIME))
    assert gapmeter.gap(model, rigs.recording(log), params=params).delta < 0.002


def test_a_scale_a_bias_and_an_encoders_zero_act_alike_in_both_figures(pendulum):
    log = swing()
    log |= {"j1.effort": (log["j1.effort"] - 0.4) / 1.5, "j1.position": log["j1.position"] + 0.1}
    kinds = {"effort_scale": 1.5, "torque_bias": 0.4, "encoder_offset": 0.1}
    params = TRUTH | {f"actuator.j1.{kind}": value for kind, value in kinds.items()}
    gap = gapmeter.gap(pendulum, rigs.recording(log), params=params)
    assert gap.effort.rmse < 0.004
    assert gap.delta < 0.001


@pytest.mark.parametrize(
    ("hertz", "noise", "cutoff"), [(0.2, 0, 5), (1, 0, 20), (3, 0, 50), (1, 3e-4, 10)]
)
def test_the_cutoff_rises_with_the_motion_and_falls_with_the_noise(pendulum, hertz, noise, cutoff):
    log = swing(rate=2 * np.pi * hertz)
    log["j1.position"] += np.random.default_rng(0).normal(0, noise, len(TIME))
    assert gapmeter.gap(pendulum, rigs.recording(log)).effort.runs[0].cutoff == cutoff


def test_a_given_cutoff_leaves_its_share_of_white_noise(pendulum):
    log = swing(np.arange(20_000) / 1000)
    log["j1.effort"] += np.random.default_rng(0).normal(0, 0.5, 20_000)
    effort = gapmeter.gap(pendulum, rigs.recording(log), params=TRUTH, cutoff=40).effort
    # The filter passes a band of 0.9 times its cutoff, out of 500 Hz.
    assert effort.rmse == pytest.approx(0.5 * np.sqrt(0.9 * 40 / 500), rel=0.05)
    with pytest.raises(gapmeter.InputError, match="1000 rows a second, too few"):
        gapmeter.gap(pendulum, rigs.recording(log), cutoff=600)


@pytest.mark.parametrize("fault", ["hole", "jitter", "slow", "own clock", "epoch"])
def test_uneven_logs_give_the_same_torques(pendulum, fault):
    time = {
        "hole": TIME[(TIME < 1.5) | (TIME > 1.9)],
        "jitter": TIME[::4] + np.random.default_rng(0).uniform(0, 0.002, 1000),
        "slow": TIME[::33],
    }.get(fault, TIME)
    log = swing(time) | {"time": time + 1.7e9 * (fault == "epoch")}
    run = rigs.recording(log)
    if fault == "own clock":
        other = swing(TIME[::3] + 0.0004)
        run.channels["j1.effort"] = gapmeter.Channel(other["time"], other["j1.effort"])
    assert gapmeter.gap(pendulum, run, params=TRUTH).effort.rmse < 0.03


def test_the_uneven_steps_of_a_slow_log_do_not_pass_for_noise(pendulum):
    time = (np.arange(300) + np.random.default_rng(0).uniform(-0.2, 0.2, 300)) / 30
    gap = gapmeter.gap(pendulum, rigs.recording(swing(time)), params=TRUTH)
    assert gap.effort.runs[0].cutoff >= 5 and gap.effort.rmse < 0.05


def test_a_run_too_short_to_filter_is_refused(pendulum):
    with pytest.raises(gapmeter.InputError, match="long enough to filter at 5 Hz"):
        gapmeter.gap(pendulum, rigs.recording(swing(TIME[:300])), cutoff=5, signal="torque")


@pytest.mark.parametrize("signal", ["torque", "both"])
def test_a_log_with_no_torques_cannot_be_scored_on_them(pendulum, signal):
    with pytest.raises(gapmeter.InputError, match="holds no measured torque"):
        gapmeter.gap(pendulum, rigs.recording(rigs.plain_log(rigs.pendulum())), signal=signal)


def test_load_dependent_friction_is_the_laws(pendulum):
    """A gear of 80% efficiency: 1/9 of the difference between the motor's torque and the load."""
    angle, speed = 0.5 + 0.2 * TIME, 0.2
    load = rigs.WEIGHT_TORQUE * np.sin(angle)
    log = {"time": TIME, "j1.position": angle, "j1.effort": load / 0.8 + 0 * speed}
    gap = gapmeter.gap(pendulum, rigs.recording(log), params={"joint.j1.load_friction": 1 / 9})
    assert gap.effort.rmse < 1e-4
    assert gap.delta < 1e-4


def body(name, position, inside="", joint=""):
    return (
        f'<body name="{name}" pos="{position}"><joint name="{name}" axis="0 1 0" {joint}/>'
        f'<inertial pos="0.02 0 -0.1" mass="0.6" diaginertia=".004 .004 .001"/>{inside}</body>'
    )


STIFF = 'solref="0.0004 1" solimp="0.9999 0.9999 0.001"'
LINKAGES = {
    "mimic": (
        body("crank", "0 0 0", body("follower", "0 0 -0.2", joint='damping="0.05"')),
        f'<joint joint1="follower" joint2="crank" polycoef="0 -1.5 0 0 0" {STIFF}/>',
    ),
    "four-bar": (
        body("crank", "0 0 0", body("rod", "0 0 -0.2")) + body("rocker", "0.3 0 0.1"),
        f'<connect body1="rod" body2="rocker" anchor="0.3 0 0" {STIFF}/>',
    ),
    "spring": (body("crank", "0 0 0", joint='stiffness="2" springref="20"'), ""),
}


@pytest.mark.parametrize("name", LINKAGES)
def test_the_torque_of_a_linkage_with_one_encoder_is_mujocos(tmp_path, name):
    bodies, equalities = LINKAGES[name]
    text = (
        f'<mujoco><option timestep="0.0002"/><worldbody>{bodies}</worldbody>'
        f"<equality>{equalities}</equality></mujoco>"
    )
    model = mujoco.MjModel.from_xml_string(text)
    data, rows = mujoco.MjData(model), []
    for _ in range(12_500):
        data.qfrc_applied[0] = 5 * (0.4 * np.sin(4 * data.time) - data.qpos[0]) - data.qvel[0]
        rows.append([data.time, data.qpos[0], data.qfrc_applied[0]])
        mujoco.mj_step(model, data)
    log = dict(
        zip(["time", "crank.position", "crank.effort"], np.transpose(rows[::10]), strict=True)
    )
    gap = gapmeter.gap(rigs.write(tmp_path, "linkage.xml", text), rigs.recording(log), start=0.5)
    assert gap.effort.rmse < 0.01 * log["crank.effort"].std()
    assert gap.delta < 0.002


@pytest.mark.parametrize("share", [0.0, 0.4])
def test_a_mimic_joints_measured_torque_counts_on_its_leader(tmp_path, share):
    """The leader's own drive gives that `share`, and the follower's gives the rest."""
    bodies, equalities = LINKAGES["mimic"]
    text = (
        f'<mujoco><option timestep="0.0002"/><worldbody>{bodies}</worldbody>'
        f"<equality>{equalities}</equality></mujoco>"
    )
    model = mujoco.MjModel.from_xml_string(text)
    data, rows = mujoco.MjData(model), []
    for _ in range(12_500):
        whole = 5 * (0.4 * np.sin(4 * data.time) - data.qpos[0]) - data.qvel[0]
        data.qfrc_applied[:] = share * whole, (1 - share) * whole / -1.5
        rows.append([data.time, *data.qpos, *data.qfrc_applied])
        mujoco.mj_step(model, data)
    names = [f"{j}.{x}" for x in ("position", "effort") for j in ("crank", "follower")]
    log = dict(zip(["time", *names], np.transpose(rows[::10]), strict=True))
    robot = rigs.write(tmp_path, "linkage.xml", text)
    gap = gapmeter.gap(robot, rigs.recording(log), start=0.5)
    assert gap.effort.rmse < 0.02 * log["follower.effort"].std()
    assert gap.delta < 0.002
    assert any("follower mimics crank" in note and "added" in note for note in gap.notes)
