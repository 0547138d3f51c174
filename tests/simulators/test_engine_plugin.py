"""The plug-in of docs/reference/engines.md, taken from the page and found by its entry point."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ellipj, ellipk

from gapmeter.core.errors import InputError
from gapmeter.simulators.engines.registry import GROUP, engine_names, find_engine

import rigs

PAGE = (Path(__file__).parents[2] / "docs/reference/engines.md").read_text(encoding="utf-8")
# Each process that loads the engine leaves a file behind.
WITNESS = "\nimport os\nopen(f'{__file__}.{os.getpid()}.loaded', 'w').close()\n"


def block(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return code


def install(folder, engines):
    lines = [f"[{GROUP}]", *(f"{name} = {target}" for name, target in engines.items())]
    rigs.write(folder, "plugin-1.dist-info/entry_points.txt", "\n".join(lines))
    metadata = "Metadata-Version: 2.1\nName: plugin\nVersion: 1\n"
    rigs.write(folder, "plugin-1.dist-info/METADATA", metadata)


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    rigs.write(folder, "one_joint.py", block("python") + WITNESS)
    install(folder, tomllib.loads(block("toml"))["project"]["entry-points"][GROUP])
    return folder


@pytest.fixture
def gap(command, site):
    return lambda *arguments: command("gap", *arguments, "--sim", "one-joint", PYTHONPATH=str(site))


def exact_swing(seconds, inertia, amplitude=1.0):
    """A pendulum let go at rest, by Jacobi's elliptic functions."""
    columns = rigs.constant_log(seconds, target=0, kp=0, kd=0)
    rate, modulus = np.sqrt(rigs.WEIGHT_TORQUE / inertia), np.sin(amplitude / 2)
    sn, cn, _, _ = ellipj(ellipk(modulus**2) + rate * columns["time"], modulus**2)
    angle, speed = 2 * np.arcsin(modulus * sn), 2 * modulus * rate * cn
    return columns | {"j1.position": angle, "j1.velocity": speed}


def result(process):
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_plug_in_gives_the_closed_form_swing_with_its_parameters(tmp_path, pendulum, gap):
    log = rigs.write_csv(tmp_path, "swing.csv", exact_swing(1.5, rigs.INERTIA + 0.03))
    params = rigs.write(tmp_path, "p.toml", "format_version = 1\n[joint.j1]\narmature = 0.03\n")
    options = "--json", "--timestep", 0.0005
    assert result(gap(pendulum, log, *options, "--params", params))["delta"] < 2e-3
    assert result(gap(pendulum, log, *options))["delta"] > 0.5


def test_worker_processes_load_the_plug_in_and_agree(tmp_path, pendulum, site, gap):
    log = rigs.write_csv(tmp_path, "swing.csv", exact_swing(10, rigs.INERTIA))
    options = "--json", "--timestep", 0.001, "--window", 1, "--workers"
    alone = result(gap(pendulum, log, *options, 1))
    assert len(list(site.glob("*.loaded"))) == 1
    shared = result(gap(pendulum, log, *options, 2))
    assert len(list(site.glob("*.loaded"))) > 2
    assert shared["delta"] == alone["delta"] < 1e-2
    assert shared["rmse"] == alone["rmse"]


def test_plug_in_refuses_in_one_line(tmp_path, two_links, gap):
    log = rigs.write_csv(tmp_path, "log.csv", rigs.plain_log(rigs.two_links(), seconds=0.5))
    process = gap(two_links, log)
    assert process.returncode == 2
    assert "needs exactly one joint" in process.stderr


def test_plug_in_that_lacks_a_package_is_named_but_not_available(tmp_path, monkeypatch):
    rigs.write(tmp_path, "needy.py", "import a_missing_solver\n")
    install(tmp_path, {"a-needy-one": "needy:Engine"})
    monkeypatch.syspath_prepend(tmp_path)
    assert engine_names()[:3] == ["mujoco", "pybullet", "dart"]
    assert "a-needy-one" in engine_names()
    with pytest.raises(InputError, match="a_missing_solver"):
        find_engine("a-needy-one")
