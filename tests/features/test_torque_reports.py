"""The commands and their reports on a synthetic pendulum whose torques are in closed form."""

import math
import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter.features.fit.base_report import parameters_in_words
from gapmeter.features.fit.report import parameter_grids
from gapmeter.report.blocks import Bullets, Section, Table, Text, shown_in
from gapmeter.report.lookup import report_of
from gapmeter.sysid.results import Change

import rigs

TRUTH = {"joint.j1.armature": 0.02, "joint.j1.damping": 0.3}
SPEED, AMPLITUDE = 2 * math.pi, 0.8


def columns(seconds=4.1, phase=0.0, noise=0.0, scale=1.0):
    time = np.arange(round(seconds * 500) + 1) / 500
    angle = SPEED * time + phase
    position, velocity = AMPLITUDE * np.sin(angle), AMPLITUDE * SPEED * np.cos(angle)
    torque = -(rigs.INERTIA + 0.02) * SPEED**2 * position + rigs.WEIGHT_TORQUE * np.sin(position)
    torque += 0.3 * velocity + noise * np.random.default_rng(round(phase)).normal(size=len(time))
    logged = {"j1.position": position, "j1.velocity": velocity, "j1.effort": torque / scale}
    return {"time": time} | logged


def run(name="swing", **options):
    return rigs.recording(columns(**options), name)


def blocks(result, medium, kind):
    def leaves(some):
        for block in some:
            yield from leaves(block.blocks) if isinstance(block, Section) else [block]

    return [b for b in leaves(shown_in(medium, report_of(result).blocks)) if isinstance(b, kind)]


def table(result, title, medium="terminal"):
    (found,) = (own for own in blocks(result, medium, Table) if own.title.startswith(title))
    return [dict(zip(found.header, row, strict=True)) for row in found.rows]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return rigs.write(tmp_path_factory.mktemp("model"), "p.urdf", rigs.pendulum())


@pytest.fixture(scope="module")
def fit(model):
    return gapmeter.fit(model, run(noise=0.02), holdout=run("unseen", phase=1, noise=0.02))


def test_a_gap_opens_with_the_torque_that_the_missing_damping_takes(model):
    gap = gapmeter.gap(model, run(), params={"joint.j1.armature": 0.02}, cutoff=20)
    first, (method, second, *_) = report_of(gap).verdict, blocks(gap, "page", Bullets)[-1].points
    peak = 0.3 * AMPLITUDE * SPEED
    assert f"torque RMSE is {peak / math.sqrt(2):.2f}" in first
    assert "inverse dynamics" in method and "20 Hz" in method
    assert second.startswith("In windows of 0.1 s driven by the measured torque")
    (row,) = table(gap, "Torque error by joint")
    assert float(row["largest"]) == pytest.approx(peak, rel=0.01)
    measured = np.sqrt(np.mean(columns()["j1.effort"][25:-25] ** 2))
    assert float(row["measured RMS"]) == pytest.approx(measured, rel=0.01)


def test_a_log_with_commands_shows_both_signals_and_is_not_called_torque_driven(model):
    log = rigs.plain_log(rigs.pendulum())
    error = log["j1.target"] - log["j1.position"]
    log["j1.effort"] = 10 * error - 0.3 * log["j1.velocity"]
    verdict = report_of(gapmeter.gap(model, rigs.recording(log), signal="both")).verdict
    assert verdict.startswith("Over 2 s") and "The torque RMSE is" in verdict
    assert "driven by" not in verdict


@pytest.mark.slow
def test_the_page_of_a_fit_has_the_torques_and_the_base_parameters(fit, tmp_path):
    before, after = fit.holdout.before.effort.rmse, fit.holdout.after.effort.rmse
    figures = re.match(r"[^.]*torque RMSE from (\S+) to (\S+) N·m", report_of(fit).verdict)
    assert [*map(float, figures.groups())] == pytest.approx([before, after], rel=0.01)
    rows = table(fit, "Base parameters", "page")
    (inertia,) = (row for row in rows if "joint.j1.armature" in row["sum"])
    assert float(inertia["after"]) == pytest.approx(rigs.INERTIA + 0.02, rel=0.02)
    texts = (text.text for text in blocks(fit, "terminal", Text))
    assert any(f"of {len(rows)} base parameters" in text for text in texts)
    gapmeter.write_report(fit, tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert "unseen, around the worst error" in page and "j1 torque" in page
    assert "nevergrad" not in page.lower() and "recorded commands" not in page


@pytest.mark.slow
def test_a_joint_that_got_worse_is_quoted_in_torque(fit):
    worse = replace(fit, verdict=replace(fit.verdict, worse_joints=("j1",)))
    line = report_of(worse).answers["What got worse"][0]
    assert line.startswith("The torque RMSE rose in j1 from")
    assert line.endswith(f"{fit.holdout.after.effort.rmse:#.3g} N·m.")


@pytest.mark.slow
def test_motors_and_many_links_get_grids_of_their_own(fit):
    names = ["motor.m.damping", "motor.m.friction"]
    names += [f"link.{link}.{kind}" for link in "ab" for kind in ("mass", "com_x")]
    one = fit.parameters["joint.j1.damping"]
    motors, links, others = parameter_grids(replace(fit, parameters=dict.fromkeys(names, one)))
    assert [row[0] for row in (*motors.rows, *links.rows)] == ["m", "a", "b"]
    assert len(motors.header) == len(links.header) == 3 and not others.rows


@pytest.mark.slow
def test_whole_inertials_are_a_sentence_in_the_terminal_and_a_table_on_the_page(fit):
    one = replace(fit.parameters["joint.j1.damping"], start=0, value=-5e-20, identifiable=False)
    kinds = ("mass", "com_x", "com_y", "com_z", "shear_xy")
    links = {f"link.{link}.{kind}": one for link in "abc" for kind in kinds}
    for link, start, value in (("a", 2, 2.1), ("b", 3, 2.5), ("c", 1, 1.0001)):
        links[f"link.{link}.mass"] = replace(
            one, start=start, value=value, unit="kg", identifiable=True
        )
    links["link.c.com_x"], links["link.c.com_z"] = (replace(one, value=x) for x in (0.003, -0.004))
    verdict = replace(fit.verdict, changes=(Change("links", tuple(links), None, None),))
    changed = replace(fit, parameters=fit.parameters | links, verdict=verdict)
    assert blocks(changed, "terminal", Bullets)[0].points[0] == (
        "Links: the mass moves most in b 3.00 → 2.50 kg, a 2.00 → 2.10 kg; a centre of mass moves "
        "by up to 5.00 mm, in c."
    )
    assert not any("link" in own.header for own in blocks(changed, "terminal", Table))
    texts = " ".join(own.text for own in blocks(changed, "terminal", Text))
    assert "15 fitted values of 3 links. These runs determine 3 of" in texts
    assert links.keys() <= {row["parameter"] for row in table(changed, "Parameters", "page")}


def test_what_to_record_next_is_in_words_with_each_link_once():
    names = ("body.a.zz", "body.a.xz", "body.b.xx", "body.b.mx", "actuator.j1.torque_bias")
    words = "the inertia of a, b; the centre of mass of b; the torque bias of j1"
    assert parameters_in_words(names) == words


def test_a_limit_on_the_torque_rmse_decides_the_exit_code(model, tmp_path, command):
    log = rigs.write_csv(tmp_path, "swing.csv", columns())
    missed = command("gap", model, log, "--max-rmse", "effort=1", "--sources")
    assert missed.returncode == 1 and "the RMSE of the torques is 1.1" in missed.stderr
    assert command("gap", model, log, "--max-rmse", "effort=1.3").returncode == 0


@pytest.mark.slow
def test_engines_share_the_torque_and_are_ranked_on_the_windows(model):
    result = gapmeter.compare(model, run(seconds=1), sim=["mujoco", "pybullet"], cutoff=10)
    mujocos, pybullets = (own.parts["effort"] for own in result.stock.engines.values())
    assert mujocos == pybullets and list(result.stock.rankings) == ["joints"]
    verdict = report_of(result).verdict
    assert "the same in all" in verdict and "10 Hz" in verdict
    assert len(table(result, "Torque RMSE")[0]) == 3


@pytest.mark.slow
def test_an_ablation_finds_the_torque_that_each_group_takes(model):
    unseen = run("unseen", seconds=2.1, phase=1, noise=0.02)
    result = gapmeter.ablate(model, run(noise=0.02), holdout=unseen, cutoff=20)
    study = result.open_loop
    assert study.part == "effort" and not study.other_parts
    friction, inertia = study.groups[:2]
    assert (friction.group, inertia.group) == ("friction", "inertia")
    damping = 0.3 * AMPLITUDE * SPEED / math.sqrt(2)
    assert friction.without.rmse == pytest.approx(damping, rel=0.02)
    assert friction.rise.low < damping < friction.rise.high
    assert [item.action for item in result.advice[:2]] == ["identify"] * 2


def test_an_export_is_in_si_whatever_the_unit_of_the_logged_effort(model, tmp_path):
    params = TRUTH | {"actuator.j1.effort_scale": 4.0}
    result = gapmeter.export(model, run(scale=4), params=params, to="mjcf", out=tmp_path / "p.xml")
    assert not result.dropped and dict(result.params.values) == TRUTH
    assert float(table(result, "Torque error")[1]["RMSE"]) < 0.01
    plain, log = mujoco.MjModel.from_xml_path(str(result.file)), columns()
    data = mujoco.MjData(plain)
    data.qpos, data.qvel, data.ctrl = (
        log[f"j1.{x}"][100] for x in ("position", "velocity", "effort")
    )
    mujoco.mj_forward(plain, data)
    assert data.qacc[0] == pytest.approx(-(SPEED**2) * data.qpos[0], rel=1e-6)


def test_an_export_takes_its_gains_from_the_user_since_torques_show_none(model, tmp_path):
    out = tmp_path / "p.xml"
    result = gapmeter.export(model, run(), params=TRUTH, to="mjcf", out=out, kp=20, kd=1)
    assert mujoco.MjModel.from_xml_path(str(out)).actuator_gainprm[0, 0] == pytest.approx(20)
    assert not any("torque motors" in fact for fact in report_of(result).facts)
    assert not result.dropped and result.train.exported.delta == result.train.full.delta < 0.01


def test_a_fit_on_torques_is_exported_with_torque_motors_without_its_runs(model, fit, tmp_path):
    result = gapmeter.export(model, params=fit.params, to="mjcf", out=tmp_path / "p.xml")
    plain = mujoco.MjModel.from_xml_path(str(result.file))
    assert plain.actuator_gainprm[0, 0] == 1 and not plain.actuator_biasprm.any()
    assert plain.dof_damping[0] == pytest.approx(0.3, rel=0.02)
    assert any("torque motors" in fact for fact in report_of(result).facts)


def test_a_log_of_torques_is_not_told_that_it_lacks_velocities(model):
    log = {name: own for name, own in columns().items() if name != "j1.velocity"}
    assert not any("velocity" in note for note in gapmeter.gap(model, rigs.recording(log)).notes)


def test_a_replay_of_torques_is_a_log_of_torques_that_the_model_explains(model):
    params = {"joint.j1.damping": 0.6, "actuator.j1.effort_scale": 4.0}
    (replay,) = gapmeter.replay(model, run(scale=4), params=params)
    gap = gapmeter.gap(model, replay, params=params)
    assert gap.signal == "torque" and gap.effort.rmse < 0.03
    assert gapmeter.gap(model, run(scale=4), params=params).effort.rmse > 1


def test_a_task_says_that_its_replay_has_no_controller(model, tmp_path):
    rule = 'name = "t"\nrule = [{ kind = "finally", channel = "j1.position", above = -1 }]\n'
    gap = gapmeter.gap(model, run(), params=TRUTH, task=rigs.write(tmp_path, "t.toml", rule))
    assert gap.success.agreement.count == 1
    assert any("no controller" in note for note in gap.notes)


def test_randomize_refuses_a_log_without_commands(model):
    with pytest.raises(gapmeter.InputError, match="torques and no commands"):
        gapmeter.randomize(model, run())
