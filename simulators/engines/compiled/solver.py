"""One semi-implicit Euler step, with implicit damping, friction that sticks, and joint limits.

It guesses that each joint slides or sticks as it did, and solves for the changes of velocity. A
joint that would reverse sticks instead, one that needs more than its friction slides, and it solves
again until nothing changes. A joint that creeps, as in MuJoCo, loses only the share `drag` of its
speed in a step while it sticks, and yields to an impulse by `give`.
"""

import numpy as np

from gapmeter.simulators.engines.compiled.functions import inlined
from gapmeter.simulators.engines.compiled.simd import Lanes, any_lane, like
from gapmeter.simulators.engines.compiled.tables import Row, Rows

# Guesses can go round in a circle, though hardly ever. The last is then kept.
_MAX_GUESSES = 12
# A limit is the damped spring that MuJoCo makes of it by default.
_LIMIT_SECONDS, _LIMIT_IMPEDANCE = 0.02, 0.95


@inlined
def set_forces(link: Row, entry: Row, torque: Lanes, friction: Lanes, timestep: float) -> None:
    """Set what acts on one joint during the step. `entry` is its diagonal of the mass matrix."""
    passive = link.stiffness * (link.rest - link.position) - link.damping * link.velocity
    link.impulse = timestep * (torque - link.bias + passive)
    link.max_friction = timestep * friction
    depth = link.position - np.clip(link.position, link.lower_limit, link.upper_limit)
    link.limit_mass = 0
    if any_lane(depth != 0):
        rate = 1 / (max(_LIMIT_SECONDS, 2 * timestep) * _LIMIT_IMPEDANCE)
        stiffness = _LIMIT_IMPEDANCE * rate**2
        link.limit_change = -timestep * (2 * rate * link.velocity + stiffness * depth)
        # Its sign says which way the limit pushes.
        link.limit_mass = -np.sign(depth) * entry.mass * (_LIMIT_IMPEDANCE / (1 - _LIMIT_IMPEDANCE))
    entry.mass += timestep * link.damping


@inlined
def solve(links: Rows, entries: Rows, first: int, last: int) -> None:
    """Set each link's `change` of velocity."""
    for _ in range(_MAX_GUESSES):
        for index in range(first, last):
            _set_up(links[index], entries)
        for index in range(last - 1, first - 1, -1):
            _eliminate(links[index], links, entries)
        was_wrong = False
        for index in range(first, last):
            was_wrong |= _substitute(links[index], links, entries)
        if not was_wrong:
            break


@inlined
def _set_up(link: Row, entries: Rows) -> None:
    limit = abs(link.limit_mass)
    link.remainder = link.impulse - link.slip * link.max_friction + limit * link.limit_change
    entries[link.entry].reduced = entries[link.entry].mass + limit
    for place in range(link.entry + 1, link.entry + link.depth + 1):
        entries[place].reduced = entries[place].mass


@inlined
def _eliminate(link: Row, links: Rows, entries: Rows) -> None:
    """Its change is `alone`, less each ancestor's times a `ratio`. Take it out of their rows."""
    sticks, reduced = link.slip == 0, entries[link.entry].reduced
    share = 1 / np.where(sticks, 1 + link.give * reduced, reduced)
    inverse = np.where(sticks, link.give * share, share)
    link.alone = inverse * link.remainder - np.where(sticks, share * link.drag * link.velocity, 0)
    ancestor = link
    for distance in range(1, link.depth + 1):
        ancestor, own = links[ancestor.parent], link.entry + distance
        ratio = entries[own].ratio = inverse * entries[own].reduced
        ancestor.remainder -= entries[own].reduced * link.alone
        for further in range(ancestor.depth + 1):
            entries[ancestor.entry + further].reduced -= ratio * entries[own + further].reduced


@inlined
def _substitute(link: Row, links: Rows, entries: Rows) -> bool:
    """Find its change. True if the guess was wrong in some lane, and has been revised."""
    change, residual, ancestor = link.alone, link.remainder, link
    for place in range(link.entry + 1, link.entry + link.depth + 1):
        ancestor = links[ancestor.parent]
        change -= entries[place].ratio * ancestor.change
        residual -= entries[place].reduced * ancestor.change
    residual -= entries[link.entry].reduced * change
    link.change = change
    ahead = (link.drag * link.velocity + change) * link.slip
    reverses = (ahead < link.give * link.max_friction * abs(link.slip)) & (link.max_friction > 0)
    breaks_free = (link.slip == 0) & (abs(residual) > link.max_friction)
    limit_pulls = (link.limit_change - change) * link.limit_mass < 0
    if not any_lane(reverses | breaks_free | limit_pulls):
        return False
    link.slip = np.where(
        breaks_free, np.sign(residual), np.where(reverses, like(residual, 0), link.slip)
    )
    link.limit_mass = np.where(limit_pulls, 0, link.limit_mass)
    return True
