"""Plans for synthetic robots. The answers come from plain MuJoCo, spectra and closed forms."""

import json

import mujoco
import numpy as np
import pytest
from scipy import signal

import gapmeter
from gapmeter import InputError
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings import store
from gapmeter.sysid.choices import Choice, SpaceBuilder
from gapmeter.sysid.excitation import design
from gapmeter.sysid.excitation.design import fisher_information, standard_errors

import rigs

KINDS = ("chirp", "multisine", "steps")
GAINS = {"kp": 20, "kd": 0.5}
JOINTS, TRAVEL, TORQUE = ("shoulder", "elbow"), 1.2, 6.0
# The hand meets this once the arm has swung about 0.25 rad.
POST = '<body name="post" pos="-0.2 0 -0.45"><geom size="0.06"/></body>'


def arm_text(post="", damping=0.05, torque=TORQUE):
    return (
        '<mujoco><compiler angle="radian"/><option timestep="0.001"/><default>'
        f'<joint axis="0 1 0" range="-{TRAVEL} {TRAVEL}" armature="0.01" damping="{damping}" '
        f'frictionloss="0.05" actuatorfrcrange="-{torque} {torque}"/></default><worldbody>{post}'
        '<body name="upper"><joint name="shoulder"/>'
        '<geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.02" mass="0.4"/>'
        '<body name="hand" pos="0 0 -0.25"><joint name="elbow"/>'
        '<geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.02" mass="0.2"/>'
        "</body></body></worldbody></mujoco>"
    )


def load(folder, text, base=None):
    return gapmeter.load_robot(rigs.write(folder, "robot.xml", text), base=base)


@pytest.fixture
def arm(tmp_path):
    return load(tmp_path, arm_text())


def targets(result, joints=JOINTS):
    return np.column_stack([result.plan.channels[f"{joint}.target"].values for joint in joints])


def plain_play(text, result, joints=JOINTS):
    """Every millisecond, after a second at the first target. Nothing stops or clips a joint."""
    model = mujoco.MjModel.from_xml_string(text)
    model.jnt_limited[:] = model.jnt_actfrclimited[:] = 0
    data, rows, channels = mujoco.MjData(model), [], result.plan.channels
    kp, kd = (channels[f"{joints[0]}.{gain}"].values[0] for gain in ("kp", "kd"))
    goals, own = targets(result, joints), slice(-len(joints), None)
    data.qpos[own] = goals[0]
    held = goals.repeat(round(1000 / result.dry_run.rate), axis=0)
    for goal in [*[goals[0]] * 1000, *held]:
        data.qfrc_applied[own] = torque = kp * (goal - data.qpos[own]) - kd * data.qvel[own]
        rows.append((data.qpos.copy(), data.qvel[own].copy(), torque, data.ncon))
        mujoco.mj_step(model, data)
    return map(np.array, zip(*rows[1000:], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "binding"),
    [
        ({"max_speed": 2.0}, "speed"),
        ({"max_speed": 50.0, "max_torque": 1.5}, "torque"),
        ({"max_speed": 2.0, "rate": 10}, "speed"),
    ],
)
def test_a_plan_uses_its_limits_and_keeps_its_margin(arm, kind, options, binding):
    result = gapmeter.excite(arm, seconds=4, kind=kind, **GAINS, **options)
    _, velocity, torque, _ = plain_play(arm_text(), result)
    shares = {
        "speed": np.abs(velocity).max() / options["max_speed"],
        "torque": np.abs(torque).max() / options.get("max_torque", TORQUE),
    }
    assert max(shares.values()) < 0.72
    assert shares[binding] > 0.45
    reported = [use.speed for use in result.dry_run.joints.values()]
    assert reported == pytest.approx(np.abs(velocity).max(axis=0), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_plan_keeps_clear_of_the_end_stops(tmp_path, kind):
    arm = load(tmp_path, arm_text(torque=100))
    wide = {"amplitude": 3, "max_frequency": 1, "max_speed": 100}
    result = gapmeter.excite(arm, seconds=4, kind=kind, center={"elbow": 0.7}, **GAINS, **wide)
    position, *_ = plain_play(arm_text(), result)
    reach = (np.vstack([position, targets(result)])[:, 1].max() - 0.7) / (TRAVEL - 0.7)
    assert 0.4 < reach < 0.86
    assert np.abs(position).max() < TRAVEL
    assert targets(result)[[0, -1]] == pytest.approx(np.array([[0, 0.7]] * 2))


@pytest.mark.slow
def test_damping_is_trusted_only_where_it_is_stated(tmp_path):
    robot = load(tmp_path, arm_text(damping=2))

    def undamped_speed(params):
        result = gapmeter.excite(robot, seconds=3, max_speed=2, params=params, **GAINS)
        return np.abs(list(plain_play(arm_text(damping=0), result))[1]).max()

    assert undamped_speed(None) < 2
    assert undamped_speed({"*.armature": 0.01}) < 2
    assert undamped_speed({"*.damping": 2}) > 2


def test_the_sag_before_a_plan_does_not_count_as_its_speed(arm):
    result = gapmeter.excite(arm, seconds=2, center={"shoulder": 0.9}, max_speed=0.2, **GAINS)
    assert 0.05 < np.abs(list(plain_play(arm_text(), result))[1]).max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_plan_keeps_clear_of_the_robot_itself(tmp_path, kind):
    options = {"seconds": 4, "kind": kind, "max_frequency": 1, "max_speed": 50}
    heedless = gapmeter.excite(load(tmp_path, arm_text(torque=50)), **options, **GAINS)
    assert list(plain_play(arm_text(POST), heedless))[3].any()

    result = gapmeter.excite(load(tmp_path, arm_text(POST, torque=50)), **options, **GAINS)
    position, _, _, contacts = plain_play(arm_text(POST), result)
    assert not contacts.any()
    assert np.ptp(position, axis=0).min() > 0.1
    assert result.dry_run.notes == ()
    model = mujoco.MjModel.from_xml_string(arm_text(POST))
    data = mujoco.MjData(model)
    for pose in 1.1 * position[::10]:
        data.qpos[:] = pose
        mujoco.mj_forward(model, data)
        assert data.ncon == 0


def test_what_cannot_be_checked_is_said(tmp_path, pendulum):
    notes = gapmeter.excite(pendulum, seconds=1, **GAINS).dry_run.notes
    assert "self-collision was NOT checked" in notes[0]
    assert "no torque limit" in notes[1]
    overlapping = load(tmp_path, arm_text(POST.replace("-0.2 0", "0 0")))
    (note,) = gapmeter.excite(overlapping, seconds=1, **GAINS).dry_run.notes
    assert "NOT checked" in note
    assert "post and hand" in note


@pytest.mark.slow
def test_a_chirp_rises_evenly_to_its_top_frequency(arm):
    result = gapmeter.excite(arm, seconds=20, amplitude=0.01, max_frequency=4, rate=250, **GAINS)
    wave = targets(result)[:, 0]
    frequency = np.gradient(np.unwrap(np.angle(signal.hilbert(wave)))) * 250 / (2 * np.pi)
    time, middle = np.arange(len(wave)) / 250, slice(1000, -1000)
    line = np.polyfit(time[middle], frequency[middle], 1)
    assert np.polyval(line, [0, 20]) == pytest.approx([0.12, 4], abs=0.02)
    assert np.abs(wave).max() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.slow
def test_a_multisine_has_eight_tones_under_its_top_frequency(arm):
    options = {"seconds": 60, "amplitude": 0.01, "max_frequency": 10, "rate": 250}
    waves = targets(gapmeter.excite(arm, kind="multisine", **options, **GAINS))
    for wave in waves.T:
        frequency, power = signal.periodogram(wave, 250, window="hann")
        tones = frequency[signal.find_peaks(power, height=0.01 * power.max())[0]]
        assert len(tones) == 8
        assert 0.5 < tones[0] < 0.62
        assert 8.5 <= tones[-1] <= 10
        assert power[frequency > 10.5].sum() < 1e-4 * power.sum()
    assert abs(np.corrcoef(waves.T)[0, 1]) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_steps_alternate_and_are_held(arm, seed):
    for wave in targets(gapmeter.excite(arm, seconds=8, kind="steps", seed=seed, **GAINS)).T:
        changes = np.flatnonzero(np.diff(wave)) + 1
        holds, levels = np.diff(changes) / 500, wave[changes[:-1]]
        assert len(levels) >= 7
        assert (levels[1:] * levels[:-1] < 0).all()
        assert 0.39 < holds[:-1].min() <= holds[:-1].max() < 1.01
        assert holds[-1] > 0.19


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["multisine", "steps"])
def test_a_seed_repeats_a_plan(arm, kind):
    first, again, other = (
        targets(gapmeter.excite(arm, seconds=2, kind=kind, seed=seed, **GAINS))
        for seed in (1, 1, -1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_other_joints_hold_their_centre(arm):
    result = gapmeter.excite(arm, seconds=2, joints="el*", center={"shoulder": 0.3}, **GAINS)
    assert (targets(result)[:, 0] == 0.3).all()
    assert np.ptp(targets(result)[:, 1]) > 0.1


def test_the_limits_in_robot_toml_cannot_be_loosened(tmp_path):
    rigs.write(tmp_path, "arm.xml", arm_text())
    text = 'format_version = 1\nmodel = "arm.xml"\n[gains]\nkp = 20\nkd = 0.5\n'
    robot = rigs.write(tmp_path, "robot.toml", f"{text}[limits]\nspeed = 1.0\nhigh = 0.2\n")
    result = gapmeter.excite(robot, seconds=3, max_speed=10)
    position, velocity, *_ = plain_play(arm_text(), result)
    assert position.max() < 0.2
    assert np.abs(velocity).max() < 1


@pytest.mark.slow
def test_a_standing_robot_stays_up(tmp_path):
    legs = "".join(
        f'<body pos="{x} {y} 0"><joint name="hip{n}" axis="0 1 0" armature="0.02"/>'
        '<geom size="0.02" pos="0 0 -0.2" mass="0.1"/></body>'
        for n, (x, y) in enumerate([(0.06, 0.1), (0.06, -0.1), (-0.06, 0.15), (-0.06, -0.15)])
    )
    text = (
        '<mujoco><option timestep="0.001" cone="elliptic" impratio="100"/><worldbody>'
        '<geom type="plane" size="0 0 1"/><body name="trunk" pos="0 0 0.22"><freejoint/>'
        f'<geom type="box" size=".1 .1 .02" mass="2"/>{legs}</body></worldbody></mujoco>'
    )
    path, hips = rigs.write(tmp_path, "stool.xml", text), [f"hip{n}" for n in range(4)]
    options = {"seconds": 3, "kp": 40, "kd": 1, "amplitude": 1.2, "max_frequency": 1}

    def most_tilt(base):
        result = gapmeter.excite(path, base=base, max_speed=20, **options)
        upright = 1 - 2 * (next(plain_play(text, result, hips))[:, 4:6] ** 2).sum(axis=1)
        return np.arccos(upright.min())

    assert most_tilt("fixed") > 0.8
    assert 0.02 < most_tilt("free") < 0.5
    with pytest.raises(InputError, match='base="fixed"'):
        gapmeter.excite(path, **options)


def earlier_run(amplitude=0.2, **gains):
    time = np.arange(201) / 100
    columns = {"time": time}
    for joint in JOINTS:
        columns[f"{joint}.target"] = columns[f"{joint}.position"] = amplitude * np.sin(3 * time)
        columns |= {f"{joint}.{gain}": np.full(201, float(own)) for gain, own in gains.items()}
    return rigs.recording(columns)


def test_a_replay_keeps_the_commands_and_drops_the_measurements(arm):
    run = earlier_run(**GAINS)
    result, wave = gapmeter.excite(arm, replay=run), run.channels["elbow.target"].values
    assert np.array_equal(targets(result)[:, 1], wave)
    assert result.dry_run.rate == 100
    assert {name.split(".")[1] for name in result.plan.channels} == {"target", "kp", "kd"}
    faster = gapmeter.excite(arm, replay=run, rate=200, seconds=1)
    assert np.array_equal(targets(faster)[:, 1], wave.repeat(2)[:201])


def test_a_replay_takes_the_gains_that_are_given(arm):
    channels = gapmeter.excite(arm, replay=earlier_run(**GAINS), kp=5).plan.channels
    assert channels["elbow.kp"].values.tolist() == [5]
    assert channels["elbow.kd"].values.tolist() == [0.5]


def test_the_gains_of_the_model_never_reach_a_plan(tmp_path):
    servos = "".join(f'<position joint="{joint}" kp="20" kv="0.5"/>' for joint in JOINTS)
    robot = load(
        tmp_path, arm_text().replace("</mujoco>", f"<actuator>{servos}</actuator></mujoco>")
    )
    with pytest.raises(InputError, match="has no kp or kd"):
        gapmeter.excite(robot, replay=earlier_run())
    with pytest.raises(InputError, match="kp=: is missing"):
        gapmeter.excite(robot, seconds=2)


def test_an_unsafe_replay_is_refused(tmp_path, arm):
    with pytest.raises(InputError, match=r"passes its speed limit of 0\.3"):
        gapmeter.excite(arm, replay=earlier_run(**GAINS), max_speed=0.3)
    with pytest.raises(InputError, match=r"passes its position or target limit of 1\.2"):
        gapmeter.excite(arm, replay=earlier_run(1.3, **GAINS), max_torque=50)
    with pytest.raises(InputError, match="post touches hand"):
        gapmeter.excite(load(tmp_path, arm_text(POST)), replay=earlier_run(0.4, **GAINS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": None}, "seconds=: is missing"),
        ({"seconds": -1}, "seconds=: -1 cannot be used"),
        ({"seconds": np.nan}, "seconds=: nan cannot be used"),
        ({"seconds": 1e308}, "Keep it to 3600 s"),
        ({"seconds": 3600, "rate": 2000}, "under 12,000,000 targets"),
        ({"seconds": 0.001}, "over 10 rows"),
        ({"kp": 0}, "kp=: 0 cannot be used"),
        ({"kd": None}, "kd=: is missing"),
        ({"rate": 1}, "rate=: 1 Hz"),
        ({"max_frequency": 100}, "Keep it to 62.5 Hz"),
        ({"amplitude": np.inf}, "amplitude=: inf cannot be used"),
        ({"kind": "chrip"}, "Did you mean 'chirp'"),
        ({"joints": "elbo"}, "Did you mean 'elbow'"),
        ({"center": {"knee": 0}}, "'knee' matches no joint"),
        ({"center": {"elbow": 2}}, "between -1.2 and 1.2"),
        ({"center": {"elbow": np.nan}}, "between -1.2 and 1.2"),
        ({"center": {"shoulder": 0.4}}, "centre pose, .* post touches hand"),
        ({"center": {"shoulder": -1}, "max_torque": 0.5}, "centre pose, .* torque limit"),
        ({"free": "*.damping"}, "needs optimise=True"),
        ({"optimise": True, "kind": "steps"}, "Leave out kind="),
        ({"optimise": True, "seconds": 61}, "at most 60 s"),
        ({"optimise": True, "free": "*.dampng"}, "matches no parameter"),
        ({"optimise": True, "free": "*.elbow.damping", "joints": "shoulder"}, "has an effect"),
        ({"replay": earlier_run(), "amplitude": 0.1}, "repeats a run's commands"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(tmp_path, options, message):
    robot, out = load(tmp_path, arm_text(POST)), tmp_path / "plans/plan.h5"
    with pytest.raises(InputError, match=message):
        gapmeter.excite(robot, out=out, **{"seconds": 1, **GAINS, **options})
    assert not out.parent.exists()


def test_only_a_plan_is_overwritten(tmp_path, arm):
    plan, log = tmp_path / "plan.h5", tmp_path / "log.h5"
    for seconds in (1, 2):
        gapmeter.excite(arm, seconds=seconds, out=plan, **GAINS)
        assert store.read_recording(plan).channels["elbow.target"].time[-1] == seconds
    store.write_recording(earlier_run(), log)
    before = log.read_bytes()
    for out, message in ((log, "overwrite=True"), (log / "plan.h5", "cannot be written")):
        with pytest.raises(InputError, match=message):
            gapmeter.excite(arm, seconds=1, out=out, **GAINS)
    assert log.read_bytes() == before


def test_the_command_writes_a_plan_or_one_message(tmp_path, command):
    rigs.write(tmp_path, "arm.xml", arm_text(POST))
    call = "excite", "arm.xml", "--seconds", 2, "--kp", 20, "--kd", 0.5, "--out", "plan.h5"
    refused = command(*call, "--center", "shoulder=0.4")
    assert refused.returncode == 2
    assert "--center" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert not (tmp_path / "plan.h5").exists()
    done = command(*call, "--kind", "steps", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["dry_run"]["joints"]["elbow"]["torque_limit"] == TORQUE
    assert (tmp_path / "plan.h5").exists()


def test_information_matches_a_linear_joint(tmp_path):
    """With q = H·target and H = kp / (J·s² + (kd + b)·s + kp), the slopes are ∂H/∂J and ∂H/∂b."""
    text = (
        '<mujoco><worldbody><body><joint name="j1" axis="0 0 1" armature="0.02" damping="0.3"/>'
        '<inertial pos="0 0 0" mass="1" diaginertia="0.03 0.03 0.03"/></body></worldbody></mujoco>'
    )
    robot, time = load(tmp_path, text), np.arange(1501) / 500
    wave = (0.2 * np.sin(2 * np.pi * time) + 0.1 * np.sin(7 * np.pi * time)) * time**2 / 9
    run = rigs.recording({"time": time, "j1.target": wave, "j1.position": wave})
    with Replayer(robot, [run], ReplayOptions(workers=1, **GAINS)) as replayer:
        choices = [Choice("joint.j1.armature"), Choice("joint.j1.damping")]
        space = SpaceBuilder(replayer, robot.layout.stock, choices).space()
        (information,) = fisher_information(replayer, space, [0, 1], 0.00025)

    squared = np.polymul([0.05, 0.8, 20], [0.05, 0.8, 20])
    slopes = np.array(
        [
            signal.lsim((top, squared), wave, time, interp=False)[1]
            for top in ([-20, 0, 0], [-20, 0])
        ]
    )
    expected = slopes @ slopes.T * np.outer(space.width, space.width)
    assert information.diagonal() == pytest.approx(expected.diagonal(), rel=0.03)
    assert standard_errors(information) == pytest.approx(
        np.linalg.inv(expected).diagonal() ** 0.5, 0.03
    )


def test_even_information_beats_a_larger_trace():
    even, lopsided = standard_errors(np.diag([10.0, 10])), standard_errors(np.diag([100, 0.01]))
    assert (even**2).sum() == pytest.approx(0.2, rel=1e-4)
    assert (lopsided**2).sum() == pytest.approx(100.01, rel=1e-4)
    assert design.score(even) < design.score(lopsided)
    assert design.score(lopsided / even) > 1


def test_parameters_that_cannot_be_told_apart_have_large_errors():
    assert standard_errors(np.array([[4.0, 2], [2, 1]])).min() > 100
    assert standard_errors(np.diag([4.0, 0])) == pytest.approx([0.5, np.inf], rel=1e-4)


def plain_deviations(result):
    """Of both joints' armature, damping and friction, from finite differences in plain MuJoCo."""
    slopes = []
    for joint in JOINTS:
        for field, value in (("armature", 0.01), ("damping", 0.05), ("frictionloss", 0.05)):
            upper, lower = (
                next(plain_play(arm_text().replace(tag, f'{tag} {field}="{value * by}"'), result))
                for tag in [f'<joint name="{joint}"']
                for by in (1.05, 0.95)
            )
            slopes.append((upper - lower).ravel())
    return np.linalg.inv(np.array(slopes) @ np.transpose(slopes)).diagonal() ** 0.5


@pytest.mark.slow
def test_an_optimised_plan_tells_more_than_a_chirp_inside_the_same_limits(arm, monkeypatch):
    monkeypatch.setattr(design, "_GENERATIONS", 8)
    options = {"seconds": 4, "max_speed": 3, "params": {"*.damping": 0.05}, **GAINS}
    free = ["*.armature", "*.damping", "*.friction"]
    chirp = gapmeter.excite(arm, **options)
    result = gapmeter.excite(arm, optimise=True, free=free, **options)
    predicted = np.mean(list(result.errors.values()))
    assert len(result.errors) == 6
    assert predicted < 0.9
    assert np.mean(plain_deviations(result) / plain_deviations(chirp)) == pytest.approx(
        predicted, abs=0.1
    )
    position, velocity, torque, _ = plain_play(arm_text(), result)
    assert np.abs(position).max() < 0.86 * TRAVEL
    assert np.abs(velocity).max() < 0.72 * 3
    assert np.abs(torque).max() < 0.72 * TORQUE


def limited_pendulum(velocity, effort=9, more=""):
    limit = f'<limit lower="-1" upper="1" effort="{effort}" velocity="{velocity}"/>'
    return rigs.pendulum(kind="revolute", extra=limit, more=more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "table"), [({}, ""), ({"max_speed": 4}, ""), ({}, "[limits]\nspeed = 4")]
)
def test_a_plan_keeps_to_the_urdfs_speed_limit(tmp_path, options, table):
    text = limited_pendulum(1)
    rigs.write(tmp_path, "p.urdf", text)
    robot = rigs.write(tmp_path, "robot.toml", f'model = "p.urdf"\n{table}')
    result = gapmeter.excite(robot, seconds=2, **GAINS, **options)
    finer = text.replace("</robot>", '<mujoco><option timestep="0.001"/></mujoco></robot>')
    _, velocity, _, _ = plain_play(finer, result, ["j1"])
    assert 0.4 < np.abs(velocity).max() < 0.75
    assert result.dry_run.joints["j1"].speed_limit == 1


@pytest.mark.slow
@pytest.mark.parametrize("velocity", ["0", "-1", "", "30", "1e16", "inf"])
def test_a_urdf_with_no_lower_speed_limit_keeps_the_usual_one(tmp_path, velocity):
    robot = rigs.write(tmp_path, "p.urdf", limited_pendulum(velocity))
    assert gapmeter.excite(robot, seconds=0.5, **GAINS).dry_run.joints["j1"].speed_limit == 6


def test_a_follower_holds_its_leader_to_its_own_speed_limit(tmp_path):
    mimic = '<limit effort="9" velocity="1"/><mimic joint="j1" multiplier="-2"/>'
    more = f'<link name="tip">{rigs.inertial(0.1)}</link>'
    more += rigs.joint("j2", "arm", "tip", z=-0.4, extra=mimic)
    robot = rigs.write(tmp_path, "p.urdf", limited_pendulum(3, more=more))
    assert gapmeter.excite(robot, seconds=0.5, **GAINS).dry_run.joints["j1"].speed_limit == 0.5


def test_one_limit_for_all_joints_loosens_no_weaker_joints_own(tmp_path):
    more = f'<link name="tip">{rigs.inertial(0.1)}</link>'
    travel = '<limit lower="-0.1" upper="0.1" effort="50" velocity="9"/>'
    more += rigs.joint("j2", "arm", "tip", "prismatic", extra=travel)
    robot = rigs.write(tmp_path, "p.urdf", limited_pendulum(9, effort=3, more=more))
    plan = gapmeter.excite(robot, seconds=0.5, max_speed=4, max_torque=20, **GAINS)
    limits = [(use.speed_limit, use.torque_limit) for use in plan.dry_run.joints.values()]
    assert limits == [(4, 3), (0.5, 20)]


@pytest.mark.slow
def test_links_that_overlap_only_in_the_zero_pose_are_kept_apart(tmp_path):
    text = arm_text('<body name="post" pos="0 0 -0.45"><geom size="0.06"/></body>', torque=50)
    options = {"seconds": 3, "max_frequency": 1, "max_speed": 50, "amplitude": 0.6}
    result = gapmeter.excite(load(tmp_path, text), center={"shoulder": 0.5}, **options, **GAINS)
    assert not list(plain_play(text, result))[3].any()
