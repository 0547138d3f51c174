"""`retarget`, on a synthetic trot with known angles and on a real dog, checked by plain MuJoCo."""

import json
import re
from pathlib import Path

import mujoco
import numpy as np
import pybullet_data
import pytest
from scipy import ndimage

import gapmeter
from gapmeter.features.retarget.capture import read_capture

import rigs
import synthetic_dog as dog
from laikago_model import write_robot

Y_UP_IN_MM = 1000 * np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


@pytest.fixture
def retarget(tmp_path):
    def run(text, name="dog.csv", robot=None, **options):
        model = rigs.write(tmp_path, "robot.xml", robot or dog.robot())
        return gapmeter.retarget(model, rigs.write(tmp_path, name, text), **options)

    return run


@pytest.mark.parametrize(
    ("name", "text", "scale", "up"),
    [
        ("dog.bvh", dog.bvh, 0.01, "+y"),
        ("dog.bvh", lambda: dog.bvh(rest_frames=2), 0.01, "+y"),
        ("dog.csv", dog.table, 1, "+z"),
        ("dog.csv", lambda: dog.table(Y_UP_IN_MM), 0.001, "+y"),
        ("dog.csv", lambda: dog.table(np.diag([1, -1, -1])), 1, "-z"),
        ("dog.csv", lambda: re.sub(r"(\d)\.", r"\1,", dog.table().replace(",", ";")), 1, "+z"),
    ],
)
def test_it_recovers_the_angles_of_a_synthetic_trot(retarget, name, text, scale, up):
    result = retarget(text(), name, scale=scale)
    (base, toes, stands), (thighs, knees) = dog.trot(), dog.angles()
    assert (result.up, result.speed) == (up, pytest.approx(dog.SPEED, rel=1e-3))
    assert result.position == pytest.approx(base, abs=1e-3)
    assert result.toes == pytest.approx(toes, abs=0.01)
    assert result.angles == pytest.approx(
        np.stack([0 * knees, thighs, knees], axis=-1).reshape(-1, 12), abs=0.06
    )
    assert (result.stance == stands).mean() > 0.95


def test_the_unit_changes_nothing_and_free_knees_bend_backwards(retarget):
    metres, millimetres = (
        retarget(text, robot=dog.robot(knee="")) for text in (dog.table(), dog.table(Y_UP_IN_MM))
    )
    assert metres.angles == pytest.approx(millimetres.angles, abs=1e-3)
    assert metres.scale == pytest.approx(1000 * millimetres.scale, rel=1e-4)
    assert metres.angles[:, 2::3].max() < 0


def test_it_finds_legs_in_any_order_and_takes_points_by_number(retarget):
    roles = [f"{leg}_{'shoulder' if leg[0] == 'F' else 'hip'}" for leg in dog.LEGS]
    point = {role: n for n, role in enumerate(roles + [f"{leg}_toe" for leg in dog.LEGS])}
    options = {"points": point, "rate": dog.RATE, "start": 0.5, "end": 1.5, "scale": 1}
    result = retarget(dog.table(header=False), robot=dog.robot(hips=dog.HIPS[::-1]), **options)
    assert [leg.joints[-1] for leg in result.legs] == ["knee3", "knee2", "knee1", "knee0"]
    assert result.angles[:, :0:-3] == pytest.approx(dog.angles()[1][50:151], abs=0.06)


def test_toes_out_of_reach_are_reported_and_the_limits_hold(retarget):
    result = retarget(dog.table(), robot=dog.robot(knee='range="-1.5 0"'), scale=1)
    assert result.angles[:, 2::3].min() == -1.5
    nearest = 2 * dog.BONE * np.cos(dog.angles()[1].min() / 2)
    assert result.legs[0].toe_error == pytest.approx(
        2 * dog.BONE * np.cos(0.75) - nearest, abs=2e-3
    )
    assert "cannot reach" in result.notes[0]


def test_the_order_of_a_bvh_files_rotations_counts(tmp_path):
    for order, tip in (("Zrotation Xrotation", [0, 0, 1]), ("Xrotation Zrotation", [-1, 0, 0])):
        skeleton = f"ROOT a {{\nCHANNELS 2 {order}\nEnd Site {{ OFFSET 0 1 0 }} }}"
        text = f"HIERARCHY\n{skeleton}\nMOTION\nFrames: 3\nFrame Time: .01\n" + "90 90\n" * 3
        capture = read_capture(rigs.write(tmp_path, "a.bvh", text), None)
        assert capture.points[0, 1] == pytest.approx(tip)


def with_cells(change):
    header, *rows = dog.table().splitlines()
    cells = np.array([row.split(",") for row in rows], float)
    change(cells)
    return "\n".join([header, *(",".join(map(str, row)) for row in cells)])


def on_a_treadmill(cells):
    cells[:, 1::3] -= dog.SPEED * cells[:, :1]


def uphill(cells):
    cells[:, 3::3] += 0.3 * cells[:, 1::3]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", lambda: dog.table(np.diag([1, -1, 1])), {}, "left-handed"),
        ("a.csv", lambda: dog.table(legs="abcd"), {}, "no point's name says FR_shoulder"),
        ("a.csv", lambda: dog.table(header=False), {}, "no column `time`"),
        ("a.csv", dog.table, {"points": {"FL_toe": "FL_pow"}}, "Did you mean 'FL_paw'"),
        ("a.csv", dog.table, {"start": 3}, "1 frames in that stretch"),
        ("a.csv", dog.table, {"end": 200}, "ends at 2.00 s"),
        ("a.csv", lambda: with_cells(lambda c: c[50, 13:16].fill(np.nan)), {}, "line 52"),
        ("a.csv", lambda: with_cells(lambda c: c[90, 13:16].fill(0)), {}, "FR_paw leaps"),
        ("a.csv", lambda: with_cells(lambda c: c[9, :1].fill(0)), {}, "rise evenly"),
        ("a.csv", lambda: with_cells(on_a_treadmill), {}, "treadmill"),
        ("a.csv", lambda: with_cells(uphill), {}, "not level"),
        ("a.csv", dog.table, {"robot": dog.robot(hips=dog.HIPS[:2])}, "has 2 limbs"),
        ("a.csv", dog.table, {"robot": dog.robot(hips=[*dog.HIPS, [0, 0, 0]])}, "more than four"),
        ("a.bvh", lambda: dog.bvh()[:9000], {}, "states 201 frames"),
        ("a.bvh", lambda: dog.bvh().replace("}\n", "", 1), {}, "not complete"),
        ("a.bvh", lambda: dog.bvh().replace("Time: 0.01", "Time: 10"), {}, "0.1 frames a second"),
    ],
)
def test_bad_input_is_refused(retarget, name, text, options, message):
    with pytest.raises(gapmeter.InputError, match=message):
        retarget(text(), name, **options)


def test_the_command_writes_a_clip_and_a_page(command, tmp_path):
    rigs.write(tmp_path, "robot.xml", dog.robot())
    rigs.write(tmp_path, "dog.bvh", dog.bvh())
    options = "--end", 1, "--point", "neck=LeftArm", "--out", "clip.json", "--report", "page.html"
    done = command("retarget", "robot.xml", "dog.bvh", *options, "--json")
    assert json.loads(done.stdout)["points"]["neck"] == "LeftArm", done.stderr
    assert np.shape(json.loads((tmp_path / "clip.json").read_text())["Frames"]) == (101, 19)
    assert "<img" in (tmp_path / "page.html").read_text()


def played_in_mujoco(model_file, clip, toe):
    """The toes' centres in the world, once every angle is found within its joint's limits."""
    spec = mujoco.MjSpec.from_file(str(model_file))
    spec.compiler.fusestatic = False
    for part in [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes]:
        spec.delete(part)  # Their files are not there.
    if model_file.suffix == ".urdf":
        spec.worldbody.first_body().add_freejoint()
    model, toes = spec.compile(), []
    data = mujoco.MjData(model)
    for frame in clip["Frames"]:
        data.qpos[:7] = [*frame[:3], frame[6], *frame[3:6]]
        for name, angle in zip(clip["Joints"], frame[7:], strict=True):
            assert model.joint(name).range[0] <= angle <= model.joint(name).range[1]
            data.joint(name).qpos = angle
        mujoco.mj_kinematics(model, data)
        toes.append([toe(data, leg).xpos.copy() for leg in dog.LEGS])
    return np.array(toes)


@pytest.mark.parametrize("robot", ["laikago", "go1"])
@pytest.mark.parametrize(
    ("take", "start", "end", "speeds", "duty"),
    [("005", 1.5, 4.5, (0.8, 1.3), (0.45, 0.7)), ("007", 4.4, 6.4, (2, 3.5), (0.2, 0.4))],
    ids=["walk", "run"],
)
def test_a_real_dog_keeps_its_toes_on_target(
    real_data, tmp_path, robot, take, start, end, speeds, duty
):
    if robot == "go1":
        model, radius = real_data / "models/unitree_go1/go1.xml", 0.023
        toe = mujoco.MjData.geom
    else:  # The package's, with the limits of its other file.
        model, radius = write_robot(tmp_path).with_name("laikago.urdf"), 0.03
        toe = lambda data, leg: data.body(f"toe{leg}")  # noqa: E731
    capture, out = real_data / f"dog-bvh/dog_quad_walkrun_{take}.bvh", tmp_path / "clip.json"
    result = gapmeter.retarget(model, capture, start=start, end=end, out=out)
    toes = played_in_mujoco(model, json.loads(out.read_text()), toe)
    assert np.linalg.norm(toes - result.targets, axis=2).max() < 0.02
    assert speeds[0] < result.speed < speeds[1]
    # A stance is told by the toe's height here, and not by the result.
    for path in toes.swapaxes(0, 1):
        spells, count = ndimage.label(path[:, 2] < radius + 1e-3)
        assert count >= 4 and duty[0] < (spells > 0).mean() < duty[1]
        assert path[:, 2].min() > radius - 1e-3
        for spell in range(1, count + 1):
            assert np.linalg.norm(np.ptp(path[spells == spell], axis=0)) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("model", ["laikago/laikago_toes_zup", "a1/a1", "quadruped/spirit40"])
def test_it_finds_the_toes_of_other_robots(tmp_path, model):
    model = Path(pybullet_data.getDataPath(), f"{model}.urdf")
    result = gapmeter.retarget(model, rigs.write(tmp_path, "dog.bvh", dog.bvh()))
    assert all("toe" in leg.toe and leg.toe_error < 1e-3 for leg in result.legs)
