"""Dry friction and limits for joints with armature, which DART's own solver does not feel."""

import numpy as np

from gapmeter.core.arrays import Floats

_MAX_GUESSES = 12
_SWEEPS = 200
_TOLERANCE = 1e-11


def constrained_velocity(
    mass: Floats, free: Floats, grip: Floats, lowest: Floats, highest: Floats
) -> Floats:
    """The velocities (lanes, n) within bounds that minimise ½|v − free|² in `mass`, plus grip·|v|.

    `grip` is the impulse that friction can spend. Each round guesses which joints stick, slide or
    rest on a bound, and solves for the rest, until the guess confirms itself.
    """
    diagonal, identity = mass.diagonal(axis1=1, axis2=2), np.eye(free.shape[1])
    momentum, slack = _times(mass, free), grip / diagonal
    velocity = free
    guess = _alone(free, slack, lowest, highest)
    is_open = np.ones(len(free), bool)
    for _ in range(_MAX_GUESSES):
        is_pinned = ((guess == 0) & (grip > 0)) | (guess == lowest) | (guess == highest)
        rows = np.where(is_pinned[..., None], identity, mass)
        sides = np.where(is_pinned, guess, momentum - grip * np.sign(guess))
        solved = np.where(is_pinned, guess, np.linalg.solve(rows, sides[..., None])[..., 0])
        velocity = np.where(is_open[:, None], solved, velocity)
        unresisted = velocity + (momentum - _times(mass, velocity)) / diagonal
        guess = _alone(unresisted, slack, lowest, highest)
        is_open = (np.abs(guess - velocity) > _TOLERANCE * (1 + np.abs(free))).any(axis=1)
        if not is_open.any():
            return velocity
    # Guesses can go round in a circle. One joint at a time is slow, but cannot.
    lanes = np.flatnonzero(is_open)
    rest = guess[lanes]
    for _ in range(_SWEEPS):
        for joint in range(free.shape[1]):
            at = lanes, joint
            pull = (momentum[at] - (mass[at] * rest).sum(axis=1)) / diagonal[at]
            rest[:, joint] = _alone(rest[:, joint] + pull, slack[at], lowest[at], highest[at])
    velocity[lanes] = rest
    return velocity


def _alone(velocity: Floats, slack: Floats, lowest: Floats, highest: Floats) -> Floats:
    """The answer for each joint if no other one changed its speed."""
    slowed = velocity - np.minimum(np.maximum(velocity, -slack), slack)
    bounded: Floats = np.minimum(np.maximum(slowed, lowest), highest)
    return bounded


def _times(matrix: Floats, vector: Floats) -> Floats:
    product: Floats = (matrix * vector[:, None]).sum(axis=2)
    return product
