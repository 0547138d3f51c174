"""The base parameters of a fit on torques, and how well the runs' motion excited each."""

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.dynamics.base_parameters import base_parameters, random_regressor
from gapmeter.simulators.dynamics.regressor import INERTIAL_PARAMETERS
from gapmeter.simulators.dynamics.torque_model import linear_names, linear_parameters
from gapmeter.sysid.residuals.torques import TorqueResidual
from gapmeter.sysid.results import BaseParameter, BaseParameters

# Of the scaled normal equations. Under it, a direction counts as not excited at all.
_FLAT = 1e-12


def describe_base_parameters(
    residual: TorqueResidual, start: Floats, fitted: Floats
) -> BaseParameters | None:
    """None for a model with loops or mimic joints, whose joints cannot move at random."""
    kept, replayer = residual.torques, residual.torques.replayer
    mechanism, motion = replayer.mechanism, kept.motion
    if mechanism.has_equalities:
        return None
    moving, scored = motion.velocity.any(axis=0), replayer.scored_efforts
    leading, mix = base_parameters(mechanism, moving | scored, scored)
    errors = residual.errors(fitted[None])[0] / residual.weight
    blocks = np.concatenate([residual.blocks.of_rows(s.run, s.rows) for s in residual.segments])
    hessian, gradient = _normal_equations(residual, errors, blocks, leading)
    scale = np.sqrt(hessian.sum(axis=0).diagonal())
    is_felt = scale > 0
    scale[~is_felt] = 1
    hessian, gradient = hessian / np.outer(scale, scale), gradient / scale
    noise = float(np.sqrt(np.mean(errors[kept.weights > 0] ** 2)))
    half_widths = regression_half_widths(hessian, gradient, noise, np.diag(1 / scale))

    # What each uncertainty would cost in any other motion at these speeds.
    rates = (np.sqrt(np.mean(own**2, axis=0)) for own in (motion.velocity, motion.acceleration))
    elsewhere = random_regressor(mechanism, moving | scored, *rates)[..., leading]
    elsewhere *= kept.weights.max(axis=1)[:, None]
    reach = np.sqrt(np.mean(elsewhere**2, axis=0)).max(axis=0)
    units = linear_names(mechanism)
    names, values = list(units), replayer.layout.unpack(np.array([start, fitted]))
    before, after = linear_parameters(mechanism, values) @ mix.T
    items = [
        BaseParameter(
            name=names[column],
            combination={names[other]: float(row[other]) for other in np.flatnonzero(row)},
            unit=units[names[column]],
            start=float(before[place]),
            value=float(after[place]),
            half_width=float(half_widths[place]) if is_felt[place] else None,
            excited=bool(is_felt[place] and 0 < half_widths[place] * reach[place] < noise),
        )
        for place, (column, row) in enumerate(zip(leading, mix, strict=True))
    ]
    least, *_, most = np.linalg.eigvalsh(hessian.sum(axis=0))
    return BaseParameters(
        count=len(items),
        inertial=int((leading < len(INERTIAL_PARAMETERS) * len(scored)).sum()),
        excited=sum(item.excited for item in items),
        condition=float(np.sqrt(most / least)) if least > _FLAT else None,
        parameters=tuple(items),
    )


def _normal_equations(
    residual: TorqueResidual, errors: Floats, blocks: Ints, leading: Ints
) -> tuple[Floats, Floats]:
    """For each block of the runs that has any weight."""
    kept, labels = residual.torques, np.unique(blocks[residual.torques.weights.any(axis=0)])
    hessian, gradient = (
        np.zeros((len(labels), *2 * leading.shape)),
        np.zeros((len(labels), len(leading))),
    )
    for joint, (columns, slopes) in enumerate(
        zip(kept.model.columns, kept.model.slopes, strict=True)
    ):
        _, places, own = np.intersect1d(leading, columns, return_indices=True)
        weighted = slopes[own] * kept.weights[joint]
        for number, rows in enumerate(blocks == label for label in labels):
            part = weighted[:, rows]
            hessian[number][np.ix_(places, places)] += part @ part.T
            gradient[number, places] += part @ errors[joint, rows]
    return hessian, gradient


def regression_half_widths(hessian: Floats, gradient: Floats, noise: float, sums: Floats) -> Floats:
    """Of rows of weighted `sums`: by a jackknife over blocks, or of white noise if that is more."""
    from scipy.special import stdtrit

    count, total = len(hessian), hessian.sum(axis=0) + _FLAT * np.eye(len(gradient.T))
    without = np.linalg.solve(total - hessian, (gradient.sum(axis=0) - gradient)[..., None])[..., 0]
    variance = np.maximum(
        (count - 1) * (without @ sums.T).var(axis=0),
        noise**2 * np.vecdot(sums, np.linalg.solve(total, sums.T).T),
    )
    widths: Floats = stdtrit(max(count - 1, 1), 0.975) * np.sqrt(variance)
    return widths
