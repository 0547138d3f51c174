"""A fit as `diff` reads it, from a `Fit` or from its files."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.features.inputs import as_parameters
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.intervals import (
    INTERVALS_FILE,
    Basis,
    Interval,
    Intervals,
    KeptTerm,
    read_intervals,
)
from gapmeter.sysid.results import Fit


@dataclass(frozen=True)
class StoredFit:
    """`values` also has those that it was given. `basis` is None if it has no intervals."""

    name: str
    params: Parameters
    values: dict[str, Interval]
    terms: dict[str, KeptTerm]
    basis: Basis | None


def load_fit(fit: PathLike | Fit, label: str) -> StoredFit:
    """`label` names a fit that has no path."""
    if isinstance(fit, Fit):
        name, params, found = f"the {label} fit", fit.params, fit.intervals
    elif not isinstance(fit, str | os.PathLike):
        cure = "Give a Fit, a fit's folder or its params.toml"
        raise InputError(label, f"got a {type(fit).__name__}", cure)
    elif Path(fit).name == INTERVALS_FILE:
        return load_fit(Path(fit).parent, label)
    elif Path(fit).is_file() and Path(fit).suffix.lower() != ".toml":
        raise InputError(fit, "is no fit", "Give a fit's folder or its params.toml")
    else:
        name, params = str(fit), as_parameters(fit)
        found = _intervals_of(params)
    stated = params.fitted_under.stated if params.fitted_under else {}
    every = {**stated, **params.values}
    given = {n: Interval(value) for n, value in every.items() if not n.startswith("engine.")}
    if found is None:
        return StoredFit(name, params, given, {}, None)
    # In the fit's order, with what it was merely given last.
    values = dict(found.values) | {n: own for n, own in given.items() if n not in found.values}
    return StoredFit(name, params, values, dict(found.terms), found.basis)


def _intervals_of(params: Parameters) -> Intervals | None:
    """None if there are none beside the file, or if they belong to other values."""
    path = Path(params.source).with_name(INTERVALS_FILE)
    if params.fitted_under is None or not path.exists():
        return None
    found = read_intervals(path)
    fitted = {name for term in found.terms.values() for name in term.parameters}
    pairs = [(own.value, params.values[n]) for n, own in found.values.items() if n in params.values]
    is_same = all(math.isclose(*pair, rel_tol=1e-9) for pair in pairs)
    return found if is_same and (pairs or not (fitted and params.values)) else None
