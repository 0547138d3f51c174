"""Known parameters, hidden in logs that plain MuJoCo made, must be found again."""

from dataclasses import replace

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError, Parameters
from gapmeter.playback import replayer
from gapmeter.sysid.optimizers import jacobian

import rigs


def log(name="train", model=None, seconds=1.5, **truth):
    return rigs.recording(rigs.plain_log(model or rigs.pendulum(), seconds=seconds, **truth), name)


def values(fit):
    return {name: parameter.value for name, parameter in fit.parameters.items()}


def space(folder, *entries):
    return rigs.write(folder, "space.toml", f"free = [{', '.join(entries)}]")


@pytest.mark.slow
def test_default_space_recovers_everything_and_holds_on_an_unseen_run(tmp_path, two_links):
    truth = {
        "model": rigs.two_links(),
        "armature": [0.03, 0.008],
        "damping": [0.2, 0.05],
        "frictionloss": [0.15, 0.08],
        "bias": np.array([0.1, -0.05]),
        "delay": 0.014,
    }
    unseen = log("unseen", top=2.5, kp=15, **truth)
    fit = gapmeter.fit(two_links, log(seconds=3, **truth), holdout=unseen, out=tmp_path / "out")
    expected = [0.03, 0.008, 0.2, 0.05, 0.15, 0.08, 0.1, -0.05, 0.014, 0.014]
    assert list(values(fit).values()) == pytest.approx(expected, rel=0.01)
    assert fit.holdout.before.rmse > 0.02 > 1e-4 > fit.holdout.after.rmse
    again = gapmeter.gap(two_links, unseen, params=tmp_path / "out/params.toml")
    assert again.rmse == fit.holdout.after.rmse


@pytest.mark.slow
def test_a_delay_between_steps_is_found_within_a_step(pendulum, sim):
    run = log(delay=0.023, all_commands=True)
    fit = gapmeter.fit(pendulum, run, free="actuator.*.delay", sim=sim, timestep=0.002)
    assert values(fit)["actuator.j1.delay"] == pytest.approx(0.023, abs=0.002)
    assert values(fit)["actuator.j1.delay"] / 0.002 % 1 > 1e-3


@pytest.mark.slow
def test_a_wrong_kd_is_told_from_damping_only_when_kd_differs_between_runs(pendulum):
    runs = []
    for stated in (0.3, 1.0):
        columns = rigs.plain_log(rigs.pendulum(), seconds=1, kd=stated / 2, damping=0.1)
        columns["j1.kd"][:] = stated
        runs.append(rigs.recording(columns, f"kd {stated}"))
    found = values(gapmeter.fit(pendulum, runs, search=False, model_choice=False))
    assert found["actuator.j1.kd_scale"] == pytest.approx(0.5, rel=0.01)
    assert found["joint.j1.damping"] == pytest.approx(0.1, rel=0.01)
    assert "actuator.j1.kd_scale" not in values(gapmeter.fit(pendulum, runs[0], max_evaluations=1))


@pytest.mark.slow
def test_truth_beyond_a_bound_is_flagged(tmp_path, pendulum):
    bounded = space(tmp_path, "{name='joint.j1.damping', low=0, high=0.1}")
    fit = gapmeter.fit(pendulum, log(damping=0.5), space=bounded)
    damping = fit.parameters["joint.j1.damping"]
    assert (damping.value, damping.on_bound) == (pytest.approx(0.1), "high")
    assert any("on a bound" in note and "joint.j1.damping" in note for note in fit.notes)


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["search", "polish"])
def test_a_start_on_a_bound_does_not_stick(tmp_path, pendulum, stage):
    tiny = space(tmp_path, "{name='joint.j1.damping', low=0, high=2, start=1e-8}")
    fit = gapmeter.fit(pendulum, log(damping=0.5, seconds=0.5), space=tiny, **{stage: False})
    assert values(fit)["joint.j1.damping"] == pytest.approx(0.5, rel=0.01)
    assert fit.parameters["joint.j1.damping"].on_bound is None


@pytest.mark.slow
def test_parameters_with_no_effect_are_named_and_left_alone(pendulum):
    free = ["contact.friction", "link.base.mass", "joint.j1.damping"]
    fit = gapmeter.fit(pendulum, log(damping=0.2), free=free, search=False)
    assert [parameter.no_effect for parameter in fit.parameters.values()] == [True, True, False]
    assert list(fit.params.values) == ["joint.j1.damping"]
    assert any("no effect" in note and "contact.friction" in note for note in fit.notes)
    assert not gapmeter.fit(pendulum, log(damping=0.2), free="contact.friction").improved


@pytest.mark.slow
def test_nevergrad_alone_copes_with_unlike_scales_on_noise_free_data(tmp_path, pendulum):
    run = log(model=rigs.pendulum(rigs.inertial(4.24)), armature=0.003, seconds=0.8)
    wide = space(
        tmp_path,
        "{name='joint.j1.armature', low=1e-5, high=1e-2}",
        "{name='link.arm.mass', low=1, high=10}",
    )
    fit = gapmeter.fit(pendulum, run, space=wide, polish=False, max_evaluations=800)
    assert list(values(fit).values()) == pytest.approx([0.003, 4.24], rel=0.02)
    assert fit.evaluations <= 800


@pytest.mark.slow
def test_never_returns_worse_than_the_start_and_still_gives_intervals(tmp_path, pendulum):
    elsewhere = space(tmp_path, "{name='joint.j1.damping', start=1, high=2}")
    start = Parameters({"joint.j1.damping": 0.1})
    options = {"holdout": log("other", top=2), "params": start, "search": False}
    fit = gapmeter.fit(pendulum, log(damping=0.1), space=elsewhere, **options)
    assert not fit.improved
    assert fit.params.values == start.values == values(fit)
    assert fit.train.after.rmse == fit.train.before.rmse
    damping = fit.parameters["joint.j1.damping"]
    assert (damping.low, damping.high) == pytest.approx((0.1, 0.1))


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["rmse", "robust"])
@pytest.mark.parametrize(
    "entry",
    [
        "low=0.2, high=0.5",
        "prior_mean=0.2, prior_std=1e-4",
        "prior_mean=0.3, prior_std=1e-4, high=0.2",
    ],
)
def test_bounds_and_priors_hold_against_a_start_that_fits_better(tmp_path, pendulum, entry, loss):
    stated = space(tmp_path, f"{{name='joint.j1.damping', {entry}}}")
    options = {"holdout": log("other", top=2), "params": {"joint.*.damping": 0.1}, "search": False}
    fit = gapmeter.fit(pendulum, log(damping=0.1), space=stated, loss=loss, **options)
    assert fit.params.values["joint.j1.damping"] == pytest.approx(0.2, abs=1e-3)
    assert fit.parameters["joint.j1.damping"].low is not None
    assert any("oppose it" in note for note in fit.notes)


def test_a_tie_holds_against_a_start_that_fits_better(tmp_path, two_links):
    start = {"joint.j1.damping": 0.1, "joint.j2.damping": 0.3}
    run = log(model=rigs.two_links(), damping=[0.1, 0.3], seconds=0.5)
    tied = space(tmp_path, "{name='joint.*.damping', tied=true}")
    first, second = values(
        gapmeter.fit(two_links, run, space=tied, params=start, search=False)
    ).values()
    assert 0.1 < first == second < 0.3


@pytest.mark.slow
def test_seeded_whatever_the_workers_and_blind_to_the_holdout(two_links, monkeypatch):
    monkeypatch.setattr(replayer, "WORKERS_PAY_AFTER_SECONDS", 0)
    run = log(model=rigs.two_links().replace('"0.5"', '"0.9"'), damping=0.2, seconds=0.6)

    def found(**options):
        free = ["link.forearm.mass", "joint.*.damping"]
        return values(gapmeter.fit(two_links, run, free=free, max_evaluations=200, **options))

    first = found(seed=1, workers=1)
    assert first == found(seed=1, workers=2, holdout=log("other", rigs.two_links(), damping=2))
    assert first != found(seed=2, workers=1)


@pytest.mark.slow
def test_a_holdout_run_is_never_fitted_on_under_any_name(pendulum):
    runs = [log("a", damping=0.1), log("b", damping=0.3)]
    fit = gapmeter.fit(
        pendulum, runs, holdout=log("copy", damping=0.3), free="joint.*.damping", search=False
    )
    assert [run.name for run in fit.train.after.runs] == ["a"]
    assert values(fit)["joint.j1.damping"] == pytest.approx(0.1, rel=1e-3)
    with pytest.raises(InputError, match="holdout=: holds every run"):
        gapmeter.fit(pendulum, runs[0], holdout=runs[0])


@pytest.mark.slow
def test_limbs_share_replays_and_thinned_rows_still_converge(tmp_path, monkeypatch):
    monkeypatch.setattr(jacobian, "MAX_VALUES", 500)
    other = f'<link name="other">{rigs.inertial()}</link>' + rigs.joint("j2", "base", "other")
    model = rigs.pendulum(more=other)
    run = log(model=model, damping=[0.1, 0.4], armature=[0.02, 0.005])
    robot = rigs.write(tmp_path, "pair.urdf", model)
    fit = gapmeter.fit(robot, run, free=["joint.*.damping", "*.armature"], search=False)
    assert list(values(fit).values()) == pytest.approx([0.1, 0.4, 0.02, 0.005], rel=1e-3)


@pytest.mark.slow
def test_a_start_that_diverges_is_fitted_out_of(pendulum):
    run = log(kp=50, kd=20, armature=0.3, step=0.01)
    fit = gapmeter.fit(pendulum, run, free="joint.j1.armature", timestep=0.01)
    assert fit.train.before.diverged_at is not None
    assert values(fit)["joint.j1.armature"] == pytest.approx(0.3, rel=1e-3)


def test_a_time_budget_ends_the_search_and_progress_is_reported(pendulum):
    seen = []
    fit = gapmeter.fit(pendulum, log(damping=0.2), max_seconds=1e-6, progress=seen.append)
    assert fit.evaluations == 0
    assert "the budget ran out" in " ".join(fit.notes)
    assert [seen[0].stage, seen[-1].stage] == ["measure", "check"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": "joint.*.dampin"}, r"Did you mean 'joint\.\*\.damping'"),
        ({"search": False, "polish": False}, "nothing to do"),
        ({"max_evaluations": 0}, "max_evaluations="),
        ({"space": "{name='*.damping', low=2, high=1}"}, "free 1: .*`low` below"),
        ({"space": "{name='*.damping', low=-1}"}, "outside"),
        ({"space": "{name='*.damping', hihg=1}"}, "Did you mean 'high'"),
    ],
)
def test_bad_requests_are_refused(tmp_path, pendulum, options, message):
    if "space" in options:
        options = {"space": space(tmp_path, options["space"])}
    with pytest.raises(InputError, match=message):
        gapmeter.fit(pendulum, log(), **options)


@pytest.mark.slow
def test_a_joint_that_barely_moves_keeps_its_values_unless_a_run_set_aside_moves_it(tmp_path):
    beside = f'<link name="other">{rigs.inertial()}</link>' + rigs.joint("j2", "base", "other")
    model = rigs.pendulum(more=beside)
    robot, runs = rigs.write(tmp_path, "p.urdf", model), []
    for top in (2, 3, 4, 5):
        moving = rigs.plain_log(model, seconds=1, top=top, damping=0.2)
        held = 0.8 + 0 * moving["time"]  # With none of the sag that the model has.
        still = {"j2.position": held, "j2.target": held, "j2.velocity": 0 * held}
        runs.append([rigs.recording(own, str(top)) for own in (moving | still, moving)])
    options = {"search": False, "model_choice": False}
    fit = gapmeter.fit(robot, [still for still, _ in runs], search=False, compiled=False)
    assert fit.terms and "joint.j1.damping" in fit.params.values
    assert {name for name in fit.params.values if "j2" in name or "other" in name} <= {
        "actuator.j2.delay"
    }
    aside = next(place for place, (run, _) in enumerate(runs) if run.name in fit.set_aside)
    fit = gapmeter.fit(robot, [own[place == aside] for place, own in enumerate(runs)], **options)
    assert "joint.j2.damping" in fit.params.values


@pytest.mark.slow
def test_a_mass_far_from_the_models_gets_a_note(pendulum):
    for mass, is_noted in ((1.5, False), (3, True)):
        run = log(model=rigs.pendulum(rigs.inertial(mass)))
        fit = gapmeter.fit(pendulum, run, free="link.arm.mass", search=False, allow="all")
        assert any("link.arm.mass (3×)" in note for note in fit.notes) == is_noted


def test_a_path_is_not_taken_for_values():
    with pytest.raises(InputError, match="goes straight to `params`"):
        Parameters("fit/params.toml")


@pytest.mark.slow
def test_a_candidate_too_stiff_for_any_step_loses_and_the_fit_goes_on(tmp_path):
    """Damping holds a disc with no inertia together, and such a disc follows the resets best."""
    disc = """<mujoco><worldbody><body><joint name="j1" damping="1" armature="0.01"/>
    <inertial pos="0 0 0" mass="1" diaginertia="1e-10 1e-10 1e-10"/></body></worldbody></mujoco>"""
    episodes = [rigs.plain_log(disc, seconds=0.3, kd=0, start=at, armature=1e-3) for at in (0, 0.5)]
    columns = {name: np.concatenate([own[name][:-1] for own in episodes]) for name in episodes[0]}
    run = rigs.recording(columns | {"time": np.arange(60) / 100})
    model = rigs.write(tmp_path, "disc.xml", disc)
    fit = gapmeter.fit(model, run, free="joint.j1.armature", allow="all", workers=1)
    assert fit.improved
    assert 0 < fit.parameters["joint.j1.armature"].value < 0.01
    assert fit.params.timestep >= fit.train.before.timestep / 20


def test_a_note_on_every_train_run_is_not_repeated_for_the_holdout(pendulum):
    first, second, unseen = (
        replace(log(name, seconds=0.5, top=top), notes=notes)
        for name, top, notes in [
            ("a", 2, ("cold",)),
            ("b", 3, ("cold",)),
            ("c", 4, ("cold", "wet")),
        ]
    )
    fit = gapmeter.fit(pendulum, [first, second], holdout=unseen, max_evaluations=1)
    assert {"cold", "c: cold", "c: wet"} & set(fit.notes) == {"cold", "c: wet"}


def test_a_glob_in_a_note_is_quoted_for_a_shell(pendulum, monkeypatch):
    monkeypatch.setenv("GAPMETER_IN_A_SHELL", "1")
    run = log(model=rigs.pendulum(rigs.inertial(3)))
    fit = gapmeter.fit(pendulum, run, free="link.arm.mass", search=False, allow="all")
    assert any(note.endswith("--fix 'link.*'") for note in fit.notes)
