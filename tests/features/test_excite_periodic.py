"""Periodic plans for synthetic arms. The answers come from Pinocchio and from plain MuJoCo."""

from statistics import geometric_mean

import mujoco
import numpy as np
import pinocchio
import pytest
from scipy.interpolate import CubicHermiteSpline

import gapmeter
from gapmeter import InputError

import rigs
import seven_joint_arm as seven

pytestmark = pytest.mark.slow
SHORT = {"signal": "torque", "seconds": 4}
JOINTS = ("turn", "shoulder", "elbow")
# Limits that the seven-joint arm's plan would pass if it were not held to them.
TORQUES = np.array([60, 90, 40, 40, 10, 10, 6])
SEVEN = f"""model = "arm.urdf"
[limits]
low = {{ joint2 = -0.6 }}
speed = {{ "*" = 2.5, joint1 = 1 }}
acceleration = {{ joint3 = 2 }}
[parameters]
{"".join(f'"actuator.joint{n}.torque_limit" = {x}{chr(10)}' for n, x in enumerate(TORQUES, 1))}"""


def arm_text(radius=0.03, column=0.05, shapes=True, floor=None, more=""):
    """A column, an upper arm that leans, and a forearm that can reach the column and the floor."""

    def link(length, mass, size):
        shape = f'<geom type="capsule" fromto="0 0 0 0 0 {length}" size="{size}"/>'
        inertial = f'<inertial pos="0 0 {length / 2}" mass="{mass}" diaginertia=".02 .02 .005"/>'
        return inertial + shape * shapes

    plane = "" if floor is None else f'<geom type="plane" size="0 0 1" pos="0 0 {floor}"/>'
    return (
        '<mujoco><compiler angle="radian"/><default><joint axis="0 1 0" range="-3 3" '
        f'armature="0.05" actuatorfrcrange="-60 60"/></default><worldbody>{plane}'
        f'<body name="column">{link(0.2, 3, column)}<body name="hub" pos="0 0 0.35">'
        f'<joint name="turn" axis="0 0 1"/>{link(0.01, 1, 0.01)}'
        f'<body name="upper"><joint name="shoulder"/>{link(0.3, 1.5, radius)}'
        f'<body name="fore" pos="0 0 0.3"><joint name="elbow"/>{link(0.35, 1, radius)}'
        f"</body></body></body></body></worldbody>{more}</mujoco>"
    )


def path_of(result, joints=JOINTS):
    """Between its rows too, as a controller would interpolate them."""
    channels = result.plan.channels
    position, velocity = (
        np.column_stack([channels[f"{joint}.{quantity}"].values for joint in joints])
        for quantity in ("target", "target_velocity")
    )
    return CubicHermiteSpline(channels[f"{joints[0]}.target"].time, position, velocity)


def dense(path, rows=4001):
    return [path(np.linspace(0, path.x[-1], rows), order) for order in range(3)]


def rnea(model, *states):
    data = model.createData()
    return np.array([pinocchio.rnea(model, data, *own).copy() for own in zip(*states, strict=True)])


def least_gap(text, result, first, second):
    """By plain MuJoCo, between the geoms of two bodies."""
    model = mujoco.MjModel.from_xml_string(text)
    data, gaps = mujoco.MjData(model), []
    geoms = [model.body(name).geomadr[0] for name in (first, second)]
    for data.qpos[:] in dense(path_of(result))[0]:
        mujoco.mj_kinematics(model, data)
        gaps.append(mujoco.mj_geomDistance(model, data, *geoms, 1, None))
    return min(gaps)


@pytest.fixture
def arm(tmp_path):
    return rigs.write(tmp_path, "arm.xml", arm_text())


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seven")
    rigs.write(folder, "arm.urdf", seven.urdf())
    robot = rigs.write(folder, "robot.toml", SEVEN)
    return robot, gapmeter.excite(robot, signal="torque", seconds=16, out=folder / "plan.h5")


def test_it_begins_and_ends_at_rest_and_repeats(planned):
    _, result = planned
    position, velocity, acceleration = dense(path_of(result, seven.JOINTS))
    middle = [0, (2.9 - 0.6) / 2, 0, 0, 0, 0, 0]
    assert result.periodic.period == 8
    assert np.allclose(position[[0, 2000, -1]], middle, atol=1e-9)
    assert not velocity[0].any() and np.allclose(velocity[[2000, -1]], 0, atol=1e-9)
    assert np.allclose(acceleration[[0, -1]], 0, atol=1e-3)
    assert np.allclose(position[:2001], position[2000:], atol=1e-9)
    assert np.allclose(np.gradient(position, 16 / 4000, axis=0), velocity, atol=1e-3)
    spectrum = abs(np.fft.rfft(position[:2000], axis=0))
    assert spectrum[9:].max() < 1e-6 * spectrum[1:9].max()


def test_it_keeps_its_margins_on_an_arm_with_friction_and_rotors_that_the_model_lacks(planned):
    _, result = planned
    position, velocity, acceleration = states = dense(path_of(result, seven.JOINTS))
    speeds, accelerations = np.array([1, *[2.5] * 6]), np.array([2, 5, 2, 5, 5, 5, 5])
    assert (abs(position - position[0]) <= 1.5).all()
    assert position[:, 1].min() >= 1.15 - 0.85 * 1.75
    for rates, limits in ((velocity, speeds), (acceleration, accelerations)):
        assert 0.65 < (abs(rates) / limits).max() <= 0.7

    rigid = rnea(pinocchio.buildModelFromXML(seven.urdf()), *states)
    spare = TORQUES * (0.1 + 0.2 * abs(velocity) / speeds + 0.05 * abs(acceleration) / speeds)
    peaks = (abs(rigid) + spare).max(axis=0)
    assert 0.65 < (peaks / TORQUES).max() <= 0.7
    assert [use.torque for use in result.dry_run.joints.values()] == pytest.approx(peaks, rel=2e-3)
    true = seven.Arm()
    assert (abs(true_torques(true, *states)) < TORQUES).all()


def true_torques(arm, position, velocity, acceleration):
    drives = arm.armature * acceleration + arm.damping * velocity + arm.friction * np.sign(velocity)
    return rnea(arm.model, position, velocity, acceleration) + drives


def test_its_table_has_only_numbers_to_stream(planned):
    robot, result = planned
    table = np.genfromtxt(robot.parent / "plan.csv", delimiter=",", names=True, deletechars="")
    stored = gapmeter.load_runs(robot.parent / "plan.h5")[0].channels
    assert table.dtype.names[0] == "time" and set(table.dtype.names[1:]) == set(stored)
    assert {name.partition(".")[2] for name in stored} == {"target", "target_velocity"}
    assert np.allclose(np.diff(table["time"]), 1 / 500)
    for name, channel in result.plan.channels.items():
        assert np.array_equal(table[name], channel.values)


def test_a_fit_finds_the_base_parameters_better_than_on_an_unoptimised_motion(planned):
    """The other motion has the same harmonics, and on each joint as high a peak of some rate.

    The noise is low, so that the runs decide the values, and not the fit's starting model.
    """
    robot, result = planned
    true, random, time = seven.Arm(), np.random.default_rng(1), np.arange(4001) / 250
    designed = [path_of(result, seven.JOINTS)(time, order) for order in range(3)]
    rates = 2 * np.pi * np.arange(1, 9) / 8
    phase = time[:, None, None] * rates + random.uniform(0, 2 * np.pi, (7, 8))
    plain = [(rates ** (n - 1.5) * np.sin(phase + n * np.pi / 2)).sum(axis=2) for n in range(3)]
    room = [np.ptp(own, axis=0) / np.ptp(x, axis=0) for own, x in zip(designed, plain, strict=True)]
    plain = [own * np.min(room, axis=0) for own in plain]
    plain[0] += designed[0][0]

    def fitted(states):
        noise = 0.1 * seven.NOISE * np.random.default_rng(2).normal(size=states[0].shape)
        logged = {"position": states[0], "effort": true_torques(true, *states) + noise}
        channels = {
            f"{joint}.{quantity}": gapmeter.Channel(time, values[:, place])
            for quantity, values in logged.items()
            for place, joint in enumerate(seven.JOINTS)
        }
        run = gapmeter.Recording("synthetic", channels, simulated=True)
        return gapmeter.fit(robot, [run], workers=1).base_parameters.parameters

    kinds = "m", "mx", "my", "mz", "xx", "xy", "yy", "xz", "yz", "zz"
    truth = {
        f"body.link{n}.{kind}": value
        for n in range(1, 8)
        for kind, value in zip(kinds, true.model.inertias[n].toDynamicParameters(), strict=True)
    }
    for kind in ("armature", "damping", "friction"):
        truth |= {f"joint.joint{n}.{kind}": x for n, x in enumerate(getattr(true, kind), 1)}
    errors, widths = [], []
    for found in map(fitted, (designed, plain)):
        wanted = [
            sum(truth.get(name, 0) * x for name, x in own.combination.items()) for own in found
        ]
        misses = np.subtract([own.value for own in found], wanted)
        is_inertial = np.array([own.name.startswith("body.") for own in found])
        errors.append([np.linalg.norm(misses[own]) for own in (is_inertial, ~is_inertial)])
        widths.append([own.half_width for own in found])
    assert (np.divide(*errors) < [0.6, 1]).all()
    assert geometric_mean(np.divide(*widths)) < 0.7
    assert geometric_mean(result.errors.values()) < 0.6
    assert result.periodic.condition < result.periodic.unoptimised_condition


def test_shapes_keep_clear_of_each_other_and_of_the_floor(tmp_path):
    def plan(text, **more):
        robot = rigs.write(tmp_path, "arm.xml", text)
        return gapmeter.excite(robot, **SHORT, amplitude=3, max_acceleration=40, **more)

    fat = arm_text(radius=0.05, column=0.14, floor=0)
    careless, careful = plan(arm_text(0.005, 0.005), floor=-1), plan(fat)
    assert careful.periodic.clearance_by == "shapes"
    for other, said in (
        ("column", careful.periodic.self_gap),
        ("world", careful.periodic.floor_gap),
    ):
        assert least_gap(fat, careless, "fore", other) < 0
        assert least_gap(fat, careful, "fore", other) > 0.99 * said.needed > 0.01


@pytest.mark.parametrize("meshes_are_missing", [False, True])
def test_links_with_no_shapes_are_taken_for_capsules(tmp_path, meshes_are_missing):
    text = arm_text(shapes=False)
    if meshes_are_missing:
        text = arm_text(more='<asset><mesh name="hand" file="lost.stl"/></asset>')
        text = text.replace('name="elbow"/>', 'name="elbow"/><geom type="mesh" mesh="hand"/>')
    robot = rigs.write(tmp_path, "arm.xml", text)
    result = gapmeter.excite(robot, **SHORT, amplitude=3, max_acceleration=40)
    assert result.periodic.clearance_by == "capsules"
    assert any("capsules of 8 cm" in note for note in result.dry_run.notes)
    assert any("lost.stl" in note for note in result.dry_run.notes) == meshes_are_missing
    real = arm_text(radius=0.08, column=0.08, floor=0)
    to_column, to_floor = (least_gap(real, result, "fore", x) for x in ("column", "world"))
    assert min(to_column, to_floor) > 0.038
    assert result.periodic.floor_gap.gap == pytest.approx(to_floor, abs=1e-4)
    # The parts of the two links that are nearest along the arm are left out.
    assert to_column <= result.periodic.self_gap.gap < to_column + 0.03


def test_the_floor_is_never_passed_over_in_silence(arm, tmp_path):
    with pytest.raises(InputError, match=r"fore touches the floor at a height of 0 m.*floor="):
        gapmeter.excite(arm, **SHORT, center={"shoulder": 2.2})
    hung = arm_text().replace('name="column"', 'name="column" pos="0 0 2" euler="3.14159 0 0"')
    result = gapmeter.excite(rigs.write(tmp_path, "hung.xml", hung), **SHORT, joints="elbow")
    assert result.periodic.floor is None
    assert any("NO floor" in note for note in result.dry_run.notes)


def test_a_lone_link_keeps_its_shape_off_the_floor(tmp_path):
    text = (
        '<mujoco><worldbody><body pos="0 0 .3"><joint name="tilt" axis="0 1 0"/>'
        '<geom pos=".5 0 0" size=".2"/></body></worldbody></mujoco>'
    )
    result = gapmeter.excite(rigs.write(tmp_path, "ball.xml", text), **SHORT)
    lowest = 0.3 - 0.5 * np.sin(dense(path_of(result, ["tilt"]))[0].max()) - 0.2
    assert result.periodic.floor_gap.gap == pytest.approx(lowest, abs=1e-4)
    assert lowest >= 0.999 * result.periodic.floor_gap.needed > 0


def test_a_locked_joint_is_checked_where_it_is_locked(tmp_path):
    text = arm_text(floor=0)
    rigs.write(tmp_path, "arm.xml", text)
    robot = rigs.write(tmp_path, "robot.toml", 'model = "arm.xml"\nlock = { elbow = 1.5 }\n')
    result = gapmeter.excite(robot, **SHORT, amplitude=3, max_acceleration=40)
    lean = dense(path_of(result, JOINTS[:2]))[0][:, 1]
    lowest = (0.35 + 0.3 * np.cos(lean) + 0.35 * np.minimum(np.cos(lean + 1.5), 0)).min() - 0.03
    assert 0 < lowest == pytest.approx(result.periodic.floor_gap.gap, abs=1e-3)


def test_a_coupled_motor_keeps_to_its_own_torque_limit(tmp_path):
    """The second motor bears the difference of the joints' torques, which can exceed either."""
    rigs.write(tmp_path, "arm.xml", arm_text())
    ratios, limits = np.array([[10.0, 0], [-10, 10]]), [1.6, 2.0]
    robot = rigs.write(
        tmp_path,
        "robot.toml",
        'model = "arm.xml"\n[[transmission]]\njoints = ["shoulder", "elbow"]\n'
        f"ratios = {ratios.tolist()}\ntorque_limit = {limits}\n",
    )
    known = {f"joint.*.{kind}": 0.0 for kind in ("friction", "damping", "armature")}
    result = gapmeter.excite(robot, **SHORT, params=known)
    model = mujoco.MjModel.from_xml_string(arm_text(shapes=False))
    model.dof_armature[:], data, torques = 0, mujoco.MjData(model), []
    for data.qpos[:], data.qvel[:], data.qacc[:] in zip(*dense(path_of(result)), strict=True):
        mujoco.mj_inverse(model, data)
        torques.append(np.linalg.solve(ratios.T, data.qfrc_inverse[1:]))
    assert 0.65 < (np.abs(torques) / limits).max() <= 0.701


def test_the_options_keep_their_meaning(arm):
    options = {**SHORT, "joints": ["shoulder", "elbow"], "center": {"turn": 1, "elbow": 0.5}}
    options |= {"amplitude": 0.3, "max_speed": 0.5, "max_acceleration": 0.8, "rate": 100}
    first, again, other = (
        dense(path_of(gapmeter.excite(arm, **options, seed=seed))) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.allclose(first, other, atol=0.01)
    assert np.allclose(first[0][:, 0], 1) and np.allclose(first[0][0], [1, 0, 0.5])
    peaks = [abs(own).max() for own in (first[0] - first[0][0], *first[1:])]
    assert (np.array(peaks) <= [0.3, 0.7 * 0.5, 0.7 * 0.8]).all()


def test_a_mimic_joint_follows_its_leader(tmp_path):
    tie = '<equality><joint joint1="elbow" joint2="shoulder" polycoef="0 1 0 0 0"/></equality>'
    result = gapmeter.excite(
        rigs.write(tmp_path, "a.xml", arm_text(more=tie)), **SHORT, amplitude=3
    )
    lean = dense(path_of(result, JOINTS[:2]))[0][:, 1]
    assert 0.06 < (0.35 + 0.3 * np.cos(lean) + 0.35 * np.cos(2 * lean)).min() < 0.15


def test_a_simulator_plays_it_and_a_robot_gets_no_invented_gains(arm, tmp_path):
    plan = tmp_path / "plan.h5"
    result = gapmeter.excite(arm, signal="torque", seconds=2, out=plan)
    played = gapmeter.record(
        arm, plan, driver="mujoco", out=tmp_path / "runs", confirm=True, watchdog=1
    )
    assert played.fault is None and any("stands in" in note for note in played.dry_run.notes)
    channels = gapmeter.load_runs(tmp_path / "runs")[0].channels
    for place, joint in enumerate(JOINTS):
        own = channels[f"{joint}.position"]
        assert np.median(abs(own.values - path_of(result)(own.time)[:, place])) < 0.02
    with pytest.raises(InputError, match="has no gains"):
        gapmeter.record(arm, plan, driver=Hardware, out=tmp_path / "real", confirm=True)


class Hardware(gapmeter.Driver):
    def open(self):
        raise AssertionError("the robot must not be touched")

    read = write = stop = close = open


def test_gains_that_are_given_go_into_the_plan_and_are_simulated(arm):
    result = gapmeter.excite(arm, signal="torque", seconds=2, kp=200, kd=5)
    assert result.plan.channels["elbow.kp"].values.tolist() == [200]
    with pytest.raises(InputError, match="in simulation"):
        gapmeter.excite(arm, signal="torque", seconds=2, kp=0.1, kd=0, center={"shoulder": 0.5})


def test_a_fit_on_a_poor_motion_prints_a_command_that_runs(tmp_path, monkeypatch):
    robot = rigs.write(tmp_path, "arm.urdf", seven.urdf())
    run = seven.Arm().run("slow", seconds=3, rate=200, speed=0.5)
    fit = gapmeter.fit(robot, [run], workers=1, out=tmp_path / "fit")
    motion = fit.verdict.next_motion
    poor = tuple(own.name for own in fit.base_parameters.parameters if not own.excited)
    assert (motion.reason, motion.parameters) == ("unexcited", poor)
    assert "signal='torque'" in motion.command and "kp" not in motion.command
    monkeypatch.chdir(tmp_path)
    result = eval(motion.command.replace("seconds=30", "seconds=1, max_frequency=2"))
    assert result.kind == "periodic" and (tmp_path / "next.csv").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"signal": "both"}, "not known"),
        ({"kind": "steps"}, "its own waveform"),
        ({"free": "joint.*.damping"}, "all the base parameters"),
        ({"seconds": 0.3}, "under 2 harmonics"),
        ({"floor": float("nan")}, "height in metres"),
        ({"max_acceleration": 0}, "above zero"),
        ({"max_torque": 8, "center": {"shoulder": 1}}, "even to hold its centre pose"),
        ({"center": {"shoulder": 1.5, "elbow": 2.45}}, "fore touches column"),
        ({"signal": "position", "floor": 0}, 'needs signal="torque"'),
    ],
)
def test_bad_input_is_refused(arm, options, words):
    with pytest.raises(InputError, match=words):
        gapmeter.excite(arm, **SHORT | options)
