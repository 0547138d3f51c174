"""Payloads and torque constants, on a synthetic arm whose torques come from Pinocchio."""

import json
from dataclasses import replace

import mujoco
import numpy as np
import pinocchio
import pytest

import gapmeter
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.splits import split_holdout

import rigs
from seven_joint_arm import JOINTS, PAYLOAD, Arm, urdf

pytestmark = pytest.mark.slow

MASS, CENTER, INERTIA = PAYLOAD
CONSTANTS = np.array([40, 25, 12, 8, 3, 1, 2])
SHORT = {"seconds": 10, "rate": 250}
# What the filter leaves of the noise in those runs, in N·m, with a margin.
NOISE = 0.15


@pytest.fixture
def robot(tmp_path):
    return rigs.write(tmp_path, "arm.urdf", urdf())


def values(figures):
    return np.array([own.value for own in figures.values()])


def holds(figure, truth):
    return figure.low <= truth <= figure.high


def in_link7(center):
    model = pinocchio.buildModelFromXML(urdf())
    return model.frames[model.getFrameId("tool")].placement.act(center)


def test_it_finds_a_payload_despite_the_models_errors_and_writes_the_loaded_arm(robot, tmp_path):
    arm, out = Arm(0), tmp_path / "loaded"
    found = gapmeter.payload(robot, arm.run("loaded", PAYLOAD), without=arm.run("bare"), out=out)
    assert found.frame == "tool" and not found.torque_constants
    assert found.mass.value == pytest.approx(MASS, rel=0.02) and holds(found.mass, MASS)
    assert np.linalg.norm(values(found.center) - CENTER) < 0.003
    assert all(map(holds, found.center.values(), CENTER))
    assert holds(found.inertia["zz"], INERTIA[2, 2])

    unseen = arm.run("unseen", PAYLOAD, **SHORT)
    gap = gapmeter.gap(robot, unseen, params=out, workers=1)
    assert gap.effort.rmse < NOISE and gap.delta < 0.02
    gapmeter.export(robot, params=out, to="mjcf", kp=0, kd=0, out=tmp_path / "loaded.xml")
    tool = mujoco.MjModel.from_xml_path(str(tmp_path / "loaded.xml")).body("tool")
    assert tool.mass[0] == pytest.approx(found.mass.value, rel=1e-4)
    assert tool.ipos == pytest.approx(values(found.center), abs=1e-5)
    assert tool.inertia.sum() == pytest.approx(values(found.inertia)[:3].sum(), rel=1e-3)
    assert "synthetic" in (out / "report.html").read_text()


def test_with_a_known_arm_loaded_runs_will_do_in_any_frame(robot, tmp_path, command):
    gapmeter.save_run(Arm(1, errors=0).run("loaded", PAYLOAD, **SHORT), tmp_path / "loaded.csv")
    armature = zip(JOINTS, Arm(1, errors=0).armature, strict=True)
    rigs.write(tmp_path, "bare.toml", "".join(f"joint.{j}.armature = {a}\n" for j, a in armature))
    words = "payload", robot, tmp_path / "loaded.csv", "--params", tmp_path / "bare.toml"
    found = json.loads(command(*words, "--frame", "link7", "--json").stdout)
    assert found["mass"]["value"] == pytest.approx(MASS, rel=0.02)
    center = [found["center"][axis]["value"] for axis in "xyz"]
    assert center == pytest.approx(in_link7(CENTER), abs=0.003)
    assert any("taken to be exact" in note for note in found["notes"])


def test_a_known_mass_gives_the_constants_of_the_joints_that_it_loads(robot):
    arm, rod = Arm(5), (MASS, np.array([0, 0, 0.08]), np.diag([0.01, 0.01, 1e-4]))
    loaded, bare = (arm.run("run", own, constants=CONSTANTS, **SHORT) for own in (rod, None))
    found = gapmeter.payload(robot, loaded, without=bare, mass=MASS)
    *loaded_joints, last = found.torque_constants.values()
    assert values(found.torque_constants)[:6] == pytest.approx(CONSTANTS[:6], rel=0.05)
    assert sum(map(holds, loaded_joints, CONSTANTS)) >= 5 and last.low is None
    assert found.constants_changed and max(run.rmse for run in found.runs) < NOISE


def test_slow_runs_in_si_keep_their_scale_and_leave_a_possible_inertia_undetermined(robot):
    arm, slow = Arm(2), {"seconds": 60, "rate": 50, "speed": 0.1}
    runs = arm.run("loaded", PAYLOAD, **slow), arm.run("bare", **slow)
    found = gapmeter.payload(robot, runs[0], without=runs[1], mass=MASS)
    assert not found.constants_changed
    assert not [name for name in found.params.values if name.endswith("effort_scale")]
    assert all(own.low is None for own in found.inertia.values())
    xx, yy, zz, xy, xz, yz = values(found.inertia)
    least, middle, most = np.linalg.eigvalsh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    assert 0 < most < least + middle < 0.2


def test_a_fit_on_loaded_runs_places_a_heavy_payload_far_from_a_light_link(robot):
    arm, center = Arm(1, errors=0), np.array([0.15, -0.1, 0.25])
    train, holdout = (arm.run("run", (6.0, center, INERTIA), **SHORT) for _ in range(2))
    fit = gapmeter.fit(robot, train, holdout=holdout, workers=1)
    kept = [term.term for term in fit.terms if term.kept]
    assert kept == ["payload (link7)", "payload's place (link7)"]
    assert fit.parameters["link.link7.mass"].value == pytest.approx(6.3, rel=0.01)
    place = [fit.parameters[f"link.link7.payload_{axis}"].value for axis in "xyz"]
    assert np.add(place, (0, 0, 0.02)) == pytest.approx(in_link7(center), abs=0.003)
    assert any(note.startswith("a payload of") for note in fit.notes)


@pytest.mark.parametrize(
    ("rule", "constants"),
    [('"link.tool.mass"', CONSTANTS), ('{parameter = "link.link7.mass", offset = 0.3}', 1)],
    ids=["amperes", "SI"],
)
def test_one_fit_takes_runs_whose_conditions_give_the_mass(robot, rule, constants):
    file = rigs.write(robot.parent, "robot.toml", f'model = "arm.urdf"\nconditions.load = {rule}')
    arm = Arm(3)
    runs = [
        arm.run(f"run {number}", own, constants=constants, load=load, **SHORT)
        for number, (own, load) in enumerate([(PAYLOAD, MASS), (None, 0.0)] * 2)
    ]
    fit = gapmeter.fit(file, runs[:2], holdout=runs[2:], workers=1)
    assert fit.holdout.after.effort.rmse < NOISE
    damping = [fit.parameters[f"joint.{joint}.damping"].value for joint in JOINTS]
    assert damping == pytest.approx(arm.damping, rel=0.1)
    scales = [own for name, own in fit.parameters.items() if name.endswith("effort_scale")]
    expected = CONSTANTS if constants is CONSTANTS else []
    assert [own.value for own in scales] == pytest.approx(expected, rel=0.04)
    assert sum(map(holds, scales, expected)) >= len(expected) - 1


def test_the_only_loaded_run_is_not_set_aside(robot):
    text = 'model = "arm.urdf"\nconditions.load = "link.tool.mass"'
    loaded, arm = gapmeter.load_robot(rigs.write(robot.parent, "robot.toml", text)), Arm()
    for loads in MASS * np.eye(4):
        runs = [arm.run("run", seconds=2, rate=100, load=load) for load in loads]
        with Replayer(loaded, runs, ReplayOptions(signal="torque", workers=1)) as replayer:
            assert {run.conditions["load"] for run in split_holdout(replayer).train} == {0, MASS}


def test_bad_requests_are_refused(robot):
    arm = Arm(4)
    loaded, bare = arm.run("loaded", PAYLOAD, **SHORT), arm.run("bare", **SHORT)
    camera = '<link name="camera"/><joint name="mount" type="fixed">'
    camera += '<parent link="link6"/><child link="camera"/></joint></robot>'
    forked = rigs.write(robot.parent, "forked.urdf", urdf().replace("</robot>", camera))
    for model, runs, options, message in [
        (robot, loaded, {}, "would pass for the payload"),
        (robot, bare, {"without": loaded}, "Name the loaded runs first"),
        (robot, bare, {"without": loaded, "mass": MASS}, "Name the loaded runs first"),
        (robot, bare, {"without": replace(bare, name="again")}, "show no payload"),
        (robot, loaded, {"without": bare, "mass": 0}, "above zero"),
        (robot, loaded, {"without": bare, "frame": "link0"}, "no joint moves"),
        (robot, loaded, {"without": bare, "frame": "tol"}, "tool"),
        (forked, loaded, {"without": bare}, "no single tip: .*camera"),
    ]:
        with pytest.raises(gapmeter.InputError, match=message):
            gapmeter.payload(model, runs, **options)
