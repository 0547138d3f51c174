"""Assembles simulated parts with the planner, and with two simpler strategies."""

import argparse
import json
from functools import partial
from pathlib import Path

import gapmeter

import cell
import episodes
import motion


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sim", default="mujoco", help="the engine that stands in for the cell")
    parser.add_argument("--confidence", type=float, default=0.9)
    parser.add_argument("--weights", type=Path, default=motion.WEIGHTS, help="from train.py")
    parser.add_argument("--oily", action="store_true", help="use parts that no skill has met")
    parser.add_argument("--no-density-test", action="store_true", help="trust the value anywhere")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.episodes < 1 or arguments.seed < 0:
        parser.error("give --episodes of 1 or more, and a --seed of 0 or more")
    if not (arguments.weights / "policy.toml").is_file():
        parser.error(f"{arguments.weights} has no policy.toml; name a folder from train.py")
    try:
        found = compare(arguments)
    except gapmeter.InputError as error:
        parser.exit(2, f"{error}\n")
    print(json.dumps(found | {"synthetic": True}, indent=2) if arguments.json else table(found))


def compare(arguments):
    skills = cell.load_skills(
        arguments.weights, **{"min_density": 0} if arguments.no_density_test else {}
    )
    strategies = {
        "planner": partial(episodes.planner, confidence=arguments.confidence),
        "most_likely": episodes.most_likely,
        "always_look": episodes.always_look,
    }
    settings = skills, arguments.episodes, arguments.seed, arguments.sim
    friction = cell.OILY if arguments.oily else cell.DRY
    return {
        name: episodes.summary(episodes.play(strategy, *settings, friction=friction))
        for name, strategy in strategies.items()
    }


def table(found):
    lines = [
        "The episodes are simulated, and the intervals are at 95%.",
        f"{'':13}{'success':22}{'looks':22}{'seconds':9}declined",
    ]
    for name, own in found.items():
        success = "{:.0%} ({:.0%} to {:.0%})".format(own["success"], *own["success_interval"])
        looks = "{:.2f} ({:.2f} to {:.2f})".format(own["looks"], *own["looks_interval"])
        lines.append(f"{name:13}{success:22}{looks:22}{own['seconds']:<9.1f}{own['declined']:.0%}")
    refusals = found["planner"]["refusals"]
    return "\n".join([*lines, *(f"{count} × {text}" for text, count in refusals.items())])


if __name__ == "__main__":
    main()
