"""Trains the trot in MuJoCo in six ways, and tries each on the stand-in. This is sim-to-sim.

In each seed, all six go on from one start on the nominal model. Run it again to resume.
"""

import argparse
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import gapmeter

from clips import generated
from fitting import from_logs
from hardware import ON_THE_ROBOT
from imitation import LATENT, STIFF, Design, policy_for
from judging import Tracking, mean_tracking, run_trials, tracking, trial_options
from laikago_model import Floats, write_robot
from reference import Reference, reference_of
from training import HAND_SET, LANES, Recipe, train

# The last comes from the stand-in's logs.
RECIPES = {
    "nominal": Recipe(),
    "randomized": Recipe(ranges=HAND_SET),
    "latent": Recipe(ranges=HAND_SET, has_latent=True),
    "stiff": Recipe(STIFF),
    "no-velocity": Recipe(Design(senses_velocity=False)),
    "fitted": None,
}
# Each step, with the rows after it and before it.
STEPS = {
    "randomization": ("randomized", "nominal"),
    "the latent, left at zero": ("latent", "randomized"),
    "adaptation": ("adapted", "latent"),
    "the latent and adaptation": ("adapted", "randomized"),
    "stiff gains": ("stiff", "nominal"),
    "velocity feedback": ("nominal", "no-velocity"),
    "a fit, with ranges from data": ("fitted", "nominal"),
}
# By row and place, the mean Tracking of a seed's trials.
Outcome = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Size:
    start_steps: int
    steps: int
    lanes: int
    trials: int
    cycles: int
    adaptation_trials: int
    log_seconds: float


FULL, TINY = Size(490_000, 360_000, LANES, 20, 12, 50, 10), Size(0, 1, 2, 1, 1, 5, 2)


def transfer(
    robot: Path, reference: Reference, size: Size, name: str, recipe: Recipe, seed: int
) -> Outcome:
    def trained(label: str, own: Recipe, steps: int, start: Any = None) -> Any:
        checkpoint, own_seed = robot.with_name(f"{label}-{seed}.pt"), 2 * seed + bool(start)
        return train(robot, [reference], own, steps, checkpoint, own_seed, size.lanes, start)

    network = trained(name, recipe, size.steps, trained("start", Recipe(), size.start_steps))
    policy = policy_for(reference, recipe.design, network.act)
    settings: dict[str, dict[str, float]] = {name: {}}
    if recipe.has_latent:
        settings["adapted"] = gapmeter.adapt(
            robot,
            policy,
            vary={f"policy.{latent}": (-2, 2) for latent in LATENT},
            trials=size.adaptation_trials,
            score=lambda run: tracking(run, reference).earned,
            seed=100 + seed,
            **trial_options(robot, reference) | ON_THE_ROBOT,
        ).settings

    def judged(own: dict[str, float], where: dict) -> list[float]:
        runs = run_trials(robot, policy, reference, own, trials=size.trials, seed=seed, **where)
        return list(mean_tracking(runs, reference))

    places = {"MuJoCo": {"params": recipe.params}, "stand-in": ON_THE_ROBOT}
    return {
        row: {place: judged(own, where) for place, where in places.items()}
        for row, own in settings.items()
    }


def over_seeds(values: Floats, form: str, within: tuple[float, float] = (-1, 1)) -> str:
    """The mean, with Student's 95% interval."""
    if len(values) < 2:
        return f"{values.mean():{form}}"
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    low, high = np.clip(values.mean() + np.array([-half, half]), *within)
    return f"{values.mean():{form}} ({low:{form}} to {high:{form}})"


def tables(outcomes: list[Outcome]) -> str:
    def by_seed(row: str, place: str = "stand-in") -> Tracking:
        return Tracking(*np.array([own[row][place] for own in outcomes if row in own]).T)

    rows = list(dict.fromkeys(row for own in outcomes for row in own))
    levels = [["trained", "reward in MuJoCo", "on the stand-in", "no fall, by seed", "speed, m/s"]]
    for row in rows:
        own, speeds = by_seed(row), by_seed(row).speed[np.isfinite(by_seed(row).speed)]
        rewards = (over_seeds(x.earned, ".2f", (0, 1)) for x in (by_seed(row, "MuJoCo"), own))
        shares = ", ".join(f"{share:.0%}" for share in own.stayed_up)
        levels.append([row, *rewards, shares, f"{speeds.mean():.2f}" if speeds.size else "–"])
    gains = [["step", "gain in reward on the stand-in", "by seed"]]
    for step, (after, before) in STEPS.items():
        if after in rows and before in rows:
            gain = by_seed(after).earned - by_seed(before).earned
            gains.append([step, over_seeds(gain, "+z.2f"), ", ".join(f"{x:+z.2f}" for x in gain)])
    return "\n".join(
        "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *body))
        for header, *body in (levels, gains)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder")
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=RECIPES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="only shows that it all runs")
    options = parser.parse_args()
    folder, size = (options.out / "tiny", TINY) if options.tiny else (options.out, FULL)
    robot, reference = write_robot(folder), reference_of(generated("trot", size.cycles))
    fitted, outcomes = cache(lambda: from_logs(folder, reference, size.log_seconds)), []
    for name in options.only:
        for seed in range(options.seeds):
            if not (saved := folder / f"{name}-{seed}.json").exists():
                outcome = transfer(robot, reference, size, name, RECIPES[name] or fitted(), seed)
                saved.write_text(json.dumps(outcome))
            outcomes.append(json.loads(saved.read_text()))
    print(f"Sim-to-sim, with 95% intervals over {options.seeds} seeds:\n\n{tables(outcomes)}")


if __name__ == "__main__":
    main()
