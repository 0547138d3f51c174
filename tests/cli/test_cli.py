import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest
import typer

import gapmeter
from gapmeter.cli.main import app

import rigs


@pytest.fixture
def run(tmp_path):
    return rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.pendulum(), damping=0.2))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data * (self.lasttag != "script")


def test_gap_json_is_the_only_output_and_has_the_fixed_keys(command, pendulum, run, sim):
    done = command("gap", pendulum, run, "--sim", sim, "--horizon", 1, "--norm", "linf", "--json")
    gap = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert (gap["simulator"], gap["horizon"], gap["norm"]) == (sim, 1, "linf")
    assert gap["delta"] > gap["rmse"] > gap["mae"] > 0
    assert gap["joints"]["j1"]["rmse"] == pytest.approx(gap["rmse"])
    assert [(item["name"], item["delta"]) for item in gap["runs"]] == [("run", gap["delta"])]


def test_divergence_gives_nulls_a_report_and_no_stray_files(command, tmp_path, pendulum):
    rigs.write_csv(tmp_path, "run.csv", rigs.constant_log(6, position=0.3, target=0, kp=50, kd=20))
    arguments = ("gap", pendulum, "run.csv", "--timestep", 0.01)
    gap = json.loads(command(*arguments, "--json", "--report", "r.html").stdout)
    assert gap["delta"] is None
    assert f"diverged at {gap['diverged_at']:g} s" in command(*arguments).stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.urdf", "r.html", "run.csv"]


def test_fit_writes_parameters_and_a_report(command, tmp_path, pendulum, run):
    rigs.write_csv(tmp_path, "other.csv", rigs.plain_log(rigs.pendulum(), damping=0.2, top=2))
    arguments = (
        "--holdout",
        "other.csv",
        "--free",
        "joint.*.damping",
        "--no-search",
        "--out",
        "out",
    )
    fit = json.loads(command("fit", pendulum, run, *arguments, "--json").stdout)
    assert fit["parameters"]["joint.j1.damping"]["value"] == pytest.approx(0.2, rel=1e-3)
    for split in ("train", "holdout"):
        assert fit[split]["after"]["rmse"] < 1e-3 * fit[split]["before"]["rmse"]
    page = Page(tmp_path / "out/report.html")
    for said in ("never saw", "joint.j1.damping", "--free 'joint.*.damping'"):
        assert said in page.text
    assert page.tags.count("img") >= 3
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "Δ =" in command("gap", pendulum, run, "--params", "out/params.toml").stdout


def test_names_stay_text_on_the_page_and_in_the_terminal(command, tmp_path):
    joint, name = "$\\frac$[red]", "<b>x</b>[/bold]"
    robot = rigs.write(tmp_path, "p.urdf", rigs.pendulum().replace("j1", joint))
    columns = {
        key.replace("j1", joint): value for key, value in rigs.plain_log(rigs.pendulum()).items()
    }
    gapmeter.save_run(rigs.recording(columns, name), tmp_path / "run.h5")
    task = rigs.write(tmp_path, "task.toml", 'name = "<script>"\nmin_duration = 1')
    printed = command("gap", robot, "run.h5", "--task", task, "--report", "r.html").stdout
    page = Page(tmp_path / "r.html")
    assert "b" not in page.tags and page.tags.count("script") == 2  # The viewer and its data.
    for text in (page.text, printed):
        assert name in text and joint in text and "1 of 1, 100%" in text and "synthetic" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gap p.urdf gone.csv", "gone.csv: no such file"),
        ("gap gone.urdf run.csv", "gone.urdf: no such file"),
        ("gap run.csv p.urdf", "run.csv: is a log, where the robot belongs"),
        ("fit p.urdf --holdout b.csv run.csv --out out", "runs to fit on before --holdout"),
        (f"gap p.urdf {'x' * 300}/a.csv", "cannot be read"),
        (f"gap {'x' * 300}/p.urdf run.csv", "cannot be read"),
        (f"gap p.urdf run.csv --params {'x' * 300}", "cannot be read"),
        ("gap p.urdf run.csv --params .", "params.toml: no such file"),
        ("inspect p.urdf run.csv", "give it as --robot"),
        ("fit p.urdf run.csv --out out --free actuator.*.armature", "mean 'joint.*.armature'"),
        ("gap p.urdf run.csv --report run.csv", "does not end in .html"),
        ("fit p.urdf run.csv --out run.csv/out", "cannot be written"),
        ("fit p.urdf run.csv --out out --free nothing", "matches no parameter"),
        ("fit p.urdf run.csv --out out --free latency", "Did you mean 'actuator.*.delay'"),
        ("datasets get go2-chirp --out out", "Did you mean 'go2-chirps'"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(
    command, tmp_path, pendulum, run, arguments, message
):
    done = command(*arguments.split(), "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_import_and_datasets_list(command, tmp_path, pendulum, run):
    assert command("import", run, "--out", "runs").returncode == 0
    assert gapmeter.gap(pendulum, tmp_path / "runs").delta == gapmeter.gap(pendulum, run).delta
    assert "BSD-3-Clause" in command("datasets", "list").stdout


def test_demo_finds_the_hidden_values(command, tmp_path):
    demo = json.loads(command("demo", "--out", "demo", "--json").stdout)
    for name, hidden in demo["hidden"].items():
        found = demo["fit"]["parameters"][name]["value"]
        assert found == pytest.approx(hidden, rel=0.08, abs=0.01 * name.endswith("bias"))
    for engine in ("mujoco", "pybullet"):
        gaps = demo["engines"][engine]
        assert gaps["after"]["rmse"] < 0.0015 < 0.05 < gaps["before"]["rmse"]
    assert "synthetic data" in Page(tmp_path / "demo/report.html").text


def test_the_command_starts_without_heavy_imports():
    heavy = {"numpy", "mujoco", "h5py", "sapien", "warp", "torch", "ruamel"}
    script = f"import sys, gapmeter.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.slow
def test_a_script_needs_no_main_guard_for_workers(tmp_path, pendulum, run):
    script = f"""
import gapmeter, gapmeter.playback.replayer as replayer
replayer.WORKERS_PAY_AFTER_SECONDS = 0
print(gapmeter.gap({str(pendulum)!r}, {str(run)!r}, window=0.5, workers=2).windows.count)
"""
    path = rigs.write(tmp_path, "script.py", script)
    assert subprocess.check_output([sys.executable, path], text=True) == "4\n"


def test_every_public_name_loads():
    assert all(callable(getattr(gapmeter, name)) for name in gapmeter.__all__)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--max-delta 10 --min-success 0", 0),
        ("--max-delta 0.001", 1),
        ("--max-delta 10 --max-rmse 0.001", 1),
        ("--min-success 0.5", 1),
        ("--min-success 90", 2),
    ],
)
def test_a_missed_threshold_exits_with_1_after_the_output(
    command, tmp_path, pendulum, run, options, code
):
    rigs.write(tmp_path, "task.toml", "min_duration = 60")
    done = command("gap", pendulum, run, "--task", "task.toml", "--json", *options.split())
    assert done.returncode == code
    assert ("missed: " in done.stderr) == (code == 1)
    assert code == 2 or json.loads(done.stdout)["delta"] > 0.001


def test_every_command_has_an_example_and_can_print_json():
    def leaves(group):
        for own in group.commands.values():
            yield from leaves(own) if hasattr(own, "commands") else [own]

    for own in leaves(typer.main.get_command(app)):
        assert "Example: gapmeter" in own.help, own.name
        assert any("--json" in option.opts for option in own.params), own.name


@pytest.mark.parametrize(
    ("runs", "train", "holdout"),
    [
        ("a.csv --holdout b.csv c.csv", "a", "bc"),
        ("--holdout b.csv c.csv --workers 1 a.csv", "a", "bc"),
        ("a.csv --holdout=b.csv c.csv", "a", "bc"),
    ],
)
def test_a_glob_after_holdout_is_never_fitted_on(command, tmp_path, pendulum, runs, train, holdout):
    for top, name in enumerate("abc", 1):
        rigs.write_csv(
            tmp_path, f"{name}.csv", rigs.plain_log(rigs.pendulum(), seconds=0.5, top=top)
        )
    rigs.write(tmp_path, "fit/params.toml", "joint.j1.damping = 0.1")
    options = ["--params", "fit", "--to", "urdf", "--out", "out.urdf", "--json"]
    result = json.loads(command("export", pendulum, *runs.split(), *options).stdout)
    for part, names in (("train", train), ("holdout", holdout)):
        assert [run["name"] for run in result[part]["full"]["runs"]] == list(names)
