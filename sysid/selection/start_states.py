"""Corrects the start states of segments by what follows them.

A start is read from noisy samples. In a lightly damped robot its error rings on for seconds, and
some term would be kept for calming that.
"""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.residuals.residual import Residual

# A start's position may be off by this many times the noise from row to row, and its velocity by
# that distance over these seconds.
_NOISES, _SECONDS = 3.0, 0.01
_MIN_NOISE = 1e-4


def corrected_starts(replayer: Replayer, objective: Objective, point: Floats) -> list[Segment]:
    """One Gauss-Newton step for each segment, held back by how exact a start should be."""
    residual, vector = objective.residual, objective.space.vector(point)[None]
    limbs, joints = np.array(replayer.mechanism.limbs), len(replayer.scored)
    # Limbs cannot feel each other, so one replay moves the same joint of each.
    ranks = np.array([np.count_nonzero(limbs[:joint] == limbs[joint]) for joint in range(joints)])
    scales = _NOISES * _MIN_NOISE * np.array([1, 1 / _SECONDS])
    shifts = [
        np.outer(x, ranks == rank) for rank in range(ranks.max() + 1) for x in np.diag(scales)
    ]
    objective.budget.evaluations += 1 + len(shifts)

    def steps_of(chunk: Residual) -> Floats:
        starts = [_shifted(own, x) for own in chunk.segments for x in (0 * shifts[0], *shifts)]
        errors = np.nan_to_num(chunk.on(starts).errors(vector)[0, :joints].astype(float))
        ends = np.cumsum([len(own.rows) * (1 + len(shifts)) for own in chunk.segments])
        return np.array(list(map(step, chunk.segments, np.split(errors, ends[:-1], axis=1))))

    def step(segment: Segment, errors: Floats) -> Floats:
        own, *others = np.split(errors, 1 + len(shifts), axis=1)
        slopes, shift = np.array(others) - own, np.zeros((2, joints))
        variance = np.sum(own**2) / residual.on([segment]).independent_samples
        noise = (
            np.sqrt(np.mean(np.diff(own, 2) ** 2, axis=1) / 6) if own.shape[1] > 2 else 0 * limbs
        )
        for limb in (limbs == label for label in np.unique(limbs)):
            columns = slopes[: 2 * limb.sum(), limb].reshape(2 * limb.sum(), -1)
            spread = np.maximum(noise[limb], _MIN_NOISE).repeat(2) / _MIN_NOISE
            hessian = columns @ columns.T + np.diag(variance / spread**2)
            # It is singular where friction holds a joint exactly on its log.
            move = -np.linalg.lstsq(hessian, columns @ own[limb].ravel())[0]
            shift[:, limb] = (move.reshape(-1, 2) * scales).T
        return shift.ravel()

    steps = np.vstack(objective.in_chunks("starts", vector.repeat(1 + len(shifts), 0), steps_of))
    pairs = zip(residual.segments, steps, strict=True)
    return [_shifted(segment, shift.reshape(2, -1)) for segment, shift in pairs]


def _shifted(segment: Segment, shift: Floats) -> Segment:
    return replace(
        segment, position=segment.position + shift[0], velocity=segment.velocity + shift[1]
    )
