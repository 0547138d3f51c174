"""[[transmission]] in robot.toml, and synthetic logs in motor coordinates."""

import numpy as np
import pytest

import gapmeter
from gapmeter.recordings.sources import read_runs
from gapmeter.simulators.model.robot import read_bare_mapping

import rigs

JOINTS = '[[transmission]]\njoints = ["j1", "j2"]\n'
# left = 10·(j1 + j2) and right = 10·(j1 − j2).
DIFFERENTIAL = JOINTS + 'motors = ["left", "right"]\nratios = [[10, 10], [10, -10]]\n'
TIME = np.arange(5) / 10
LEFT = {"position": 3.0, "velocity": 1.0, "effort": 0.2, "target": 4.0, "kp": 0.5}
RIGHT = {"position": 1.0, "velocity": 5.0, "effort": 0.3, "target": 0.0, "kp": 0.25}


def robot_file(two_links, text):
    return rigs.write(two_links.parent, "robot.toml", f'model = "{two_links.name}"\n{text}')


def motor_log(folder, **motors):
    columns = {
        f"{motor}.{quantity}": np.broadcast_to(value, TIME.shape)
        for motor, own in motors.items()
        for quantity, value in own.items()
    }
    return rigs.write_csv(folder, "motors.csv", {"time": TIME} | columns)


def test_motors_get_rows_over_all_joints_and_parameters_of_their_own(two_links):
    text = DIFFERENTIAL + 'kp = [2, 3]\ntorque_limit = 4\n[parameters]\n"motor.right.friction" = 1'
    robot = gapmeter.load_robot(robot_file(two_links, text))
    left, right = robot.mechanism.motors
    assert (left.name, right.joint, right.is_coupled) == ("left", 1, True)
    assert robot.mechanism.drive_matrix.tolist() == [[1, 1], [-1, 1]]
    assert robot.kp == {"j1": 200, "j2": 300}
    values = robot.layout.unpack(robot.layout.stock[None])
    assert values["motor_friction"].tolist() == [[0, 1]]
    assert values["torque_limit"].tolist() == [[40, 40]]
    on_joints = gapmeter.load_robot(robot_file(two_links, DIFFERENTIAL))
    assert on_joints.mechanism.drive_matrix.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("has_model", [True, False])
def test_a_log_of_motors_becomes_one_of_joints(two_links, has_model):
    text = DIFFERENTIAL + 'log = "motor"\n[log.offsets]\nj2 = 1'
    if has_model:
        mapping = gapmeter.load_robot(robot_file(two_links, text)).mapping
    else:
        mapping = read_bare_mapping(rigs.write(two_links.parent, "bare.toml", text))
    (run,) = read_runs(motor_log(two_links.parent, left=LEFT, right=RIGHT), mapping)
    assert run.mapped
    assert {name: own.values[0] for name, own in run.channels.items()} == pytest.approx(
        {
            **{"j1.position": 0.2, "j1.velocity": 0.3, "j1.effort": 5, "j1.target": 0.2},
            **{"j2.position": 1.1, "j2.velocity": -0.2, "j2.effort": -1, "j2.target": 1.2},
            **{"j1.kp": 50, "j2.kp": 25},
        }
    )


def test_a_joints_command_changes_when_either_motors_does(two_links):
    mapping = gapmeter.load_robot(robot_file(two_links, DIFFERENTIAL + 'log = "motor"')).mapping
    left, right = [10, np.nan, np.nan, 20, np.nan], [0, 10, np.nan, np.nan, np.nan]
    log = motor_log(two_links.parent, left={"target": left}, right={"target": right})
    target = read_runs(log, mapping)[0].channels["j1.target"]
    assert target.held(TIME) == pytest.approx([0.5, 1, 1, 1.5, 1.5])


def test_a_joint_is_not_made_up_from_one_of_its_two_motors(two_links):
    mapping = gapmeter.load_robot(robot_file(two_links, DIFFERENTIAL + 'log = "motor"')).mapping
    with pytest.raises(gapmeter.InputError, match="position needs that of motor right"):
        read_runs(motor_log(two_links.parent, left=LEFT), mapping)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (JOINTS + "ratios = [[1, 1], [2, 2]]", "is singular"),
        (JOINTS + "ratios = [5, 0]", "is singular"),
        (JOINTS + "ratios = [[1, 1], 2]", "is not 2 rows of 2"),
        (JOINTS + "ratios = [1, 2, 3]", "is not a list of 2"),
        (JOINTS + 'ratios = [[1, "1"], [1, -1]]', "is not a number"),
        (JOINTS + "ratios = [[0, 1], [1, 0]]", "order of their motors"),
        (JOINTS, "'ratios' is missing"),
        (JOINTS + 'ratios = 2\nmotors = ["a"]', "is not 2 names"),
        (JOINTS + 'ratios = 2\nmotors = ["a", "a"]', "a is named twice"),
        (JOINTS + 'ratios = 2\nkp = 1\ncontrol = "joint"', "is a motor's"),
        (DIFFERENTIAL + '[[transmission]]\njoints = "j2"\nratios = 3', "j2 is named twice"),
        ('[[transmission]]\njoints = "j3"\nratios = 3', "no joint 'j3'"),
    ],
)
def test_a_transmission_that_cannot_exist_is_refused(two_links, text, words):
    with pytest.raises(gapmeter.InputError, match=words):
        gapmeter.load_robot(robot_file(two_links, text))
