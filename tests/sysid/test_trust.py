"""Model choice, intervals, losses and checkpoints, on synthetic logs with known answers."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.signal import lfilter

import gapmeter
from gapmeter import Channel, InputError, Recording
from gapmeter.sysid import uncertainty

import rigs

QUICK = {"search": False, "timestep": 0.005}


def columns(seconds=2.0, **truth):
    return rigs.plain_log(rigs.pendulum(), seconds=seconds, step=0.005, **truth)


def noisy(log, seed, deviation=0.002, memory=0.9):
    """Noise whose correlation time is ten rows. The first row stays exact, as the start state."""
    white = np.random.default_rng(seed).normal(0, deviation, len(log["time"]))
    white[0] = 0
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)
    return log | {"j1.position": log["j1.position"] + noise}


def synthetic(robot, params, name, **options):
    plan = rigs.recording(columns(**options), name)
    return gapmeter.replay(robot, plan, params=params, timestep=0.005)[0]


@pytest.mark.slow
def test_model_choice_keeps_the_term_that_is_there_and_no_other(pendulum):
    truth = {"joint.j1.damping": 0.05, "joint.j1.friction": 0.05, "joint.j1.load_friction": 0.15}
    run, other = (synthetic(pendulum, truth, f"{top}", seconds=6, top=top) for top in (3, 2))
    fit = gapmeter.fit(pendulum, run, holdout=other, fix="link.*", **QUICK)
    (kept,) = (trial for trial in fit.terms if trial.kept)
    assert (kept.term, kept.after < 0.1 * kept.before) == ("load-dependent friction", True)
    assert fit.parameters["joint.j1.load_friction"].value == pytest.approx(0.15, rel=0.02)
    assert gapmeter.fit(pendulum, run, holdout=other, free="joint.*.damping", **QUICK).terms == ()


@pytest.mark.slow
def test_model_choice_adds_nothing_for_noise(pendulum):
    run, other = (
        rigs.recording(noisy(columns(6, damping=0.1), seed, memory=0), f"{seed}") for seed in (0, 1)
    )
    fit = gapmeter.fit(pendulum, run, holdout=other, **QUICK)
    assert len(fit.terms) > 5
    assert not any(trial.kept for trial in fit.terms)
    assert [change.term for change in fit.verdict.changes] == ["damping"]
    assert not fit.residuals.structured
    assert fit.residuals.noise == pytest.approx(0.002, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 4])
def test_with_no_holdout_data_is_set_aside_and_then_used(pendulum, count):
    """Only what is set aside differs from the rest, so the two fits can be told apart."""
    dampings = [0.1, 0.1, 0.3, 0.1][:count]
    runs = [rigs.recording(columns(damping=d, top=2 + n), f"r{n}") for n, d in enumerate(dampings)]
    if count == 1:
        runs[0].channels["j1.position"].values[160:] += 0.05
    fit = gapmeter.fit(pendulum, runs, free="joint.*.damping", **QUICK)
    assert ("r2" if count == 4 else "last quarter") in fit.set_aside
    assert any(fit.set_aside in note for note in fit.notes)
    unseen = runs[2] if count == 4 else runs[0]
    start = None if count == 4 else 1.5
    blind = gapmeter.gap(
        pendulum, unseen, params={"joint.*.damping": 0.1}, start=start, timestep=0.005
    )
    assert fit.holdout.after.rmse == pytest.approx(blind.rmse, rel=1e-3)
    assert abs(fit.parameters["joint.j1.damping"].value - 0.1) > 1e-4
    assert len(fit.train.after.runs) == count


@pytest.mark.slow
def test_a_noisy_restart_of_the_part_set_aside_is_not_blamed_on_the_fit(pendulum):
    log = rigs.without(noisy(columns(8, top=3, damping=0.1), 0, memory=0), "velocity")
    fit = gapmeter.fit(pendulum, rigs.recording(log), free="joint.*.damping", **QUICK)
    assert fit.holdout.after.rmse < 3 * 0.002
    assert not any("carry over" in note for note in fit.notes)


@pytest.mark.slow
def test_intervals_cover_the_truth_under_correlated_noise(pendulum):
    clean, other = columns(8, damping=0.1, armature=0.01), rigs.recording(columns(0.2))
    truth, found, covered, widths = {"joint.j1.damping": 0.1, "joint.j1.armature": 0.01}, [], [], []
    for seed in range(12):
        run = rigs.recording(noisy(clean, seed))
        fit = gapmeter.fit(pendulum, run, holdout=other, free=list(truth), params=truth, **QUICK)
        found.append([item.value for item in fit.parameters.values()])
        widths.append([item.high - item.low for item in fit.parameters.values()])
        covered += [item.low <= truth[name] <= item.high for name, item in fit.parameters.items()]
    assert np.mean(covered) >= 0.85
    assert (np.median(widths, axis=0) < 3 * 2 * 1.96 * np.std(found, axis=0, ddof=1)).all()


@pytest.mark.slow
def test_mass_inertia_and_gains_together_are_named_as_inseparable(pendulum):
    free = ["link.arm.mass", "link.arm.inertia_scale", "actuator.j1.k?_scale", "actuator.j1.delay"]
    log = rigs.plain_log(rigs.pendulum(rigs.inertial(1.5)), step=0.005, delay=0.01)
    fit = gapmeter.fit(pendulum, rigs.recording(log), free=free, **QUICK)
    assert fit.train.after.rmse < 1e-5
    (group,) = fit.inseparable
    assert len(group.parameters) == 4
    assert "known load" in group.advice
    for name in group.parameters:
        parameter = fit.parameters[name]
        assert parameter.identifiable is False
        assert parameter.high > 10 * parameter.low
    assert fit.parameters["actuator.j1.delay"].identifiable
    fixed = gapmeter.fit(pendulum, rigs.recording(log), free=free, fix="*.kp_scale", **QUICK)
    assert fixed.inseparable == ()
    assert fixed.parameters["link.arm.mass"].value == pytest.approx(1.5, rel=1e-3)


def sticky_fit(robot, friction, free, **options):
    truth = {"joint.j1.armature": 0.02, "joint.j1.damping": 0.08, "joint.j1.friction": friction}
    log = columns(3, armature=0.02, damping=0.08, frictionloss=friction)
    run, other = rigs.recording(noisy(log, 0, 5e-4, memory=0)), rigs.recording(columns(0.2))
    start = truth | {"link.arm.mass": 1.2}
    return gapmeter.fit(robot, run, holdout=other, free=free, params=start, **QUICK, **options)


@pytest.mark.slow
@pytest.mark.parametrize("friction", [0.1, 0.6, 1.5])
@pytest.mark.parametrize("central", [True, False])
def test_dry_friction_does_not_hide_what_is_inseparable(pendulum, monkeypatch, friction, central):
    """A pendulum shows only its inertia about the hinge and its weight's torque."""
    monkeypatch.setattr(uncertainty, "_CENTRAL_SECONDS", np.inf if central else 0)
    inertias = {"link.arm.inertia_scale", "joint.j1.armature"}
    fit = sticky_fit(pendulum, friction, [*sorted(inertias), "link.arm.mass", "joint.*.damping"])
    assert [set(group.parameters) for group in fit.inseparable] == [inertias]
    mass = fit.parameters["link.arm.mass"]
    assert 0.97 < mass.low < 1 < mass.high < 1.03
    fit = sticky_fit(pendulum, friction, ["link.arm.mass", "link.arm.com_z", "*.armature"])
    assert [item.identifiable for item in fit.parameters.values()] == [False] * 3


@pytest.mark.slow
def test_a_weak_combination_that_the_budget_leaves_unchecked_gets_no_interval(pendulum):
    free = ["link.arm.mass", "link.arm.com_z", "*.armature"]
    enough = sticky_fit(pendulum, 0.1, free).evaluations
    fit = sticky_fit(pendulum, 0.1, free, max_evaluations=enough - 12)
    assert not any(item.identifiable for item in fit.parameters.values())


@pytest.mark.slow
def test_a_missing_spring_is_blamed_on_the_structure_with_its_frequency(pendulum):
    """Rotor and link ring at √(20·(1/0.05 + 1/0.02)) / 2π = 6 Hz."""
    spring = {
        "actuator.j1.series_stiffness": 20,
        "joint.j1.armature": 0.02,
        "joint.j1.damping": 0.1,
    }
    plans = [rigs.recording(columns(8, top=top), f"{top}") for top in (9, 8)]
    run, other = gapmeter.replay(pendulum, plans, params=spring)
    fit = gapmeter.fit(pendulum, run, holdout=other, model_choice=False, **QUICK)
    assert fit.residuals.structured
    bands = fit.residuals.joints["j1"].by_frequency
    assert sum(band.rms**2 for band in bands) == pytest.approx(fit.train.after.rmse**2)
    assert 2 <= max(bands, key=lambda band: band.rms).low <= 4
    assert "flexible" in fit.verdict.missing_physics


@pytest.mark.slow
def test_a_fit_that_fails_at_other_gains_is_warned_of(pendulum):
    runs = []
    for stated in (0.3, 1.0):
        log = columns(kd=stated / 2, damping=0.2)
        log["j1.kd"][:] = stated
        runs.append(rigs.recording(log, f"kd {stated}"))
    fit = gapmeter.fit(pendulum, runs[0], holdout=runs[1], free="joint.*.damping", **QUICK)
    assert fit.parameters["joint.j1.damping"].value == pytest.approx(0.05, abs=0.005)
    assert any("does not carry over" in note and "kd_scale" in note for note in fit.notes)


@pytest.mark.slow
def test_each_loss_wins_on_its_own_terms(pendulum):
    log = columns(damping=0.1)
    log["j1.position"][100:108] += 0.3 * np.sign(log["j1.position"][100:108])
    run, other = rigs.recording(log), rigs.recording(columns(0.2))
    plain, robust, delta = (
        gapmeter.fit(pendulum, run, holdout=other, free="joint.*.damping", loss=loss, **QUICK)
        for loss in ("rmse", "robust", "delta")
    )
    errors = [abs(fit.parameters["joint.j1.damping"].value - 0.1) for fit in (plain, robust)]
    assert errors[1] < 1e-3 < 0.01 < errors[0]
    assert delta.train.after.delta < plain.train.after.delta
    assert plain.train.after.rmse < min(robust.train.after.rmse, delta.train.after.rmse)


@pytest.mark.slow
def test_a_prior_settles_what_the_data_cannot(tmp_path, pendulum):
    text = """
        [[free]]
        name = "actuator.j1.kd_scale"
        prior_mean = 1.2
        prior_std = 0.01
        [[free]]
        name = "joint.j1.damping"
    """
    run = rigs.recording(noisy(columns(4, damping=0.2), 0))
    fit = gapmeter.fit(pendulum, run, space=rigs.write(tmp_path, "s.toml", text), **QUICK)
    assert fit.parameters["actuator.j1.kd_scale"].value == pytest.approx(1.2, abs=0.01)
    assert fit.parameters["joint.j1.damping"].value == pytest.approx(0.2 - 0.2 * 0.3, abs=0.01)
    scale = fit.parameters["actuator.j1.kd_scale"]
    assert scale.high - scale.value == pytest.approx(2 * 0.01, rel=0.3)


@pytest.mark.slow
def test_a_limit_far_above_the_demand_is_still_found(tmp_path):
    robot = rigs.write(
        tmp_path, "p.urdf", rigs.pendulum(extra='<limit effort="1e6" velocity="1"/>')
    )
    run = synthetic(robot, {"actuator.j1.torque_limit": 1.0}, "weak")
    fit = gapmeter.fit(robot, run, free="*.torque_limit", timestep=0.005)
    assert fit.parameters["actuator.j1.torque_limit"].value == pytest.approx(1, rel=0.01)


def test_the_step_that_came_with_the_start_values_is_kept(pendulum):
    start = gapmeter.Parameters({"joint.j1.damping": 0.09}, timestep=0.005)
    fit = gapmeter.fit(
        pendulum,
        rigs.recording(columns(damping=0.1)),
        params=start,
        free="joint.*.damping",
        search=False,
    )
    assert (fit.params.timestep, fit.train.after.rmse < 1e-7) == (0.005, True)


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_result(tmp_path, pendulum):
    run, out = rigs.recording(noisy(columns(damping=0.2), 0)), tmp_path / "out"
    options = {"free": ["joint.*.damping", "*.armature"], "timestep": 0.005}

    def interrupt(progress):
        if progress.stage == "search" and progress.done > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gapmeter.fit(pendulum, run, out=out, progress=interrupt, **options)
    assert [path.name for path in out.iterdir()] == ["checkpoint.jsonl"]
    saved = (out / "checkpoint.jsonl").read_bytes()[:-20]  # As a kill would cut it.
    (out / "checkpoint.jsonl").write_bytes(saved)
    resumed = gapmeter.fit(pendulum, run, out=out, resume=True, **options)
    assert resumed.params == gapmeter.fit(pendulum, run, **options).params
    assert not any("afresh" in note for note in resumed.notes)
    assert not (out / "checkpoint.jsonl").exists()

    (out / "checkpoint.jsonl").write_bytes(saved)
    moved = {name: Channel(item.time, 1.01 * item.values) for name, item in run.channels.items()}
    other = gapmeter.fit(pendulum, Recording("other", moved), out=out, resume=True, **options)
    assert any("afresh" in note for note in other.notes)


@pytest.mark.slow
@pytest.mark.parametrize("changed", [None, "limit", "exponent"])
def test_a_checkpoint_is_used_only_if_the_motor_model_acts_the_same(tmp_path, pendulum, changed):
    """The exponent changes nothing at the start, where the gain is 1."""

    def robot(limit=50, exponent=1):
        def torque(command, position, velocity, parameters):
            demand = command.kp * (command.target - position) - command.kd * velocity
            return np.clip(parameters["gain"] ** exponent * demand, -limit, limit)

        motor = gapmeter.MotorModel("mine", torque, {"gain": gapmeter.MotorParameter(1.0)})
        return gapmeter.load_robot(pendulum, motor=motor)

    def interrupt(progress):
        if progress.stage == "check":
            raise KeyboardInterrupt

    log = columns(1, kp=12, kd=0.36)
    log["j1.kp"][:], log["j1.kd"][:] = 10, 0.3
    run, options = rigs.recording(log), {"free": "*.gain", "out": tmp_path / "out", **QUICK}
    with pytest.raises(KeyboardInterrupt):
        gapmeter.fit(robot(**{changed: 2} if changed else {}), run, progress=interrupt, **options)
    fit = gapmeter.fit(robot(), run, resume=True, **options)
    assert fit.parameters["actuator.j1.gain"].value == pytest.approx(1.2, rel=1e-3)
    assert any("afresh" in note for note in fit.notes) == bool(changed)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_a_checkpoint_that_resumes(tmp_path, pendulum, command, stop):
    rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.pendulum(), seconds=3, damping=0.2))
    arguments = [
        "fit",
        "p.urdf",
        "run.csv",
        "--out",
        "out",
        "--free",
        "joint.*.damping",
        "--no-search",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "gapmeter", *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        checkpoint = tmp_path / "out/checkpoint.jsonl"
        while process.poll() is None and not (
            checkpoint.exists() and checkpoint.read_text().count("\n") > 1
        ):
            time.sleep(0.01)
        process.send_signal(stop)
        said = process.communicate()[1]
    if stop == signal.SIGINT:
        assert (process.returncode, "--resume" in said, "Traceback" in said) == (130, True, False)
    done = command(*arguments, "--resume")
    assert done.returncode == 0
    assert "afresh" not in done.stdout


def test_a_hand_written_parameter_file_is_not_overwritten(tmp_path, pendulum):
    rigs.write(tmp_path, "out/params.toml", "joint.j1.damping = 1")
    with pytest.raises(InputError, match="overwrite=True"):
        gapmeter.fit(pendulum, rigs.recording(columns()), out=tmp_path / "out")
