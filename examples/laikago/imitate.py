"""Trains one policy on some clips in MuJoCo, and judges it there. Run it again to resume."""

import argparse
import sys
from pathlib import Path

import numpy as np

import gapmeter

from clips import load_clip
from film_strip import draw
from imitation import FIRM, policy_for
from judging import mean_tracking, run_trials, standing_still
from laikago_model import Floats, write_robot
from reference import Reference, reference_of
from training import LANES, Recipe, train

# Slow steps need a longer view ahead than the paper's 0.95 gives.
_RECIPE = Recipe(FIRM, discount=0.97)
_HEADER = "| clip | seconds | no fall | reward | joints, rad | heading, rad | path, m |"


def row(name: str, reference: Reference, runs: list, untrained: list) -> str:
    """With two baselines, so that each figure has a scale."""
    own, still = mean_tracking(runs, reference), standing_still(reference)
    counts = (sum(run.success for run in some) for some in (runs, untrained))
    cells = [name, f"{reference.seconds:.1f}", "{} [{}] of {}".format(*counts, len(runs))]
    cells += [f"{mine:.2f} ({other:.2f})" for mine, other in zip(own[1:5], still[1:5], strict=True)]
    return f"| {' | '.join(cells)} |"


def no_network(inputs: Floats, _: Floats) -> Floats:
    return np.zeros((len(inputs), 12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", help="trot, pace, or a clip's file")
    parser.add_argument("--out", type=Path, required=True, help="a folder")
    parser.add_argument("--steps", type=float, default=1e6)
    parser.add_argument("--lanes", type=int, default=LANES)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    clips, out = [load_clip(name) for name in options.clips], options.out
    robot, references = write_robot(out), [reference_of(clip) for clip in clips]
    # Named after its clips, so that it never goes on from a training on others.
    checkpoint = out / f"{'+'.join(clip.name for clip in clips)[:200]}.pt"
    network = train(
        robot,
        references,
        _RECIPE,
        int(options.steps),
        checkpoint,
        options.seed,
        options.lanes,
    )
    print("In brackets is the clip with no network, and in parentheses standing still.\n")
    print(f"{_HEADER}\n{'| --- ' * 7}|")
    for clip, reference in zip(clips, references, strict=True):
        policies = (policy_for(reference, FIRM, actor) for actor in (network.act, no_network))
        runs, untrained = (
            run_trials(robot, policy, reference, trials=options.trials) for policy in policies
        )
        print(row(clip.name, reference, runs, untrained), flush=True)
        draw(runs[0], reference, out / f"{clip.name}.png")


if __name__ == "__main__":
    try:
        main()
    except gapmeter.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
