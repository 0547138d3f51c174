"""`--scheduler`, against a real `dask scheduler` and `dask worker` processes on loopback."""

import gc
import json
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from distributed import Client

import gapmeter
from gapmeter import InputError
from gapmeter.core import cluster
from gapmeter.playback import jobs

import rigs

pytestmark = pytest.mark.slow

OPTIONS = {"free": ["joint.*.damping", "joint.*.armature", "actuator.*.delay"], "seed": 3}


class Cluster:
    """Its processes run in a folder of their own, and never see the model's or the logs' files."""

    def __init__(self, folder, workers):
        self.folder = folder
        folder.mkdir()
        self.scheduler = self._start("scheduler", "--port", "0")
        self.workers = []
        for _ in range(workers):
            self.add_worker()
        self.client = Client(scheduler_file=str(folder / "address.json"), set_as_default=False)
        self.address = self.client.scheduler.address
        if workers:
            self.client.wait_for_workers(workers, timeout=120)

    def add_worker(self):
        self.workers.append(self._start("worker", "--no-nanny", "--nthreads", "2"))

    def _start(self, role, *options):
        where = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "address.json"]
        where += ["--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", role, *where, *options]
        return subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)

    def jobs_done(self):
        return list(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def stop(self):
        self.client.close(timeout=5)
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


@pytest.fixture
def start(tmp_path):
    started = []

    def start_cluster(workers=2):
        started.append(Cluster(tmp_path / "cluster", workers))
        return started[-1]

    yield start_cluster
    for each in started:
        each.stop()


@pytest.fixture(autouse=True)
def no_client_is_left_open():
    """One left to the garbage collector can deadlock the next, so the collector is kept out."""

    def loops():
        return {thread for thread in threading.enumerate() if thread.name == "IO loop"}

    before = loops()
    gc.disable()
    yield
    left = loops() - before
    gc.enable()
    assert not left


@pytest.fixture(scope="module")
def logs():
    runs = []
    for number in range(3):
        log = rigs.plain_log(rigs.two_links(), seconds=15, top=2 + number, damping=0.2, delay=0.01)
        log["j1.position"][1:] += np.random.default_rng(number).normal(0, 1e-3, 1500)
        runs.append(rigs.recording(log, f"run {number}"))
    return runs


def fit(robot, logs, **options):
    return gapmeter.fit(robot, logs[:2], holdout=logs[2], **OPTIONS, **options)


def same(one, other):
    return (one.parameters, one.holdout.after.rmse) == (other.parameters, other.holdout.after.rmse)


def test_a_fit_is_the_same_as_a_local_one_even_if_a_worker_is_killed(two_links, logs, start):
    remote, robot = start(), gapmeter.load_robot(two_links)
    two_links.unlink()
    local = fit(robot, logs)
    assert same(fit(robot, logs, scheduler=remote.address), local)
    assert min(remote.jobs_done()) > 0

    def kill_one(progress):
        if progress.stage == "search" and progress.done > 0.3:
            remote.workers[0].kill()

    assert same(fit(robot, logs, scheduler=remote.address, progress=kill_one), local)
    assert remote.workers[0].wait() == -signal.SIGKILL


def test_gap_and_compare_run_there_and_the_logs_are_sent_once(two_links, logs, start, monkeypatch):
    remote, sent, pickled = start(), [], jobs.ReplayContext.__reduce__
    monkeypatch.setattr(
        jobs.ReplayContext, "__reduce__", lambda bench: sent.append(1) or pickled(bench)
    )
    fit(two_links, logs, scheduler=remote.address, search=False)
    assert len(sent) == 2  # The train runs, and the holdout.

    options = {"window": 1, "end": 4}
    gap = gapmeter.gap(two_links, logs, scheduler=remote.address, **options)
    assert gap.rmse == gapmeter.gap(two_links, logs, **options).rmse
    options["sim"] = ["mujoco", "pybullet", "dart"]
    there, here = (
        gapmeter.compare(two_links, logs, scheduler=address, **options).stock.engines
        for address in (remote.address, None)
    )
    assert len(here) == 3
    assert {name: e.gap.rmse for name, e in there.items()} == {
        name: e.gap.rmse for name, e in here.items()
    }


def test_trials_run_there_as_they_do_here(pendulum, tmp_path, start):
    rule = '[[rule]]\nkind = "mean"\nchannel = "j1.position"\nabove = 0.4\n'
    task = rigs.write(tmp_path, "task.toml", rule)
    policy = gapmeter.Policy(lambda senses: 0.5 + 0.1 * senses.position, kp=10, kd=0.5)
    options = {"task": task, "seconds": 1, "trials": 60, "conditions": {"link.arm.mass": (0.5, 3)}}
    cluster = start()
    there = gapmeter.trials(pendulum, policy, scheduler=cluster.address, **options)
    assert there == gapmeter.trials(pendulum, policy, **options)
    assert 0 < there.cases[0].count < 60
    assert sum(cluster.jobs_done()) >= 2


def test_a_policy_files_neighbours_go_with_it_and_another_missing_module_is_named(
    pendulum, tmp_path, start, command
):
    rigs.write(tmp_path, "code/gaits/still.py", "def act(senses):\n    return 0 * senses.position")
    rigs.write(tmp_path, "code/gait.py", "from gaits import still\nact = lambda s: still.act(s)")
    source = "from gait import act\nfrom gapmeter import Policy\nhold = Policy(act, kp=10, kd=1)"
    for folder in ("code", "apart"):
        rigs.write(tmp_path, f"{folder}/mine.py", source)
    task = rigs.write(tmp_path, "task.toml", "min_duration = 0.1")
    options = ["--task", task, "--trials", 60, "--json", "--scheduler", start(workers=1).address]
    done = command("trials", pendulum, "code/mine.py:hold", *options)
    assert json.loads(done.stdout)["cases"][0]["count"] == 60
    done = command("trials", pendulum, "apart/mine.py:hold", *options, PYTHONPATH="code")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No module named 'gaits'" in done.stderr


def test_a_worker_that_joins_later_is_checked_too(start, monkeypatch):
    remote = start(workers=1)
    with closing(cluster.ClusterExecutor(2, remote.address, None)) as executor:
        assert executor.map(pow, [3], False) == [8]
        about = "Name: gapmeter\nVersion: 0.0.1\n"
        site = rigs.write(remote.folder, "site/gapmeter-0.0.1.dist-info/METADATA", about).parents[1]
        monkeypatch.setenv("PYTHONPATH", str(site))
        remote.add_worker()
        remote.client.wait_for_workers(2, timeout=120)
        with pytest.raises(InputError, match=r"has gapmeter 0\.0\.1"):
            executor.map(pow, [3], False)


def test_a_scheduler_that_freezes_before_a_result_is_fetched_is_given_up(start, monkeypatch):
    monkeypatch.setattr(cluster, "ANSWER_SECONDS", 2)
    remote, submit = start(workers=1), cluster.ClusterExecutor._submit

    def finish_then_freeze(executor, function, *arguments):
        future = submit(executor, function, *arguments)
        future.exception()
        if function is cluster._run_job:
            remote.scheduler.send_signal(signal.SIGSTOP)
        return future

    monkeypatch.setattr(cluster.ClusterExecutor, "_submit", finish_then_freeze)
    with (
        closing(cluster.ClusterExecutor(2, remote.address, None)) as executor,
        pytest.raises(InputError, match="stopped answering"),
    ):
        executor.map(pow, [3], False)
    remote.scheduler.send_signal(signal.SIGCONT)


def test_a_scheduler_that_dies_leaves_one_message_and_a_checkpoint_that_resumes(
    tmp_path, two_links, logs, start, command
):
    remote = start()
    for run, name in zip(logs, ("a", "b", "c"), strict=True):
        gapmeter.save_run(run, tmp_path / f"{name}.h5")
    arguments = [
        "fit",
        two_links.name,
        "a.h5",
        "b.h5",
        "--holdout",
        "c.h5",
        "--json",
        "--seed",
        "3",
    ]
    arguments += [part for glob in OPTIONS["free"] for part in ("--free", glob)]
    arguments += ["--out", "out"]
    checkpoint = tmp_path / "out/checkpoint.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "gapmeter", *arguments, "--scheduler", remote.address],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not (
            checkpoint.exists() and checkpoint.read_text().count("\n") > 4
        ):
            time.sleep(0.01)
        remote.scheduler.kill()
        shown, said = process.communicate(timeout=120)
    assert (process.returncode, shown, said.count("\n")) == (2, "", 1)
    assert "stopped answering" in said and "--resume" in said

    resumed = json.loads(command(*arguments, "--resume").stdout)
    assert not any("afresh" in note for note in resumed["notes"])
    expected = {name: item.value for name, item in fit(two_links, logs).parameters.items()}
    assert {name: item["value"] for name, item in resumed["parameters"].items()} == expected


def test_a_jobs_own_disk_error_is_not_blamed_on_the_scheduler(tmp_path):
    with pytest.raises(InputError, match=r"failed on its worker.*gone"):
        cluster._run_job(tmp_path / "gone", pickle.dumps((open, "r", True)))


def test_a_cluster_that_cannot_work_says_why(two_links, logs, start, monkeypatch):
    monkeypatch.setattr(cluster, "ANSWER_SECONDS", 1)
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 0.5)
    remote = start(workers=0)
    with pytest.raises(InputError, match=r"no worker.*dask worker"):
        gapmeter.compare(two_links, logs, scheduler=remote.address)
    remote.stop()
    with pytest.raises(InputError, match="does not answer"):
        gapmeter.gap(two_links, logs, scheduler=remote.address)
    for address in (" ", "nonsense://127.0.0.1:1", "127.0.0.1:port"):
        with pytest.raises(InputError, match="scheduler="):
            gapmeter.gap(two_links, logs, scheduler=address)
