"""SAGE folders and BAM JSON files, written here as those projects lay them out."""

import json

import pytest

import gapmeter
from gapmeter import InputError

import rigs

ENTRY = {
    "timestamp": 0.004,
    "position": 0.1,
    "speed": 2,
    "goal_position": 0.5,
    "torque_enable": True,
}
BAM = {
    "mass": 0.3,
    "kp": 8,
    "motor": "x",
    "entries": [ENTRY, ENTRY | {"timestamp": 0.011, "torque_enable": False}],
}


def sage_run(
    folder, states='S,0,"[0.1, 0.5]","[1, 2]","[0, 0]"\nS,20000,"[0.2, 1]","[3, 4]","[0, 0]"'
):
    rigs.write(folder, "wave/joint_list.txt", "Elbow\nJaw\n")
    rigs.write(
        folder, "wave/state_motor.csv", f"type,timestamp,positions,velocities,torques\n{states}\n"
    )
    rigs.write(
        folder, "wave/control.csv", 'type,timestamp,positions\nC,0,"[1, 0]"\nC,10000,"[2, 1]"\n'
    )


def test_sage_folder_with_renamed_and_rescaled_joints(tmp_path, two_links):
    sage_run(tmp_path / "runs")
    mapping = """
        model = "two.urdf"
        [log]
        joints = ["j2", "j1"]
        names = ["Jaw", "Elbow"]
        columns.position = { column = "{joint}.position", scale = [2, 1] }
    """
    (run,) = gapmeter.load_runs(
        tmp_path / "runs", robot=rigs.write(tmp_path, "robot.toml", mapping)
    )
    assert run.name == "wave"
    assert run.channels["j2.position"].values.tolist() == [1, 2]
    assert run.channels["j1.velocity"].values.tolist() == [1, 3]
    assert run.channels["j1.position"].time == pytest.approx([0, 0.02])
    assert run.channels["j1.target"].time == pytest.approx([0, 0.01])


def test_a_short_sage_row_is_refused_by_line(tmp_path):
    sage_run(tmp_path, 'S,0,"[0.1]","[1, 2]","[0, 0]"')
    with pytest.raises(InputError, match=r"state_motor\.csv, line 2.*1 positions for the 2"):
        gapmeter.load_runs(tmp_path / "wave")


def test_bam_log_gives_channels_a_gain_and_conditions(tmp_path):
    (run,) = gapmeter.load_runs(rigs.write(tmp_path, "a.json", json.dumps(BAM)))
    values = {name: channel.values.tolist() for name, channel in run.channels.items()}
    assert (values["servo.enabled"], values["servo.kp"], values["servo.velocity"]) == (
        [1, 0],
        [8],
        [2, 2],
    )
    assert run.conditions == {"mass": 0.3, "motor": "x"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(BAM)[:-9], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"kt": 1}', "not a BAM log"),
        (json.dumps(BAM).replace("0.1", '"high"'), "entry 0, position: 'high' is not a number"),
    ],
    ids=["cut", "nested", "other", "text"],
)
def test_bad_bam_logs_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        gapmeter.load_runs(rigs.write(tmp_path, "a.json", text))
