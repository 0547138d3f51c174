"""How far two fits' values may differ on a robot that did not change.

Each interval allows for the values that trade against its own, and Bonferroni's bound holds
however they are correlated. So no covariance is needed.
"""

import math
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from gapmeter.features.diff.obstacles import own_terms
from gapmeter.features.diff.result import FALSE_ALARMS, Reading, ValueDiff
from gapmeter.features.diff.stored_fit import StoredFit
from gapmeter.sysid.intervals import Interval

_POWER = 0.9


class _Error(NamedTuple):
    """A standard error, with the degrees of freedom of its Student's t."""

    size: float
    freedom: float

    def at(self, quantile: float) -> float:
        from scipy.special import stdtrit

        return self.size * float(stdtrit(self.freedom, quantile))


def compare_values(old: StoredFit, new: StoredFit) -> dict[str, ValueDiff]:
    rows = _rows(old, new)
    # The fit that lacks a term has made up for it, by as much as the other would have to.
    pulls: Counter[str] = Counter()
    for term in (*own_terms(old, new).values(), *own_terms(new, old).values()):
        pulls.update({name: abs(shift) for name, shift in (term.shifts or {}).items()})
    pairs = {label: (old.values.get(n[0]), new.values.get(n[0])) for label, n in rows.items()}
    freedoms = [x.basis.degrees_of_freedom if x.basis else math.inf for x in (old, new)]
    errors = {label: _errors(*pair, freedoms) for label, pair in pairs.items()}
    tests = sum(map(bool, errors.values()))
    compared = {}
    for label, (first, second) in pairs.items():
        margin = unseen = None
        moved, pull = False, max(pulls[name] for name in rows[label])
        if first and second and errors[label]:
            flagged = 1 - FALSE_ALARMS / tests / 2
            margin = errors[label][0].at(flagged) + pull
            moved = abs(second.value - first.value) > margin
            unseen = max(own.at(flagged) + own.at(_POWER) for own in errors[label]) + pull
        unit = next((own.unit for own in (first, second) if own and own.unit), "")
        compared[label] = ValueDiff(_reading(first), _reading(second), unit, margin, unseen, moved)
    return compared


def _rows(old: StoredFit, new: StoredFit) -> dict[str, list[str]]:
    """The names that each row stands for. A term that both fits left out gets none."""
    rows: dict[str, list[str]] = {}
    for name in old.values | new.values:
        own = [fit.values[name] for fit in (old, new) if name in fit.values]
        if all(item.left_out for item in own) or _is_given_alike(name, old, new):
            continue
        ties = {item.tied_as for item in own}
        rows.setdefault((len(ties) == 1 and ties.pop()) or name, []).append(name)
    return rows


def _is_given_alike(name: str, old: StoredFit, new: StoredFit) -> bool:
    first, second = old.values.get(name), new.values.get(name)
    return bool(old.basis and new.basis and first and first == second == Interval(first.value))


def _errors(old: Interval | None, new: Interval | None, freedoms: list[float]) -> list[_Error]:
    """Of a move the way that the value went, and of one the other way, as far as they are known."""
    if old is None or new is None:
        return []
    rise = old.high - old.value, new.value - new.low
    fall = old.value - old.low, new.high - new.value
    ways = [rise, fall] if new.value >= old.value else [fall, rise]
    known = takewhile(lambda sides: math.isfinite(sum(sides)), ways)
    return [_welch(sides, freedoms) for sides in known]


def _welch(half_widths: tuple[float, float], freedoms: list[float]) -> _Error:
    pairs = zip(half_widths, freedoms, strict=True)
    parts = [((half / _Error(1, freedom).at(0.975)) ** 2, freedom) for half, freedom in pairs]
    variance = sum(own for own, _ in parts)
    inverse = sum((own / variance) ** 2 / freedom for own, freedom in parts) if variance else 0
    return _Error(math.sqrt(variance), 1 / inverse if inverse else math.inf)


def _reading(own: Interval | None) -> Reading | None:
    if own is None:
        return None
    return Reading(own.value, *(x if math.isfinite(x) else None for x in (own.low, own.high)))
