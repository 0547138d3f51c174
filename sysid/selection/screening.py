"""Predicts what any set of terms would gain, from one Jacobian that covers them all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import NO_STEP, FiniteDifferences, NormalEquations, Probe
from gapmeter.sysid.priors import Quadratic
from gapmeter.sysid.selection.terms import Model, Term, halvings, without
from gapmeter.sysid.space import Dimension, Space

_FOLDS = 8
# Where leaving a fold out multiplies its squares by more than this, they are no longer linear.
_MAX_GROWTH = 1.5
# A term that is off is probed this share of its range away, well clear of rounding.
_PROBE = 0.01
# How many times the effect of its trial value a switch may have.
_MAX_SWITCH = 3.0
# As in Levenberg-Marquardt. It keeps the noise of nearly equal columns from promising a gain.
_DAMPING = 1e-5


@dataclass(frozen=True, eq=False)
class ModelFit:
    """A set of terms at their best values. `loss` is cross-validated, and has no prior in it."""

    model: Model
    objective: Objective
    point: Floats
    timestep: float
    loss: float

    @property
    def vector(self) -> Floats:
        return self.objective.space.vector(self.point)


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """Least squares for a step within bounds. The products are by fold, as in `NormalEquations`."""

    hessian: Floats
    gradient: Floats
    squares: Floats
    prior: Quadratic
    low: Floats
    high: Floats

    def solve(self) -> tuple[Floats, float]:
        """The step, and the squares that it leaves. A value that passes a bound is held on it."""
        hessian, gradient = self.hessian.sum(axis=0), self.gradient.sum(axis=0)
        step, left = np.zeros(len(gradient)), float(self.squares.sum())
        is_free = np.ones(len(step), bool)
        for _ in range(6):  # The prior weighs less as the error falls, so this repeats.
            total, pull = self.with_prior(hessian, gradient, left)
            pull = pull + total @ (step * ~is_free)
            step[is_free] = -np.linalg.solve(total[is_free][:, is_free], pull[is_free])
            is_out = (step < self.low) | (step > self.high)
            step, is_free, before = step.clip(self.low, self.high), is_free & ~is_out, left
            left = max(float(self._left(step).sum()), 1e-8 * float(self.squares.sum()))
            if not is_out.any() and left > 0.5 * before:
                break
        return step, left

    def validated(self) -> float:
        """The squares of each fold under the step that the other folds would take."""
        step, left = self.solve()
        is_free, others = (self.low < step) & (step < self.high), len(self.squares) > 1
        total, pull = self.with_prior(
            self.hessian.sum(axis=0) - others * self.hessian,
            self.gradient.sum(axis=0) - others * self.gradient,
            left,
        )
        pull = (pull + total @ step)[:, is_free, None]
        steps = np.tile(step, (len(total), 1))
        steps[:, is_free] -= np.linalg.solve(total[:, is_free][:, :, is_free], pull)[..., 0]
        unseen = self._left(steps.clip(self.low, self.high))
        return max(float(np.minimum(unseen, _MAX_GROWTH * self._left(step)).sum()), left)

    def half_widths(self, samples: float) -> Floats:
        """Of the step's 95% intervals, for that many independent errors."""
        left = self.solve()[1]
        total = self.with_prior(self.hessian.sum(axis=0), self.gradient.sum(axis=0), left)[0]
        widths: Floats = 2 * np.sqrt(np.abs(np.linalg.inv(total).diagonal()) * left / samples)
        return widths

    def with_prior(self, hessian: Floats, gradient: Floats, left: float) -> tuple[Floats, Floats]:
        diagonal = self.hessian.diagonal(axis1=1, axis2=2).sum(axis=0)
        damping = np.diag(_DAMPING * diagonal + 1e-12 * diagonal.max(initial=0) + 1e-200)
        return hessian + damping + left * self.prior.hessian, gradient + left * self.prior.gradient

    def _left(self, steps: Floats) -> Floats:
        changes = np.vecdot(steps, 2 * self.gradient + np.matvec(self.hessian, steps))
        squares: Floats = self.squares + changes
        return squares


def optimism(objective: Objective, point: Floats, equations: NormalEquations) -> float:
    """The factor by which the loss on unseen blocks exceeds that on the blocks fitted."""
    space = objective.space
    room = (space.low - point) / space.width, (space.high - point) / space.width
    prior = objective.prior.near(point, list(range(len(space))))
    hessian, gradient, squares = _by_fold(equations)
    # The equations may be from one step before the point, so take that step's gain out of them.
    problem = LinearProblem(hessian, gradient, squares, prior, *room)
    return math.sqrt(problem.validated() / problem.solve()[1])


def dimensions_of(terms: Iterable[Term]) -> list[Dimension]:
    """Where terms share a parameter, the wider prior holds."""
    every = sorted((item for term in terms for item in term.dimensions), key=lambda d: d.spread)
    return sorted({item.indices: item for item in every}.values(), key=lambda item: item.indices)


class Screening:
    """The errors near one fit, as a linear function of all the terms that it has or could have.

    A column is the slope of one dimension, or the whole effect of switching a term on or off.
    `base` holds the values of all that is off.
    """

    def __init__(self, fit: ModelFit, terms: Sequence[Term], base: Floats) -> None:
        self._fit, self._base, space = fit, base, fit.objective.space
        self._values = dict(
            zip((item.indices for item in space.dimensions), fit.point, strict=True)
        )
        absent = dimensions_of(term for term in terms if not term.is_switch)
        probes: dict[object, Probe] = {
            item.indices: _slope_probe(item) for item in absent if item.indices not in self._values
        }
        for term in (term for term in terms if term.is_switch):
            is_on = term in fit.model
            trial = {i: x.start * own for x in term.dimensions for i, own in x.factors.items()}
            probes[term] = Probe({i: base[i] if is_on else own for i, own in trial.items()}, 1.0)
        if any(term.halves_step for term in terms):
            probes["step"] = NO_STEP
        self._columns = {key: number for number, key in enumerate([*self._values, *probes])}
        # As shares of the fit's own, by model and by whether they are cross-validated.
        self._squares: dict[tuple[Model, bool], float] = {}
        self.differences = FiniteDifferences(fit.objective, range(len(space)), [*probes.values()])

    def measure(self) -> None:
        self._products = _by_fold(self.differences.normal_equations(self._fit.point))
        own = self._problem(self._fit.model)[0]
        self._fitted, self._validated = own.solve()[1], own.validated()

    def rough_loss(self, model: Model) -> float:
        """A quick `loss`, which favours terms with many parameters."""
        if (model, False) not in self._squares:
            self._squares[model, False] = self._problem(model)[0].solve()[1] / self._fitted
        return self._fit.loss * math.sqrt(self._squares[model, False])

    def loss(self, model: Model) -> float:
        if (model, True) not in self._squares:
            self._squares[model, True] = self._problem(model)[0].validated() / self._validated
        return self._fit.loss * math.sqrt(self._squares[model, True])

    def start(self, model: Model) -> list[Floats]:
        """Points in `dimensions_of(model)` to refit from: where it stands, and along the step."""
        problem, space = self._problem(model)
        step, switches = problem.solve()[0], self._switches(model)
        moved = self._point(space) + step[: len(space)] * space.width
        goals = dict(zip((item.indices for item in space.dimensions), moved, strict=True))
        for term, share in zip(switches, step[len(space) :], strict=True):
            # What is zero while it is off scales with its effect. A limit does not.
            scaling = (item for item in term.dimensions if self._base[item.indices[0]] == 0)
            goals |= {item.indices: item.start * share for item in scaling}
        point, goal = (
            np.array([values.get(item.indices, item.start) for item in dimensions_of(model)])
            for values in (self._values, goals)
        )
        return [point + share * (goal - point) for share in (0, 0.3, 1)]

    def intervals(self, term: Term, samples: float) -> dict[Dimension, tuple[float, float]]:
        """For a term that is off: the values that the runs would allow, if it were on."""
        problem, space = self._problem(self._fit.model | {term})
        size = len(space)
        middle = self._point(space) + problem.solve()[0][:size] * space.width
        half = problem.half_widths(samples)[:size] * space.width
        ends = space.clip(np.array([middle - half, middle + half])).T.tolist()
        by_indices = dict(zip((item.indices for item in space.dimensions), ends, strict=True))
        return {x: tuple(by_indices[x.indices]) for x in term.dimensions if x.indices in by_indices}

    def shifts(self, term: Term, spare: Iterable[Term]) -> dict[Dimension, float]:
        """For a term that is on: how far the others, with the `spare`, would move to replace it."""
        steps, whole = [], self._fit.model.union(spare)
        for model in (whole, without(whole, term)):
            problem, space = self._problem(model)
            moves = problem.solve()[0] * space.width
            steps.append(dict(zip((x.indices for x in space.dimensions), moves, strict=True)))
        return {x: float(steps[1][x.indices] - steps[0][x.indices]) for x in space.dimensions}

    def step_errors(self) -> dict[Dimension, float]:
        """How far each fitted value may have moved to make up for the integrator's error.

        The runs show what share of that error there is to make up for: all of it on a real robot,
        and none in a log from a simulator with the same step.
        """
        if "step" not in self._columns:
            return {}
        problem, space = self._problem(self._fit.model)
        hessian, gradient, squares = (part.sum(axis=0) for part in self._products)
        step, own = self._columns["step"], [self._columns[x.indices] for x in space.dimensions]
        total, pull = problem.with_prior(problem.hessian.sum(axis=0), gradient[own], squares)
        shifts = -np.linalg.solve(total, hessian[own, step])
        unexplained = max(hessian[step, step] + hessian[step, own] @ shifts, 1e-200)
        share = abs(gradient[step] + pull @ shifts) / unexplained
        share += 2 * math.sqrt(
            squares / unexplained / self._fit.objective.residual.independent_samples
        )
        errors = min(share, 1) * np.abs(shifts) * space.width
        return dict(zip(space.dimensions, errors.tolist(), strict=True))

    def _forced(self, model: Model) -> Floats:
        """The move along each column that takes the terms which the model lacks out of the fit."""
        columns, kept = self._columns, {item.indices for term in model for item in term.dimensions}
        forced = np.zeros(len(columns))
        for term in self._fit.model - model:
            if term.is_switch:
                forced[columns[term]] = 1
                continue
            for item in (item for item in term.dimensions if item.indices not in kept):
                change = item.value_in(self._base) - self._values[item.indices]
                forced[columns[item.indices]] = change / (item.high - item.low)
        if more_halvings := halvings(model) - halvings(self._fit.model):
            forced[columns["step"]] = 1 - 0.5**more_halvings
        return forced

    def _switches(self, model: Model) -> list[Term]:
        added = (term for term in model - self._fit.model if term.is_switch)
        return sorted(added, key=self._columns.__getitem__)

    def _point(self, space: Space) -> Floats:
        return np.array([self._values.get(item.indices, item.center) for item in space.dimensions])

    def _problem(self, model: Model) -> tuple[LinearProblem, Space]:
        """Its unknowns are the dimensions of the space, and then the switches that come on."""
        fit, columns, switches = self._fit, self._columns, self._switches(model)
        free = [
            item if item.indices in self._values else replace(item, pool=None)
            for item in dimensions_of(model.difference(switches))
        ]
        space = Space(free, self._base)
        forced = self._forced(model)
        hessian, gradient, squares = self._products
        pushed = gradient + hessian @ forced
        own = [*(columns[item.indices] for item in free), *map(columns.__getitem__, switches)]
        point, more = self._point(space), len(switches)
        prior = replace(fit.objective, space=space, pooled_at=point).prior
        near = prior.near(point, list(range(len(space))))
        return LinearProblem(
            hessian.take(own, axis=1).take(own, axis=2),
            pushed[:, own],
            squares + (gradient + pushed) @ forced,
            Quadratic(*(np.pad(part, (0, more)) for part in near)) if more else near,
            np.append((space.low - point) / space.width, [0.0] * more),
            np.append((space.high - point) / space.width, [_MAX_SWITCH] * more),
        ), space


def _slope_probe(item: Dimension) -> Probe:
    share = _PROBE if item.center + _PROBE * (item.high - item.low) <= item.high else -_PROBE
    return Probe(dict.fromkeys(item.indices, item.center + share * (item.high - item.low)), share)


def _by_fold(equations: NormalEquations) -> tuple[Floats, Floats, Floats]:
    """Neighbouring blocks go to different folds, so that each fold leaves most of every run."""
    used = equations.squares > 0
    parts = {name: getattr(equations, name)[used] for name in ("hessian", "gradient", "squares")}
    own = replace(equations, **parts) if used.any() else equations
    own, count = own.tamed(), max(min(_FOLDS, int(used.sum())), 1)
    hessian, gradient, squares = (
        np.array([part[first::count].sum(axis=0) for first in range(count)])
        for part in (own.hessian, own.gradient, own.squares)
    )
    return hessian, gradient, squares + 1e-200
