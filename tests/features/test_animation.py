"""The skeletons of the report's animation, against plain MuJoCo's kinematics."""

import base64
import re
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest

import gapmeter

import rigs

BOX = """<mujoco><worldbody><geom type="plane" size="1 1 1" pos="0 0 -.5"/>
<body name="box" pos="0 0 1"><freejoint/><geom {}/></body></worldbody></mujoco>"""


def animation_of(gap, folder):
    gapmeter.write_report(gap, folder / "page.html")
    page = (folder / "page.html").read_text("utf-8")
    return page, base64.b64decode(re.search(r'"data:image/svg\+xml;base64,(.*?)"', page)[1])


def hovering(**channels):
    time = np.arange(31) / 100
    return {"time": time} | {f"base.{name}": 0 * time + value for name, value in channels.items()}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_real_anchors_are_where_mujoco_puts_them(tmp_path, seed):
    text = rigs.random_tree(seed)
    log = rigs.plain_log(text, damping=1.0)
    gap = gapmeter.gap(rigs.write(tmp_path, "t.xml", text), rigs.recording(log), allow="all")
    model = mujoco.MjModel.from_xml_string(text)
    data, frame = mujoco.MjData(model), list(gap.clip.time).index(gap.worst.time)
    row = round(gap.worst.time * 100)
    data.qpos[:] = [log[f"{model.joint(n).name}.position"][row] for n in range(model.njnt)]
    mujoco.mj_kinematics(model, data)
    hinges = model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
    hinges &= np.diff(model.jnt_bodyid, append=-1) != 0  # Anchors ride on their body.
    anchors = gap.clip.real[frame, list(gap.clip.anchors)]
    assert anchors[hinges] == pytest.approx(data.xanchor[hinges], abs=1e-9)


def test_a_box_shows_as_its_twelve_edges_over_the_ground(tmp_path):
    model = rigs.write(tmp_path, "b.xml", BOX.format('type="box" size=".1 .2 .3"'))
    log = hovering(x=1, y=2, z=3, qw=0.5**0.5, qx=0, qy=0, qz=0.5**0.5)
    clip = gapmeter.gap(model, rigs.recording(log), base="free", allow="all").clip
    assert (len(clip.lines), clip.ground, clip.borrowed) == (12, -0.5, ())
    assert clip.real[-1].max(axis=0) == pytest.approx([1.2, 2.1, 3.3])
    assert clip.simulated[-1, :, 2].max() == pytest.approx(3.3 - 9.81 * 0.3**2 / 2, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", ['size=".1"', 'type="capsule" size=".1 .2"', 'type="cylinder" size=".1 .2"']
)
def test_an_unknown_position_is_the_simulated_one_and_the_page_says_so(tmp_path, shape):
    model = rigs.write(tmp_path, "b.xml", BOX.format(shape))
    log = hovering(qw=1, qx=0, qy=0, qz=0)
    gap = gapmeter.gap(model, rigs.recording(log), base="free", allow="all")
    assert gap.clip.real == pytest.approx(gap.clip.simulated, abs=1e-3)
    assert "drawn as simulated: the base&#39;s position" in animation_of(gap, tmp_path)[0]


@pytest.mark.slow
def test_the_page_holds_a_light_animation_and_no_script(two_links, tmp_path):
    log = rigs.plain_log(rigs.two_links(), seconds=6, damping=0.3)
    gap = gapmeter.gap(two_links, rigs.recording(log, "<script>x</script>"))
    page, svg = animation_of(gap, tmp_path)
    assert "<script" not in page and b"script" not in svg and len(svg) < 200_000
    moves = [n for n in ElementTree.fromstring(svg).iter() if n.get("attributeName") == "d"]
    assert moves
    for move in moves:
        frames = move.get("values").split(";")
        assert len(frames) == len(move.get("keyTimes").split(";"))
        assert len(set(frames)) > 10


@pytest.mark.slow
def test_a_blow_up_is_shown_until_it_happens(two_links, tmp_path):
    log = rigs.plain_log(rigs.two_links(), kd=2.0, step=0.0005)
    gap = gapmeter.gap(two_links, rigs.recording(log), timestep=0.02)
    assert gap.clip.time[-1] <= gap.diverged_at
    assert b"nan" not in animation_of(gap, tmp_path)[1]


def test_a_walk_is_shown_within_its_worst_window(sets, tmp_path):
    folder = sets / "go1-walk"
    gap = gapmeter.gap(folder / "robot.toml", folder / "holdout", window=0.5, end=6)
    assert gap.clip.time[0] <= gap.worst.time <= gap.clip.time[-1] < gap.clip.time[0] + 0.5
    assert gap.clip.borrowed == ("the base's position", "the base's heading")
    assert gap.clip.simulated[..., 2].min() == pytest.approx(gap.clip.ground, abs=0.03)
    assert len(animation_of(gap, tmp_path)[1]) < 300_000
