"""The Go1 policy's simulated Barkour scores in each engine, as in docs/barkour.md."""

import tempfile
from collections import Counter

import gapmeter

from harness import print_header, print_row

ENGINES, RUNS = ("mujoco", "pybullet", "dart"), 5


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        go1 = gapmeter.get_dataset("go1-policy", folder).parent
        result = gapmeter.barkour_run(
            go1 / "whole-body.toml", go1 / "policy.toml", sim=ENGINES, trials=RUNS
        )
    print_header("engine", "mean", "worst", "best", *result.cases[0].done, "endings")
    for case in result.cases:
        endings = Counter(
            f"{trial.ending} near ({trial.result.path.x[-1]:.1f}, {trial.result.path.y[-1]:.1f})"
            for trial in case.trials
        )
        scores = (f"{score:.2f}" for score in (case.score, case.worst, case.best))
        print_row(case.simulator, *scores, *case.done.values(), dict(endings))
    print(*result.notes, sep="\n")


if __name__ == "__main__":
    main()
