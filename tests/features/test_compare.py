"""Engines compared on logs that plain MuJoCo made, and rankings of constructed errors."""

import json
import math
import os
from importlib.metadata import EntryPoint, EntryPoints

import numpy as np
import pytest
from scipy import stats

import gapmeter
from gapmeter import InputError
from gapmeter.features.compare.comparison import outfitted, overall_winner
from gapmeter.features.compare.result import Transfer
from gapmeter.metrics.ranking import Errors, rank
from gapmeter.report.lookup import report_of
from gapmeter.simulators.engines import registry
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator

import rigs

BOTH = ("mujoco", "pybullet")
EXTRA_DAMPING = 0.2
FALLING_BALL = """<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="1 1 1"/>
<body name="ball" pos="0 0 5"><freejoint/><geom size="0.05" mass="0.3"/></body>
</worldbody></mujoco>"""


class Stepwise(MujocoSimulator):
    """Calls `_step` and `_bodies` at every step, as a plug-in does."""

    def methods(self, values):
        return 0 * super().methods(values)


class Syrupy(MujocoSimulator):
    """Adds damping of its own to every joint."""

    name = "syrupy"

    def _start(self, values, *state):
        super()._start({**values, "damping": values["damping"] + EXTRA_DAMPING}, *state)


class Exploding(Stepwise):
    name = "exploding"

    def _step(self, torque, friction):
        position, velocity = super()._step(torque, friction)
        return position, velocity + 1e6


class Picky(MujocoSimulator):
    name = "picky"

    def __init__(self, mechanism, motor):
        raise InputError(mechanism.source, "has <b>hinges</b>", "Take them out")


class Windy(Stepwise):
    """Reports every body 3 cm to one side."""

    name = "windy"

    def _bodies(self):
        bodies = super()._bodies()
        return bodies._replace(pose=bodies.pose + np.array([0.03, 0, 0, 0, 0, 0, 0]))


@pytest.fixture
def plug_ins(monkeypatch):
    engines = (Syrupy, Exploding, Picky, Windy)
    targets = {engine.name: f"{__name__}:{engine.__name__}" for engine in engines}
    targets["absent"] = "a_package_that_is_not_installed:Engine"
    added = [EntryPoint(name, target, registry.GROUP) for name, target in targets.items()]
    every = EntryPoints([*registry.entry_points(group=registry.GROUP), *added])
    monkeypatch.setattr(registry, "entry_points", every.select)


def logs(number=5, seconds=0.6, first=0, **truth):
    return [
        rigs.recording(
            rigs.plain_log(rigs.pendulum(), seconds=seconds, top=2 + 0.2 * index, **truth),
            f"run{index}",
        )
        for index in range(first, first + number)
    ]


def compare(robot, runs, sim, **options):
    return gapmeter.compare(robot, runs, sim=sim, timestep=rigs.STEP, workers=1, **options)


def ranked(**errors):
    """Each engine's RMSE in each of some runs of 100 samples."""
    squares = {name: 100 * np.square(own, dtype=float) for name, own in errors.items()}
    return rank(squares, np.full(len(next(iter(errors.values()))), 100.0), "rad", "run")


def test_pairing_finds_a_steady_lead_among_runs_that_differ_far_more():
    runs = np.array([0.02, 0.05, 0.03, 0.08, 0.04, 0.06, 0.07, 0.05])
    ranking = ranked(slow=runs + 0.004, quick=runs)
    assert ranking.winner == "quick"
    assert [(item.simulator, item.rank) for item in ranking.order] == [("quick", 1), ("slow", 2)]
    assert stats.ttest_ind(runs + 0.004, runs).pvalue > 0.5


def test_interval_is_the_paired_t_interval_widened_for_three_pairs():
    a, b, c = 1 + np.random.default_rng(0).normal([[0], [0.002], [0.004]], 0.001, (3, 9))
    for ranking, level in ((ranked(a=a, b=b), 0.95), (ranked(a=a, b=b, c=c), 1 - 0.05 / 3)):
        pair = ranking.pairs[0]
        expected = stats.ttest_rel(b, a).confidence_interval(level)
        assert (pair.low, pair.high) == pytest.approx(expected, abs=1e-5)


def test_equal_engines_seldom_get_a_clear_difference():
    draws = np.random.default_rng(0).lognormal(-3, 0.3, (400, 3, 10))
    rankings = [ranked(a=a, b=b, c=c) for a, b, c in draws]
    assert np.mean([any(item.rank > 1 for item in r.order) for r in rankings]) < 0.07


@pytest.mark.parametrize("size", [0.05, 1e-7])
def test_a_certain_but_negligible_lead_wins_nothing(size):
    runs = np.full(8, size)
    ranking = ranked(a=runs, b=runs + 1e-6, c=runs + 2e-6)
    assert ranking.winner is None
    assert all(pair.low > 0 and pair.outcome == "negligible" for pair in ranking.pairs)


def test_the_winner_must_beat_every_other_engine_and_lose_on_no_part():
    runs = np.linspace(0.04, 0.05, 6)
    tied = ranked(a=runs, b=runs[::-1] + 0.002, c=3 * runs)
    assert tied.winner is None
    assert [item.rank for item in tied.order] == [1, 1, 3]
    position, rotation = ranked(a=runs, b=2 * runs), ranked(a=2 * runs, b=runs)
    assert overall_winner({"position": position, "rotation": position}) == "a"
    assert overall_winner({"position": position, "rotation": rotation}) is None


def test_a_fit_that_another_engines_fit_beats_at_home_is_flagged():
    rmse = {"aa": 0.02, "ba": 0.019, "ca": 0.1, "ab": 0.03, "bb": 0.08, "cb": None, "cc": None}
    cells = [Transfer(*key, {"joints": Errors("rad", x, x, x)}) for key, x in rmse.items()]
    assert outfitted([*cells, Transfer("a", "c", {}, refused="no")], "joints") == {"b": "a"}


def test_two_runs_give_no_interval_and_no_winner():
    ranking = ranked(a=[0.01, 0.01], b=[0.5, 0.5])
    assert (ranking.winner, ranking.pairs[0].low) == (None, None)


def test_engines_that_agree_have_no_winner_and_their_own_gaps(two_links):
    run = rigs.recording(rigs.plain_log(rigs.two_links(), seconds=4, damping=0.1))
    result = gapmeter.compare(two_links, run, sim=BOTH, workers=1)
    assert result.winner is None
    assert "no clear winner" in report_of(result).verdict
    ranking = result.stock.rankings["joints"]
    assert (ranking.evidence, ranking.count) == ("block", 4)
    assert result.stock.distances[0].parts["joints"].rmse < 0.05 * ranking.order[0].rmse
    assert len({engine.gap.timestep for engine in result.stock.engines.values()}) == 1
    for standing in ranking.order:
        engine = result.stock.engines[standing.simulator]
        assert engine.gap == gapmeter.gap(two_links, run, sim=standing.simulator)
        assert standing.rmse == pytest.approx(engine.gap.rmse)
        assert 0 <= engine.cost < math.inf


@pytest.mark.parametrize("sim", [*BOTH, "dart", "physx"])
def test_every_engine_loads_what_it_is_given(sim, tmp_path):
    limit = '<limit lower="-2" upper="1.5" effort="50" velocity="50"/>'
    model = rigs.write(tmp_path, "p.urdf", rigs.pendulum(extra=limit, kind="revolute"))
    params = {"link.arm.mass": 1.4, "joint.j1.damping": 0.1, "joint.j1.friction": 0.05}
    result = compare(model, logs(1), sim, params=params | {"joint.j1.armature": 0.02})
    audit = result.stock.engines[sim].audit
    assert audit.mismatches == ()
    assert (audit.quantities["mass"].agree, audit.quantities["limits"].agree) == (1, 2)
    assert result.winner is None


def test_a_wrong_engine_loses_and_the_audit_names_its_fault(plug_ins, pendulum):
    runs = logs()
    result = compare(pendulum, runs, ("syrupy", "mujoco"))
    assert result.winner == "mujoco"
    (miss,) = result.stock.engines["syrupy"].audit.mismatches
    assert (miss.quantity, miss.name, miss.model, miss.loaded) == (
        "damping",
        "j1",
        0,
        EXTRA_DAMPING,
    )
    assert "syrupy loaded values that differ" in report_of(result).facts[-1]
    apart = [
        damped.channels["j1.position"].values - plain.channels["j1.position"].values
        for damped, plain in zip(logs(damping=EXTRA_DAMPING), runs, strict=True)
    ]
    distance = result.stock.distances[0].parts["joints"]
    assert distance.rmse == pytest.approx(np.sqrt(np.mean(np.square(apart))), rel=0.01)
    assert distance.delta == pytest.approx(np.abs(apart).max(), rel=0.01)


def test_a_diverged_engine_ranks_last_and_those_that_cannot_run_are_named(
    plug_ins, pendulum, tmp_path
):
    engines = ("exploding", "absent", "picky", "mujoco")
    result = compare(pendulum, logs(), engines, out=tmp_path / "out")
    order = result.stock.rankings["joints"].order
    assert [(item.simulator, item.rank) for item in order] == [("mujoco", 1), ("exploding", 2)]
    assert order[1].rmse is result.stock.distances[0].parts["joints"].rmse is None
    assert "exploding diverged" in report_of(result).verdict
    assert list(result.skipped) == ["absent", "picky"]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "a_package_that_is_not_installed" in page
    assert "&lt;b&gt;hinges" in page


def test_a_body_with_no_joints_is_compared_on_its_position_and_rotation(plug_ins, tmp_path):
    time = np.arange(31) / 100
    still = {f"base.{name}": 0 * time for name in ("x", "y", "qx", "qy", "qz", "vx", "vy")}
    still |= {f"base.w{axis}": 0 * time for axis in "xyz"}
    fall = {"base.z": 5 - 9.81 * time**2 / 2, "base.vz": -9.81 * time, "base.qw": 1 + 0 * time}
    places = [{"time": time, "base.x": n + 0 * time} for n in range(5)]
    runs = [rigs.recording(still | fall | place, f"drop{n}") for n, place in enumerate(places)]
    model = rigs.write(tmp_path, "ball.xml", FALLING_BALL)
    result = compare(model, runs, ("windy", "mujoco"), base="free", out=tmp_path / "out")
    assert list(result.stock.rankings) == ["base.position", "base.rotation"]
    assert (result.winner, result.stock.rankings["base.rotation"].winner) == ("mujoco", None)
    parts = result.stock.distances[0].parts
    assert (parts["base.position"].delta, parts["base.position"].unit) == (pytest.approx(0.03), "m")
    assert parts["base.rotation"].delta == pytest.approx(0, abs=1e-9)
    assert result.stock.engines["mujoco"].audit.quantities["contact_friction"].agree == 1


@pytest.mark.slow
def test_fits_absorb_an_engines_fault_and_the_transfer_shows_it(plug_ins, pendulum, tmp_path):
    train, unseen = logs(2, damping=0.5), logs(first=2, damping=0.5)
    engines, out = ("mujoco", "syrupy"), tmp_path / "out"
    fitting = {"fit": True, "free": "joint.*.damping", "max_evaluations": 150}
    result = compare(pendulum, [*train, unseen[0]], engines, holdout=unseen, out=out, **fitting)
    assert (result.stock.winner, result.winner) == ("syrupy", None)
    for name, damping in zip(engines, (0.5, 0.5 - EXTRA_DAMPING), strict=True):
        fit = result.fits[name]
        assert fit.params.values["joint.j1.damping"] == pytest.approx(damping, rel=0.01)
        assert [run.name for run in fit.train.after.runs] == ["run0", "run1"]
        assert (out / name / "report.html").is_file()
    cells = {(cell.fitted_in, cell.run_in): cell.parts["joints"].rmse for cell in result.transfer}
    assert result.outfitted == {}
    assert cells["mujoco", "mujoco"] < 1e-3 < 0.01 < cells["mujoco", "syrupy"]
    crossed = gapmeter.gap(pendulum, unseen, params=out / "syrupy/params.toml")
    assert cells["syrupy", "mujoco"] == pytest.approx(crossed.rmse)
    assert "Transfer" in (out / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_data_set_aside_is_never_fitted_on(plug_ins, pendulum):
    fitting = {"fit": True, "free": "joint.*.damping", "max_evaluations": 40}
    runs = logs(4, damping=0.3)
    first = compare(pendulum, runs, ("mujoco", "exploding"), **fitting)
    assert [item.simulator for item in first.fitted.rankings["joints"].order][-1] == "exploding"
    (aside,) = first.fitted.engines["mujoco"].gap.runs
    assert aside.name in first.set_aside
    others = zip(runs, logs(4, damping=2.0), strict=True)
    changed = [other if run.name == aside.name else run for run, other in others]
    second = compare(pendulum, changed, "mujoco", **fitting)
    assert second.fits["mujoco"].params == first.fits["mujoco"].params


@pytest.mark.slow
def test_an_interrupted_comparison_resumes(plug_ins, pendulum, tmp_path):
    def interrupt(progress):
        if progress.stage == "transfer":
            raise KeyboardInterrupt

    fitting = {"fit": True, "free": "joint.*.damping", "max_evaluations": 40, "out": tmp_path}
    arguments = pendulum, logs(4, damping=0.3), ("mujoco", "syrupy")
    with pytest.raises(KeyboardInterrupt):
        compare(*arguments, progress=interrupt, **fitting)
    result = compare(*arguments, resume=True, **fitting)
    assert not any("afresh" in note for note in result.notes)
    assert not list(tmp_path.glob("*/checkpoint.jsonl"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sim", "options", "message"),
    [
        (("mujoco", "pybulet"), {}, "Did you mean 'pybullet'"),
        (("picky", "absent"), {}, "hinges"),
        (BOTH, {"params": {"joint.nope.damping": 1}}, "matches no parameter"),
        (BOTH, {"max_seconds": 5}, "max_seconds=: needs fit=True"),
        (BOTH, {"fit": True}, "too short to set any aside"),
        (BOTH, {"fit": True, "resume": True}, "no checkpoint"),
    ],
)
def test_bad_input_is_refused(plug_ins, pendulum, sim, options, message):
    with pytest.raises(InputError, match=message):
        compare(pendulum, logs(1, seconds=0.5), sim, **options)


def test_the_command_prints_json_or_tables(command, pendulum, tmp_path):
    log = rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.pendulum(), seconds=0.5))
    rule = 'kind = "always"\nchannel = "j1.position"\nbelow = 3'
    task = rigs.write(tmp_path, "task.toml", f'name = "stay [low]"\n[[rule]]\n{rule}')
    done = command("compare", pendulum, log, "--task", task, "--json")
    result = json.loads(done.stdout)
    engines = ["mujoco", "pybullet", "dart", "physx", "warp"]
    assert [*result["stock"]["engines"]] == result["simulators"] == engines
    assert result["stock"]["engines"]["pybullet"]["gap"]["success"]["simulated"]["rate"] == 1
    done = command("compare", pendulum, log, "--task", task, "--sim", "mujoco", "--sim", "pybullet")
    assert "no clear winner" in done.stdout
    assert "Task: stay [low]" in done.stdout


def test_with_no_extras_one_line_says_how_to_add_the_other_engines(command, pendulum, tmp_path):
    for package in "dartpy", "sapien", "warp":
        rigs.write(tmp_path, f"site/{package}.py", f"raise ModuleNotFoundError('{package}')")
    log = rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.pendulum(), seconds=0.5))
    paths = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    said = command("compare", pendulum, log, PYTHONPATH=paths).stdout
    assert said.count("pip install") == 1 and '".[dart,physx,warp]"' in said
