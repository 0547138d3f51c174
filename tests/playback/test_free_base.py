"""Floating bodies on their way from a log to a figure. The answers come from SciPy and MuJoCo."""

import itertools
import json

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gapmeter
from gapmeter import InputError
from gapmeter.core import quaternions
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer

import rigs
from tosses import BRICK, OPTIONS, STATE, plain_motion, toss

LEG = (
    '<body pos="{x} {y} 0"><joint name="hip{n}" axis="0 1 0" armature="0.02"/>'
    '<geom size="0.02" pos="0 0 -0.2" mass="0.1"/></body>'
)
LEGS = [LEG.format(n=n, x=0.2 * (-1) ** n, y=0.1 * (-1) ** (n // 2)) for n in range(4)]
TABLE = (
    f'<mujoco>{OPTIONS}<default><geom solref="0.002 1"/></default><worldbody>'
    '<geom type="plane" size="0 0 1"/><body name="trunk" pos="0 0 0.22"><freejoint/>'
    f'<geom type="box" size=".2 .1 .02" mass="2"/>{"".join(LEGS)}</body></worldbody></mujoco>'
)


@pytest.fixture
def brick(tmp_path):
    return rigs.write(tmp_path, "brick.xml", BRICK.format(friction=0.3))


@given(st.integers(0, 10**6))
def test_rotations_agree_with_scipy(seed):
    first, second = Rotation.random(2, random_state=seed)
    a, b = (turn.as_quat(scalar_first=True) for turn in (first, second))
    assert quaternions.rotation_between(a, -b) == pytest.approx((first.inv() * second).as_rotvec())
    assert quaternions.to_matrix(a) == pytest.approx(first.as_matrix())
    for found in (
        quaternions.from_matrix(first.as_matrix()),
        quaternions.from_euler(first.as_euler("xyz")),
    ):
        assert abs(found @ a) == pytest.approx(1)
    downs = [turn.inv().apply([0, 0, -1]) for turn in (first, second)]
    tilt = np.linalg.norm(quaternions.tilt_between(quaternions.from_gravity(downs[0]), b))
    assert tilt == pytest.approx(np.arccos(downs[0] @ downs[1]))


def test_a_body_with_no_joints_has_base_figures_and_null_joint_ones(command, tmp_path, brick):
    columns = toss(height=5, spin=(3, 5, 7))
    columns["base.y"][30] += 0.25
    turned = Rotation.from_quat([columns[f"base.q{axis}"][40] for axis in "xyzw"])
    turned *= Rotation.from_rotvec([0, 0.3, 0.4])
    for axis, value in zip("xyzw", -turned.as_quat(), strict=True):
        columns[f"base.q{axis}"][40] = value
    log = rigs.write_csv(tmp_path, "toss.csv", columns)
    gap = json.loads(command("gap", brick, log, "--json", "--report", "r.html").stdout)
    assert (gap["delta"], gap["rmse"], gap["joints"], gap["runs"][0]["delta"]) == (
        None,
        None,
        {},
        None,
    )
    assert gap["base"]["position_delta"] == pytest.approx(0.25)
    assert gap["base"]["rotation_delta"] == pytest.approx(0.5)
    assert "Δ = 0.250 m (the base's position)" in command("gap", brick, log).stdout


def test_declared_frames_and_orders_give_the_same_run(tmp_path, brick):
    columns = toss(height=5, spin=(3, 5, 7))
    turn = Rotation.from_quat(np.column_stack([columns[f"base.q{axis}"] for axis in "xyzw"]))
    path, linear, angular = (
        np.column_stack([columns[f"base.{p}{a}"] for a in "xyz"]) for p in ("", "v", "w")
    )
    state = np.hstack([1e3 * path, turn.as_quat(), turn.inv().apply(linear), turn.apply(angular)])
    np.savez(tmp_path / "run.npz", time=columns["time"], s=state, rpy=turn.as_euler("xyz", True))
    common = """model = "brick.xml"
    [log.base]
    position = { column = "s[0:3]", unit = "mm" }
    linear_velocity = { column = "s[7:10]", frame = "body" }
    angular_velocity = { column = ["s[10]", "s[11]", "s[12]"], frame = "world" }
    """
    for line in (
        'quaternion = {column="s[3:7]", order="xyzw"}',
        'euler = {column="rpy", unit="deg"}',
    ):
        base = gapmeter.gap(
            rigs.write(tmp_path, "r.toml", common + line), tmp_path / "run.npz"
        ).base
        assert max(base.position_delta, base.rotation_delta) < 1e-9
    with pytest.raises(InputError, match="'order' is missing"):
        gapmeter.load_robot(rigs.write(tmp_path, "r.toml", common + 'quaternion = "s[3:7]"'))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda columns: columns.pop("base.qz"), "has no base.qz"),
        (lambda columns: columns.update({"base.qw": 2 * columns["base.qw"]}), "unit quaternion"),
    ],
)
def test_a_broken_orientation_is_refused(brick, change, message):
    change(columns := toss())
    with pytest.raises(InputError, match=message):
        gapmeter.gap(brick, rigs.recording(columns))


def test_missing_velocities_are_estimated_from_the_poses(brick):
    columns = rigs.without(toss(height=5, spin=(1, 2, 3)), *STATE[7:])
    gap = gapmeter.gap(brick, rigs.recording(columns), window=0.2)
    assert max(gap.base.position_delta, gap.base.rotation_delta) < 2e-3
    assert "velocity is estimated from its positions" in gap.notes[0]


def test_height_and_velocity_come_from_the_imu_and_the_legs(tmp_path):
    columns = plain_motion(TABLE, 2, target=lambda time: 0.4 * np.sin(3 * time))
    turn = Rotation.from_quat(np.column_stack([columns[f"base.q{axis}"] for axis in "xyzw"]))
    down = {f"base.g{a}": v for a, v in zip("xyz", turn.inv().apply([0, 0, -1]).T, strict=True)}
    run = rigs.recording(rigs.without(columns, *STATE) | down)
    robot = gapmeter.load_robot(rigs.write(tmp_path, "table.xml", TABLE))
    with Replayer(robot, [run], ReplayOptions(window=0.5, kp=40, kd=1)) as replayer:
        for segment in replayer.segments[1:]:
            row = segment.rows.start - 1
            assert segment.pose[0, 2] == pytest.approx(columns["base.z"][row], abs=5e-4)
            # The round feet roll, which odometry takes for a tenth less speed.
            assert segment.twist[0, 0] == pytest.approx(
                columns["base.vx"][row], rel=0.15, abs=0.005
            )
    gap = gapmeter.gap(robot, run, window=0.5, kp=40, kd=1)
    assert (gap.rmse < 0.003, gap.base.position_delta) == (True, None)
    assert "found by simulating up to it" in gap.notes[0]


def test_a_throw_starts_before_its_impact_at_the_velocity_of_its_flight(tmp_path, brick):
    columns = toss(height=0.4, seconds=0.27)
    columns["base.vx"] = columns["base.vx"] + np.random.default_rng(0).normal(0, 0.5, 28)
    robot = rigs.write(tmp_path, "r.toml", 'model = "brick.xml"\nstart = "impact"')
    gap = gapmeter.gap(robot, rigs.recording(columns))
    # Its corners are 0.081 m from its centre, a height that it passes at 0.255 s.
    assert gap.parts["base.position"].runs[0].traces.time[0] == pytest.approx(0.23)
    assert gap.base.position_delta < 1e-3


def test_a_scene_file_takes_the_floors_place(tmp_path, brick):
    shelf = (
        '<collision><origin xyz="0 0 0.9"/><geometry><box size="9 9 0.2"/></geometry></collision>'
    )
    rigs.write(tmp_path, "shelf.urdf", f'<robot name="s"><link name="s">{shelf}</link></robot>')
    robot = rigs.write(tmp_path, "r.toml", 'model = "brick.xml"\nscene = "shelf.urdf"')
    run = rigs.recording(toss(height=1.2, speed=0, seconds=1))
    assert gapmeter.replay(robot, run)[0].channels["base.z"].values[-1] == pytest.approx(
        1.02, abs=1e-3
    )


def test_a_task_judges_a_point_on_a_floating_body(tmp_path, brick):
    rule = 'rule = [{kind="finally", channel="nose.x", above=0.4}]'
    task = rigs.write(tmp_path, "t.toml", rule + '\n[points.nose]\nlink="brick"\noffset=[0.06,0,0]')
    # It slides v²/2μg: 0.39 m along x at its own friction, and half that at twice it.
    success = gapmeter.gap(
        brick, rigs.recording(toss()), task=task, params={"contact.friction": 0.6}
    ).success
    assert (success.real.count, success.simulated.count) == (1, 0)


@pytest.mark.slow
def test_a_fit_finds_the_floors_friction_and_names_it_where_nothing_touches(brick):
    runs = [rigs.recording(toss(0.5, speed), f"synthetic {speed}") for speed in (1, 1.5, 2)]
    fit = gapmeter.fit(brick, runs[::2], holdout=runs[1], free="contact.friction")
    assert fit.parameters["contact.friction"].value == pytest.approx(0.5, rel=0.03)
    assert fit.holdout.after.base.position_delta < 0.1 * fit.holdout.before.base.position_delta
    flights = [rigs.recording(toss(speed=speed, height=5), f"flight {speed}") for speed in (1, 2)]
    fit = gapmeter.fit(brick, flights[0], holdout=flights[1], free="contact.*")
    assert all(parameter.no_effect for parameter in fit.parameters.values())


@pytest.mark.slow
def test_a_fit_finds_a_bricks_rounded_corners_and_leaves_its_inertia(brick):
    """The synthetic brick stands on eight balls, where gapmeter pads a smaller box."""
    corners = itertools.product(*([-half + 0.006, half - 0.006] for half in (0.06, 0.05, 0.02)))
    balls = "".join(f'<geom size=".006" pos="{x} {y} {z}" mass="0"/>' for x, y, z in corners)
    text = BRICK.format(friction=0.3).replace(
        '"0.4"/>', f'"0.4" contype="0" conaffinity="0"/>{balls}'
    )
    random = np.random.default_rng(0)
    poses = [[0, 0, 0.085, *turn / np.linalg.norm(turn)] for turn in random.normal(size=(42, 4))]
    motions = [plain_motion(text, 0.12, pose, [0.5, 0, -0.5, 0, 0, 0]) for pose in poses]
    runs = [rigs.recording(motion, f"synthetic {n}") for n, motion in enumerate(motions)]
    fit = gapmeter.fit(
        brick, runs[:40], holdout=runs[40:], fix=["contact.stiffness", "contact.damping"]
    )
    assert fit.parameters["contact.edge_radius"].value == pytest.approx(0.006, rel=0.15)
    assert fit.parameters["link.brick.inertia_scale"].value == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("source", ["brick.xml", "brick.urdf"])
def test_an_exported_contact_acts_in_plain_mujoco_as_in_gapmeter(tmp_path, brick, source):
    shape = '<collision><geometry><box size=".12 .1 .04"/></geometry></collision>'
    link = rigs.inertial(0.4, 0, (0.0004, 0.0005, 0.0008)) + shape
    rigs.write(tmp_path, "brick.urdf", f'<robot name="b"><link name="brick">{link}</link></robot>')
    params = {"contact.friction": 0.2, "contact.stiffness": 3000, "contact.damping": 10}
    params["contact.edge_radius"] = 0.005
    run, out = rigs.recording(toss(height=0.1, spin=(2, 1, 0))), tmp_path / "out.xml"
    assert not gapmeter.export(tmp_path / source, run, params=params, to="mjcf", out=out).dropped
    text = out.read_text()
    if "plane" not in text:
        text = text.replace("<worldbody>", '<worldbody><geom type="plane" size="0 0 1"/>')
    plain = rigs.recording(plain_motion(text, 0.6, [0, 0, 0.1, 1, 0, 0, 0], [1.5, 0.3, 0, 2, 1, 0]))
    assert gapmeter.gap(tmp_path / source, plain, params=params).base.position_delta < 1e-6
    assert gapmeter.gap(tmp_path / source, plain).base.position_delta > 0.05


def test_a_contact_is_exported_without_runs_too(tmp_path, brick):
    out = tmp_path / "out.xml"
    gapmeter.export(tmp_path / "brick.xml", params={"contact.friction": 0.2}, to="mjcf", out=out)
    assert mujoco.MjModel.from_xml_path(str(out)).geom_friction[-1, 0] == pytest.approx(0.2)


def test_a_spring_and_a_restitution_exclude_each_other(brick):
    with pytest.raises(InputError, match=r"either contact\.restitution, or"):
        params = {"contact.stiffness": 1e4, "contact.restitution": 0.5}
        gapmeter.gap(brick, rigs.recording(toss()), params=params)


def test_the_walking_go1s_stock_gap(real_data, sets):
    """0.080 rad in an independent replay."""
    raw = real_data / "go1-walk/20230808-205726.hdf5"
    assert gapmeter.gap(sets / "go1-walk/robot.toml", raw, window=0.5).rmse == pytest.approx(
        0.080, rel=0.05
    )


def test_raw_tosses_are_in_metres_and_rest_where_measured(real_data, sets):
    raw = [real_data / f"cube-toss/data/{number}.pt" for number in range(4, 100, 5)]
    runs = gapmeter.load_runs(raw, robot=sets / "cube-toss/robot.toml")
    assert np.median([run.channels["base.z"].values[-1] for run in runs]) == pytest.approx(
        0.0512, abs=5e-4
    )
