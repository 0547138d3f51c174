"""The figures of examples/assembly/README.md. All the episodes are simulated."""

import argparse
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

import gapmeter
from gapmeter.report.wording import engine_name

from harness import print_header, print_row

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/assembly"))
cell, episodes, motion, search_training, train = map(
    import_module, ("cell", "episodes", "motion", "search_training", "train")
)
# Nothing was tuned on these seeds.
SEED, TRAINING_SEEDS, EPISODES, COVERAGE_TRIALS = 2027, (1, 2, 3), 200, 1000


def share(flags: list[bool]) -> str:
    return "{:.1%} ({:.1%} to {:.1%})".format(np.mean(flags), *episodes.wilson(flags))


def outcome_cells(played: list) -> list[str]:
    own = episodes.summary(played)
    looks = "{:.2f} ({:.2f} to {:.2f})".format(own["looks"], *own["looks_interval"])
    return [share([one.success for one in played]), looks, f"{own['declined']:.1%}"]


def print_strategies() -> None:
    skills = cell.load_skills()
    print_header("simulated strategy", "success", "looks", "declined")
    for strategy in (episodes.planner, episodes.most_likely, episodes.always_look):
        played = episodes.play(strategy, skills, EPISODES, SEED)
        print_row(f"`{strategy.__name__}`", *outcome_cells(played))


def print_cases() -> None:
    skills, trusting = cell.load_skills(), cell.load_skills(min_density=0)
    print_header("the planner, given", "success", "looks", "declined")
    for name, own, world in [
        ("the clearest view", skills, {"haze": 0, "sees_key": True}),
        ("the haziest view", skills, {"haze": 1, "sees_key": True}),
        ("a clear view without the key", skills, {"haze": 0, "sees_key": False}),
        ("oily parts", skills, {"friction": cell.OILY}),
        ("oily parts, with no density test", trusting, {"friction": cell.OILY}),
    ]:
        print_row(name, *outcome_cells(episodes.play(episodes.planner, own, 100, SEED, **world)))


def print_calibration() -> None:
    skills = cell.load_skills()
    print_header("run in", "plans accepted", "their mean chance", "succeeded")
    for sim in ("mujoco", "physx"):
        played = episodes.play(episodes.planner, skills, EPISODES, SEED, sim)
        accepted = [own for own in played if own.promised]
        chance = np.mean([own.promised for own in accepted])
        cells = len(accepted), f"{chance:.1%}", share([own.success for own in accepted])
        print_row(engine_name(sim), *cells)


def print_coverage() -> None:
    ranges, size = search_training.RANGES, search_training.EPISODES
    low, high = np.array([*ranges.values()]).T
    nominal = np.tile([search_training.NOMINAL[name] for name in ranges], (size, 1))
    fresh = np.random.default_rng(SEED).uniform(low, high, (COVERAGE_TRIALS, len(ranges)))

    def without_flow(seed: int, draw) -> dict:
        learner, random = search_training.Learner(seed), np.random.default_rng(seed)
        for _ in range(search_training.ROUNDS):
            learner.train(draw(random))
        return learner.weights

    def coverage(weights: dict) -> str:
        columns = dict(zip(ranges, fresh.T, strict=True))
        return f"{motion.run_trials(motion.policy(weights), 'insert', columns).mean():.1%}"

    print_header("trained under", *(f"seed {seed}" for seed in TRAINING_SEEDS))
    for name, trained in {
        "its flow": lambda seed: train.train_jointly(seed)[0],
        "uniform ranges": lambda seed: without_flow(
            seed, lambda r: r.uniform(low, high, nominal.shape)
        ),
        "nominal values": lambda seed: without_flow(seed, lambda _: nominal),
    }.items():
        print_row(name, *(coverage(trained(seed)) for seed in TRAINING_SEEDS))


def print_cost() -> None:
    def seconds(call, *arguments) -> float:
        began = time.process_time()
        call(*arguments)
        return time.process_time() - began

    skills, columns = cell.load_skills(), {"object.x": np.linspace(-0.005, 0.005, 100)}
    worlds = [{}] * 40 + [{"friction": cell.OILY}] * 10
    beliefs = [episodes.new_episode(SEED, n, **own).belief for n, own in enumerate(worlds)]
    gapmeter.plan_skills(beliefs[0], skills, cell.goal)
    plans = [seconds(gapmeter.plan_skills, belief, skills, cell.goal) for belief in beliefs]
    trials = min(seconds(motion.run_trials, skills[1].policy, "pick", columns) for _ in range(3))
    print(
        f"> A plan takes ~{np.mean(plans[:40]) / trials:.2f} times the CPU time of 100 trials of "
        f"the pick, and the slowest takes ~{max(plans) / trials:.2f} times."
    )


def main() -> None:
    parts = {
        "strategies": print_strategies,
        "cases": print_cases,
        "calibration": print_calibration,
        "coverage": print_coverage,
        "cost": print_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*parts, "picture"])
    parser.add_argument("file", nargs="?", default="assembly.png", help="for the picture")
    arguments = parser.parse_args()
    if arguments.part == "picture":
        figure = import_module("pictures").before_and_after_a_look(cell.load_skills())
        figure.savefig(arguments.file, dpi=100)
    else:
        parts[arguments.part]()


if __name__ == "__main__":
    main()
