"""Trains the joints' networks through replays, by Levenberg-Marquardt with weight decay.

A network mostly moves its own joint. So joints that hardly feel each other are trained side by
side in the same replays, each group with its own steps, and a Jacobian costs what one group's does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.network import INPUTS, WIDTH, idle_rows, layers_of
from gapmeter.sysid.choices import still_joints
from gapmeter.sysid.learning.replays import Replays

_UNITS = 8
# A network's limit is this share of the peak of its motor's torque, or else the joint's friction.
_LIMIT_SHARE, _PEAK = 0.5, 0.99
# An input is squashed beyond this many times its RMS, or this share of its peak if that is more,
# so that rare events such as a step keep their size.
_INPUT_RANGE, _PEAK_RANGE = 3.0, 0.7
# An input that stays under this in the runs has taught nothing, and gets a scale that mutes it.
_SILENT = 1e-6
# The hidden weights start random. Every other unit mostly marks a place in the joint's range, as
# the effects of cables and eccentric gears turn several times within it.
_FIRST_WEIGHTS, _PLACE_WEIGHT = 1.5, 6.0
# The prior: output weights that would move a joint by this many times its error, and hidden
# weights within this much of those that they start from.
_OUTPUT_PRIOR, _HIDDEN_PRIOR = 10.0, 2.0
# The prior is weighed against this many independent errors a second at each joint.
_SAMPLE_RATE = 10.0
# The loss is Cauchy's beyond this many times a joint's RMS error, so that one fall cannot lead it.
_OUTLIER = 3.0
PROBES, _PROBE_SIZE = 4, 0.01
# Joints are trained together if one's network moves the other by this share of its own joint.
_COUPLED = 0.4
# In units of the prior.
_DIFFERENCE = 0.01
# Levenberg's damping in units of the prior, and Marquardt's as a share of the diagonal.
_DAMPINGS = (
    *((plain, 0.0) for plain in (2, 10, 50, 300, 2e3, 1e4)),
    *((1.0, share) for share in (1e-4, 5e-4, 3e-3, 0.01, 0.04, 0.2, 1, 5, 25)),
)


@dataclass(frozen=True, eq=False)
class Design:
    """What the networks are before training.

    Attributes:
        idle: Their rows, with limits and scales but no weights.
        prior: For each of those numbers its standard deviation, which is zero unless it is trained.
        groups: The joints that are trained together. Some joints may be in none.
        outlier: By joint, the scale of the robust loss.
    """

    idle: Floats
    prior: Floats
    groups: list[Ints]
    outlier: Floats

    @property
    def lanes(self) -> int:
        """The candidates that one step takes, at most."""
        weights = np.count_nonzero(self.prior, axis=1).max()
        return int(weights * max(map(len, self.groups), default=0) + len(_DAMPINGS) + 2)

    def losses(self, errors: Floats) -> Floats:
        """The robust loss of errors that are (…, joints, rows). Infinite where they diverged."""
        total = np.log1p(np.square(errors / self.outlier[:, None])).sum(axis=-1) * self.outlier**2
        return np.where(np.isnan(total), np.inf, total)


def design(replays: Replays, segments: Sequence[Segment], random: np.random.Generator) -> Design:
    """Scales the networks to the motion, and their prior to the error that is left."""
    from scipy.sparse.csgraph import connected_components

    idle = _scaled_rows(replays)
    moves, left = _probe(replays, idle, segments, random)
    own = moves.diagonal()
    is_trained = (own > 0) & (left > replays.replayer.engine.resolution)
    layers_of(idle).limit[~is_trained] = 0
    prior, trained = np.zeros_like(idle), np.flatnonzero(is_trained)
    widths = _OUTPUT_PRIOR * _PROBE_SIZE * left[trained] / own[trained]
    layers_of(prior).hidden[trained] = _HIDDEN_PRIOR
    layers_of(prior).output[trained] = np.minimum(widths, 1)[:, None, None]
    is_coupled = (moves > _COUPLED * own[:, None]) & np.outer(is_trained, is_trained)
    number, labels = connected_components(is_coupled, directed=False)
    groups = [np.flatnonzero(is_trained & (labels == label)) for label in range(number)]
    outlier = _OUTLIER * np.where(is_trained, left, 1)
    return Design(idle, prior, [group for group in groups if len(group)], outlier)


def with_random_units(idle: Floats, random: np.random.Generator) -> Floats:
    """The outputs do not use them yet."""
    rows, position = idle.copy(), 1 + INPUTS.index("position")
    hidden = layers_of(rows).hidden
    hidden[:] = random.normal(0, _FIRST_WEIGHTS, hidden.shape)
    hidden[:, ::2, position] *= _PLACE_WEIGHT / _FIRST_WEIGHTS
    hidden[:, ::2, position + 1 :] /= 2
    return rows


def iterates(
    replays: Replays, plan: Design, start: Floats, segments: Sequence[Segment]
) -> Iterator[Floats]:
    """The networks after each step. A group keeps its weights if no step lowers its cost."""
    rows, samples = start, _SAMPLE_RATE * sum(part.duration for part in segments)
    units, weights = np.where(plan.prior > 0, plan.prior, 1), np.flatnonzero(plan.prior.any(axis=0))
    for step in count():
        # The hidden units have no effect until an output uses them.
        free = weights if step else weights[-layers_of(start).output[0].size :]
        # The side alternates, so that the errors of one-sided differences do not add up.
        equations = _equations(replays, plan, rows, free, _DIFFERENCE * (-1) ** step, segments)
        candidates = np.tile(rows, (1 + len(_DAMPINGS), 1, 1))
        for group, products in zip(plan.groups, equations, strict=True):
            places = np.ix_(group, free)
            weighed = products * samples * len(group) / (products[-1, -1] + 1e-300)
            hessian = weighed[:-1, :-1]
            gradient = weighed[:-1, -1] + ((rows - start) / units)[places].ravel()
            for candidate, (plain, share) in zip(candidates[1:], _DAMPINGS, strict=True):
                damped = hessian + np.diag(1 + plain + share * hessian.diagonal())
                move = np.linalg.solve(damped, gradient).reshape(len(group), -1)
                candidate[places] -= move * units[places]
        losses = plan.losses(replays.errors(candidates, segments))
        rows, decay = rows.copy(), np.square((candidates - start) / units).sum(axis=2)
        for group in plan.groups:
            misfit = samples * len(group) * np.log(losses[:, group].sum(axis=1) + 1e-300)
            rows[group] = candidates[np.argmin(misfit + decay[:, group].sum(axis=1)), group]
        yield rows


def averaged(members: Sequence[Floats]) -> Floats:
    """One wider network for each joint, whose outputs before squashing are the members' mean."""
    parts = [layers_of(rows) for rows in members]
    rows = idle_rows(len(members[0]), sum(part.hidden.shape[1] for part in parts))
    whole, direct = layers_of(rows), 1 + WIDTH
    whole.limit[:], whole.center[:], whole.scales[:] = parts[0][:3]
    whole.hidden[:] = np.concatenate([part.hidden for part in parts], axis=1)
    whole.output[..., :direct] = sum(part.output[..., :direct] for part in parts)
    whole.output[..., direct:] = np.concatenate([part.output[..., direct:] for part in parts], 2)
    whole.output[:] /= len(parts)
    return rows


def _scaled_rows(replays: Replays) -> Floats:
    replayer = replays.replayer
    idle = idle_rows(len(replayer.mechanism.joints), _UNITS)
    inputs, layers = replays.inputs(idle), layers_of(idle)
    position, torque = (inputs[..., INPUTS.index(name)] for name in ("position", "torque"))
    layers.center[:] = position.mean(axis=0)
    position -= layers.center
    sizes = np.sqrt(np.square(inputs).mean(axis=0))
    ranges = np.maximum(_INPUT_RANGE * sizes, _PEAK_RANGE * np.abs(inputs).max(axis=0))
    layers.scales[:] = np.where(sizes > _SILENT, ranges, 1 / _SILENT)
    peak = np.quantile(np.abs(torque), _PEAK, axis=0)
    friction = replays.physical[replayer.layout.of_kind["friction"]]
    is_shown = replayer.scored & ~still_joints(replayer)
    layers.limit[:] = np.maximum(_LIMIT_SHARE * peak, friction) * is_shown
    return idle


def _probe(
    replays: Replays, idle: Floats, segments: Sequence[Segment], random: np.random.Generator
) -> tuple[Floats, Floats]:
    """How far small random outputs at each joint (rows) move each joint, and the RMS errors."""
    joints = len(idle)
    probes = np.tile(with_random_units(idle, random), (1 + joints * PROBES, 1, 1))
    for lane, output in enumerate(layers_of(probes[1:]).output):
        output[lane // PROBES] = random.normal(0, _PROBE_SIZE, output.shape[1:])
    errors = replays.errors(probes, segments)
    moves = np.square(np.nan_to_num(errors[1:] - errors[0])).mean(axis=2, dtype=float)
    left = np.square(np.nan_to_num(errors[0])).mean(axis=1, dtype=float)
    return np.sqrt(moves.reshape(joints, PROBES, joints).mean(axis=1)), np.sqrt(left)


def _equations(
    replays: Replays,
    plan: Design,
    rows: Floats,
    free: Ints,
    difference: float,
    segments: Sequence[Segment],
) -> Iterator[Floats]:
    """[J r]ᵀW[J r] of each group, with J in units of the prior."""
    candidates = np.tile(rows, (1 + len(free) * max(map(len, plan.groups)), 1, 1))
    for group in plan.groups:
        joints, numbers = group.repeat(len(free)), np.tile(free, len(group))
        lanes = 1 + np.arange(len(joints))
        candidates[lanes, joints, numbers] += difference * plan.prior[joints, numbers]
    errors = replays.errors(candidates, segments)
    for group in plan.groups:
        own = errors[: 1 + len(free) * len(group), group].astype(float)
        own = own.reshape(len(own), -1)
        columns = np.vstack([(own[1:] - own[0]) / difference, own[0]])
        columns /= np.sqrt(1 + np.square(errors[0, group] / plan.outlier[group, None]).ravel())
        np.nan_to_num(columns, copy=False)  # A diverged candidate's part counts as zero.
        yield columns @ columns.T
