"""A stored network against the manual's formula, written out by hand around plain MuJoCo."""

import tomllib

import mujoco
import numpy as np
import pytest
import tomli_w
from export_rigs import own_replay, table

import gapmeter
from gapmeter import InputError
from gapmeter.simulators.parameters.file import read_parameters, write_parameters

import rigs

JOINTS, KP, KD, FRICTION = ("j1", "j2"), 10.0, 0.3, 0.05
_random = np.random.default_rng(0)
# Only the second joint has one.
NETWORK = {
    "limit": 0.3,
    "center": 0.1,
    "scales": [0.5, 3, 0.009, 2, 0.3, 1, 0.5, 1, 0.05, 0.05],
    "hidden": _random.normal(0, 1, (3, 11)).tolist(),
    "output": _random.normal(0, 0.3, (2, 14)).tolist(),
}


def stored(folder, network=NETWORK, joint="j2"):
    tables = {"parameters": {"joint.*.friction": FRICTION}, "learned_residual": {joint: network}}
    return rigs.write(folder, "params.toml", tomli_w.dumps({"timestep": rigs.STEP} | tables))


def by_hand(targets, start=0.4):
    """The positions and velocities before each of the targets, which last ten steps."""

    def s(x):
        return x / np.sqrt(1 + x**2)

    model = mujoco.MjModel.from_xml_string(rigs.two_links())
    model.opt.timestep, model.dof_frictionloss[:] = rigs.STEP, FRICTION
    model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2 * rigs.STEP
    data = mujoco.MjData(model)
    data.qpos[:] = start
    keep = np.exp(-rigs.STEP / np.array([0.02, 0.02, 0.15, 0.02, 0.02]))
    states, travel, averages = [], 0.0, None
    for target in np.repeat(targets, 10, axis=0):
        states.append([data.qpos.copy(), data.qvel.copy()])
        torques = KP * (target - data.qpos) - KD * data.qvel
        position, speed, torque = data.qpos[1], data.qvel[1], torques[1]
        travel = np.clip(travel + rigs.STEP * speed, -0.003, 0.003)
        now = np.array([speed, torque, torque, target[1], target[1] - position])
        averages = now if averages is None else keep * averages + (1 - keep) * now
        inputs = np.r_[position - NETWORK["center"], speed, travel, torque, now[4], now - averages]
        x = np.r_[1, s(inputs / NETWORK["scales"])]
        added = NETWORK["limit"] * s(NETWORK["output"] @ np.r_[x, s(NETWORK["hidden"] @ x)])
        data.qfrc_applied[:] = torques + np.array([0, added[0]])
        model.dof_frictionloss[1] = max(FRICTION + added[1], 0)
        mujoco.mj_step(model, data)
    return np.array(states)[::10].swapaxes(0, 1)


@pytest.fixture(scope="module")
def run():
    time = np.arange(61) / 100
    targets = 0.2 + 0.4 * np.sin(8 * time[:, None] + [0, 1])
    columns = {"time": time}
    for name, values in zip(("position", "velocity"), by_hand(targets), strict=True):
        columns |= {f"{joint}.{name}": values[:, index] for index, joint in enumerate(JOINTS)}
    for index, joint in enumerate(JOINTS):
        columns |= {f"{joint}.target": targets[:, index]}
        columns |= {f"{joint}.kp": 0 * time + KP, f"{joint}.kd": 0 * time + KD}
    return rigs.recording(columns)


def test_every_engine_runs_it(two_links, tmp_path, run, sim):
    assert gapmeter.gap(two_links, run, params=stored(tmp_path), sim=sim).delta < 2e-4


def test_the_log_shows_it(two_links, run):
    physical = gapmeter.Parameters({"joint.*.friction": FRICTION}, rigs.STEP)
    replayed = own_replay(two_links, physical.values, run, JOINTS)
    assert np.abs(replayed - table(run, JOINTS, "position")).max() > 5e-3


def test_apply_parameters_runs_it_afresh_after_a_reset(two_links, tmp_path, run):
    model = mujoco.MjModel.from_xml_path(str(two_links))
    data = mujoco.MjData(model)
    drive = gapmeter.apply_parameters(model, two_links, stored(tmp_path), data=data)
    for _ in range(2):
        data.qpos[:], data.qvel[:] = 0.4, 0
        drive.reset()
        for target in table(run, JOINTS, "target")[:-1].repeat(10, axis=0):
            drive.command(target, kp=KP, kd=KD)
            mujoco.mj_step(model, data)
        assert data.qpos == pytest.approx(table(run, JOINTS, "position")[-1], abs=1e-5)


def test_trials_run_it(two_links, tmp_path):
    policy = gapmeter.Policy(lambda senses: 0.3 + 0 * senses.position, kp=KP, kd=KD, rate=100)
    task = rigs.write(tmp_path, "task.toml", "min_duration = 0.3")
    params = stored(tmp_path)
    result = gapmeter.trials(two_links, policy, task=task, params=params, trials=1, keep=True)
    positions = table(result.cases[0].trials[0].recording, JOINTS, "position")
    expected = by_hand(np.full((len(positions), 2), 0.3), positions[0])[0]
    assert positions == pytest.approx(expected, abs=1e-5)


def test_an_export_says_that_it_cannot_carry_it(two_links, tmp_path):
    out = tmp_path / "out.xml"
    export = gapmeter.export(two_links, params=stored(tmp_path), to="mjcf", out=out, kp=KP, kd=KD)
    assert [(item.what, item.on) for item in export.dropped] == [("the learned residual", ("j2",))]
    assert "learned residual" in out.read_text()


def test_a_file_keeps_every_number_and_is_marked_for_older_releases(tmp_path):
    write_parameters(read_parameters(stored(tmp_path)), tmp_path / "again.toml")
    again = tomllib.loads((tmp_path / "again.toml").read_text())
    assert again["learned_residual"] == {"j2": NETWORK}
    assert again["format_version"] == 3


@pytest.mark.parametrize(
    ("damage", "place"),
    [
        ({"limit": -1}, "limit"),
        ({"center": "x"}, "center"),
        ({"scales": [0.0] * 10}, "scales"),
        ({"hidden": NETWORK["hidden"][1:]}, "output"),
        ({"hidden": [[float("nan")] * 11] * 3}, "hidden"),
        ({"output": NETWORK["output"][:1]}, "output"),
        ({"outptu": 1}, "outptu"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, place):
    with pytest.raises(InputError, match=rf"params.toml, learned_residual.j2.{place}"):
        read_parameters(stored(tmp_path, NETWORK | damage))


def test_another_robot_is_refused(two_links, tmp_path, run):
    with pytest.raises(InputError, match="learned residual for joint 'knee'"):
        gapmeter.gap(two_links, run, params=stored(tmp_path, joint="knee"))
