"""Collision meshes that are missing: a run goes ahead only while they could touch nothing."""

import re

import pytest

import gapmeter
from gapmeter import InputError

import rigs

HEAD = '<geom name="head" type="mesh" mesh="gone"/>'
# A heavy plate with a mast that can fold over its edge. Only the mast's shape is missing.
MAST = f"""<mujoco><asset><mesh name="gone" file="gone.stl"/></asset><worldbody>
<geom name="floor" type="plane" size="0 0 1"/>
<body name="plate" pos="0 0 .05"><freejoint/><geom type="box" size=".2 .2 .05" mass="20"/>
  <body name="mast" pos=".2 0 .15"><joint name="fold" axis="0 1 0" damping=".05"/>
    <inertial pos="0 0 .2" mass=".3" diaginertia=".004 .004 .0001"/>{HEAD}
  </body>
</body></worldbody></mujoco>"""
BOX = '<body pos=".5 0 .15"><freejoint/><geom type="box" size=".1 .1 .15"/></body></worldbody>'
RULE = '[[rule]]\nkind = "always"\nchannel = "fold.position"\nbelow = 1\n'


def fold(tmp_path, angle, model=MAST, rules="", name="m.xml", **options):
    policy = gapmeter.Policy(lambda senses: 0 * senses.position + angle * senses.time, kp=9, kd=0.3)
    robot, task = rigs.write(tmp_path, name, model), f"min_duration = 1\n{rules}"
    task = rigs.write(tmp_path, "task.toml", task)
    return gapmeter.trials(robot, policy, task=task, trials=1, base="free", keep=True, **options)


def channels(result):
    return {n: c.values.tolist() for n, c in result.cases[0].trials[0].recording.channels.items()}


def test_a_shape_that_touches_nothing_changes_nothing_and_is_noted(tmp_path):
    result = fold(tmp_path, 1.2)
    assert "meshes of mast could not be loaded" in result.notes[0]
    whole = MAST.replace(HEAD, '<geom type="capsule" size=".02" fromto="0 0 0 0 0 .4"/>')
    assert channels(result) == channels(fold(tmp_path, 1.2, whole))


@pytest.mark.parametrize("sim", ["mujoco", "pybullet"])
def test_one_that_reaches_the_floor_is_refused_unless_the_trial_had_failed(tmp_path, sim):
    with pytest.raises(InputError, match=r"link mast: .*gone.stl.* may touch .* of trial 0") as own:
        fold(tmp_path, 3, sim=sim)
    assert "with the base at a height of 0.05 m" in str(own.value)
    # The tip is 0.4 m from a hinge 0.2 m high, so it lands at 2.09 rad.
    row = round(50 * float(re.search(r"at ([\d.]+) s", str(own.value))[1]))
    angles = channels(fold(tmp_path, 3, MAST.replace(HEAD, ""), sim=sim))["fold.position"]
    assert 1.9 < angles[row - 1] < 2.09
    assert not fold(tmp_path, 3, rules=RULE, sim=sim).cases[0].trials[0].success


def test_another_object_counts_and_so_does_a_shape_that_only_a_pair_names(tmp_path):
    with pytest.raises(InputError, match="may touch"):
        fold(tmp_path, 1.2, MAST.replace("</worldbody>", BOX))
    paired = MAST.replace(HEAD, HEAD.replace("/>", ' contype="0" conaffinity="0"/>'))
    pair = '<contact><pair geom1="head" geom2="floor"/></contact></mujoco>'
    with pytest.raises(InputError, match="may touch"):
        fold(tmp_path, 3, paired.replace("</mujoco>", pair))


def test_a_trial_is_judged_where_its_links_are_and_not_where_the_encoders_read(tmp_path):
    fold(tmp_path, 2.5, params={"actuator.fold.encoder_offset": 1})
    with pytest.raises(InputError, match="may touch"):
        fold(tmp_path, 1.5, params={"actuator.fold.encoder_offset": -1})


def test_a_replay_is_held_to_the_same(tmp_path):
    def replay(angle):
        run = fold(tmp_path, angle, MAST.replace(HEAD, "")).cases[0].trials[0].recording
        robot = rigs.write(tmp_path, "lacking.xml", MAST)
        return gapmeter.gap(robot, run, base="free")

    assert any("meshes of mast" in note for note in replay(1.2).notes)
    with pytest.raises(InputError, match=r"may touch .* of the replay of trial-0"):
        replay(3)


def test_a_replay_is_judged_where_its_links_are_and_not_where_the_encoders_read(tmp_path):
    def replay(angle, offset):
        params = {"actuator.fold.encoder_offset": offset}
        trials = fold(tmp_path, angle, MAST.replace(HEAD, ""), params=params).cases[0].trials
        robot = rigs.write(tmp_path, "lacking.xml", MAST)
        return gapmeter.gap(robot, trials[0].recording, base="free", params=params)

    assert replay(2.5, 1).rmse < 0.01  # The mast stops at 1.5 rad, and would land at 2.09.
    with pytest.raises(InputError, match="may touch"):
        replay(1.5, -1)


def test_a_robot_does_not_stand_on_its_shin_for_want_of_a_foot(tmp_path):
    shape = "<collision><geometry>{}</geometry></collision>".format
    shin, foot = shape('<box size=".2 .2 .2"/>'), shape('<mesh filename="foot.stl"/>')
    urdf = f"""<robot name="r"><link name="shin">{rigs.inertial(1, 0)}{shin}</link>
    <link name="foot">{rigs.inertial(0.01, 0)}{foot}</link>
    <joint name="fold" type="continuous"><parent link="shin"/><child link="foot"/>
    <origin xyz="0 0 -.09"/></joint></robot>"""
    with pytest.raises(InputError, match=r"link foot: .* may touch something at 0 s"):
        fold(tmp_path, 0, urdf, name="m.urdf")


def test_the_scene_and_a_link_that_takes_its_mass_from_one_need_their_meshes(tmp_path):
    with pytest.raises(InputError, match="link world: collides by mesh"):
        fold(
            tmp_path, 0, MAST.replace("</worldbody>", '<geom type="mesh" mesh="gone"/></worldbody>')
        )
    with pytest.raises(InputError, match="link mast: takes its mass from mesh"):
        fold(tmp_path, 0, re.sub("<inertial.*?/>", "", MAST))
