"""The Go1 policy's simulated Barkour scores in each engine, as in docs/results.md."""

import math
import tempfile

import gapmeter

from harness import print_header, print_quote, print_row

ENGINES, RUNS = {"mujoco": "MuJoCo", "pybullet": "PyBullet", "dart": "DART"}, 5
OBSTACLES = "start table", "weave poles", "A-frame", "broad jump", "end table"
END_TABLE, NEAR = (4.5, -4.5), 1.2


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        go1 = gapmeter.get_dataset("go1-policy", folder).parent
        result = gapmeter.barkour_run(
            go1 / "whole-body.toml", go1 / "policy.toml", sim=list(ENGINES), trials=RUNS
        )
    print_header("", "mean", "best", *OBSTACLES)
    for case in result.cases:
        scores = (f"{score:.2f}" for score in (case.score, case.best))
        print_row(f"Go1, simulated in {ENGINES[case.simulator]}", *scores, *case.done.values())
    authors = "published: the authors' robot and policies, 71 real runs"
    print_row(authors, "about 0.77", 0.91, "", "", "", "38%", "")
    print_row("published: small dogs", "", 1.0, *[""] * len(OBSTACLES))
    falls = [trial.result.path for case in result.cases for trial in case.trials if trial.fell]
    near = sum(math.dist((path.x[-1], path.y[-1]), END_TABLE) < NEAR for path in falls)
    print_quote(
        f"Of the {RUNS * len(ENGINES)} runs, {near} end in a fall at that table and "
        f"{len(falls) - near} in a fall elsewhere"
    )


if __name__ == "__main__":
    main()
