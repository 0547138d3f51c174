"""Morris's screening of all the factors at once, each within its uncertain range."""

from collections.abc import Sequence

import numpy as np

from gapmeter.features.ablate.factors import Factor
from gapmeter.features.ablate.result import Effect
from gapmeter.features.ablate.tolerance import Outcomes
from gapmeter.rollout.conditions import Distribution
from gapmeter.rollout.sampling import Trial
from gapmeter.tasks.intervals import wilson_rate

_LEVELS = 4
# The share of a factor's range that one of Morris's steps crosses.
_STEP = _LEVELS / (2 * (_LEVELS - 1))


def morris_effects(
    outcomes: Outcomes, factors: Sequence[Factor], trajectories: int, seed: int
) -> tuple[list[Effect], float]:
    """Each factor's effect, and the share of all these trials that succeed.

    A trajectory keeps one trial number, so two neighbours differ in one factor and nothing else.
    """
    from SALib.analyze.morris import analyze
    from SALib.sample.morris import sample

    # SALib refuses NumPy's integers, and has taken a seed of zero for none.
    size, seed = len(factors), int(seed) % 2**32 + 1
    problem = {"num_vars": size, "names": [f.name for f in factors], "bounds": [[0, 1]] * size}
    design = sample(problem, trajectories, num_levels=_LEVELS, seed=seed)
    trials = []
    for row, shares in enumerate(design.tolist()):
        changes: dict[str, Distribution] = {}
        for factor, share in zip(factors, shares, strict=True):
            ends = factor.uncertain.low, factor.uncertain.high
            changes |= factor.at(float(np.interp(share, (0, 1), ends)))
        trials.append(Trial(row // (size + 1), changes))
    results = np.array(outcomes(trials), float)
    mu_stars = analyze(problem, design, results, num_levels=_LEVELS, seed=seed)["mu_star"]
    return [_effect(_STEP * float(own), trajectories) for own in mu_stars], float(results.mean())


def _effect(share: float, trajectories: int) -> Effect:
    """Outcomes are 0 or 1, so μ* is a rate. SALib's bootstrap has no width where that is zero."""
    changed = round(share * trajectories)
    rate = wilson_rate([number < changed for number in range(trajectories)])
    return Effect(rate.rate, rate.low, rate.high)
