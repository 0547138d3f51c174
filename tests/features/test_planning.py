"""The planner, against closed forms and an exhaustive search."""

from collections import defaultdict
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import stats

from gapmeter import Belief, Executor, InputError, Observer, Skill, plan_skills


class Uniform:
    """All that the planner asks of a flow."""

    def __init__(self, **ranges):
        self.ranges, (self._low, self._high) = ranges, np.array([*ranges.values()], float).T

    def sample(self, count, random):
        return random.uniform(self._low, self._high, (count, len(self._low)))

    def log_density(self, rows):
        return np.where(((rows >= self._low) & (rows <= self._high)).all(axis=1), 0.0, -np.inf)


def done(belief):
    return belief["done"] == 1


def grasp(**others):
    """It aims at the mean, and works within 1 of it, at a friction over 0.3."""
    return Skill(
        "grasp",
        None,
        Uniform(error=(-20, 20), friction=(0.1, 1), mass=(0, 2)),
        lambda rows: 1.0 * ((abs(rows[:, 0]) < 1) & (rows[:, 1] > 0.3)),
        effect=lambda belief: {"done": 1},
        conditions=lambda belief: {"error": belief["x"] - belief.mean(belief["x"])},
        **others,
    )


LOOK = Observer("look", lambda belief: [belief["x"]], [0.3])


def gaussian(width, size=4000, **others):
    x = width * stats.norm.ppf((np.arange(size) + 0.5) / size)
    return Belief({"x": x, "friction": 0.6, "mass": 1, "done": 0} | others)


def shuffled(low, high, size=4000):
    return np.random.default_rng(0).uniform(low, high, size)


def test_a_narrow_belief_acts_at_once_with_the_gaussian_chance():
    found = plan_skills(gaussian(0.5), [LOOK, grasp()], done)
    assert found.steps == ("grasp",)
    assert found.chance == pytest.approx(2 * stats.norm.cdf(2) - 1, abs=0.002)
    assert str(found) == "The plan is grasp, with a chance of 95%."


@pytest.mark.parametrize(("noise", "looks"), [(0.3, 1), (0.8, 2), (1.0, 3)])
def test_a_wide_belief_looks_as_often_as_a_kalman_filter_needs(noise, looks):
    def chance(count):
        return 2 * stats.norm.cdf(np.sqrt(1 / 2**2 + count / noise**2)) - 1

    assert chance(looks - 1) < 0.89 and chance(looks) > 0.92
    found = plan_skills(gaussian(2), [grasp(), Observer("look", LOOK.measure, [noise])], done)
    assert found.steps == ("look",) * looks + ("grasp",)
    assert found.chance == pytest.approx(chance(looks), abs=0.015)


@pytest.mark.parametrize(
    ("values", "skills", "reason", "blame"),
    [
        ({}, [grasp()], "uncertain", "error"),
        ({"friction": shuffled(0.1, 0.6)}, [LOOK, grasp()], "uncertain", "friction"),
        ({"friction": 0.2}, [LOOK, grasp()], "unlikely", "friction"),
        ({"mass": 5}, [LOOK, grasp()], "untrained", "mass"),
        ({}, [LOOK], "unreachable", None),
    ],
)
def test_a_refusal_names_what_is_in_the_way(values, skills, reason, blame):
    found = plan_skills(gaussian(2, **values), skills, done, max_steps=3)
    assert (found.is_safe, found.steps, found.reason, found.blame) == (False, (), reason, blame)
    assert (blame or "goal") in str(found)


def test_without_the_density_test_the_value_is_trusted_anywhere():
    assert plan_skills(gaussian(0.3, mass=5), [grasp(min_density=0)], done).is_safe


def test_a_reading_that_leaves_few_particles_does_not_pass_for_certainty():
    """Each reading singles out one particle, and with it a friction that nothing has measured."""
    sharp = Observer("look", LOOK.measure, [1e-7])
    belief = gaussian(2, friction=shuffled(0.1, 0.5))
    assert plan_skills(belief, [sharp, grasp()], done, max_steps=2).reason == "few particles"


def test_the_confidence_is_for_the_whole_plan():
    def step(number):
        return Skill(
            f"step {number}",
            None,
            Uniform(done=(-3, 1)),
            lambda rows: np.full(len(rows), 0.93),
            effect=lambda belief: {"done": number + 1},
            requires=lambda belief: belief["done"] == number,
        )

    belief, skills = Belief({"done": -1}, exact=True), [step(-1), step(0)]
    refusal = plan_skills(belief, skills, done)
    assert (refusal.reason, refusal.blocked) == ("risky", "step 0")
    assert plan_skills(belief, skills, done, confidence=0.85).chance == pytest.approx(0.93**2)


def test_particles_on_a_grid_are_not_thinned_to_one_column():
    belief = Belief({"x": 0, "friction": np.tile([0.2, 0.6], 4096), "mass": 1, "done": 0})
    for seed in range(4):
        found = plan_skills(belief, [grasp()], done, confidence=0.4, max_steps=1, seed=seed)
        assert found.chance == pytest.approx(0.5, abs=0.03)


def test_once_it_has_acted_the_executor_keeps_a_sure_plan_over_a_shorter_gamble():
    acts = {
        str(n): (start, end, np.ones(4)) for n, (start, end) in enumerate(pairwise([0, 1, 3, 4, 2]))
    }
    skills, goal = as_skills(acts | {"short": (1, 2, np.array([1, 0, 1, 0.0]))}, {"look": (1, 1)})
    executor = Executor(Belief({"h": range(4), "stage": 0}, exact=True), skills, goal)
    executor.tell(True)
    assert executor.plans[-1].steps == ("1", "2", "3")


def small_problem(random):
    """A hidden value from 0 to 3, and a stage. A look shows one bit of the value."""
    acts = []
    for _ in range(4):
        start = int(random.integers(2))
        table = random.choice([0, 0.98, 1], 4, p=[0.3, 0.3, 0.4])
        acts.append((start, start + 1, table))
    looks = [(bit, int(random.integers(2))) for bit in (1, 2)]
    return dict(zip("abcd", acts, strict=True)), dict(zip("pq", looks, strict=True))


def exhaustive(acts, looks, sequence):
    """The chance of a go, and of success, by following each hidden value through the sequence."""
    stage, alive = 0, dict.fromkeys(range(4), 1.0)
    groups = [set(range(4))]  # The values that the readings so far cannot tell apart.
    cases, at_reading = groups, dict(alive)
    for name in sequence:
        if name in looks:
            bit, allowed = looks[name]
            if stage != allowed:
                return 0, 0
            groups = [{h for h in own if h & bit == side} for own in groups for side in (0, bit)]
            groups, at_reading = [own for own in groups if own], dict(alive)
            cases = cases if stage else groups
            continue
        start, end, table = acts[name]
        if stage != start:
            return 0, 0
        stage, alive = end, {h: chance * table[h] for h, chance in alive.items()}
        for own in groups:
            if sum(alive[h] for h in own) < 0.9 * sum(at_reading[h] for h in own):
                alive |= dict.fromkeys(own, 0.0)
    safe = [h for own in cases if sum(alive[h] for h in own) >= 0.9 * len(own) for h in own]
    return (
        (len(safe) / 4, sum(alive[h] for h in safe) / len(safe)) if safe and stage == 2 else (0, 0)
    )


def as_skills(acts, looks):
    def at(stage):
        return lambda belief: belief["stage"] == stage

    def act(name, start, end, table):
        flow, effect = Uniform(h=(0, 3)), lambda belief: {"stage": end}
        value = lambda rows: table[rows[:, 0].astype(int)]  # noqa: E731
        return Skill(name, None, flow, value, effect, requires=at(start))

    def look(name, bit, stage):
        return Observer(name, lambda belief: [belief["h"].astype(int) & bit], [0], at(stage))

    skills = [act(name, *own) for name, own in acts.items()]
    return [*skills, *(look(name, *own) for name, own in looks.items())], at(2)


@pytest.mark.slow
def test_on_small_problems_the_plan_is_that_of_an_exhaustive_search():
    random, lengths = np.random.default_rng(0), defaultdict(int)
    for seed in range(200):
        acts, looks = small_problem(random)
        best = {}
        for length in range(5):
            odds = {
                own: exhaustive(acts, looks, own) for own in product([*acts, *looks], repeat=length)
            }
            if best := {own: pair for own, pair in odds.items() if pair[0]}:
                break
        belief = Belief({"h": range(4), "stage": 0}, exact=True)
        found = plan_skills(belief, *as_skills(acts, looks), max_steps=4, seed=seed)
        lengths[len(found.steps)] += 1
        assert found.is_safe == bool(best)
        if best:
            assert found.steps in best
            assert (found.chance_of_go, found.chance) == pytest.approx(best[found.steps], abs=1e-3)
            assert np.prod(best[found.steps]) == pytest.approx(
                max(map(np.prod, best.values())), abs=1e-3
            )
    assert min(lengths[count] for count in (0, 2, 3, 4)) >= 5


@pytest.mark.slow
def test_what_the_executor_accepts_succeeds_as_often_as_it_says():
    random, outcomes, chances = np.random.default_rng(1), [], []
    skills = [Observer("look", LOOK.measure, [0.7]), grasp()]
    for _ in range(150):
        width = random.uniform(0.4, 1.5)
        truth, executor = random.normal(0, width), Executor(gaussian(width, 1000), skills, done)
        while step := executor.ask():
            if step.name == "look":
                executor.tell([random.normal(truth, 0.7)])
            else:
                chances.append(executor.plans[-1].chance)
                outcomes.append(abs(truth - executor.belief.mean(executor.belief["x"])) < 1)
                executor.tell(outcomes[-1])
                assert executor.status == ("done" if outcomes[-1] else "failed")
    assert len(outcomes) > 140
    assert min(chances) >= 0.9
    assert stats.binomtest(int(sum(outcomes)), len(outcomes), np.mean(chances)).pvalue > 0.01


def test_a_reading_that_no_particle_explains_stops_the_executor():
    executor = Executor(gaussian(2), [LOOK, grasp()], done)
    executor.tell(50)
    assert (executor.status, executor.ask(), executor.steps) == ("unexplained", None, ["look"])
    with pytest.raises(InputError, match="unexplained"):
        executor.tell(0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Belief({"x": [1, 2], "y": [1, 2, 3]}), "shape"),
        (lambda: Belief({"x": [1, np.nan]}), "finite"),
        (lambda: Belief({"x": [1, 2]}, [0, 0]), "all zero"),
        (lambda: Belief({"x": []}), "0 particles"),
        (lambda: plan_skills(Belief({"x": 0, "done": 0}), [grasp()], done), "has no 'friction'"),
        (lambda: plan_skills(gaussian(1), [grasp(), grasp()], done), "share a name"),
        (lambda: plan_skills(gaussian(1), [grasp()], done, confidence=90), "between 0 and 1"),
        (
            lambda: plan_skills(gaussian(2), [Observer("o", LOOK.measure, [1, 1])], done),
            "no list of 2",
        ),
        (
            lambda: plan_skills(gaussian(1), [grasp()], lambda belief: belief["x"]),
            "not True or False",
        ),
        (lambda: plan_skills(gaussian(1), [grasp()], "done"), "the goal"),
        (lambda: Executor(gaussian(2), [LOOK, grasp()], done).tell(True), "a skill that acts"),
        (lambda: Executor(gaussian(2), [LOOK, grasp()], done).tell([1, 2]), "2 numbers"),
        (lambda: Executor(gaussian(0.1), [grasp()], done).tell("no"), "True or False"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
