"""Trains the policy and its flow together, and then learns where each skill works."""

import argparse
import time
from pathlib import Path

import tomli_w
from rich.progress import track

import gapmeter

import motion
from search_training import EPISODES, NOMINAL, RANGES, ROUNDS, Learner


def train_jointly(seed, rounds=ROUNDS):
    learner, bar = Learner(seed), iter(track(range(rounds), "Training", transient=True))

    def train(conditions):
        next(bar)
        return learner.train(conditions)

    joint = gapmeter.train_with_flow(
        train, RANGES, NOMINAL, rounds=rounds, episodes=EPISODES, seed=seed
    )
    next(bar, None)
    return learner.weights, joint


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--trials", type=int, default=4000, help="for each value function")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} is there already; name a new folder")
    try:
        train_skills(arguments)
    except gapmeter.InputError as error:
        parser.exit(2, f"{error}\n")


def train_skills(arguments):
    weights, joint = train_jointly(arguments.seed, arguments.rounds)
    history = {"success": joint.success, "volume": joint.volume}
    # The pick has no training of its own, so its flow is found from trials.
    for skill, vary in (("pick", RANGES), ("insert", joint.flow)):
        found = gapmeter.widen(
            motion.FOLDER / "robot.toml",
            motion.policy(weights),
            task=motion.FOLDER / f"{skill}.toml",
            vary=vary,
            trials=arguments.trials,
            seed=arguments.seed,
            out=arguments.out / skill,
            workers=1,
        )
        print(
            f"In simulation, {skill} works in {found.whole.rate:.0%} of the ranges. Its value "
            f"function predicts {found.accuracy:.0%} of fresh trials."
        )
    rounded = {name: [float(f"{x:.3g}") for x in own] for name, own in history.items()}
    text = tomli_w.dumps({"weights": weights, "rounds": rounded}, indent=0)
    (arguments.out / "policy.toml").write_text(text, "utf-8")
    print(f"That took {time.process_time() / 60:.1f} CPU minutes.")


if __name__ == "__main__":
    main()
