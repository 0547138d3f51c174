import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import gapmeter
from gapmeter.simulators.engines.registry import engine_names

import rigs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAPMETER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=engine_names())
def sim(request):
    """Every installed engine, so that a plug-in is held to the same tests."""
    return request.param


@pytest.fixture
def pendulum(tmp_path):
    return rigs.write(tmp_path, "p.urdf", rigs.pendulum())


@pytest.fixture
def two_links(tmp_path):
    return rigs.write(tmp_path, "two.urdf", rigs.two_links())


@pytest.fixture(scope="session")
def real_data():
    """The folder of real logs. Once it is named, a missing file fails instead of skipping."""
    folder = os.environ.get("GAPMETER_DATA")
    if not folder:
        pytest.skip("needs the real logs: set GAPMETER_DATA")
    return Path(folder)


class DataSets:
    """`sets / "name/file"`, where each set is laid out when it is first asked for."""

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, path):
        own = self.folder / Path(path).parts[0]
        if not own.exists():
            gapmeter.get_dataset(own.name, own)
        return self.folder / path


@pytest.fixture(scope="session")
def sets(real_data, tmp_path_factory):
    return DataSets(tmp_path_factory.mktemp("sets"))


@pytest.fixture
def command(tmp_path):
    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, "-m", "gapmeter", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        sim = getattr(item, "callspec", None) and item.callspec.params.get("sim")
        if {"real_data", "command"} & set(item.fixturenames) or sim not in (None, "mujoco"):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("GAPMETER_DATA"):
        report.outcome = "failed"
        report.longrepr = "no test may be skipped while GAPMETER_DATA is set"
    return report


@pytest.fixture(autouse=True)
def called_from_python(monkeypatch):
    """A test that ran the command in this process must not make later messages name flags."""
    monkeypatch.delenv("GAPMETER_IN_A_SHELL", raising=False)
