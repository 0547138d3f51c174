"""The public Go2 logs. Stock figures are those of an independent replay in plain MuJoCo."""

import csv
import json

import pytest

import gapmeter
from gapmeter.features.datasets.download import catalog

import rigs

MJCF = "models/unitree_go2/go2.xml"
URDF = "models/go2_description/go2_description.urdf"


def test_catalog_agrees_with_the_manifest(real_data):
    manifest = {}
    for name in ("legged.tsv", "benches.tsv", "policies.tsv", "bipeds.tsv", "arms.tsv"):
        with (real_data / name).open() as file:
            manifest |= {row["path"]: row for row in csv.DictReader(file, delimiter="\t")}
    for dataset in catalog().values():
        for file in dataset.files:
            row = manifest[file.mirror_path]
            pinned = (file.role, file.repository, file.commit, file.source_path, file.sha256)
            assert pinned == tuple(
                row[key] for key in ("role", "repo", "commit", "source_path", "sha256")
            )


def test_stock_gap_from_plain_csv_files(real_data, sets, tmp_path, command):
    for run in gapmeter.load_runs(sets / "go2-chirps/holdout"):
        time = run.channels["FL_hip_joint.position"].time
        columns = {
            name: item.values.repeat(len(time) // len(item.time))
            for name, item in run.channels.items()
        }
        rigs.write_csv(tmp_path, f"csv/{run.name}.csv", {"time": time} | columns)
    gap = json.loads(command("gap", real_data / MJCF, "csv", "--base", "fixed", "--json").stdout)
    assert gap["rmse"] == pytest.approx(0.0706, rel=0.03)
    assert gap["delta"] == pytest.approx(0.796, rel=0.03)
    assert [run["rmse"] for run in gap["runs"]] == pytest.approx([0.110, 0.021, 0.048], rel=0.04)
    assert gap["synthetic"] is False


def test_raw_files_are_runs_with_the_sets_robot_file(real_data, sets):
    robot = sets / "go2-repeats/robot.toml"
    raw = [real_data / f"go2-repeats/traj_{number}.pt" for number in (4, 5, 6)]
    rmse = gapmeter.gap(robot, raw).rmse
    assert rmse == gapmeter.gap(robot, sets / "go2-repeats/holdout").rmse
    assert rmse == pytest.approx(0.047, rel=0.03)


@pytest.mark.parametrize(("name", "cutoff", "rmse"), [("tx40", 20, 13.94), ("gen3", 5, 5.41)])
def test_stock_torque_error_of_an_arm_is_that_found_with_pinocchio(sets, name, cutoff, rmse):
    gap = gapmeter.gap(sets / name / "robot.toml", sets / name / "holdout", cutoff=cutoff)
    assert gap.effort.rmse == pytest.approx(rmse, rel=0.03)


def test_the_tx40s_one_run_is_cut_into_splits_that_share_no_row(real_data, sets):
    (whole,) = gapmeter.load_runs(real_data / "tx40", robot=sets / "tx40/robot.toml")
    parts = gapmeter.load_runs([sets / "tx40/train", sets / "tx40/holdout"])
    for name, channel in whole.channels.items():
        train, holdout = (part.channels[name].values.tolist() for part in parts)
        assert train == channel.values[500:27500].tolist()
        assert holdout == channel.values[27500:37500].tolist()


def test_stock_so101_matches_the_measured_figure_from_raw_folders(real_data, sets):
    raw = [
        real_data / "so101" / name
        for name in ("fast_transitions", "diagonal_sweep", "square_pattern")
    ]
    gap = gapmeter.gap(sets / "so101/robot.toml", raw, joints=["sh*", "el*", "wr*"])
    assert all(0.030 <= run.rmse <= 0.041 for run in gap.runs)


def test_the_authors_sts3032_model_scores_as_measured_elsewhere(real_data, sets):
    """0.045 rad at the held-out gain, with commands held and semi-implicit Euler at 5 ms."""
    m1 = json.loads((real_data / "sts3032/params/feetech_sts3032_6_0V/m1.json").read_text())
    values = {
        "torque_constant": m1["kt"],
        "resistance": m1["R"],
        "kp_scale": m1["error_gain_ratio"],
        "armature": m1["armature"],
        "encoder_offset": -m1["q_offset"],
        "target_rate_limit": m1["max_velocity"],
        "friction": m1["friction_base"],
        "damping": m1["friction_viscous"],
    }
    params = {f"*.servo.{kind}": value for kind, value in values.items()}
    folder = sets / "sts3032"
    gap = gapmeter.gap(folder / "robot.toml", folder / "holdout", params=params, timestep=0.005)
    assert gap.mae == pytest.approx(0.045, rel=0.05)


def test_stock_urdf_does_not_blow_up(real_data, sets, sim):
    gap = gapmeter.gap(real_data / URDF, sets / "go2-chirps/holdout", sim=sim, end=3)
    assert gap.timestep <= 0.001
    assert gap.rmse < 0.05


@pytest.mark.parametrize(("name", "rmse"), [("go2-chirps", 0.0057), ("go2-repeats", 0.0026)])
def test_default_fit_and_both_engines_agree_under_it(real_data, sets, name, rmse):
    folder = sets / name
    splits = {"runs": folder / "train", "holdout": folder / "holdout"}
    fit = gapmeter.fit(folder / "robot.toml", **splits)
    links = [own.value / own.start for name, own in fit.parameters.items() if "link." in name]
    assert 0.65 <= min(links, default=1) <= max(links, default=1) <= 1.5
    assert fit.holdout.after.rmse <= rmse
    assert fit.holdout.after.delta <= 0.12
    for model in (MJCF, URDF):
        robot = gapmeter.load_robot(real_data / model, base="fixed")
        in_mujoco = gapmeter.replay(robot, folder / "holdout", params=fit.params)
        assert gapmeter.gap(robot, in_mujoco, params=fit.params, sim="pybullet").rmse < 0.002


def test_the_bipeds_ankles_meet_stops_and_no_joint_gets_worse(real_data, tmp_path):
    """Its source's author finds an armature of 0.106 for the left knee."""
    robot = gapmeter.get_dataset("lerobot-biped", tmp_path)
    fit = gapmeter.fit(robot, tmp_path / "train", holdout=tmp_path / "holdout")
    before, after = fit.holdout.before, fit.holdout.after
    assert after.rmse <= 0.0027
    assert all(after.joints[name].rmse < joint.rmse for name, joint in before.joints.items())
    for side in ("left", "right"):
        assert fit.parameters[f"joint.anklex_{side}.lower_limit"].value == pytest.approx(
            -0.113, abs=0.02
        )
