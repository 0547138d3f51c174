"""A synthetic hopper's flight, from its foot sensors or its accelerometer. Answers are MuJoCo's."""

from functools import cache

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer

import rigs

LEG = (
    '<body name="foot{n}" pos="{x} {y} -.2"><joint name="leg{n}" type="slide" armature="0.1" '
    'damping="4"/><geom name="pad{n}" size="0.02" mass="0.1"/></body>'
)
LEGS = [LEG.format(n=n, x=0.2 * (-1) ** n, y=0.1 * (-1) ** (n // 2)) for n in range(4)]
HOPPER = (
    '<mujoco><default><geom solref="0.005 1"/></default><worldbody>'
    '<geom type="plane" size="0 0 1"/><body pos="0 0 0.22"><freejoint/><site name="imu"/>'
    f'<geom type="box" size=".2 .1 .02" mass="4.6"/>{"".join(LEGS)}</body></worldbody>'
    '<sensor><accelerometer site="imu"/></sensor></mujoco>'
)
OPTIONS = {"window": 0.2, "kp": 500, "kd": 5}


@cache
def hops():
    """At 50 Hz: the columns of the joints and the gyro, the sensors' readings, and the truth."""
    model = mujoco.MjModel.from_xml_string(HOPPER)
    data, rows, time = mujoco.MjData(model), [], np.arange(150) / 50
    for target in 0.03 * np.sin(6 * np.pi * time):
        for step in range(10):
            state = np.r_[data.qpos, data.qvel, target]
            data.qfrc_applied[6:] = 500 * (target - data.qpos[7:]) - 5 * data.qvel[6:]
            mujoco.mj_step(model, data)
            if step == 0:
                rows.append(np.r_[state, data.sensordata, data.cfrc_ext[2:, 5]])
    place, speed, (target,), specific, forces = np.split(np.transpose(rows), [11, 21, 22, 25])
    names = (f"base.{name}" for name in ("qw", "qx", "qy", "qz", "wx", "wy", "wz"))
    columns = {"time": time} | dict(zip(names, [*place[3:7], *speed[3:6]], strict=True))
    for n in range(4):
        own = {"position": place[7 + n], "velocity": speed[6 + n], "target": target}
        columns |= {f"leg{n}.{quantity}": values for quantity, values in own.items()}
    return columns, specific, forces, np.array([place[2], speed[2]])


def sensors(kind, scale=1.0, offset=0.0):
    _, specific, forces, _ = hops()
    if kind == "accelerometer":
        return {f"base.a{a}": scale * x + offset for a, x in zip("xyz", specific, strict=True)}
    if kind == "contact":
        return {f"pad{n}.contact": 1.0 * (x > 0) for n, x in enumerate(forces)}
    return {f"foot{n}.force": scale * x + offset for n, x in enumerate(forces)}


@pytest.fixture
def robot(tmp_path):
    return gapmeter.load_robot(rigs.write(tmp_path, "hopper.xml", HOPPER))


def guesses(robot, more):
    """The height and upward speed that the log alone gives at each row, and the notes."""
    run, options = rigs.recording(hops()[0] | more), ReplayOptions(**OPTIONS | {"window": 0.02})
    with Replayer(robot, [run], options) as replayer:
        found = np.full((2, 150), np.nan)
        for own in replayer.segments:
            found[:, own.rows.start - 1] = own.pose[0, 2], own.twist[0, 2]
        return found, " ".join(replayer.notes())


@pytest.mark.slow
@pytest.mark.parametrize(
    "sensor", [("force",), ("force", 7, 30), ("contact",), ("accelerometer", 1, 0.2)], ids=str
)
def test_a_flight_is_found_and_makes_the_gap_smaller(robot, sensor):
    before, after = (
        np.sqrt(np.mean((guesses(robot, more)[0] - hops()[3])[:, 30:-12] ** 2, axis=1))
        for more in ({}, sensors(*sensor))
    )
    assert (after < before / 4).all()
    without, found = (
        gapmeter.gap(robot, rigs.recording(hops()[0] | more), **OPTIONS).rmse
        for more in ({}, sensors(*sensor))
    )
    assert found < without / 4


@pytest.mark.parametrize("kind", ["force", "accelerometer"])
def test_no_row_after_a_start_is_read(robot, kind):
    later = {name: x + 3 * (np.arange(150) > 96) for name, x in sensors(kind).items()}
    starts = []
    for more in (sensors(kind), later):
        with Replayer(robot, [rigs.recording(hops()[0] | more)], ReplayOptions(**OPTIONS)) as own:
            segments = [segment for segment in own.segments if segment.rows.start == 97]
            (start,) = own.observed(own.layout.resolve(robot.known), segments, 0.002)
            starts.append(np.r_[start.pose[0], start.twist[0]])
    assert starts[0] == pytest.approx(starts[1], abs=1e-9)


@pytest.mark.parametrize(
    ("sensor", "note"),
    [
        (("accelerometer", 1 / 9.81), "upwards on average, and not 9.8"),
        (("accelerometer", 1, -9.81), "upwards on average, and not 9.8"),
        (("force", 0), ""),
    ],
    ids=["in g", "without gravity", "dead feet"],
)
def test_a_sensor_that_cannot_be_right_lifts_nothing(robot, sensor, note):
    found, notes = guesses(robot, sensors(*sensor))
    assert found[0] == pytest.approx(guesses(robot, {})[0][0], nan_ok=True)
    assert note in notes


def test_a_foot_without_a_sensor_may_stand(robot):
    lifted = {"leg0.position": hops()[0]["leg0.position"] + 0.01}
    more = {"foot0.contact": 1.0 * (np.arange(150) < 5), "tail.force": np.ones(150)}
    found, notes = guesses(robot, lifted | more)
    assert found[0] == pytest.approx(guesses(robot, lifted)[0][0], nan_ok=True)
    assert "left out: tail.force" in notes


@pytest.mark.slow
def test_the_sensors_are_mapped_stored_and_checked(command, tmp_path, robot):
    columns, specific, forces, _ = hops()
    more = dict(zip("abc", specific / 9.80665, strict=True))
    more |= {"heel": forces[0], "foot1.force [N]": forces[1], "leg2.force": forces[2]}
    log = rigs.write_csv(tmp_path, "hops.csv", columns | more | {"foot3.contact": ["up"] * 150})
    mapping = rigs.write(
        tmp_path,
        "robot.toml",
        'model = "hopper.xml"\n[gains]\nkp = 500\nkd = 5\n[log.channels]\n"foot0.force" = "heel"\n'
        '[log.base]\nacceleration = { column = ["a", "b", "c"], unit = "g" }',
    )
    command("import", log, "--robot", mapping, "--out", tmp_path / "stored")
    (run,) = gapmeter.load_runs(tmp_path / "stored")
    assert run.channels["base.az"].values == pytest.approx(specific[2])
    assert "unused columns: leg2.force, foot3.contact" in run.notes
    notes = gapmeter.gap(mapping, run, window=0.2).notes
    assert any("from the foot sensors (foot0.force, foot1.force)" in note for note in notes)
