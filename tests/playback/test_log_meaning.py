"""Commands that do not mean what their numbers say, on logs from plain MuJoCo."""

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

ARM = rigs.two_links()
EXACT = 0.005


def robot_with(folder, log):
    rigs.write(folder, "arm.urdf", ARM)
    return rigs.write(folder, "robot.toml", f'model = "arm.urdf"\n[log]\n{log}')


@pytest.mark.parametrize(("line", "joints"), [("true", ["j1", "j2"]), ('["*2"]', ["j2"])])
def test_relative_targets_count_from_the_position_in_their_row(tmp_path, line, joints):
    log = rigs.plain_log(ARM)
    for joint in joints:
        log[f"{joint}.target"] -= log[f"{joint}.position"]
    for quantity in ("position", "velocity", "target"):
        log[f"j2.{quantity}"] *= -1
    log["j2.position"] += 0.7
    robot = robot_with(tmp_path, f"relative_targets = {line}\nsigns.j2 = -1\noffsets.j2 = 0.7")
    assert gapmeter.gap(robot, rigs.write_csv(tmp_path, "run.csv", log)).delta < EXACT


def test_a_relative_target_on_its_own_clock_counts_from_the_last_reading(tmp_path):
    log = 'relative_targets = true\nchannels."j1.target" = { column = "u", time = "sent" }'
    path = rigs.write(tmp_path, "run.csv", "time,j1.position,sent,u\n0,1,0.05,5\n0.1,2,0.15,6\n")
    (run,) = gapmeter.load_runs(path, robot=robot_with(tmp_path, log))
    assert run.channels["j1.target"].values == pytest.approx(np.array([6, 8]))


def test_a_relative_target_needs_its_position(tmp_path):
    path = rigs.write(tmp_path, "run.csv", "time,j1.position,j2.target\n0,1,5\n0.1,2,6\n")
    with pytest.raises(InputError, match="targets of j2 are relative, but its position"):
        gapmeter.load_runs(path, robot=robot_with(tmp_path, "relative_targets = true"))


WHEEL = rigs.pendulum(rigs.inertial(z=-0.01))
TIME = np.arange(601) / 100
POSITION_STOP, VELOCITY_STOP = 2.146e9, 16000


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def driven(law, start=0.0):
    """The wheel's positions under a torque law of row, position and velocity."""
    model = mujoco.MjModel.from_xml_string(WHEEL)
    model.opt.timestep = rigs.STEP
    data = mujoco.MjData(model)
    data.qpos[0], states = start, []
    for row in range(len(TIME)):
        states.append((data.qpos[0], data.qvel[0]))
        for _ in range(10):
            data.qfrc_applied[0] = law(row, data.qpos[0], data.qvel[0])
            mujoco.mj_step(model, data)
    return dict(zip(("position", "velocity"), np.transpose(states), strict=True))


def wheel_gap(folder, channels, **options):
    columns = {f"j1.{name}": np.broadcast_to(v, TIME.shape) for name, v in channels.items()}
    run = rigs.recording({"time": TIME} | columns)
    return gapmeter.gap(rigs.write(folder, "wheel.urdf", WHEEL), run, **options)


@pytest.mark.parametrize(
    ("idle", "gains"),
    [(-5e30, "zeroed"), (POSITION_STOP, "zeroed"), (POSITION_STOP, "kept"), (POSITION_STOP, None)],
)
def test_a_target_that_is_switched_off_never_reaches_the_motor(tmp_path, idle, gains):
    is_on = TIME % 2 >= 0.5
    target, push = 0.5 * np.sin(3 * TIME), 0.05 * np.cos(5 * TIME)
    log = driven(lambda i, q, v: is_on[i] * (2 * (target[i] - q) - 0.2 * v) + push[i])
    log |= {"target": np.where(is_on, target, idle), "feedforward": push}
    log["target_velocity"] = np.where(is_on, 0, VELOCITY_STOP)
    given = {"kp": 2.0, "kd": 0.2}
    if gains:
        log |= {name: value * (is_on | (gains == "kept")) for name, value in given.items()}
        given = {}
    assert wheel_gap(tmp_path, log, **given).delta < EXACT
    late = rigs.write(tmp_path, "late.toml", '"actuator.*.delay" = 0.00037')
    assert wheel_gap(tmp_path, log, params=late, **given).delta < EXACT


@pytest.mark.slow
@pytest.mark.parametrize(("idle", "gain"), [(POSITION_STOP, 2), (999, 0)])
@pytest.mark.parametrize("factor", [1, 180 / np.pi])
def test_a_draft_takes_no_unit_from_targets_that_are_off(tmp_path, idle, gain, factor):
    is_on, target = TIME % 2 >= 0.5, 2 * np.sin(3 * TIME)
    log = driven(lambda i, q, v: is_on[i] * 2 * (target[i] - q) - 0.2 * v)
    log = {"position": factor * log["position"], "target": np.where(is_on, factor * target, idle)}
    log |= {"kp": np.where(is_on, 2, gain), "kd": np.full(len(TIME), 0.2)}
    path = rigs.write_csv(
        tmp_path, "a.csv", {"time": TIME} | {f"j1.{n}": v for n, v in log.items()}
    )
    draft = gapmeter.init(rigs.write(tmp_path, "wheel.urdf", WHEEL), path, out=tmp_path / "r.toml")
    assert gapmeter.gap(draft.file, path).delta < 0.02


def test_torque_control_with_stop_values_needs_no_gains(tmp_path):
    push = 0.05 * np.cos(5 * TIME)
    log = driven(lambda i, q, v: push[i])
    log |= {"target": POSITION_STOP, "target_velocity": VELOCITY_STOP, "feedforward": push}
    assert wheel_gap(tmp_path, log).delta < EXACT


def steps(seed, size):
    return np.append(0, np.random.default_rng(seed).uniform(-size, size, 6))[
        (TIME + 0.7).astype(int)
    ]


TARGETS = {
    "a turn away": 2 * np.pi + np.sin(2 * TIME),
    "wrapped ramp": wrapped(4 * TIME),
    "ramp": 4 * TIME,
    "one turn from rest": 2 * np.pi * (TIME > 1),
    "far from the start": np.full(len(TIME), 20.0),
    "step at the end": 10.0 * (TIME > 5.8),
    **{f"steps within a turn {seed}": steps(seed, np.pi) for seed in range(3)},
    **{f"steps of many turns {seed}": steps(seed, 15) for seed in range(3)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("error", [wrapped, float], ids=["shortest way", "counts turns"])
@pytest.mark.parametrize("encoder", [wrapped, np.array], ids=["wraps", "counts"])
def test_a_continuous_joint_goes_round_as_its_servo_did(tmp_path, name, error, encoder):
    target = TARGETS[name]
    log = driven(lambda i, q, v: error(target[i] - q) - 0.2 * v)
    log |= {"position": encoder(log["position"]), "target": target, "kp": 1, "kd": 0.2}
    assert wheel_gap(tmp_path, log, allow=["all"]).delta < 0.05
