"""`diff`: whether a robot changed between two fits."""

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.features.diff.margins import compare_values
from gapmeter.features.diff.obstacles import find_obstacles, own_terms
from gapmeter.features.diff.result import CHANGED, UNCHANGED, UNCLEAR, FitDiff, Side, ValueDiff
from gapmeter.features.diff.stored_fit import StoredFit, load_fit
from gapmeter.sysid.results import Fit


def diff(old: PathLike | Fit, new: PathLike | Fit) -> FitDiff:
    """Find the values that moved between two fits of one robot, by more than chance explains.

    Each fit is a `Fit`, the folder that `fit` wrote, or the params.toml in that folder.
    """
    first, second = load_fit(old, "old"), load_fit(new, "new")
    if first.basis and second.basis and first.values.keys().isdisjoint(second.values):
        problem = f"has no parameter in common with {first.name}"
        raise InputError(second.name, problem, "Give two fits of one robot")
    values = compare_values(first, second)
    moved = sorted((n for n in values if values[n].moved), key=lambda n: -_clarity(values[n]))
    obstacles = tuple(find_obstacles(first, second))
    if not obstacles and all(own.margin is None for own in values.values()):
        obstacles = ("No value has an interval in both fits. Record longer or wider motions.",)
    unjudged = (*_unjudged(first, second), *_unjudged(second, first))
    # Two explanations of one robot, such as gain scales and motor strength, rule each other out.
    if all(rivals := (_further_terms(first, second), _further_terms(second, first))):
        unjudged = tuple(dict.fromkeys((*unjudged, *rivals[0], *rivals[1])))
    verdict = UNCLEAR if obstacles or unjudged else CHANGED if moved else UNCHANGED
    sides = _side(first, second), _side(second, first)
    return FitDiff(verdict, tuple(moved), obstacles, unjudged, *sides, values)


def _clarity(own: ValueDiff) -> float:
    return abs(own.new.value - own.old.value) / (own.margin or 1e-300) if own.old and own.new else 0


def _unjudged(fit: StoredFit, other: StoredFit) -> list[str]:
    """Such as backlash or a limit, which has no slope while it is off.

    No slope shows how the fit that lacks it has made up for it, either.
    """
    return [
        label
        for label, term in own_terms(fit, other).items()
        if term.parameters and term.shifts is not None
        if not any(n in other.values and other.values[n].is_known for n in term.parameters)
    ]


def _further_terms(fit: StoredFit, other: StoredFit) -> list[str]:
    """Those that the other fit tried, and left out."""
    return [
        label
        for label, term in own_terms(fit, other).items()
        if any(name in other.values and other.values[name].left_out for name in term.parameters)
    ]


def _side(fit: StoredFit, other: StoredFit) -> Side:
    basis, terms = fit.basis, tuple(own_terms(fit, other))
    if basis is None:
        return Side(fit.name, None, fit.params.timestep, None, False, terms)
    return Side(
        fit.name,
        basis.simulator,
        fit.params.timestep,
        basis.runs,
        basis.synthetic,
        terms,
        basis.lacks_physics,
    )
