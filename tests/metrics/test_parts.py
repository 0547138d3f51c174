"""Hinges, sliders and floating bodies each have a unit, and a verdict covers them all."""

import json

import numpy as np
import pytest

import gapmeter
from gapmeter.features.gap import source_report
from gapmeter.report.lookup import report_of
from gapmeter.report.wording import number

import rigs

LIFT = """<mujoco><worldbody>
<body><joint name="hinge" axis="0 1 0" armature="0.02" damping="0.1"/>
  <geom size="0.05" pos="0 0 -0.2" mass="1"/></body>
<body pos="1 0 0"><joint name="slide" type="slide" axis="1 0 0" damping="0.1"/>
  <geom size="0.05" mass="1"/></body>
</worldbody></mujoco>"""
BOX = """<mujoco><option gravity="0 0 0"/><worldbody>
<body name="box"><freejoint/><geom size="0.1" mass="1"/></body></worldbody></mujoco>"""


@pytest.fixture
def lift(tmp_path):
    return rigs.write(tmp_path, "lift.xml", LIFT)


def lift_log(**options):
    """The hinge is as modelled, but for noise. The slider has far more damping."""
    columns = rigs.plain_log(LIFT, damping=[0.1, 6], step=0.002, **options)
    columns["hinge.position"] += np.random.default_rng(0).normal(0, 1e-3, len(columns["time"]))
    return columns


def test_a_slider_beside_a_sound_hinge_fails_the_check(command, tmp_path, lift):
    log = rigs.write_csv(tmp_path, "run.csv", lift_log())
    done = command("gap", lift, log, "--max-delta", 0.01, "--max-rmse", 0.01, "--json")
    gap = json.loads(done.stdout)
    assert gap["delta"] < 0.01 < gap["sliders"]["delta"] == gap["joints"]["slide"]["max"]
    assert done.returncode == 1
    assert done.stderr.count("of the sliding joints") == 2
    assert (
        command("gap", lift, log, "--max-delta", 0.01, "--max-delta", "sliders=1").returncode == 0
    )
    wrong = command("gap", lift, log, "--max-delta", "slider=1")
    assert (wrong.returncode, "sliders" in wrong.stderr) == (2, True)


def test_a_body_in_the_right_place_that_has_turned_fails_the_check(command, tmp_path):
    time = np.arange(101) / 100
    half = 0.25 * (time > 0.5)
    columns = {f"base.{name}": 0 * time for name in ("x", "y", "z", "qx", "qy", "wx", "wy", "wz")}
    columns = {"time": time, "base.qw": np.cos(half), "base.qz": np.sin(half)} | columns
    files = rigs.write(tmp_path, "box.xml", BOX), rigs.write_csv(tmp_path, "run.csv", columns)
    done = command("gap", *files, "--base", "free", "--max-delta", 0.1)
    assert done.returncode == 1, done.stderr
    assert "the base's rotation is 0.5 rad" in done.stderr


@pytest.mark.slow
def test_sliders_have_the_headline_a_bound_and_sources(tmp_path, lift):
    runs = [rigs.recording(lift_log(seconds=1, top=2 + n), f"run{n}") for n in range(3)]
    gap = gapmeter.gap(lift, runs, sources=True, coverage=0.75, tolerance=0.02)
    assert f"sliding joints, Δ = {gap.sliders.delta:.3f} m" in report_of(gap).verdict
    assert gap.bound.parts["sliders"].delta == gap.sliders.delta
    assert "on the sliding joints is the model" in source_report.source_verdict(gap)[1]
    assert gap.time_to_tolerance is None is not gap.sliders.time_to_tolerance
    gapmeter.write_report(gap, tmp_path / "gap.html")
    assert "Δ(T) of the sliding joints" in (tmp_path / "gap.html").read_text().replace("&#39;", "'")


@pytest.mark.slow
def test_runs_that_measure_different_parts_share_a_report(tmp_path, lift):
    def only(joint):
        kept = {k: v for k, v in lift_log().items() if k.startswith(("time", joint))}
        return rigs.recording(kept, joint)

    gap = gapmeter.gap(lift, [only("hinge"), only("slide")])
    assert [run.is_scored for run in gap.parts["sliders"].runs] == [False, True]
    gapmeter.write_report(gap, tmp_path / "gap.html")


@pytest.mark.slow
def test_a_fit_that_mends_the_slider_says_so(lift):
    train, holdout = (rigs.recording(lift_log(top=top), f"to{top}") for top in (4, 3))
    fit = gapmeter.fit(lift, train, holdout=holdout, free="joint.*.damping", workers=1)
    assert fit.parameters["joint.slide.damping"].value == pytest.approx(6, rel=0.01)
    verdict = report_of(fit).verdict
    assert "the fit cuts MuJoCo's RMSE on the sliding joints" in verdict
    assert "raises" not in str(report_of(fit))


def test_a_comparison_names_every_part_even_for_one_engine(lift):
    result = gapmeter.compare(lift, rigs.recording(lift_log()), sim=["mujoco"])
    rmse = result.stock.engines["mujoco"].gap.sliders.rmse
    assert f"{number(rmse)} m" in report_of(result).verdict


@pytest.mark.slow
def test_an_ablation_does_not_ignore_what_only_the_slider_needs(tmp_path, lift):
    train, holdout = (rigs.recording(lift_log(top=top, seconds=3), f"to{top}") for top in (4, 3))
    result = gapmeter.ablate(lift, train, holdout=holdout, max_evaluations=80, workers=1)
    assert {item.group: item.action for item in result.advice}["friction"] == "identify"
    gapmeter.write_report(result, tmp_path / "ablate.html")
