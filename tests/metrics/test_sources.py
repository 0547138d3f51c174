"""Runs from plain MuJoCo with one planted cause each, and the real repeats of a Go2."""

import json

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter.features.gap import source_report
from gapmeter.metrics import sources as sources_module
from gapmeter.metrics.noise import noise_level
from gapmeter.playback.replayer import Replayer

import rigs

POSITIONS = ("j1.position", "j2.position")
BALL = """<mujoco><option timestep="0.001"/><worldbody><body name="ball" pos="0 0 9"><freejoint/>
<geom type="box" size=".1 .1 .1"/></body></worldbody></mujoco>"""


def sources_of(model, *logs, **options):
    runs = [rigs.recording(log, f"run{number}") for number, log in enumerate(logs)]
    return gapmeter.gap(model, runs, sources=True, workers=1, allow="all", **options)


def arm_log(**options):
    return rigs.plain_log(rigs.two_links(), **{"top": 2.0, "kd": 0.1, "seconds": 3.0} | options)


def noisy(log, deviation, seed=0, channels=POSITIONS):
    random = np.random.default_rng(seed)
    return log | {name: random.normal(log[name], deviation) for name in channels}


def heavier(model):
    model.body_mass[-1] *= 1.3


def thrown():
    model = mujoco.MjModel.from_xml_string(BALL)
    data, states = mujoco.MjData(model), []
    data.qvel[:] = 1, 0.5, 2, 1, 2, 0.5
    for _ in range(201):
        states.append(np.r_[data.qpos, data.qvel])
        mujoco.mj_step(model, data, 5)
    names = ("x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz")
    columns = {f"base.{name}": part for name, part in zip(names, np.array(states).T, strict=True)}
    return {"time": np.arange(201) * 0.005} | columns


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 1.0])
def test_only_noise(two_links, window):
    sources = sources_of(two_links, noisy(arm_log(), 0.003), window=window).sources
    assert sources.main == "noise"
    assert sources.noise.rmse == pytest.approx(0.003, rel=0.15)
    assert sources.odd_starts == ()


def test_noise_that_the_start_amplifies(two_links):
    """With no velocity logged, the slope of five noisy rows sets a barely damped arm swinging."""
    logs = [noisy(rigs.without(arm_log(kd=0.02), "velocity"), 0.003, seed) for seed in range(3)]
    gap = sources_of(two_links, *logs)
    assert gap.rmse > 4 * 0.003
    assert "is sensor noise in the start state" in source_report.source_verdict(gap)[0]
    assert gap.sources.start.rmse == pytest.approx(gap.rmse, rel=0.5)


@pytest.mark.slow
def test_only_noise_with_no_velocity_and_with_repeats(two_links):
    logs = [noisy(rigs.without(arm_log(kd=0.5), "velocity"), 0.003, seed) for seed in range(3)]
    sources = sources_of(two_links, *logs).sources
    assert sources.main == "noise"
    assert [pair.raw for pair in sources.pairs] == pytest.approx([0.003 * 2**0.5] * 2, rel=0.1)


def test_only_quantisation(two_links):
    log = arm_log()
    log |= {name: np.round(log[name] / 0.01) * 0.01 for name in POSITIONS}
    sources = sources_of(two_links, log).sources
    assert sources.main == "noise"
    assert sources.noise.rmse == pytest.approx(0.01 / 12**0.5, rel=0.15)


def test_a_slow_staircase_has_the_noise_of_its_step():
    time = np.arange(5000) / 1000
    assert noise_level(time, np.round(time * 10) / 100) == pytest.approx(0.01 / 12**0.5)


def test_only_stale_rows(two_links):
    true = arm_log()
    log = {name: values.copy() for name, values in true.items()}
    for name in POSITIONS:
        for row in range(30, 290, 23):
            log[name][row : row + 2] = log[name][row - 1]
    planted = np.sqrt(np.mean([(log[name] - true[name]) ** 2 for name in POSITIONS]))
    sources = sources_of(two_links, log).sources
    assert sources.main == "noise"
    assert sources.noise.rmse == pytest.approx(planted, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channel", "error", "lacks"),
    [("j1.position", 0.1, ()), ("j1.velocity", 2.0, ()), ("j1.position", 0.05, ("velocity",))],
)
@pytest.mark.parametrize("deviation", [0.0, 3e-4])
def test_only_a_wrong_start(two_links, channel, error, lacks, deviation):
    log = noisy(rigs.without(arm_log(), *lacks), deviation)
    log[channel][0] += error
    gap = sources_of(two_links, log)
    assert gap.sources.main == "start"
    assert gap.sources.start.rmse == pytest.approx(gap.rmse, rel=0.25)
    assert [(item.run, item.time) for item in gap.sources.odd_starts] == [("run0", 0.0)]


@pytest.mark.parametrize("window", [None, 0.5])
def test_only_a_wrong_mass(two_links, window):
    gap = sources_of(two_links, arm_log(edit=heavier), window=window)
    assert gap.sources.main == "model"
    assert gap.sources.model.rmse == pytest.approx(gap.rmse, rel=0.1)
    assert gap.sources.odd_starts == ()
    assert len(gap.sources.model.curve) == len(gap.curve.horizon)


def test_only_a_coarse_step(two_links):
    gap = sources_of(two_links, arm_log(step=0.0001), timestep=0.005)
    assert gap.sources.main == "timestep"
    # A first-order integrator sheds three quarters of its error at a quarter of the step.
    assert gap.sources.timestep.rmse == pytest.approx(0.75 * gap.rmse, rel=0.15)


def test_a_blow_up_that_a_shorter_step_cures_is_the_steps(two_links):
    gap = sources_of(two_links, arm_log(kd=2.0, step=0.0005), timestep=0.02)
    assert gap.diverged_at is not None
    assert gap.sources.main == "timestep"
    assert "does not diverge" in source_report.source_verdict(gap)[0]


def test_a_robot_that_differs_from_run_to_run(two_links):
    logs = [arm_log(bias=bias) for bias in (0.1, -0.1)]
    sources = sources_of(two_links, *logs).sources
    apart = np.sqrt(np.mean([(logs[0][name] - logs[1][name]) ** 2 for name in POSITIONS]))
    assert sources.main == "repeats"
    assert (sources.pairs[0].raw, sources.pairs[0].net) == pytest.approx((apart, apart))


def test_the_replays_account_for_a_difference_in_commands(two_links):
    (pair,) = sources_of(two_links, arm_log(), arm_log(top=2.01)).sources.pairs
    assert pair.raw > 0.005
    assert pair.net < 1e-6


@pytest.mark.slow
def test_other_commands_or_gains_and_copies_are_no_repeats(two_links):
    logs = arm_log(), arm_log(top=3.0), arm_log(kp=11.0), arm_log()
    assert sources_of(two_links, *logs).sources.repeats is None


def test_a_free_body(tmp_path):
    model = rigs.write(tmp_path, "ball.xml", BALL)
    log = noisy(thrown(), 0.002, channels=("base.x", "base.y", "base.z"))
    noise = sources_of(model, log, base="free").sources.parts["base.position"].noise
    assert noise.rmse == pytest.approx(0.002 * 3**0.5, rel=0.2)
    log = thrown()
    log["base.vx"][0] += 0.3
    log["base.wz"][0] += 0.5
    parts = sources_of(model, log, base="free").sources.parts
    assert [part.main for part in parts.values()] == ["start", "start"]
    assert parts["base.position"].start.delta == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize("window", [None, 0.25])
def test_a_long_run_is_sampled(two_links, monkeypatch, window):
    # The budget then buys ten replays of 1050 steps, out of 3000.
    monkeypatch.setattr(Replayer, "cost", lambda _, n: sources_module.BUDGET_SECONDS * n / 10_500)
    gap = sources_of(two_links, arm_log(edit=heavier), window=window)
    assert gap.sources.share == pytest.approx(1 / 3, abs=0.03)
    assert gap.sources.main == "model"
    assert (gap.sources.model.curve[-1] is None) == (window is None)
    assert "To bound the cost" in source_report.source_section(gap).blocks[0].points[-1]


def test_the_command_measures_sources_when_asked_or_for_a_page(two_links, tmp_path, command):
    log = rigs.write_csv(tmp_path, "run.csv", arm_log(edit=heavier))

    def sources(*options):
        return json.loads(command("gap", two_links, log, "--json", *options).stdout)["sources"]

    assert sources("--report", "a.html", "--no-sources") is None
    assert sources("--report", "b.html") == sources("--sources", "--workers", "1")
    assert "The main source of the gap is the model" in (tmp_path / "b.html").read_text("utf-8")


def test_real_repeats_differ_mostly_by_their_timing(sets, monkeypatch):
    monkeypatch.setattr(sources_module, "BUDGET_SECONDS", 0.5)  # Repeats need no more replays.
    folder = sets / "go2-repeats"
    gap = gapmeter.gap(folder / "robot.toml", [folder / "train", folder / "holdout"], sources=True)
    raw, targets, net = np.array([(p.raw, p.targets, p.net) for p in gap.sources.pairs]).T
    assert len(raw) == 5
    assert (raw.min(), raw.max()) == pytest.approx((0.004, 0.013), abs=0.0005)
    assert (targets.min(), targets.max()) == pytest.approx((0.006, 0.016), abs=0.0005)
    assert (net < 0.7 * raw).all() and net.max() < 0.005
    text = " ".join(source_report.source_section(gap).blocks[0].points)
    assert "to 0.013 rad RMS" in text and "their timing" in text


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 0.25])
def test_the_sources_of_a_long_run_keep_to_one_stretch(two_links, monkeypatch, window):
    log = noisy(arm_log(), 0.003)
    monkeypatch.setattr(sources_module, "_MAX_VALUES", 2 * len(log["time"]) // 3)
    sources = sources_of(two_links, log, window=window).sources
    assert 0.2 < sources.share < 0.34
    assert sources.noise.rmse == pytest.approx(0.003, rel=0.2)
