"""The possible body that a regression's payload stands for, with intervals in a named frame."""

from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import cross_matrix
from gapmeter.simulators.model.inertial import Inertial, in_frame
from gapmeter.simulators.model.mechanism import Frame, Link
from gapmeter.sysid.payload.constants import Figure
from gapmeter.sysid.payload.regression import Solution

# The order of an inertia's entries among a body's ten parameters, and as a URDF has them.
_REGRESSED = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]
_SHOWN = {"xx": (0, 0), "yy": (1, 1), "zz": (2, 2), "xy": (0, 1), "xz": (0, 2), "yz": (1, 2)}
_UPPER = np.triu_indices(3)
_IS_DIAGONAL = np.equal(*_UPPER)
# As shares of the robot's reach: how far a payload's centre usually is from the frame's origin, and
# its mass from that centre. These settle only what the runs leave open.
_USUAL_PLACE, _USUAL_SIZE = 0.25, 0.04


class Body(NamedTuple):
    """`inertial` is in the named frame, as the figures are."""

    inertial: Inertial
    mass: Figure
    center: dict[str, Figure]
    inertia: dict[str, Figure]


def possible_body(solution: Solution, link: Link, frame: Frame, reach: float) -> Body:
    """`link` has the frame of the regression's parameters. Their mass must be above zero."""
    origin = link.rotation.T @ (frame.position - link.position)
    axes = link.rotation.T @ frame.rotation

    def figures(parameters: Floats) -> Floats:
        return _figures(in_frame(_inertial(parameters), origin, axes))

    best = _nearest_possible(solution, origin, reach)
    steps = np.diag(1e-6 * best[0] * np.ones(len(best)))
    slopes = np.transpose([figures(best + step) - figures(best - step) for step in steps])
    slopes /= 2 * steps.diagonal()
    values, widths = figures(best), solution.payload_widths(slopes)
    # The intervals are the regression's, which knows nothing of what is possible or usual.
    middles = values + slopes @ (solution.payload - best)
    lows, highs = np.minimum(middles - widths, values), np.maximum(middles + widths, values)
    lows[4:7] = lows[4:7].clip(0)
    # An entry of the inertia is known once its uncertainty is less than the largest moment.
    limits = np.r_[values[0], [_USUAL_SIZE * reach] * 3, [values[4:7].max()] * 6]
    mass, *rest = (
        Figure(value, low, high) if is_known else Figure(value, None, None)
        for value, low, high, is_known in np.transpose(
            [values, lows, highs, widths < limits]
        ).tolist()
    )
    return Body(
        in_frame(_inertial(best), origin, axes),
        mass,
        dict(zip("xyz", rest[:3], strict=True)),
        dict(zip(_SHOWN, rest[3:], strict=True)),
    )


def _nearest_possible(solution: Solution, origin: Floats, reach: float) -> Floats:
    """In the regression's own measure. Every point in log-Cholesky coordinates is a body."""
    from scipy.optimize import least_squares

    found, covariance = solution.payload, solution.payload_covariance()
    free = np.flatnonzero(covariance.diagonal())  # A mass that is given has no uncertainty.
    scale = np.sqrt(covariance.diagonal()[free])
    powers, directions = np.linalg.eigh(covariance[np.ix_(free, free)] / np.outer(scale, scale))
    whitening = directions.T / np.sqrt(powers.clip(1e-12))[:, None] / scale

    def parameters(point: Floats) -> Floats:
        mass, size = found[0] * np.exp(point[0] * (0 in free)), np.zeros((3, 3))
        size[_UPPER] = _USUAL_SIZE * reach * np.where(_IS_DIAGONAL, np.exp(point[4:]), point[4:])
        center, spread = origin + _USUAL_PLACE * reach * point[1:4], size @ size.T
        spread = mass * (spread + np.outer(center, center))
        inertia = np.trace(spread) * np.eye(3) - spread
        return np.hstack([mass, mass * center, inertia[_REGRESSED]])

    def errors(point: Floats) -> Floats:
        return np.hstack([whitening @ (parameters(point) - found)[free], point])

    place = (found[1:4] / found[0] - origin) / (_USUAL_PLACE * reach)
    start = np.r_[0, place.clip(-4, 4), np.zeros(6)]
    return parameters(least_squares(errors, start, method="lm").x)


def _inertial(parameters: Floats) -> Inertial:
    mass, center, inertia = parameters[0], parameters[1:4] / parameters[0], np.zeros((3, 3))
    inertia[_REGRESSED] = inertia.T[_REGRESSED] = parameters[4:]
    return Inertial(
        float(mass), center, inertia + mass * cross_matrix(center) @ cross_matrix(center)
    )


def _figures(body: Inertial) -> Floats:
    return np.asarray(np.r_[body.mass, body.center, [body.inertia[at] for at in _SHOWN.values()]])
