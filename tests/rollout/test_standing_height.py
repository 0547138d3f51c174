"""Where a trial puts a one-legged robot, by plain geometry."""

import pytest

import gapmeter

import rigs

HOPPER = """<mujoco><worldbody>
<geom type="plane" size="5 5 1"/>
<geom type="box" pos="2 0 0.1" size="0.5 0.5 0.1"/>
<geom type="box" pos="-2 0 1.5" size="0.5 0.5 0.1"/>
<body pos="0 0 1"><freejoint/><geom size="0.1"/>
<body pos="0 0 -0.3"><joint name="leg" type="slide" axis="0 0 -1"/><geom size="0.05"/></body>
</body></worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("conditions", "height"),
    [
        ({}, 0.35),
        ({"start.x": 2}, 0.55),
        ({"start.x": -2}, 0.35),  # Under a roof.
        ({"actuator.leg.encoder_offset": -0.04}, 0.39),  # The leg is longer than it reads.
    ],
)
def test_it_starts_touching_what_is_under_it(tmp_path, conditions, height):
    robot, task = (
        rigs.write(tmp_path, "hopper.xml", HOPPER),
        rigs.write(tmp_path, "t.toml", "min_duration = 0.02"),
    )
    policy = gapmeter.Policy(lambda senses: 0 * senses.position, kp=500, kd=20)
    done = gapmeter.trials(robot, policy, task=task, trials=1, conditions=conditions, keep=True)
    assert done.cases[0].trials[0].recording.channels["base.z"].values[0] == pytest.approx(height)
