"""Models and logs that are legitimate but easy to get silently wrong."""

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

ARM = (
    '<mujoco><compiler angle="radian"/><option {}/><worldbody><body name="arm">'
    '<joint name="j1" axis="0 1 0" {}/><inertial pos="0 0 -.2" mass="1" diaginertia=".01 .01 .01"/>'
    "</body></worldbody></mujoco>"
)


def test_rk4_would_undamp_a_held_torque_so_it_is_replaced(tmp_path):
    log = rigs.recording(rigs.plain_log(ARM.format("", 'damping=".05"'), kp=50, kd=0, step=0.002))
    robot = rigs.write(tmp_path, "rk4.xml", ARM.format('integrator="RK4"', 'damping=".05"'))
    gap = gapmeter.gap(robot, log)
    assert gap.delta < 1e-9
    assert "semi-implicit Euler" in gap.notes[0]


@pytest.mark.parametrize("start", [0.235, 0.3])
def test_a_joint_that_starts_past_its_limit_eases_back(tmp_path, sim, start):
    robot = rigs.write(tmp_path, "arm.xml", ARM.format('timestep=".001"', 'range="-.2 .2"'))
    log = rigs.recording(rigs.constant_log(1, position=start, target=0.5, kp=10, kd=0.5))
    gap = gapmeter.gap(robot, log, sim=sim)
    angle = gap.runs[0].traces.simulated[:, 0]
    assert angle.min() > 0.17
    assert angle[-1] == pytest.approx(0.2, abs=0.003)
    assert "reaches a joint limit" in " ".join(gap.notes)


def test_heavy_rotors_on_a_chain_of_light_links(tmp_path, sim):
    names = ["base", *(f"l{n}" for n in range(6))]
    light = rigs.inertial(0.03, -0.05, (1e-5,) * 3)
    parts = (
        f'<link name="{names[n + 1]}">{light}</link>'
        + rigs.joint(f"j{n}", *names[n : n + 2], z=-0.1)
        for n in range(6)
    )
    text = f'<robot name="r"><link name="base"/>{"".join(parts)}</robot>'
    log = rigs.recording(rigs.plain_log(text, seconds=0.5, armature=0.028, damping=0.6))
    params = {"joint.*.armature": 0.028, "joint.*.damping": 0.6}
    assert (
        gapmeter.gap(rigs.write(tmp_path, "r.urdf", text), log, sim=sim, params=params).delta < 5e-4
    )


def test_a_negative_effort_means_no_limit(tmp_path):
    robot = rigs.write(
        tmp_path, "p.urdf", rigs.pendulum(extra='<limit effort="-1" velocity="-1"/>')
    )
    assert gapmeter.gap(robot, rigs.recording(rigs.plain_log(rigs.pendulum()))).delta < 1e-9


def test_an_unlogged_mimic_joint_starts_with_its_leader(tmp_path):
    follower = rigs.joint("j2", "base", "other", extra='<mimic joint="j1" multiplier="-1"/>')
    text = rigs.pendulum(more=f'<link name="other">{rigs.inertial()}</link>{follower}')
    holding = 2 * rigs.WEIGHT_TORQUE * np.sin(0.8)
    log = rigs.recording(rigs.constant_log(1, position=0.8, feedforward=holding))
    assert gapmeter.gap(rigs.write(tmp_path, "m.urdf", text), log).delta < 0.01


def test_no_window_starts_from_an_invented_state(tmp_path, two_links):
    columns = rigs.plain_log(rigs.two_links(), top=1)
    columns["j2.position"][70:130] = columns["j2.velocity"][70:130] = np.nan
    gap = gapmeter.gap(two_links, rigs.write_csv(tmp_path, "a.csv", columns), window=0.25)
    assert (gap.windows.count, gap.delta < 1e-9) == (5, True)
    columns = rigs.plain_log(rigs.two_links(), top=1)
    columns["j1.velocity"][50:] = np.nan
    assert (
        gapmeter.gap(two_links, rigs.write_csv(tmp_path, "b.csv", columns), window=0.25).delta
        < 0.01
    )


def test_wrapped_angles_are_unwrapped(tmp_path):
    wheel = rigs.write(tmp_path, "wheel.urdf", rigs.pendulum(rigs.inertial(z=0)))
    time = np.arange(301) / 100
    log = rigs.recording({"time": time, "j1.position": np.angle(np.exp(5j * time))})
    gap = gapmeter.gap(wheel, log, window=0.21)
    assert gap.delta < 1e-9
    assert "unwrapped: j1" in gap.notes[0]


def test_tasks_use_an_estimate_where_velocity_was_not_measured(tmp_path, pendulum):
    columns = rigs.plain_log(rigs.pendulum())
    columns["j1.velocity"][:] = 0
    task = rigs.write(tmp_path, "t.toml", "rule = [{kind='always', channel='*.velocity', below=1}]")
    assert gapmeter.gap(pendulum, rigs.recording(columns), task=task).success.real.count == 0


def mapped(folder, columns, header, rest=""):
    text = f'model = "p.urdf"\n[log]\njoints = ["j1"]\n{rest}\n[log.columns]\n{columns}'
    log = rigs.write(folder, "run.csv", f"{header}\n0,90,1\n0.01,90,1\n")
    return rigs.write(folder, "robot.toml", text), log


def test_a_scale_applies_on_top_of_the_headers_unit(tmp_path, pendulum):
    robot, log = mapped(tmp_path, 'position = {column="q", scale=-1}', "time,q [deg],x")
    position = gapmeter.load_runs(log, robot=robot)[0].channels["j1.position"]
    assert position.values == pytest.approx(-np.pi / 2)


def test_a_file_name_that_gives_no_gains_is_noted(tmp_path, pendulum):
    robot, log = mapped(tmp_path, 'position = "q"', "time,q,j1.target", 'file_name = "p{kp}"')
    assert "gives no gains" in gapmeter.gap(robot, log, kp=1, kd=0).notes[0]


@pytest.mark.parametrize(
    ("columns", "header", "message"),
    [
        (
            'position = {column="q", unit="rad"}',
            "time,q [deg],x",
            "in deg, but robot.toml says rad",
        ),
        ("", "time,j1.position [mm],x", r"run\.csv: j1\.position is in m, but the joint turns"),
        ('target = "{joint}_gaol"', "time,j1.position,j1_goal", "'j1_gaol'.*unused 'j1_goal'"),
        ("", "time,j1.position,j1.targt", "the log has no j1.target"),
        (
            'position = "q{number}"',
            "time,q0,j1.feedforward",
            "no measured state.*unused columns: q0",
        ),
    ],
)
def test_slips_that_would_change_the_experiment_are_refused(
    tmp_path, pendulum, columns, header, message
):
    with pytest.raises(InputError, match=message):
        gapmeter.gap(*mapped(tmp_path, columns, header))


def test_a_date_that_could_be_read_two_ways_is_named(tmp_path):
    log = rigs.write(tmp_path, "run.csv", "time,j1.position\n01/05/2024 12:00:00,1\n")
    with pytest.raises(InputError, match=r"line 2, column 'time'.*time in seconds"):
        gapmeter.load_runs(log)
