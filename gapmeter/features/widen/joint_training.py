"""Trains a policy and its flow together (GoFlow, arXiv 2502.01800)."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arguments import check_count, check_share, finite_numbers
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.features.inputs import or_silent
from gapmeter.features.widen.flow import Flow
from gapmeter.rollout.box import Box, Ranges, as_box
from gapmeter.sysid.optimizers.cma import mirrored

MAX_EPISODES = 100_000
# The standard deviation of the first flow, as a share of each range.
_FIRST_WIDTH = 0.02
_FIRST_STEPS, _FIRST_DRAWS, _FIRST_RATE = 150, 256, 3e-3
_STEPS, _LEARNING_RATE, _BETA, _REMEMBERED_ROUNDS = 15, 2e-3, 0.1, 4
# The entropy's weight follows the success rate by a PI law on its logarithm. I alone would swing.
_FIRST_ALPHA, _MIN_ALPHA, _MAX_ALPHA, _PROPORTIONAL, _INTEGRAL = 0.15, 0.02, 10.0, 2.0, 0.4


@dataclass(frozen=True)
class JointTraining:
    """The flow at the end, and a number for each round.

    Attributes:
        success: The share of the round's episodes that succeeded.
        volume: exp(entropy) of the flow that they were drawn from, as a share of the ranges.
    """

    flow: Flow = field(repr=False)
    success: tuple[float, ...]
    volume: tuple[float, ...]


def train_with_flow(
    train: Callable[[Floats], ArrayLike],
    ranges: Ranges,
    start: Mapping[str, float],
    *,
    rounds: int = 50,
    episodes: int = 256,
    success: float = 0.5,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> JointTraining:
    """Train a policy under a distribution that starts narrow, and widens as the policy improves.

    Args:
        train: Gets a row of conditions for each episode, in the order of `ranges`. It runs those
            episodes, improves your policy with them, and returns whether each one succeeded.
        ranges: Each condition's low and high end.
        start: Each condition's nominal value, around which the flow starts.
        episodes: In each round.
        success: The success rate that the flow holds the training at. Where there is no failure,
            there is nothing to learn.
    """
    box, rounds = as_box(ranges, "ranges"), check_count("rounds", rounds)
    episodes = check_count("episodes", episodes, 16, MAX_EPISODES)
    check_share("success", success)
    random = np.random.default_rng(abs(seed))
    flow = _narrow_flow(box, _nominal(box, start), random)
    steady, rates, volumes = _FIRST_ALPHA, list[float](), list[float]()
    recent: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_REMEMBERED_ROUNDS)
    for number in range(rounds):
        values = flow.sample(episodes, random)
        drawn_at, outcomes = flow.log_density(values), _outcomes(train(values.copy()), episodes)
        rates.append(float(outcomes.mean()))
        volumes.append(min(math.exp(-drawn_at.mean() - box.log_volume), 1.0))
        surplus = rates[-1] - success
        steady = min(max(steady * math.exp(_INTEGRAL * surplus), _MIN_ALPHA), _MAX_ALPHA)
        alpha = steady * math.exp(_PROPORTIONAL * surplus)
        recent.append((values, outcomes, drawn_at))
        # With no success to follow, entropy alone would lead the flow away from the start.
        if outcomes.any():
            values, outcomes, drawn_at = map(np.concatenate, zip(*recent, strict=True))
            flow.update(
                values,
                outcomes,
                alpha=alpha,
                beta=_BETA,
                steps=_STEPS,
                learning_rate=_LEARNING_RATE,
                standardize=False,
                drawn_at=drawn_at,
            )
        or_silent(progress)(Progress("training", (number + 1) / rounds))
    return JointTraining(flow, tuple(rates), tuple(volumes))


def _nominal(box: Box, start: Mapping[str, float]) -> Floats:
    """As a point of the unit cube."""
    if (
        not isinstance(start, Mapping)
        or set(start) != set(box.names)
        or any(map(np.ndim, start.values()))
    ):
        raise InputError("start", "is not a number for each range", f"Give {', '.join(box.names)}")
    point = box.points_of(finite_numbers("start", [start[name] for name in box.names]))
    for name in (name for name, own in zip(box.names, point, strict=True) if not 0 <= own <= 1):
        raise InputError("start", f"{name} lies outside its range", "Widen the range")
    return point


def _outcomes(given: ArrayLike, episodes: int) -> Floats:
    outcomes = finite_numbers("train's outcomes", given)
    if outcomes.shape != (episodes,) or outcomes.min() < 0 or outcomes.max() > 1:
        cure = "Return True or False for each row, or a score from 0 to 1"
        raise InputError("train", f"does not return {episodes} outcomes", cure)
    return outcomes


def _narrow_flow(box: Box, centre: Floats, random: np.random.Generator) -> Flow:
    """A flow that is fitted to a small Gaussian, folded back at the faces of the box."""
    flow = Flow(box.ranges, seed=int(random.integers(2**62)))
    for step in range(_FIRST_STEPS):
        points = random.normal(centre, _FIRST_WIDTH, (_FIRST_DRAWS, len(centre)))
        rate = _FIRST_RATE * min((step + 1) / 10, 1, 3 * (1.01 - step / _FIRST_STEPS))
        flow._imitate(box.values_at(mirrored(points)), rate)
    return flow
