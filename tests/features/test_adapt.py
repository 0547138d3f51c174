"""The ask-and-tell search, on scores whose best settings are known."""

import json

import numpy as np
import pytest

import gapmeter
from gapmeter import Adapter, InputError

import rigs

RANGES = {"a": (-2, 2), "b.c": (10, 30), "d": (0, 1)}
BEST = {"a": 1.0, "b.c": 14.0, "d": 0.7}
METHODS = ["awr", "nevergrad"]


def distance(settings):
    """In half ranges. From the middle it is 0.88."""
    return np.linalg.norm([2 * (settings[n] - BEST[n]) / np.ptp(RANGES[n]) for n in RANGES])


def finish(adapter, score=lambda settings: -distance(settings)):
    while not adapter.is_done:
        adapter.tell(score(adapter.ask()))
    return adapter.result()


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_fifty_noisy_trials_come_close_to_the_best(method):
    random, misses = np.random.default_rng(0), []
    for seed in range(8):
        adapter = Adapter(RANGES, method=method, seed=seed)
        result = finish(adapter, lambda settings: random.normal(0, 0.1) - distance(settings) ** 2)
        misses.append(distance(result.settings))
        assert all(
            low <= t.settings[n] <= high for t in result.trials for n, (low, high) in RANGES.items()
        )
    assert np.mean(misses) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_single_setting_does_not_stick_at_the_end_of_its_range(method):
    for seed in range(8):
        adapter = Adapter({"z": (-1, 1)}, method=method, seed=seed)
        result = finish(adapter, lambda settings: -((settings["z"] - 0.8) ** 2))
        assert result.settings["z"] == pytest.approx(0.8, abs=0.1)


def test_a_trial_that_was_run_with_other_settings_is_learnt_as_it_was_run(tmp_path):
    file = tmp_path / "search.toml"
    Adapter({"z": (-1, 1)}, method="nevergrad", trials=3, file=file)
    rows = ", ".join(f"{{ score = {z}, settings = {{ z = {z} }} }}" for z in (0.1, 0.9, -0.5))
    file.write_text(file.read_text().replace("trial = []", f"trial = [{rows}]"))
    assert Adapter.resume(file).result().settings == pytest.approx({"z": 0.9})


def test_the_scale_of_the_scores_changes_nothing_and_equal_ones_teach_nothing():
    plain, scaled = (
        finish(Adapter(RANGES), lambda s, k=k: k * (3 - distance(s))) for k in (1, 1e6)
    )
    assert scaled.settings == pytest.approx(plain.settings)
    assert finish(Adapter(RANGES), lambda _: 1).settings == {"a": 0, "b.c": 20, "d": 0.5}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_search_resumed_at_every_step_is_the_same_search(tmp_path, method):
    file = tmp_path / "search.toml"
    Adapter(RANGES, method=method, trials=14, file=file)
    while not Adapter.resume(file).is_done:
        settings = Adapter.resume(file).ask()
        assert Adapter.resume(file).ask() == settings
        Adapter.resume(file).tell(-distance(settings))
    assert Adapter.resume(file).result() == finish(Adapter(RANGES, method=method, trials=14))


def test_mistakes_leave_the_file_as_it_was(tmp_path):
    file = tmp_path / "search.toml"
    adapter = Adapter(RANGES, file=file)
    with pytest.raises(InputError, match="Ask for settings first"):
        adapter.tell(1)
    adapter.ask()
    saved = file.read_text()
    with pytest.raises(InputError, match="finite"):
        adapter.tell(float("nan"))
    with pytest.raises(InputError, match="another search"):
        Adapter({"a": (0, 1)}, file=file)
    with pytest.raises(InputError, match="LOW:HIGH"):
        Adapter({"a": (1, 0)}, file=file)
    assert file.read_text() == saved


def test_the_commands_ask_and_tell(command):
    assert command("adapt", "start", "s.toml", "--vary", "z=-2:2").returncode == 0
    asked = json.loads(command("adapt", "ask", "s.toml", "--json").stdout)
    told = json.loads(command("adapt", "tell", "s.toml", "-0.5", "--json").stdout)
    assert told["trials"] == [{"settings": asked["settings"], "score": -0.5}]


@pytest.mark.slow
def test_in_simulation_it_finds_the_target_that_makes_up_for_the_sag(pendulum, tmp_path):
    policy = gapmeter.Policy(lambda senses: senses.settings["aim"][:, None], kp=10, kd=1)
    result = gapmeter.adapt(
        pendulum,
        policy,
        task=rigs.write(tmp_path, "task.toml", "min_duration = 1"),
        vary="policy.aim=0:1.5",
        score=lambda run: -abs(run.recording.channels["j1.position"].values[-1] - 1),
    )
    assert result.settings["policy.aim"] == pytest.approx(
        1 + rigs.WEIGHT_TORQUE * np.sin(1) / 10, abs=0.04
    )


def test_a_look_leaves_the_file_alone_and_a_stale_search_cannot_overwrite_it(tmp_path):
    file = tmp_path / "search.toml"
    stale = Adapter(RANGES, file=file)
    stale.ask()
    Adapter.resume(file).tell(np.True_)
    file.write_text(text := "# Battery low\n" + file.read_text())
    assert len(Adapter.resume(file).result().trials) == 1
    with pytest.raises(InputError, match="changed by something else"):
        stale.tell(0)
    assert file.read_text() == text


def test_a_setting_edited_out_of_its_range_is_never_asked_for(tmp_path):
    file = tmp_path / "search.toml"
    asked = Adapter(RANGES, file=file).ask()
    file.write_text(file.read_text().replace(repr(asked["d"]), "70"))
    with pytest.raises(InputError, match=r"pending\.d: 70 is outside its range"):
        Adapter.resume(file)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "j1.position"}, "Did you mean 'mean j1.position'"),
        ({"sim": "mujoko"}, "mujoco"),
        ({"vary": {"policy.z": 1}}, "has no range"),
    ],
)
def test_a_rehearsal_refuses_before_it_writes(pendulum, tmp_path, options, message):
    rules = [
        f'[[rule]]\nkind = "{k}"\nchannel = "j1.position"\nabove = 1' for k in ("always", "mean")
    ]
    task, file = rigs.write(tmp_path, "task.toml", "\n".join(rules)), tmp_path / "s.toml"
    policy = gapmeter.Policy(lambda senses: senses.position, kp=1)
    with pytest.raises(InputError, match=message):
        gapmeter.adapt(pendulum, policy, task=task, file=file, **{"vary": "policy.z=0:1"} | options)
    assert not file.exists()


def test_a_search_keeps_the_comments_in_its_file(tmp_path):
    file = tmp_path / "search.toml"
    gapmeter.Adapter({"gain": (0, 1)}, file=file)
    file.write_text("# on carpet\n" + file.read_text().replace("seed = 0", "seed = 0 # lucky"))
    for score in (1.0, 2.0):
        adapter = gapmeter.Adapter.resume(file)
        adapter.ask()
        adapter.tell(score)
    assert file.read_text().startswith("# on carpet\n# seed = 0 # lucky\nformat_version")


@pytest.mark.slow
def test_a_trial_that_stops_early_ranks_below_measures_under_zero(pendulum, tmp_path):
    task = """min_duration = 1.5
    rule = [{kind = "always", channel = "j1.position", above = -0.7},
            {kind = "mean", channel = "j1.position", below = 1}]"""
    policy = gapmeter.Policy(lambda senses: senses.settings["aim"][:, None], kp=10, kd=1)
    options = {"vary": "policy.aim=-2:-0.1", "score": "mean j1.position", "trials": 20}
    result = gapmeter.adapt(pendulum, policy, task=rigs.write(tmp_path, "t.toml", task), **options)
    fallen = {own.score for own in result.trials if own.settings["policy.aim"] < -1}
    assert fallen == {min(own.score for own in result.trials)}
    assert result.settings["policy.aim"] > -0.7


def test_a_rehearsal_goes_on_with_its_own_kind_and_leaves_real_trials_alone(pendulum, tmp_path):
    policy = gapmeter.Policy(lambda senses: senses.settings["aim"][:, None], kp=10, kd=1)
    options = {"task": rigs.write(tmp_path, "t.toml", "min_duration = 0.1"), "trials": 2}
    options |= {"vary": {"policy.aim": (0, 1)}, "file": tmp_path / "search.toml"}
    gapmeter.adapt(pendulum, policy, **options)
    assert len(gapmeter.adapt(pendulum, policy, **options | {"trials": 3}).trials) == 3
    on_hardware = Adapter.resume(options["file"])
    on_hardware.ask()
    on_hardware.tell(0.5)
    before = options["file"].read_text()
    with pytest.raises(InputError, match="not marked as simulated"):
        gapmeter.adapt(pendulum, policy, **options | {"trials": 9})
    assert options["file"].read_text() == before
