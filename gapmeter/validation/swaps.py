"""Joints whose measured positions belong to each other."""

import itertools
from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.recordings.findings import Finding
from gapmeter.validation import expected
from gapmeter.validation.series import smoothed
from gapmeter.validation.speeds import ripple
from gapmeter.validation.views import MIN_ROWS, MIN_TRAVEL, JointView, channels_of

# Slow motion is compared, as every sound joint follows that, whatever its lag.
_SMOOTHING_SECONDS, _LAG_SECONDS = 0.3, (0.0, 0.06, 0.15, 0.3)
# A swap must cut the misfit to this share, and by this many radians a joint.
_BETTER, _MARGIN = 0.55, 0.015
# With this share of its motion unexplained, a joint is tried against the others' commands.
_LOST, _MAX_LOST = 0.4, 6
_OPPOSED = 0.5
_MAX_ROWS = 20_000
_CURE = "Correct the order of `joints` under [log] in robot.toml, or the columns' names"


def swapped_commands(joints: list[JointView]) -> Iterator[Finding]:
    """Correlation cannot tell joints on one sweep apart, so centre and amplitude count too."""
    joints = [joint for joint in joints if joint.is_servoed]
    if len(joints) < 2 or np.all([j.tracked for j in joints], axis=0).sum() < MIN_ROWS:
        return
    misfit, negated = _misfits(joints)
    # A flipped joint is far from its own target, so any other would seem the better.
    flipped = negated.diagonal() / misfit.min(axis=1)
    # Among mirrored commands a flip and a swap look alike, so most joints' fault decides.
    is_kept = ~(flipped < (1 / _BETTER if np.mean(flipped < _BETTER) > 0.5 else _BETTER))
    joints, misfit = list(itertools.compress(joints, is_kept)), misfit[np.ix_(is_kept, is_kept)]
    own = misfit.diagonal()
    margins = _MARGIN * np.array([joint.size for joint in joints])
    costs = np.nan_to_num(misfit, nan=1e300, posinf=1e300)
    np.fill_diagonal(costs, costs.diagonal() * _BETTER - margins)
    follows = _assignment(costs)
    moved = [index for index, other in enumerate(follows) if other != index]
    pairs = [(joints[index], joints[follows[index]]) for index in moved]
    for index, other in zip(*np.nonzero(misfit < (own * _BETTER - margins)[:, None]), strict=True):
        if index not in moved and np.array_equal(joints[index].position, joints[other].position):
            moved.append(index)
            pairs.append((joints[index], joints[other]))
    yield from _unless_loads_explain(pairs)


def swapped_responses(joints: list[JointView]) -> Iterator[Finding]:
    """A soft joint is far from every target, but it still answers to only one of them."""
    lost = [
        (joint, joint.response.direct.unexplained)
        for joint in joints
        if joint.response and joint.response.reversed.unexplained > _LOST
        if joint.response.direct.unexplained > _LOST
    ][:_MAX_LOST]
    costs = np.diag([_BETTER * own for _, own in lost])
    for row, column in itertools.permutations(range(len(lost)), 2):
        joint, other = lost[row][0], lost[column][0]
        match = joint.run.responses.fit(joint.position, other.target, joint.tracked, joint.step)
        costs[row, column] = match.direct.unexplained if 0.3 < match.direct.gain < 3 else 1
    follows = _assignment(costs)
    pairs = [(lost[i][0], lost[other][0]) for i, other in enumerate(follows) if other != i]
    yield from _unless_loads_explain(pairs)


def _unless_loads_explain(pairs: list[tuple[JointView, JointView]]) -> Iterator[Finding]:
    """A joint that sags or steps may lie nearer to another's target than to its own."""
    if not all(expected.may_be_healthy(other, joint.position) for joint, other in pairs):
        yield swap_finding(
            pairs, stops=not all(expected.explains_error(joint) for joint, _ in pairs)
        )


def swap_finding(pairs: list[tuple[JointView, JointView]], stops: bool = True) -> Finding:
    return Finding(
        "swapped",
        tuple(joint.channel("position") for joint, _ in pairs),
        "; ".join(f"{joint.name} follows {other.name}'s command" for joint, other in pairs),
        _CURE,
        stops,
    )


def swapped_velocities(joints: list[JointView]) -> Iterator[Finding]:
    """Also finds joints that share one command, if their velocities stayed in place."""
    moving = [
        (joint, pair)
        for joint in joints
        if joint.travel > MIN_TRAVEL * joint.size and (pair := joint.distances)
    ]
    if len(moving) < 2:
        return
    # Two joints' positions differ as their velocities do, unless the positions have changed places.
    size = len(moving)
    alike = np.asarray(np.corrcoef([pair[side] for side in (0, 1) for _, pair in moving]))
    positions, mixed, velocities = alike[:size, :size], alike[:size, size:], alike[size:, size:]
    own = np.abs(mixed.diagonal())
    shared = own[:, None] + own - np.abs(mixed) - np.abs(mixed.T)
    agreement = shared / (2 * np.sqrt((1 - np.abs(positions)) * (1 - np.abs(velocities))) + 1e-7)
    agreement[np.minimum(np.abs(mixed), np.abs(mixed.T)) < 0.9] = 1
    pairs = []
    while agreement.min() < -_OPPOSED:
        both = sorted(np.unravel_index(agreement.argmin(), agreement.shape))
        agreement[both] = agreement[:, both] = 1
        first, second = (moving[index][0] for index in both)
        # Velocities that are sampled too seldom are off by that much on their own.
        apart = np.sqrt(2 * (1 - abs(positions[both[0], both[1]])))
        if apart > max(ripple(first), ripple(second)) / 2:
            pairs += [(first, second), (second, first)]
    if pairs:
        yield Finding(
            "swapped",
            channels_of((joint for joint, _ in pairs), "position", "velocity"),
            "; ".join(_velocity_swap(a, b) for a, b in pairs),
            _CURE,
            stops=any(np.std(a.position - b.position) > MIN_TRAVEL * a.size for a, b in pairs),
        )


def _velocity_swap(joint: JointView, other: JointView) -> str:
    if "target" in other.logged:
        return f"{joint.name} follows {other.name}'s command, as its velocity shows"
    return f"{joint.name} moves at {other.name}'s velocity"


def _assignment(costs: Floats) -> Ints:
    """Each row's column, at the least total cost."""
    if (costs.diagonal()[:, None] <= costs).all():
        return np.arange(len(costs))
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    columns: Ints = linear_sum_assignment(costs)[1]
    return columns


def _misfits(joints: list[JointView]) -> Floats:
    """The RMS distance of each position (a row) from each target, at the lag that suits it.

    The second of the two tables is for the positions negated.
    """
    step, rows = joints[0].step, np.flatnonzero(np.all([j.tracked for j in joints], axis=0))
    width = round(_SMOOTHING_SECONDS / step)
    # Once smoothed, neighbouring rows say the same.
    rows = rows[:: max(min(width // 8, len(rows) // 200), len(rows) // _MAX_ROWS + 1)]
    lagged = np.maximum(rows - np.round(np.array(_LAG_SECONDS) / step).astype(int)[:, None], 0)
    positions = np.array([smoothed(joint.position, width)[rows] for joint in joints])
    targets = np.stack([smoothed(joint.target, width)[lagged] for joint in joints], axis=1)
    sizes = (positions**2).sum(axis=1)[:, None] + (targets**2).sum(axis=2)[:, None]
    products = 2 * positions @ targets.mT
    squares = np.min([sizes - products, sizes + products], axis=1)
    misfits: Floats = np.sqrt(np.maximum(squares, 0) / len(rows))
    return misfits
