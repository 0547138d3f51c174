"""The first screen of the gap and fit reports: the cause, what got worse, and the next steps."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import typer

import gapmeter
from gapmeter.cli.main import app
from gapmeter.core.spelling import Step
from gapmeter.features.advice import Call
from gapmeter.features.gap.next_steps import with_next_steps
from gapmeter.metrics.results import BodyGap
from gapmeter.report.blocks import Report
from gapmeter.report.html import page_html
from gapmeter.report.lookup import report_of
from gapmeter.report.terminal import print_report

import rigs

ODD = "it's $(my) <b>run"
SHELL = "GAPMETER_IN_A_SHELL"


def arm_log(**options):
    return rigs.plain_log(rigs.two_links(), **{"top": 2.0, "kd": 0.1} | options)


def heavier(model):
    model.body_mass[:] *= 1.3


def parsed(line):
    """The command's name, and its values as the real parser reads them."""
    program, name, *words = shlex.split(line)
    assert program == "gapmeter"
    values = typer.main.get_command(app).commands[name].make_context(name, words).params
    return name, {key: value for key, value in values.items() if value not in (None, False, (), [])}


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "start", "kinds"),
    [
        ({"damping": 0.2}, {}, {"damping": "more"}),
        ({}, {"joint.*.damping": 0.3}, {"damping": "less"}),
        ({"armature": 0.01}, {}, {"armature": "more"}),
        ({"delay": 0.02}, {}, {"delay": "more"}),
        ({"bias": 0.5}, {}, {"torque_bias": "other"}),
        ({"edit": heavier}, {}, {"mass": "more"}),
    ],
)
def test_the_main_suspect_is_what_was_planted(two_links, truth, start, kinds):
    run = rigs.recording(arm_log(**truth))
    first = gapmeter.gap(two_links, run, params=start, suspects=True, workers=1).suspects[0]
    assert first.kinds == kinds and first.share > 0.9


@pytest.mark.slow
def test_true_values_have_no_suspect_and_are_not_fitted_again(two_links):
    log = arm_log(damping=0.2)
    log["j1.position"] += 0.002 * (-1) ** (100 * log["time"]).round() * (log["time"] > 0)
    gap = gapmeter.gap(
        two_links, rigs.recording(log), params={"joint.*.damping": 0.2}, sources=True
    )
    assert gap.suspects == ()
    assert not any("gapmeter.fit" in str(step.command) for step in gap.next_steps)


def test_a_step_keeps_the_users_files_and_options_as_text(two_links, tmp_path, monkeypatch):
    monkeypatch.setenv(SHELL, "1")
    logs = [rigs.write_csv(tmp_path, f"{x}.csv", arm_log(damping=len(x) / 9)) for x in (ODD, "-a")]
    (tmp_path / "fitted").mkdir()
    options = {"joints": ["j*"], "frames": "forearm", "end": 1, "workers": 1}
    gap = gapmeter.gap(two_links, [Path(log.name) for log in logs], **options)
    name, values = parsed(gap.next_steps[0].command)
    assert name == "fit" and Path(values.pop("robot")) == two_links
    assert [Path(run).resolve() for run in values.pop("runs")] == logs
    assert values == {"joints": ["j*"], "frames": ["forearm"], "end": 1, "out": Path("fitted-2")}


def test_all_the_files_of_a_folder_are_written_as_the_folder(tmp_path):
    (folder := Path("runs")).mkdir()
    files = [rigs.write(folder, f"{n}.csv", "") for n in range(4)]

    def written(robot=None, runs=None):
        return Call.of(written, locals()).given["runs"]

    assert written("a.urdf", files) == "runs"
    assert written("a.urdf", files[1:]) == [*map(str, files[1:])]


def test_a_walk_that_tipped_over_is_sent_to_windows(two_links):
    gap = gapmeter.gap(two_links, rigs.recording(arm_log(seconds=0.5, damping=1)), workers=1)
    call = Call({"robot": "a.xml", "runs": "walk.csv"})

    def first_screen(angle, **options):
        base = BodyGap(None, None, None, angle, angle, angle)
        own = with_next_steps(replace(gap, base=base, options={"base": "free", **options}), call)
        return own.next_steps[0].command, str(report_of(own).answers)

    command, answers = first_screen(3.0)
    assert command == "gapmeter.gap('a.xml', 'walk.csv', window=0.5)" and "no policy" in answers
    for command, answers in (first_screen(0.1), first_screen(3.0, horizon=0.3)):
        assert command.startswith("gapmeter.fit") and "no policy" not in answers


@pytest.mark.slow
def test_an_allowed_fault_comes_first(two_links, tmp_path, monkeypatch):
    monkeypatch.setenv(SHELL, "1")
    log = arm_log(kp=40, kd=1)
    log["j1.position"], log["j1.velocity"] = -log["j1.position"], -log["j1.velocity"]
    gap = gapmeter.gap(two_links, rigs.write_csv(tmp_path, "run.csv", log), allow="all", workers=1)
    assert "may mean nothing" in report_of(gap).answers["How large"][0]
    name, values = parsed(gap.next_steps[0].command)
    assert name == "inspect" and Path(values["robot"]) == two_links


@pytest.mark.slow
def test_pythons_steps_lead_from_a_gap_to_an_exported_model(pendulum, tmp_path):
    runs = rigs.recording(rigs.plain_log(rigs.pendulum(), damping=0.2))
    names = {"gapmeter": gapmeter, "runs": runs}
    gap = gapmeter.gap(pendulum, runs, suspects=True)
    assert "too little damping" in report_of(gap).answers["Where it comes from"][0]
    fit = eval(gap.next_steps[0].command.replace("out=", "model_choice=False, out="), names)
    answers = report_of(fit).answers
    assert answers["Where the gap came from"][0].startswith("Damping (j1): the model has 0, and")
    assert answers["What got worse"] == ["No joint or run got worse."]
    eval(fit.next_steps[-1].command, names)
    assert 'damping="0.' in (tmp_path / "fitted.xml").read_text()


@pytest.mark.slow
def test_a_joint_that_got_worse_is_named_with_a_command_that_shows_it(tmp_path, monkeypatch):
    monkeypatch.setenv(SHELL, "1")
    beside = f'<link name="other">{rigs.inertial()}</link>' + rigs.joint("j2", "base", "other")
    model = rigs.write(tmp_path, "two.urdf", rigs.pendulum(more=beside))
    damped, free = (rigs.plain_log(rigs.pendulum(), damping=own) for own in (1, 0))
    both = damped | {name.replace("j1", "j2"): own for name, own in free.items()}
    space = rigs.write(tmp_path, "space.toml", '[[free]]\nname = "joint.*.damping"\ntied = true')
    log = rigs.write_csv(tmp_path, "run.csv", both)
    fit = gapmeter.fit(model, log, space=space, search=False, out="out", workers=1)
    assert report_of(fit).answers["What got worse"][0].startswith("The RMSE rose in j2 from")
    (name, values), (again, options) = (parsed(step.command) for step in fit.next_steps[:2])
    assert (name, values["joints"], values["params"]) == ("gap", ["j2"], Path("out/params.toml"))
    assert again == "fit" and "space" not in options


@pytest.mark.slow
def test_a_fit_that_ran_out_of_budget_is_only_told_to_go_on(pendulum):
    runs = rigs.recording(rigs.plain_log(rigs.pendulum(), damping=0.2))
    (step,) = gapmeter.fit(pendulum, runs, max_evaluations=20, seed=3, workers=1).next_steps
    assert step.command == f"gapmeter.fit({str(pendulum)!r}, runs, seed=3, out='fitted-next')"


def test_answers_and_steps_stay_text_and_a_command_stays_on_one_line(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    line = f"gapmeter gap {'long ' * 40}{ODD}"
    report = Report("", "Verdict.", answers={"Why": [ODD], "No": []}, steps=[Step(ODD, line)])
    print_report(report)
    assert line in capsys.readouterr().out
    page = page_html(report, None)
    assert page.count("&lt;b&gt;run") == 3 and "<b>run" not in page and "<dt>No" not in page


def test_a_right_model_gets_no_advice(two_links):
    gap = gapmeter.gap(two_links, rigs.recording(arm_log(seconds=0.5)), timestep=rigs.STEP)
    assert "all but exactly" in report_of(gap).answers["Where it comes from"][0]
    assert gap.next_steps == ()


def test_a_diverged_replay_gets_a_shorter_step_and_no_fit(two_links):
    run = rigs.recording(arm_log())
    gap = gapmeter.gap(two_links, run, timestep=0.002, workers=1)
    call = Call({"robot": "arm.urdf", "runs": "run.csv", "timestep": 0.002})
    (step,) = with_next_steps(replace(gap, diverged_at=0.1), call).next_steps
    assert "gap(" in step.command and "timestep" not in step.command
