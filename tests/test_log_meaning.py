"""Commands that do not mean what their numbers say, on logs from plain MuJoCo."""

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

ARM = rigs.two_links()
EXACT = 0.005


def robot_with(folder, log):
    rigs.write(folder, "arm.urdf", ARM)
    return rigs.write(folder, "robot.toml", f'model = "arm.urdf"\n[log]\n{log}')


@pytest.mark.parametrize(("line", "joints"), [("true", ["j1", "j2"]), ('["*2"]', ["j2"])])
def test_relative_targets_count_from_the_position_in_their_row(tmp_path, line, joints):
    log = rigs.plain_log(ARM)
    for joint in joints:
        log[f"{joint}.target"] -= log[f"{joint}.position"]
    for quantity in ("position", "velocity", "target"):
        log[f"j2.{quantity}"] *= -1
    log["j2.position"] += 0.7
    robot = robot_with(tmp_path, f"relative_targets = {line}\nsigns.j2 = -1\noffsets.j2 = 0.7")
    assert gapmeter.gap(robot, rigs.write_csv(tmp_path, "run.csv", log)).delta < EXACT


def test_a_relative_target_on_its_own_clock_counts_from_the_last_reading(tmp_path):
    log = 'relative_targets = true\nchannels."j1.target" = { column = "u", time = "sent" }'
    path = rigs.write(tmp_path, "run.csv", "time,j1.position,sent,u\n0,1,0.05,5\n0.1,2,0.15,6\n")
    (run,) = gapmeter.load_runs(path, robot=robot_with(tmp_path, log))
    assert run.channels["j1.target"].values == pytest.approx(np.array([6, 8]))


def test_a_relative_target_needs_its_position(tmp_path):
    path = rigs.write(tmp_path, "run.csv", "time,j1.position,j2.target\n0,1,5\n0.1,2,6\n")
    with pytest.raises(InputError, match="targets of j2 are relative, but its position"):
        gapmeter.load_runs(path, robot=robot_with(tmp_path, "relative_targets = true"))
