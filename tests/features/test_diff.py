"""`diff` flags what changed between two fits of a synthetic robot, and says when it cannot tell."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError, Parameters
from gapmeter.features.diff.margins import compare_values
from gapmeter.features.diff.stored_fit import StoredFit
from gapmeter.report.lookup import report_of
from gapmeter.simulators.parameters.file import write_parameters
from gapmeter.simulators.parameters.fit_context import FitContext, Gain
from gapmeter.sysid.intervals import CREEPING, Basis, Interval, Intervals, KeptTerm, write_intervals

import rigs
from synthetic_robots import log, plant, random_robot

STORED = Path(__file__).parents[1] / "format_1"
BASIS = Basis("mujoco", "position", 1, True, math.inf, covers_step=True, cut_short=False)
CONTEXT = FitContext("pd", {"a": {"kp": Gain(10, "log")}}, model={"joint.a": {"mass": 1.0}})
FRICTION, DAMPING, SCALE = "joint.a.friction", "joint.a.damping", "actuator.a.kp_scale"


def around(value, half=0.1, **more):
    return Interval(value, value - half, value + half, **more)


@pytest.fixture
def stored(tmp_path):
    """Writes a fit's folder by hand."""

    def write(values, terms=None, context=CONTEXT, timestep=0.002, **basis):
        (folder := tmp_path / str(len([*tmp_path.iterdir()]))).mkdir()
        fitted = {name: own.value for name, own in values.items() if not own.left_out}
        write_parameters(Parameters(fitted, timestep, fitted_under=context), folder / "params.toml")
        terms = {"plain": KeptTerm(tuple(fitted), {})} | (terms or {})
        intervals = Intervals(replace(BASIS, **basis), values, terms)
        write_intervals(intervals, folder / "intervals.toml")
        return folder

    return write


def test_the_margin_is_bonferronis_and_a_shared_value_counts_once(stored):
    delays = {f"actuator.{x}.delay": around(1, tied_as="actuator.*.delay") for x in "abc"}
    old = stored({FRICTION: around(1, 0.3), **delays})
    error, normal = 0.5 / 1.959964, NormalDist().inv_cdf
    margin = error * normal(1 - 0.05 / 4)
    for share, verdict in ((0.99, "unchanged"), (1.01, "changed"), (-1.01, "changed")):
        result = gapmeter.diff(old, stored({FRICTION: around(1 + share * margin, 0.4), **delays}))
        assert (result.verdict, [*result.parameters]) == (verdict, [FRICTION, "actuator.*.delay"])
        assert result.parameters[FRICTION].unseen == pytest.approx(margin + error * normal(0.9))


@pytest.mark.slow
def test_chance_seldom_flags_any_of_many_correlated_values():
    """Each interval comes from 12 blocks, as a jackknife's does. 2.201 is Student's t for those."""
    random = np.random.default_rng(0)

    def drawn():
        blocks = random.normal(size=(12, 30)) + random.normal(size=(12, 1))
        pairs = zip(blocks.mean(axis=0), 2.201 * blocks.std(axis=0, ddof=1) / 12**0.5, strict=True)
        values = {str(place): around(*pair) for place, pair in enumerate(pairs)}
        return StoredFit("", Parameters(), values, {}, replace(BASIS, degrees_of_freedom=11))

    flagged = [any(x.moved for x in compare_values(drawn(), drawn()).values()) for _ in range(400)]
    assert 0.01 < np.mean(flagged) < 0.06


def test_a_term_of_one_fit_is_judged_by_what_the_other_allows_and_widens_the_rest(stored):
    terms = {"gain scales": KeptTerm((SCALE,), {DAMPING: -0.5})}
    new = stored({DAMPING: around(1.6), SCALE: around(0.8, 0.01)}, terms)
    for allowed, moved in ((0.01, (SCALE,)), (0.3, ())):
        old = stored({DAMPING: around(1), SCALE: around(1, allowed, left_out=True)})
        result = gapmeter.diff(old, new)
        assert (result.moved, result.new.own_terms) == (moved, ("gain scales",))
    result = gapmeter.diff(stored({DAMPING: around(0.5)}), new)
    assert (result.verdict, result.unjudged) == ("unclear", ("gain scales",))
    assert result.moved == (DAMPING,)


def test_two_explanations_of_one_effect_are_no_change_of_the_robot(stored):
    strength = "actuator.a.strength"
    old, new = (
        stored(
            {kept: around(0.8, 0.01), out: around(1, 0.01, left_out=True)},
            {kept: KeptTerm((kept,), {})},
        )
        for kept, out in ((SCALE, strength), (strength, SCALE))
    )
    result = gapmeter.diff(old, new)
    assert (result.verdict, result.unjudged) == ("unclear", (SCALE, strength))


def test_a_value_may_lie_beyond_its_bound_and_an_undetermined_one_anywhere(stored):
    old = stored({FRICTION: Interval(1, low=0.9), DAMPING: Interval(1), SCALE: around(1)})
    above, below = (
        gapmeter.diff(old, stored({FRICTION: around(value), DAMPING: around(5), SCALE: around(1)}))
        for value in (2, 0.5)
    )
    assert (above.verdict, below.moved) == ("unchanged", (FRICTION,))
    assert f"any change is unseen: {FRICTION}, {DAMPING}." in report_of(above).facts[-1]
    assert gapmeter.diff(*(stored({DAMPING: Interval(1)}) for _ in "ab")).verdict == "unclear"


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"simulator": "pybullet"}, "MuJoCo and PyBullet"),
        ({"signal": "both"}, "signals"),
        ({"timestep": 0.001, "covers_step": False}, "time steps"),
        ({"cut_short": True}, "budget"),
        ({"terms": {CREEPING: KeptTerm((), None)}}, "creeps"),
        ({"terms": {"damping": KeptTerm((DAMPING,), None)}}, "fitted damping"),
        ({"context": replace(CONTEXT, motor="servo")}, "motor models"),
        ({"context": replace(CONTEXT, model={"joint.a": {"mass": 2.0}})}, "another model"),
        ({"context": replace(CONTEXT, gains={"a": {"kp": Gain(20, "log")}})}, "other gains"),
        ({"context": replace(CONTEXT, stated={"link.b.mass": 2})}, "link.b.mass"),
    ],
)
def test_fits_that_were_not_made_alike_give_no_verdict_on_the_robot(stored, other, words):
    result = gapmeter.diff(stored({FRICTION: around(1)}), stored({FRICTION: around(2)}, **other))
    [obstacle] = result.obstacles
    assert (result.verdict, result.moved) == ("unclear", (FRICTION,)) and words in obstacle


@pytest.mark.slow
def test_a_file_without_intervals_of_its_own_is_never_unchanged(stored, tmp_path):
    result = gapmeter.diff(STORED / "fit", STORED / "fit/params.toml")
    assert result.verdict == "unclear" and "has no intervals" in result.obstacles[0]
    assert result.parameters["joint.j1.damping"].new.value == pytest.approx(0.2)
    old, new = stored({FRICTION: around(1)}), stored({FRICTION: around(1.01)})
    assert gapmeter.diff(old, new).verdict == "unchanged"
    assert (
        gapmeter.diff(shutil.copy(old / "params.toml", new / "old.toml"), new).verdict == "unclear"
    )
    gapmeter.write_report(result, tmp_path / "page.html")


def test_bad_input_is_refused(stored):
    old = stored({FRICTION: around(1)})
    with pytest.raises(InputError, match="no parameter in common"):
        gapmeter.diff(old, stored({DAMPING: around(1)}))
    with pytest.raises(InputError, match="got a dict"):
        gapmeter.diff(old, {FRICTION: 1})
    with pytest.raises(InputError, match=r"intervals\.toml, values.*outside its interval"):
        gapmeter.diff(old, stored({FRICTION: Interval(1, 2, 3)}))


def test_a_worn_joint_and_a_new_payload_are_flagged_and_nothing_else(tmp_path, command):
    random = np.random.default_rng(34)
    robot = random_robot(random)
    plant(robot, "friction", random)
    model, worn = rigs.write(tmp_path, "robot.xml", robot.xml), "joint.j1.friction"
    loaded = replace(robot, truth=dict(robot.truth))
    plant(loaded, "payload", random)
    robots = {"old": robot, "same": robot, "loaded": loaded}
    robots["worn"] = replace(robot, truth=robot.truth | {worn: 1.3 * robot.truth[worn]})
    fits = {}
    for name, own in robots.items():
        train, holdout = (rigs.recording(log(own, time, random), f"{time}") for time in (8, 1))
        out = tmp_path / name if name in ("old", "worn") else None
        fits[name] = gapmeter.fit(model, train, holdout=holdout, out=out, workers=1)
    found = {name: gapmeter.diff(tmp_path / "old", fit) for name, fit in fits.items()}
    assert [own.verdict for own in found.values()] == ["unchanged"] * 2 + ["changed"] * 2
    assert (found["worn"].moved, found["loaded"].moved) == ((worn,), ("link.l1.mass",))
    assert found["same"].parameters[worn].unseen < 0.3 * robot.truth[worn]
    assert gapmeter.diff(fits["old"], tmp_path / "worn").parameters == found["worn"].parameters

    done = command("diff", "old", "worn/params.toml", "--json", "--report", "page.html")
    assert (done.returncode, json.loads(done.stdout)["moved"]) == (1, [worn])
    assert "synthetic" in (tmp_path / "page.html").read_text()
