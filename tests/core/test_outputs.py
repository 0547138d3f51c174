"""No command destroys what it did not write, or what was changed since. All data is synthetic."""

import resource
import shutil
import signal
import subprocess
import sys
import time

import h5py
import pytest

import gapmeter
from gapmeter import InputError

import rigs

QUICK = {"free": "joint.*.damping", "search": False, "workers": 1}


def hold(senses):
    return 0 * senses.position


@pytest.fixture
def log(tmp_path):
    return rigs.write_csv(tmp_path, "log.csv", rigs.plain_log(rigs.pendulum(), seconds=1))


@pytest.fixture
def writers(tmp_path, pendulum, log):
    """Each takes a folder, a number that changes what it writes, and the library's keywords."""
    robot = rigs.write(tmp_path, "r.toml", 'model = "p.urdf"\n[gains]\nkp = 10\nkd = 0.3\n')
    task = rigs.write(tmp_path, "task.toml", "min_duration = 0.1\n")
    run = gapmeter.load_runs(log)[0]

    def export(name, to):
        return lambda out, n, **more: gapmeter.export(
            robot, params={"joint.j1.damping": 0.1 * n}, to=to, out=out / name, **more
        )

    def imported(to):
        def write(out, n, **more):
            source = rigs.recording(rigs.constant_log(0.2, position=0.1, kp=n), "run")
            gapmeter.import_runs(source, out, to=to, **more)

        return write

    return {
        "train.py": export("train.py", "isaaclab"),
        "m.xml": export("m.xml", "mjcf"),
        "m.urdf": export("m.urdf", "urdf"),
        "params.toml": lambda out, n, **more: gapmeter.fit(
            robot, log, out=out, end=0.5 * n, **QUICK, **more
        ),
        "report.html": lambda out, n, **more: gapmeter.compare(
            robot, log, sim=["mujoco", "pybullet"], end=0.2 * n, out=out, workers=1, **more
        ),
        "page.html": lambda out, n, **more: gapmeter.write_report(
            gapmeter.inspect(run, end=0.5 * n), out / "page.html", **more
        ),
        "plan.h5": lambda out, n, **more: gapmeter.excite(
            robot, seconds=0.2 * n, out=out / "plan.h5", **more
        ),
        "draft.toml": lambda out, n, **more: gapmeter.init(
            pendulum, log, kp=n, out=out / "draft.toml", **more
        ),
        "run.h5": imported("h5"),
        "run.csv": imported("csv"),
        "saved.csv": lambda out, n, **more: gapmeter.save_run(
            rigs.recording(rigs.constant_log(0.2 * n)), out / "saved.csv", **more
        ),
        "outcomes.csv": lambda out, n, **more: gapmeter.trials(
            robot, hold, task=task, trials=3 - n, keep=True, out=out, workers=1, **more
        ),
    }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path):
    """As a user would, so that the file still reads."""
    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file["conditions"].attrs["load"] = 2.0
    else:
        first, rest = path.read_text().split("\n", 1)
        path.write_text(f"{first}\n\n{rest}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("train.py", "m.xml", "m.urdf", "params.toml", "report.html", "page.html", "plan.h5"),
        *("draft.toml", "run.h5", "run.csv", "saved.csv", "outcomes.csv"),
    ],
)
def test_only_an_unchanged_output_is_replaced_unasked_also_in_a_copy(tmp_path, writers, name):
    write, out = writers[name], tmp_path / "copy"
    write(tmp_path / "first", 1)
    shutil.copytree(tmp_path / "first", out, copy_function=shutil.copyfile)
    write(out, 2)
    assert not list(tmp_path.rglob(".*"))

    edit(out / name)
    before = contents(out)
    with pytest.raises(InputError, match=f"{name}: exists.*overwrite=True"):
        write(out, 1)
    assert contents(out) == before
    write(out, 1, overwrite=True)
    assert (out / name).read_bytes() != before[out / name]


@pytest.mark.parametrize(
    ("name", "writer"),
    [("train.py", "train.py"), ("report.html", "params.toml"), ("checkpoint.jsonl", "params.toml")],
)
def test_a_file_of_the_users_is_refused_before_any_work(tmp_path, writers, log, name, writer):
    mine = rigs.write(tmp_path, f"out/{name}", "mine")
    log.unlink()  # Had the fit begun, it would have missed this.
    with pytest.raises(InputError, match=f"{name}: exists"):
        writers[writer](tmp_path / "out", 1)
    assert contents(tmp_path / "out") == {mine: b"mine"}


def test_one_command_does_not_replace_anothers_file(tmp_path, writers, pendulum, log):
    writers["run.h5"](tmp_path, 1)
    with pytest.raises(InputError, match="exists"):
        gapmeter.save_run(gapmeter.load_runs(log)[0], tmp_path / "run.h5")
    writers["params.toml"](tmp_path, 1)
    with pytest.raises(InputError, match="exists"):
        writers["report.html"](tmp_path, 1)


@pytest.mark.slow
def test_an_edit_made_during_a_fit_is_kept(tmp_path, writers):
    def meanwhile(_):
        rigs.write(tmp_path, "out/params.toml", "# mine")

    with pytest.raises(InputError, match="exists"):
        writers["params.toml"](tmp_path / "out", 1, progress=meanwhile)
    assert (tmp_path / "out/params.toml").read_text() == "# mine"
    assert not (tmp_path / "out/report.html").exists()


def test_a_smaller_study_leaves_none_of_the_last_ones_runs_and_takes_no_others(tmp_path, writers):
    out = tmp_path / "out"
    writers["outcomes.csv"](out, 1)
    writers["outcomes.csv"](out, 2)
    assert len(gapmeter.load_runs(out)) == 1
    writers["run.h5"](out, 1)
    with pytest.raises(InputError, match="already holds recordings"):
        writers["outcomes.csv"](out, 1, overwrite=True)


def test_the_command_line_refuses_a_page_at_once_and_takes_the_flag(tmp_path, command, log):
    page = rigs.write(tmp_path, "index.html", "mine")
    refused = command("inspect", "missing.csv", "--report", page)
    assert refused.returncode == 2 and "--overwrite" in refused.stderr
    assert page.read_text() == "mine"
    assert command("inspect", log, "--report", page, "--overwrite").returncode == 0
    assert "<html" in page.read_text()


def test_a_report_may_be_named_where_the_command_puts_its_own(command, pendulum, log):
    words = "--report", "out/report.html", "--out", "out", "--free", "*.damping", "--no-search"
    for _ in range(2):
        done = command("fit", pendulum, log, *words, "--workers", 1)
        assert done.returncode == 0, done.stderr


def on_a_full_disk(folder, room, *words):
    """No file can grow past `room` bytes."""
    return subprocess.run(
        [sys.executable, "-B", "-m", "gapmeter", *map(str, words)],
        cwd=folder,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.slow
@pytest.mark.parametrize("to", ["mjcf", "urdf"])
def test_an_export_to_a_full_disk_gives_one_message(tmp_path, pendulum, to):
    params = rigs.write(tmp_path, "params.toml", '"joint.j1.damping" = 0.1')
    out = tmp_path / "new" / {"mjcf": "m.xml", "urdf": "m.urdf"}[to]
    before = contents(tmp_path)
    words = "export", pendulum, "--params", params, "--kp", 5, "--kd", 1, "--to", to, "--out", out
    done = on_a_full_disk(tmp_path, 100, *words)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "cannot be written" in " ".join(done.stderr.split())
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_fit_that_has_no_room_for_its_report_leaves_the_last_fit_whole(tmp_path, writers, log):
    out = tmp_path / "out"
    writers["params.toml"](out, 1)
    before = contents(out)
    words = "fit", "r.toml", log, "--out", out, "--free", "*.damping", "--no-search", "--workers", 1
    done = on_a_full_disk(tmp_path, len(before[out / "report.html"]) // 2, *words)
    assert done.returncode == 2 and "out/report.html" in "".join(done.stderr.split())
    assert {path: own for path, own in contents(out).items() if path.suffix != ".jsonl"} == before


def test_what_a_killed_import_left_goes_with_the_next_one(tmp_path, log):
    script = (
        "import gapmeter, time; from gapmeter.features.import_runs import run\n"
        "run.WRITERS['h5'] = lambda *_: time.sleep(60)\n"
        f"gapmeter.import_runs({str(log)!r}, 'out')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while not list(tmp_path.glob(".*")) and process.poll() is None:
            time.sleep(0.02)
        gapmeter.import_runs(log, tmp_path / "other")
        assert list(tmp_path.glob(".*"))  # That of a live command stays.
        process.send_signal(signal.SIGKILL)
    gapmeter.import_runs(log, tmp_path / "out")
    assert not list(tmp_path.rglob(".*"))
