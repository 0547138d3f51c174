"""One regression on runs under different loads: for the arm, its payload and its torque constants.

The arm's parameters are all free and drawn to no model, so that none of the model's errors can pass
for the payload. A joint's effort is its gain, in logged units for one N·m, times its torque.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.playback.torque.prediction import torque_model
from gapmeter.simulators.dynamics.regressor import INERTIAL_PARAMETERS
from gapmeter.simulators.dynamics.torque_model import drive_axes
from gapmeter.sysid.base_parameters import regression_half_widths
from gapmeter.sysid.residuals.residual import Blocks
from gapmeter.sysid.residuals.torque_errors import TorqueErrors
from gapmeter.sysid.residuals.torques import TorqueResidual

_BODY = len(INERTIAL_PARAMETERS)
# The powers of a length in the units of a body's parameters.
_LENGTHS = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
# What the runs leave open stays within about this many times the size of the robot's own figures.
_LOOSE = 10.0
_MAX_STEPS, _SETTLED = 200, 1e-7


@dataclass(frozen=True, eq=False)
class Solution:
    """`values` has the payload's ten parameters for a unit of load, and then each joint's gain.

    `hessian` and `gradient` are the normal equations by block. Their unknowns are scaled, and `mix`
    takes those to the values.
    """

    values: Floats
    mix: Floats
    hessian: Floats
    gradient: Floats
    noise: float

    @property
    def payload(self) -> Floats:
        return self.values[:_BODY]

    @property
    def gains(self) -> Floats:
        return self.values[_BODY:]

    def gain_widths(self) -> Floats:
        return regression_half_widths(self.hessian, self.gradient, self.noise, self.mix[_BODY:])

    def payload_widths(self, slopes: Floats) -> Floats:
        """The 95% half widths of figures that have those slopes in the payload's parameters."""
        sums = slopes @ self.mix[:_BODY]
        return regression_half_widths(self.hessian, self.gradient, self.noise, sums)

    def payload_covariance(self) -> Floats:
        """Under white noise."""
        own = self.mix[:_BODY]
        return np.asarray(self.noise**2 * own @ np.linalg.solve(self.hessian.sum(axis=0), own.T))


class LoadRegression:
    """Of what the torques differ by from those under `vector`.

    Args:
        joint: The one whose body bears the payload.
        loads: By run, how many times the payload it carries.
    """

    def __init__(self, torques: TorqueErrors, vector: Floats, joint: int, loads: Floats) -> None:
        replayer = torques.replayer
        mechanism, joints = replayer.mechanism, len(torques.weights)
        self._gains = 1 / vector[replayer.layout.of_kind["effort_scale"]]
        self._rows, self._rigid = int((torques.weights > 0).sum()), _BODY * (1 + joints)
        self._axes = len(drive_axes(mechanism))
        # (blocks, joints, columns, columns).
        self._products = np.array(
            [_products(torques, vector, joint, loads, own) for own in _blocks(torques, loads)]
        )
        self._total = self._products.sum(axis=0)
        mass = sum(link.inertial.mass for link in mechanism.links)
        self._sizes = np.tile(_LOOSE * mass * mechanism.reach**_LENGTHS, 1 + joints)

    def solve(
        self, mass: float | None, fits_arm: bool = True, fits_gains: bool = False
    ) -> Solution:
        """With no `mass`, that is found too. An arm that is not fitted still has its friction."""
        rigid, joints = self._rigid, len(self._gains)
        powers = self._total.diagonal(axis1=1, axis2=2)
        of_drives, efforts = powers[:, rigid:-2], powers[:, -1]
        # The unknowns: the payload and the arm, the gains, and each joint's own drive terms.
        start = np.r_[mass or 0, np.zeros(rigid - 1), self._gains, np.zeros(of_drives.size)]
        is_felt = of_drives > 0
        is_felt[:, : self._axes] &= fits_arm
        is_free = np.r_[
            mass is None,
            [True] * (_BODY - 1),
            [fits_arm] * (rigid - _BODY),
            fits_gains & (efforts > 0),
            is_felt.ravel(),
        ]
        # The least gain that any joint could have gives none of them too much say at first.
        least = np.sqrt(efforts / powers[:, -2].max())
        drive_sizes = _LOOSE * np.sqrt(efforts[:, None] / np.where(is_felt, of_drives, 1)).ravel()
        sizes = np.r_[self._sizes, 100 * _LOOSE * least, drive_sizes][is_free]
        point = start.copy()
        if fits_gains:
            point[rigid : rigid + joints] = np.where(efforts > 0, least, self._gains)
        point = self._settled(point, start, np.flatnonzero(is_free), sizes)

        hessian, gradient, squares = self._equations(self._products, point, np.flatnonzero(is_free))
        variance = max(squares.sum(), 1e-14 * efforts.sum()) / self._rows
        hessian += np.diag(variance / sizes**2) / len(hessian)
        gradient += variance * (point - start)[is_free] / sizes**2 / len(hessian)
        scale = np.sqrt(hessian.sum(axis=0).diagonal())
        shown = np.r_[:_BODY, rigid : rigid + joints]
        mix = np.eye(len(point))[np.ix_(shown, is_free)] / scale
        hessian, gradient = hessian / np.outer(scale, scale), gradient / scale
        return Solution(point[shown], mix, hessian, gradient, float(np.sqrt(variance)))

    def _settled(self, point: Floats, start: Floats, free: Ints, sizes: Floats) -> Floats:
        """Levenberg-Marquardt on the summed products. With no gain free, it is all but one step."""
        total, damping = self._total[None], 1e-6
        hessian, gradient, (squares,) = self._equations(total, point, free)
        for _ in range(_MAX_STEPS):
            pull = max(squares, 1e-14 * total[..., -1, -1].sum()) / self._rows / sizes**2
            matrix, away = hessian[0] + np.diag(pull), (point - start)[free]
            scale, trial = np.sqrt(matrix.diagonal()), point.copy()
            damped = matrix / np.outer(scale, scale) + damping * np.eye(len(free))
            trial[free] -= np.linalg.solve(damped, (gradient[0] + pull * away) / scale) / scale
            equations = self._equations(total, trial, free)
            gain = squares - equations[2][0] + pull @ (away**2 - (trial - start)[free] ** 2)
            if gain > 0:
                point, (hessian, gradient, (squares,)) = trial, equations
            if abs(gain) < _SETTLED * abs(squares):
                break
            damping = max(damping / 10, 1e-13) if gain > 0 else damping * 10
        return point

    def _equations(
        self, products: Floats, point: Floats, free: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """The Hessian, the gradient and the squared error of each block."""
        rigid, joints = self._rigid, len(self._gains)
        hessian = np.zeros((len(products), len(free), len(free)))
        gradient, squares = np.zeros(hessian.shape[:2]), np.zeros(len(products))
        for joint, places in enumerate(np.arange(rigid + joints, len(point)).reshape(joints, -1)):
            gain, own = point[rigid + joint], products[:, joint]
            # The error is the columns times `factors`, whose slopes in the unknowns are `slopes`.
            torque = np.r_[point[:rigid], np.zeros(len(places)), 1, 0]
            factors = np.r_[gain * point[:rigid], point[places], gain, -1]
            slopes = np.zeros((len(factors), len(point)))
            slopes[range(rigid), range(rigid)], slopes[:, rigid + joint] = gain, torque
            slopes[range(rigid, rigid + len(places)), places] = 1
            slopes = slopes[:, free]
            hessian += slopes.T @ own @ slopes
            gradient += own @ factors @ slopes
            squares += own @ factors @ factors
        return hessian, gradient, squares


def _blocks(torques: TorqueErrors, loads: Floats) -> Iterator[Ints]:
    """The places of each block's rows. Each load has blocks of its own, however short its runs."""
    times = [run.track.time for run in torques.replayer.runs]
    segments = TorqueResidual.of_whole_runs(torques, "", 1).segments
    for load in np.unique(loads):
        own = [segment for segment in segments if loads[segment.run] == load]
        blocks = Blocks(times, own)
        places = np.concatenate([torques.places(segment) for segment in own])
        labels = np.concatenate([blocks.of_rows(segment.run, segment.rows) for segment in own])
        for label in np.unique(labels[torques.weights[:, places].any(axis=0)]):
            yield places[labels == label]


def _products(
    torques: TorqueErrors, vector: Floats, joint: int, loads: Floats, places: Ints
) -> Floats:
    """Of each drive's weighted columns with each other.

    They are those of the payload, the arm's regressor, the friction that the load adds, the torque
    under `vector`, and the logged effort.
    """
    replayer, products = torques.replayer, []
    mechanism, joints = replayer.mechanism, len(torques.weights)
    for run in np.unique(torques.runs[places]):
        rows = places[torques.runs[places] == run]
        values = replayer.layout.unpack(replayer.runs[run].track.under_conditions(vector)[None])
        motion = torques.motion.at(rows)
        model = torque_model(mechanism, motion, values["encoder_offset"])
        arm = motion.transfer.mT @ model.regressor() if motion.transfer.size else model.regressor()
        payload = loads[run] * arm[..., _BODY * joint : _BODY * (joint + 1)]
        friction = loads[run] * arm[..., _BODY * joints + len(drive_axes(mechanism)) : -joints]
        known = model.torques(values)[0].T, torques.logged(rows, values["effort_delay"][0])
        columns = mechanism.drive_inverse.T @ np.dstack([payload, arm, friction, *known])
        weighted = columns.swapaxes(0, 1) * torques.weights[:, rows, None]
        products.append(weighted.mT @ weighted)
    return np.asarray(np.sum(products, axis=0))
