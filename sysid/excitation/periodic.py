"""Searches for the periodic motion whose torques best determine the base parameters.

It maximises the log-determinant of their information, which no choice of units or of base
parameters changes. The limits are penalties in the search, and the result is then held to them.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.simulators.dynamics.base_parameters import base_parameters
from gapmeter.simulators.dynamics.torque_model import TorqueModel, linear_names
from gapmeter.sysid.excitation.envelope import Envelope
from gapmeter.sysid.excitation.fourier import FourierSeries

# Rows in a cycle of the top harmonic: for torques in the search, for its other limits, and for the
# final check. At 100, a series is at most 0.05% higher between two rows than at them.
_COARSE, _FINE, _DENSE = 10, 30, 100
# Each round's weight of the penalties and its iterations, and the usage from which they act.
_ROUNDS, _ONSET = ((10.0, 50), (200.0, 40)), 0.97
# MuJoCo finds the gaps between meshes only to a tolerance, so their slopes need a longer step.
_STEP, _GAP_STEP = 1e-6, 1e-3
_SHRINK, _MAX_SHRINKS = 0.99, 40
# Added to the information, as a share of its own diagonal, so that it can be inverted.
_RIDGE = 1e-9


class PeriodicDesign:
    """`names` are those of the base parameters that the moving joints' torques can show."""

    def __init__(self, series: FourierSeries, envelope: Envelope) -> None:
        self._series, self._envelope = series, envelope
        self._moving = np.flatnonzero(envelope.amplitude)
        self._coarse, self._fine = (series.grid(n * series.harmonics) for n in (_COARSE, _FINE))
        self._leading = _leading_columns(envelope)
        self.names = np.array(list(linear_names(envelope.mechanism)))[self._leading].tolist()
        # A drive's noise grows with its size.
        torque = envelope.limits.torque[self._moving]
        self._weights = 1 / torque if np.isfinite(torque).all() else np.ones(len(torque))

    def unoptimised(self, seed: int) -> Floats:
        """Random coefficients, as large as each joint's own bounds allow.

        They heed neither torque nor clearance. Shrunk for those, they would be too easy to beat.
        """
        random = np.random.default_rng(seed % 2**32)
        drawn = self._series.random(len(self._envelope.joints), random)
        return drawn / self._usage(drawn) * (self._envelope.amplitude > 0)

    def optimised(self, unoptimised: Floats, report: OnProgress) -> Floats:
        """Inside every limit."""
        from scipy.optimize import minimize

        start = self._inside(unoptimised)
        # In these units, a step means as much to each joint.
        unit = np.linalg.norm(unoptimised[:, self._moving], axis=0)
        calls, total = itertools.count(), 1.5 * sum(count for _, count in _ROUNDS)

        def placed(point: Floats) -> Floats:
            coefficients = np.zeros_like(start)
            coefficients[:, self._moving] = point.reshape(len(start), -1) * unit
            return coefficients

        def cost(point: Floats, weight: float) -> tuple[float, Floats]:
            report(Progress("design", min(next(calls) / total, 1)))
            value, slope = self._cost(placed(point), weight)
            return value, (slope[:, self._moving] * unit).ravel()

        point = (start[:, self._moving] / unit).ravel()
        for weight, count in _ROUNDS:
            settings = {"maxiter": count, "maxfun": 2 * count, "maxcor": 30}
            point = minimize(cost, point, (weight,), "L-BFGS-B", jac=True, options=settings).x
        found = self._inside(placed(point))
        return max(start, found, key=lambda own: np.linalg.slogdet(self.information(own))[1])

    def information(self, coefficients: Floats) -> Floats:
        """Of the base parameters, for each row."""
        envelope, states = self._envelope, self._fine @ coefficients
        model = TorqueModel(envelope.mechanism, envelope.motion(states))
        return self._information(list(self._regressors(model)), states.shape[1])

    def dense_states(self, coefficients: Floats) -> Floats:
        """One period, in so many rows that no point moves more than half the margin between two."""
        series, clearance = self._series, self._envelope.clearance
        rows = _DENSE * series.harmonics
        points = clearance.points(self._envelope.motion(series.grid(rows) @ coefficients).position)
        stride = np.linalg.norm(np.diff(points, axis=0), axis=-1).max()
        return series.grid(rows * max(math.ceil(2 * stride / clearance.margin), 1)) @ coefficients

    def _usage(self, coefficients: Floats) -> Floats:
        """By joint, of its bounds on position, speed and acceleration, with a little to spare."""
        states = self._series.grid(_DENSE * self._series.harmonics) @ coefficients
        used: Floats = (states / self._envelope.bounds(states)).max(axis=(0, 1)) / _SHRINK
        return used

    def _inside(self, coefficients: Floats) -> Floats:
        """Each joint shrinks to its own bounds, and then all shrink for torque and clearance."""
        envelope = self._envelope
        coefficients = coefficients / np.maximum(self._usage(coefficients), 1)
        states = self.dense_states(coefficients)
        for scale in _SHRINK ** np.arange(_MAX_SHRINKS).cumsum():
            own = scale * states
            if envelope.gap_usage(own[0]).max(initial=0) <= 1 >= envelope.torque_usage(own).max():
                inside: Floats = scale * coefficients
                return inside
        raise InputError(
            envelope.mechanism.source,
            "no motion was found that stays inside the limits",
            f"Choose another {option('center')}, or raise the limits",
        )

    def _cost(self, coefficients: Floats, weight: float) -> tuple[float, Floats]:
        """The log of the parameters' typical error plus the penalties, and its gradient."""
        value, slopes = self._of_torques(self._coarse @ coefficients, weight)
        gradient = (self._coarse.mT @ slopes).sum(axis=0)
        penalty, slopes = self._of_poses(self._fine @ coefficients)
        return value + weight * penalty, gradient + weight * (self._fine.mT @ slopes).sum(axis=0)

    def _of_torques(self, states: Floats, weight: float) -> tuple[float, Floats]:
        """A row's regressor depends on its own state alone, so one perturbation serves them all."""
        envelope, rows = self._envelope, states.shape[1]
        offsets = np.eye(3)[:, None, :, None] * np.eye(states.shape[2])[self._moving, None]
        offsets = np.vstack([0 * offsets[0, :1], *offsets]).swapaxes(0, 1)[:, :, None]
        perturbed = (states[:, None] + _STEP * offsets).reshape(3, -1, states.shape[2])
        model = TorqueModel(envelope.mechanism, envelope.motion(perturbed))
        regressors = list(self._regressors(model))
        information = self._information(regressors, rows)
        inverse, size = np.linalg.inv(information), len(information)
        costs = weight * _penalty(envelope.torque_usage(perturbed, model)).reshape(-1, rows)
        value = costs[0].mean() - np.linalg.slogdet(information)[1] / (2 * size)
        for places, slopes in regressors:
            pull = inverse[np.ix_(places, places)] @ slopes[:, :rows] / size
            costs -= np.einsum("pr,pnr->nr", pull, slopes.reshape(len(places), -1, rows))
        gradient = np.zeros_like(states)
        gradient[..., self._moving] = (costs[1:] - costs[0]).reshape(3, -1, rows).mT / _STEP / rows
        return float(value), gradient

    def _of_poses(self, states: Floats) -> tuple[float, Floats]:
        """The penalty for the joints' own bounds and for the gaps, and its gradient."""
        envelope, rows = self._envelope, states.shape[1]
        bounds = envelope.bounds(states)
        excess = np.maximum(states / bounds - _ONSET, 0)
        gradient, costs = 2 * excess / bounds, _penalty(envelope.gap_usage(states[0]))
        if len(near := np.flatnonzero(costs)):
            offsets = _GAP_STEP * np.eye(states.shape[2])[self._moving, None]
            perturbed = envelope.gap_usage(np.vstack(states[0, near] + offsets))
            slopes = (_penalty(perturbed).reshape(-1, len(near)) - costs[near]) / _GAP_STEP
            gradient[0, near[:, None], self._moving] += slopes.T
        return float((excess**2).sum() + costs.sum()) / rows, gradient / rows

    def _regressors(self, model: TorqueModel) -> Iterator[tuple[Ints, Floats]]:
        """For each moving joint: the base parameters that it feels, and their weighted slopes."""
        for joint, weight in zip(self._envelope.joints[self._moving], self._weights, strict=True):
            _, places, own = np.intersect1d(self._leading, model.columns[joint], True, True)
            yield places, weight * model.slopes[joint][own]

    def _information(self, regressors: list[tuple[Ints, Floats]], rows: int) -> Floats:
        total = np.zeros((len(self._leading),) * 2)
        for places, slopes in regressors:
            total[np.ix_(places, places)] += slopes[:, :rows] @ slopes[:, :rows].T / rows
        return total + np.diag(_RIDGE * total.diagonal() + 1e-300)


def condition_number(information: Floats) -> float:
    """Of the regressor, with its columns scaled alike."""
    scale = np.sqrt(information.diagonal())
    return float(np.sqrt(np.linalg.cond(information / np.outer(scale, scale))))


def _penalty(usage: Floats) -> Floats:
    penalty: Floats = (np.maximum(usage - _ONSET, 0) ** 2).sum(axis=1)
    return penalty


def _leading_columns(envelope: Envelope) -> Ints:
    """Which parameters show depends on where the still joints are held."""
    mechanism = envelope.mechanism
    center = envelope.motion(np.zeros((3, 1, len(envelope.joints)))).position[0]
    moving = np.isin(range(len(center)), envelope.joints[envelope.amplitude > 0])
    joints = [
        joint if moves else replace(joint, limits=(place, place))
        for joint, moves, place in zip(mechanism.joints, moving, center, strict=True)
    ]
    return base_parameters(replace(mechanism, joints=tuple(joints)), moving, moving).leading
