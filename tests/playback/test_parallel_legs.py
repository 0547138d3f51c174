"""Closed chains and transmissions on the ground. The logs are synthetic, from plain MuJoCo."""

import functools

import ankle
import mujoco
import numpy as np
import pytest

import gapmeter

import cassie
import rigs
from tosses import STATE

IMU = STATE[3:7] + STATE[10:]
# A body that balances over one wide foot. The file's default of no friction is for its own links.
STANDER = """<mujoco><compiler angle="radian"/><option timestep="0.001"/>
  <default><geom condim="1" solref="0.005 1"/></default><worldbody>{floor}
  <body name="shank" pos="0 0 0.06"><freejoint/>
    <inertial pos="0 0 0.15" mass="1" diaginertia="4e-3 4e-3 2e-3"/>
    <body name="cross"><joint name="pitch" axis="0 1 0"/>
      <inertial pos="0 0 0" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/>
      <body name="foot"><joint name="roll" axis="1 0 0"/>
        <geom type="box" pos="0 0 -0.05" size="0.1 0.08 0.01" mass="0.6"/>
      </body></body></body></worldbody>{more}</mujoco>"""


def standing_on_an_ankle():
    """Columns of the two motors, and of the base."""
    motors = ankle.on_tendons().partition("</worldbody>")[2].removesuffix("</mujoco>")
    floor = '<geom type="plane" size="0 0 1" condim="3"/>'
    model = mujoco.MjModel.from_xml_string(STANDER.format(floor=floor, more=motors))
    data, time, rows = mujoco.MjData(model), np.arange(241) / 200, []
    for now in time:
        data.ctrl[:] = 0.5 * np.sin([6 * now, 9 * now])
        of_motors = ankle.RATIOS @ data.qpos[7:], ankle.RATIOS @ data.qvel[6:], data.ctrl
        rows.append(np.r_[data.qpos[:7], data.qvel[:6], *of_motors])
        mujoco.mj_step(model, data, 5)
    names = [f"base.{name}" for name in STATE]
    names += [f"{m}.{name}" for name in ("position", "velocity", "target") for m in ankle.MOTORS]
    return {"time": time} | dict(zip(names, np.array(rows).T, strict=True))


@pytest.mark.parametrize(("base", "most"), [(STATE, 1e-5), (IMU, 1e-3)])
def test_a_differential_ankle_stands_with_its_gains_on_the_motors(tmp_path, base, most):
    robot = ankle.robot_file(tmp_path, model=STANDER.format(floor="", more=""))
    log = rigs.write_csv(
        tmp_path, "run.csv", cassie.sensed(standing_on_an_ankle(), ankle.MOTORS, base)
    )
    values = ankle.TRUTH | {"engine.mujoco.sticking_friction": 1}
    gap, stock = (gapmeter.gap(robot, log, base="free", window=0.2, params=v) for v in (values, {}))
    assert gap.rmse < most and stock.rmse > 0.004


@functools.cache
def cassie_log(path):
    return cassie.standing_log(path, 1.2)


@pytest.mark.parametrize(
    ("passive", "base", "most"),
    [([], STATE[:7], 1e-4), (cassie.PASSIVE, IMU, 1e-3), ([], IMU, 0.007)],
)
def test_cassie_replays_in_windows(real_data, passive, base, most):
    path = real_data / "menagerie/agility_cassie/cassie.xml"
    run = rigs.recording(cassie.sensed(cassie_log(path), cassie.MOTORS + passive, base))
    # It starts on slack springs, with its feet in the floor.
    gap = gapmeter.gap(path, run, base="free", window=0.2, start=0.2, workers=1)
    assert gap.rmse < most
