"""Closed-loop trials, against closed forms and a plain MuJoCo loop."""

import csv
import json
import os
import threading

import mujoco
import numpy as np
import pytest
from scipy import stats

import gapmeter
from gapmeter import InputError, Policy

import rigs

CONTACT_ENGINES = ["mujoco", "pybullet", "dart", "physx"]
# A 2 kg box with a light wheel inside, whose IMU is off centre and turned by 90° about z.
SLED = """<mujoco><option timestep="0.002"/><worldbody><body name="box" pos="0 0 1"><freejoint/>
<geom type="box" size="0.2 0.2 0.05" mass="2"/><site name="imu" pos="0.1 0 0" euler="0 0 90"/>
<body name="wheel"><joint name="j1" axis="0 0 1"/>
<inertial pos="0 0 0" mass="0.001" diaginertia="0.001 0.001 0.001"/>
</body></body></worldbody></mujoco>"""


def rule(kind, channel, **keys):
    lines = [f'kind = "{kind}"', f'channel = "{channel}"', *(f"{k} = {v}" for k, v in keys.items())]
    return "\n".join(["[[rule]]", *lines, ""])


@pytest.fixture
def task(tmp_path):
    return lambda text="min_duration = 1": rigs.write(tmp_path, "task.toml", text)


@pytest.fixture
def sled(tmp_path):
    return rigs.write(tmp_path, "sled.xml", SLED)


def hold(angle=0.0, **options):
    return Policy(lambda senses: angle + 0 * senses.position, **{"kp": 10, "kd": 0.5} | options)


def limp():
    return hold(action="feedforward", kp=0, kd=0)


def kept(*arguments, **options):
    result = gapmeter.trials(*arguments, **{"trials": 1, "keep": True} | options)
    return [trial.recording for trial in result.cases[0].trials]


def values(run, name):
    return run.channels[name].values


def spy(seen):
    def act(senses):
        seen.append(senses)
        return 0 * senses.position

    return Policy(act, action="feedforward", imu="imu")


@pytest.mark.slow
@pytest.mark.parametrize("latency", [0, 0.014, 0.04])
def test_the_loop_matches_a_plain_one_with_a_queue_of_targets(pendulum, task, sim, latency):
    def law(time, position, velocity):
        return 0.4 * np.sin(6 * time) - 0.3 * position - 0.02 * velocity

    model = mujoco.MjSpec.from_string(rigs.pendulum()).compile()
    model.opt.timestep, data = 0.002, mujoco.MjData(model)
    queue, expected = [0.0] * round(latency / 0.002), []
    for step in range(501):
        if step % 10 == 0:
            expected.append(data.qpos[0])
            target = law(step * 0.002, data.qpos[0], data.qvel[0])
        queue.append(target)
        data.qfrc_applied[:] = 10 * (queue.pop(0) - data.qpos) - 0.3 * data.qvel
        mujoco.mj_step(model, data)
    policy = Policy(lambda s: law(s.time, s.position, s.velocity), kp=10, kd=0.3)
    options = {"task": task(), "sim": sim, "conditions": {"latency": latency}, "timestep": 0.002}
    [run] = kept(pendulum, policy, **options)
    assert values(run, "j1.position") == pytest.approx(expected, abs=1e-6)
    assert run.simulated and run.outcome
    params = {"*.delay": latency}
    assert gapmeter.gap(pendulum, run, params=params, timestep=0.002, allow="all").rmse < 0.02


@pytest.mark.slow
def test_success_follows_the_static_balance_for_each_drawn_mass(pendulum, task):
    """kp (1 − q) = m g l sin q passes q = 0.8 at this mass."""
    critical = 10 * 0.2 / (rigs.WEIGHT_TORQUE * np.sin(0.8))
    file = task(rule("finally", "j1.position", above=0.8))
    conditions = {"link.arm.mass": (0.5, 2.5)}
    result = gapmeter.trials(
        pendulum, hold(1, kd=1), task=file, trials=60, conditions=conditions, seconds=3
    )
    [case] = result.cases
    assert [t.success for t in case.trials] == [
        t.conditions["link.arm.mass"] < critical for t in case.trials
    ]
    expected = stats.binomtest(case.count, 60).proportion_ci(method="wilson")
    assert (case.low, case.high) == pytest.approx(expected)
    assert 15 < case.count < 45


@pytest.mark.slow
@pytest.mark.parametrize("sim", CONTACT_ENGINES)
def test_a_slope_and_a_push_move_a_sled_as_newton_says(sled, task, sim):
    conditions = {"slope": 0.5, "contact.friction": 0.2}
    [run] = kept(sled, limp(), task=task(), sim=sim, conditions=conditions)
    slide = 9.81 * (np.sin(0.5) - 0.2 * np.cos(0.5))
    assert values(run, "base.vx")[-1] == pytest.approx(-slide, rel=0.03)
    conditions = {"push": 0.7, "push_interval": 0.4, "start.height": 50}
    runs = kept(sled, limp(), task=task(), sim=sim, conditions=conditions, trials=2)
    speed = np.hypot(values(runs[0], "base.vx"), values(runs[0], "base.vy"))
    assert speed[[20, 25, 40]] == pytest.approx([0, 0.7, 0.7], abs=1e-6)
    assert values(runs[0], "base.vx")[30] != pytest.approx(values(runs[1], "base.vx")[30])


def test_a_payload_sinks_a_sprung_sled_by_its_weight(sled, task):
    spring = {"contact.stiffness": 2e4, "contact.damping": 200}
    heights = [
        values(kept(sled, limp(), task=task(), conditions=spring | {"payload": load})[0], "base.z")
        for load in (0, 6)
    ]
    assert heights[0][0] == pytest.approx(0.05)
    assert heights[0][-1] - heights[1][-1] == pytest.approx(6 * 9.81 / 8e4, rel=0.03)


def test_senses_are_those_of_mujocos_own_sensors(sled, task):
    seen = []
    conditions = {"start.velocity": 2, "start.height": 50, "start.yaw": 1, "command.left": 0.3}
    [run] = kept(sled, spy(seen), task=task(), conditions=conditions)
    sensors = '<sensor><velocimeter site="imu"/><gyro site="imu"/></sensor></mujoco>'
    model = mujoco.MjModel.from_xml_string(SLED.replace("</mujoco>", sensors))
    data, senses = mujoco.MjData(model), seen[30]
    data.qpos[:7] = [values(run, f"base.{n}")[30] for n in ["x", "y", "z", "qw", "qx", "qy", "qz"]]
    data.qvel[:6] = [values(run, f"base.{n}")[30] for n in ["vx", "vy", "vz", "wx", "wy", "wz"]]
    mujoco.mj_forward(model, data)
    assert np.r_[senses.linear_velocity[0], senses.angular_velocity[0]] == pytest.approx(
        data.sensordata
    )
    assert senses.gravity[0] == pytest.approx(-data.site_xmat[0, 6:])
    assert (senses.time, senses.command[0].tolist()) == (0.6, [0, 0.3, 0])


@pytest.mark.slow
def test_noise_is_uniform_and_the_same_under_other_conditions(sled, task):
    def noise(**more):
        seen = []
        conditions = {"noise.position": 0.1, "noise.scale": 2, "start.height": 500} | more
        gapmeter.trials(sled, spy(seen), task=task(), trials=4, conditions=conditions, seconds=5)
        return np.array([senses.position[:, 0] for senses in seen])

    alone = noise()
    assert stats.kstest(alone.ravel(), stats.uniform(-0.2, 0.4).cdf).pvalue > 0.01
    assert noise(latency=(0, 0.1), payload=(0, 1)) == pytest.approx(alone, abs=1e-9)


@pytest.mark.slow
def test_draws_have_the_stated_distributions(two_links, task):
    conditions = {
        "link.*arm.mass": {"low": 0.5, "high": 1.5, "as": "factor", "each": True},
        "joint.*.damping": {"mean": 0.05, "std": 0.1},
    }
    options = {"task": task("min_duration = 0.02"), "trials": 300}
    sampler = lambda random: {"latency": random.choice([0.01, 0.02])}  # noqa: E731
    trials = (
        gapmeter.trials(two_links, hold(), conditions=[conditions, sampler], **options)
        .cases[0]
        .trials
    )
    drawn = {name: [trial.conditions[name] for trial in trials] for name in trials[0].conditions}
    assert stats.kstest(drawn["link.arm.mass"], stats.uniform(0.5, 1).cdf).pvalue > 0.01
    assert abs(np.corrcoef(drawn["link.arm.mass"], drawn["link.forearm.mass"])[0, 1]) < 0.2
    physical = stats.truncnorm(-0.5, np.inf, 0.05, 0.1)
    assert stats.kstest(drawn["joint.*.damping"], physical.cdf).pvalue > 0.01
    assert set(drawn["latency"]) == {0.01, 0.02}


@pytest.mark.slow
def test_a_swept_factor_acts_on_top_of_the_stated_value(pendulum, task):
    file = task(rule("mean", "j1.position", above=0, after=2.5) + "[conditions]\nlink.arm.mass = 2")
    swept = gapmeter.trials(
        pendulum, hold(1), task=file, sweep="link.arm.mass*=1.5", seconds=3, trials=1
    )
    stated = gapmeter.trials(
        pendulum, hold(1), task=file, conditions="link.arm.mass=3", seconds=3, trials=1
    )
    assert swept.cases[0].measures == stated.cases[0].measures


@pytest.mark.slow
@pytest.mark.parametrize("sim", CONTACT_ENGINES)
def test_a_trial_is_the_same_whatever_runs_and_stops_beside_it(sled, task, sim):
    file = task("min_duration = 2.5\n" + rule("always", "base.x", above=-0.1))
    conditions = {"slope": (0.0, 0.6), "contact.friction": 0.3, "start.velocity": 0.1}
    options = {"task": file, "sim": sim, "conditions": conditions}
    together = kept(sled, limp(), trials=5, **options)
    assert {run.outcome for run in together} == {True, False}
    assert all(run.channels["base.x"].time[-1] < 2.5 for run in together if not run.outcome)
    for alone, beside in zip(kept(sled, limp(), trials=2, **options), together, strict=False):
        assert values(alone, "base.x").tolist() == values(beside, "base.x").tolist()


@pytest.mark.slow
def test_workers_change_nothing(pendulum, task, monkeypatch):
    monkeypatch.setattr("gapmeter.rollout.runner._MIN_SECONDS_FOR_WORKERS", 0)
    options = {"task": task(rule("mean", "j1.position", above=0.8)), "trials": 60, "seconds": 1}
    options["conditions"] = "link.arm.mass=0.5:2"
    one, two = (gapmeter.trials(pendulum, hold(1), workers=n, **options) for n in (1, 2))
    assert one == two
    assert gapmeter.trials(pendulum, hold(1), seed=1, **options).cases != one.cases


def test_a_blow_up_or_a_nan_fails_that_trial_alone(pendulum, task, sim):
    def act(senses):
        return np.choose(senses.trial, [0, np.nan, 1e7 * (senses.time > 0.5)])[:, None]

    policy = Policy(act, action="feedforward")
    trials = gapmeter.trials(pendulum, policy, task=task(), trials=3, sim=sim).cases[0].trials
    failures = [trial.failure for trial in trials]
    assert failures == [None, "the policy gave no finite action at 0 s", "diverged at 0.52 s"]


def test_body_signals_and_means_have_their_closed_forms(sled, task):
    """Thrown level at 2 m/s and spinning about z, it keeps its velocity in the world."""
    time = np.linspace(0, 1, 201) ** 1.5
    columns = {"time": time, "j1.position": 0 * time, "j1.feedforward": 0 * time}
    columns |= {"base.x": 2 * time, "base.y": 0 * time, "base.z": 20 - 4.905 * time**2}
    columns |= {"base.qw": np.cos(time / 2), "base.qz": np.sin(time / 2)}
    columns |= {"base.qx": 0 * time, "base.qy": 0 * time}
    means = {"forward": 2 * np.sin(1), "left": 2 * (np.cos(1) - 1), "heading": 0.5, "tilt": 0}

    def succeeds(shift):
        bounds = {
            n: {"above": m + shift - 0.01, "below": m + shift + 0.01} for n, m in means.items()
        }
        file = task("".join(rule("mean", f"base.{n}", **own) for n, own in bounds.items()))
        return gapmeter.gap(
            sled, rigs.recording(columns), task=file, allow="all"
        ).success.real.count

    assert (succeeds(0), succeeds(0.03)) == (1, 0)


def test_the_command_writes_outcomes_runs_and_a_page(pendulum, task, tmp_path, command):
    source = "Policy(lambda s: 1 + 0 * s.position, name='=<b>x</b>', kp=10, kd=1)"
    rigs.write(tmp_path, "mine.py", f"from gapmeter import Policy\nlift = {source}")
    file = task("min_duration = 2\n" + rule("finally", "j1.position", above=0.8))
    options = "--sweep link.arm.mass=2,1 --set start.position=0.1 --trials 3 --out out --keep"
    done = command(
        "trials",
        pendulum,
        "mine.py:lift",
        "--task",
        file,
        *options.split(),
        "--json",
        "--report",
        "r.html",
    )
    cases = json.loads(done.stdout)["cases"]
    assert [(case["value"], case["count"]) for case in cases] == [(1, 3), (2, 0)]
    with (tmp_path / "out/outcomes.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [row["success"] for row in rows] == list("111000")
    assert rows[0]["policy"].startswith("'=<b>")
    assert "<b>x" not in (tmp_path / "r.html").read_text()
    assert len(gapmeter.load_runs(tmp_path / "out")) == 6
    for outcomes in (tmp_path / "out", sorted((tmp_path / "out").glob("*.h5"))):
        assert [rate.rate for rate in gapmeter.success(outcomes).rates] == [1, 0]


@pytest.mark.slow
def test_a_worker_that_dies_gets_one_message(pendulum, task, monkeypatch):
    monkeypatch.setattr("gapmeter.rollout.runner._MIN_SECONDS_FOR_WORKERS", 0)
    parent = os.getpid()
    policy = Policy(lambda senses: senses.position if os.getpid() == parent else os._exit(1), kp=1)
    with pytest.raises(InputError, match="a worker process died"):
        gapmeter.trials(pendulum, policy, task=task("min_duration = 0.1"), trials=60, workers=2)


def test_a_policy_file_imports_its_neighbours_in_every_worker(pendulum, task, tmp_path, command):
    rigs.write(tmp_path, "code/gait.py", "def act(senses):\n    return 0 * senses.position")
    source = "from gait import act\nfrom gapmeter import Policy\nhold = Policy(act, kp=10, kd=1)"
    rigs.write(tmp_path, "code/mine.py", source)
    options = ["--task", task("min_duration = 0.1"), "--sweep", "latency=0,0.01", "--workers", 2]
    done = command("trials", pendulum, "code/mine.py:hold", *options, "--trials", 60, "--json")
    assert [case["count"] for case in json.loads(done.stdout)["cases"]] == [60, 60]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditions": "latncy=0.1"}, "Did you mean 'latency'"),
        ({"conditions": "latency=20"}, "outside 0 to 2 s"),
        ({"conditions": "latency=20ms"}, "is not a number"),
        ({"conditions": "latency=0,02"}, "decimals with a point"),
        ({"sweep": "latency=0,01,0,02"}, "decimal comma"),
        ({"conditions": {"latency": {"mean": 20, "std": 5}}}, "outside 0 to 2 s"),
        ({"conditions": "actuator.*.delay+=20"}, "outside 0 to 2 s"),
        ({"conditions": ["latency=0.02", "latency*=2"]}, "Give the value itself"),
        ({"conditions": lambda random: 0.1}, "dict of numbers"),
        ({"policy": hold(kp={"j1": 10})}, "kp does not fit"),
        ({"policy": "policy.pt"}, "describes the network"),
        ({"conditions": "payload=1"}, "needs a free base"),
        ({"conditions": "link.arm.mass=-1"}, "outside"),
        ({"conditions": {"latency": (0.2, 0.1)}}, "Swap"),
        ({"conditions": "latency=0.2:0.1"}, "Write 0.1:0.2"),
        ({"conditions": {"latency": {"mean": 0.1}}}, "'std' is missing"),
        ({"sweep": "latency=0:1"}, "no plain list"),
        ({"trials": 0}, "of 1 or more"),
        ({"trials": 10**9}, "Ask for fewer"),
        ({"seconds": 1e9}, "shorter"),
        ({"seconds": 0.5}, "min_duration"),
        ({"sim": "compiled", "conditions": "slope=0.1"}, "cannot simulate a slope"),
        ({"policy": hold(kp=None)}, "has no kp"),
        ({"policy": hold(joints=["j2"])}, "no joint 'j2'"),
        ({"policy": Policy(lambda senses: [0], kp=1)}, "a row for each trial"),
        ({"policy": Policy(lambda senses: 1 / 0, kp=1)}, "ZeroDivisionError.*line"),
        ({"policy": "net.onnx"}, "describes the network"),
    ],
)
def test_bad_input_is_named(pendulum, task, options, message):
    with pytest.raises(InputError, match=message):
        gapmeter.trials(pendulum, **{"policy": hold(), "task": task()} | options)


@pytest.mark.parametrize("sim", CONTACT_ENGINES)
def test_the_go1_policy_walks_at_its_command(sets, sim):
    folder = sets / "go1-policy"
    files = folder / "robot.toml", folder / "policy.toml"
    [case] = gapmeter.trials(*files, task=folder / "walk.toml", trials=1, sim=sim).cases
    assert case.count == 1
    assert case.measures["mean base.forward"] == pytest.approx(1, abs=0.06)


def test_the_go1_policy_falls_at_a_long_latency(sets):
    folder = sets / "go1-policy"
    files = folder / "robot.toml", folder / "policy.toml"
    result = gapmeter.trials(
        *files, task=folder / "walk.toml", trials=8, sweep={"latency": [0.02, 0.06]}
    )
    assert [case.count for case in result.cases] == [8, 0]


def masses(two_links, task, stated, **options):
    """Of the arm and the forearm, from the torques that hold them level."""
    file = task(f"min_duration = 2\n[conditions]\n{stated}")
    [run] = kept(two_links, hold([np.pi / 2, 0], kp=2000, kd=[60, 10]), task=file, **options)
    angles = np.cumsum([values(run, f"{joint}.position")[-1] for joint in ("j1", "j2")])
    shoulder, elbow = (values(run, f"{joint}.effort")[-1] / 9.81 for joint in ("j1", "j2"))
    forearm = elbow / (0.15 * np.sin(angles[1]))
    return ((shoulder - elbow) / np.sin(angles[0]) - 0.4 * forearm) / 0.2, forearm


@pytest.mark.parametrize(
    ("stated", "options", "expected"),
    [
        ('link.arm.mass = 3\n"link.*.mass" = 2', {}, (3, 2)),
        ("link.arm.mass = 3", {"conditions": "link.*.mass=2"}, (2, 2)),
        ('"link.*.mass" = 2\nlink.arm.mass = 3', {"sweep": "link.*.mass*=0.5"}, (1.5, 1)),
        (
            '"link.*.mass" = 2\nlink.arm.mass = { value = 2, as = "factor" }',
            {"sweep": "link.*.mass+=1"},
            (5, 3),
        ),
        ("", {"conditions": lambda _: {"link.arm.mass": 2}, "sweep": "link.arm.mass*=2"}, (4, 0.5)),
    ],
)
def test_globs_names_factors_and_offsets_apply_in_order(two_links, task, stated, options, expected):
    assert masses(two_links, task, stated, **options) == pytest.approx(expected, rel=0.01)


def test_what_a_policy_is_told_depends_on_neither_its_batch_nor_its_own_edits(pendulum, task):
    seen = set()

    def act(senses):
        gait, commands = senses.settings["gait_scale"], senses.command[:, 0]
        seen.update(zip(gait.tolist(), commands.tolist(), strict=True))
        gait += 1
        commands *= 2
        return 0 * senses.position

    sweep = {"policy.gait_scale": 3, "command.forward": [0.5]}
    for runs in (1, 50):
        options = {"task": task("min_duration = 0.1"), "trials": runs, "sweep": sweep}
        gapmeter.trials(pendulum, Policy(act, kp=1), **options)
    assert seen == {(3, 0), (0, 0.5)}


def test_a_policy_that_cannot_be_pickled_runs_here(pendulum, task, monkeypatch):
    monkeypatch.setattr("gapmeter.rollout.runner._MIN_SECONDS_FOR_WORKERS", 0)
    lock = threading.Lock()
    policy = Policy(lambda senses: lock.locked() * senses.position, kp=1)
    result = gapmeter.trials(
        pendulum, policy, task=task("min_duration = 0.1"), trials=60, workers=2
    )
    assert result.cases[0].count == 60


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"sweep": "joint.*.damping*=0.5,2"}, "changes nothing"),
        ({"conditions": "actuator.*.torque_limit*=0.5"}, "changes nothing"),
        ({"conditions": "start.height+=0.1"}, "changes nothing"),
        ({"conditions": "link.*.mass*=110"}, "multiplies link.*.mass by 110"),
        ({"conditions": "start.position=5"}, "looks like degrees"),
        ({"conditions": "policy.kp_scal=2"}, "did you mean policy.kp_scale"),
        ({"sweep": "noise.position=0,0.1", "trials": 2}, "at some swept values nothing is left"),
        ({"sweep": ["noise.position=0.1", "start.position=0.1"], "trials": 2}, None),
        ({"conditions": "link.*.mass*=1.1"}, None),
        ({"conditions": {"link.*.mass*=": 1.1}}, None),
        ({"conditions": "link.*.mass=0.9:1.1", "params": {"*.mass": 9}}, "write link.*.mass*="),
    ],
)
def test_doubtful_input_gets_a_note(sled, task, options, note):
    options = {"task": task("min_duration = 0.02"), "trials": 1} | options
    notes = gapmeter.trials(sled, hold(), **options).notes
    assert [note in own for own in notes] == [True] * bool(note)


def test_a_policy_from_a_file_takes_its_name_and_a_scale_on_no_gain_gets_a_note(
    pendulum, task, tmp_path
):
    source = "import gapmeter\nrest = gapmeter.Policy(lambda s: 0 * s.position, kp=1)"
    policy = f"{rigs.write(tmp_path, 'mine.py', source)}:rest"
    result = gapmeter.trials(pendulum, policy, task=task(), trials=1, sweep="policy.kd_scale=2")
    assert result.notes == ("policy.kd_scale changes nothing, as the kd of rest is zero",)


def test_a_kd_that_the_model_holds_as_damping_gets_a_note(tmp_path, task):
    text = """<mujoco><worldbody><body><joint name="j1" damping="0.5"/><geom size="0.1"/></body>
        </worldbody><actuator><position joint="j1" kp="9"/></actuator></mujoco>"""
    robot = rigs.write(tmp_path, "m.xml", text)
    for kd, is_noted in ((0.5, True), (None, False), (0.1, False)):
        policy = gapmeter.Policy(lambda senses: 0 * senses.position, kd=kd)
        notes = gapmeter.trials(robot, policy, task=task(), trials=1).notes
        assert any("leave kd out" in note for note in notes) == is_noted


def test_a_pose_in_degrees_gets_a_note(tmp_path, task):
    limit = '<limit lower="-1" upper="1" effort="9" velocity="9"/>'
    robot = rigs.write(tmp_path, "p.urdf", rigs.pendulum(kind="revolute", extra=limit))
    result = gapmeter.trials(robot, hold(default_pose=45), task=task(), trials=1)
    assert "past the limits of j1" in result.notes[-1]


def test_a_condition_above_its_heading_is_not_dropped(pendulum, task, tmp_path):
    file = rigs.write(tmp_path, "c.toml", "latency = 0.02\n[conditions]\npush = 1")
    with pytest.raises(InputError, match=r"latency: stands outside \[conditions\]"):
        gapmeter.trials(pendulum, hold(), task=task(), conditions=file)


def test_a_second_study_replaces_simulated_outcomes_but_no_real_ones(pendulum, task, tmp_path):
    options = {"task": task("min_duration = 0.1"), "out": tmp_path / "out", "trials": 1}
    for params in ({"*.delay": 0.01}, None):
        gapmeter.trials(pendulum, hold(), params=params, **options)
    table = tmp_path / "out/outcomes.csv"
    table.write_text(text := table.read_text() + "policy,real,1,,\n")
    with pytest.raises(InputError, match="overwrite=True"):
        gapmeter.trials(pendulum, hold(), **options)
    assert table.read_text() == text
