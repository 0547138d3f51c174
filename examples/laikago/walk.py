"""Trains Laikago to follow one clip in MuJoCo, and judges it there."""

import argparse
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import gapmeter

import clips
from imitation import Imitator, Reference
from laikago_model import write_robot
from training import TIMESTEP, Recipe, train, write_tasks


def load_reference(clip: str, folder: Path) -> Reference:
    """A generated gait is written out first, and then read as any other clip is."""
    path = folder / f"{clip}.txt" if clip in clips.GAITS else Path(clip)
    if clip in clips.GAITS:
        clips.write_clip(clips.generated(clip), path)
    return Reference(clips.read_clip(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", help="trot, pace, or a clip's file")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=60)
    arguments = parser.parse_args()
    folder, recipe = arguments.out, Recipe()
    robot, reference = write_robot(folder), load_reference(arguments.clip, folder)
    task = write_tasks(folder, reference, 6)
    weights, curve = train(folder, reference, recipe, arguments.rounds, seed=0)
    np.save(folder / "weights.npy", weights)
    policy = Imitator(reference, recipe.design, weights).policy()
    result = gapmeter.trials(robot, policy, task=task, timestep=TIMESTEP)
    gapmeter.write_report(result, folder / "report.html")
    [case] = result.cases
    print(f"The reward rose from {curve[0]:.2f} to {curve[-1]:.2f} of 1.")
    print(f"{case.count} of {case.runs} trials succeed ({case.low:.0%} to {case.high:.0%}).")
    for speed in case.measures.values():
        print(f"It moves at {speed:.2f} m/s, and the clip at {reference.speed:.2f}.")


if __name__ == "__main__":
    try:
        with threadpool_limits(1):
            main()
    except gapmeter.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
