"""Differences in how two fits were made, which move their values by an unknown amount."""

import math
from collections.abc import Iterator

from gapmeter.core.names import listing
from gapmeter.core.spelling import command, option
from gapmeter.features.diff.stored_fit import StoredFit
from gapmeter.playback.options import TORQUE
from gapmeter.report.wording import engine_name
from gapmeter.simulators.model.fingerprint import differences
from gapmeter.simulators.parameters.fit_context import SERVO, FitContext
from gapmeter.simulators.parameters.sticking import STICKING, STICKING_SETTINGS
from gapmeter.sysid.intervals import CREEPING, INTERVALS_FILE, KeptTerm


def own_terms(fit: StoredFit, other: StoredFit) -> dict[str, KeptTerm]:
    """Those that the other fit lacks. It has those whose values it was started from."""

    def is_shared(term: KeptTerm) -> bool:
        pairs = [(fit.params.values.get(n), other.params.values.get(n)) for n in term.parameters]
        return bool(pairs) and all(one is not None and one == two for one, two in pairs)

    own = (item for item in fit.terms.items() if other.basis and item[0] not in other.terms)
    return {label: term for label, term in own if not is_shared(term)}


def find_obstacles(old: StoredFit, new: StoredFit) -> Iterator[str]:
    """Each is a sentence or two, with its cure."""
    for fit in (own for own in (old, new) if own.basis is None):
        yield (
            f"{fit.name} has no intervals, as no {INTERVALS_FILE} with its values lies beside it. "
            f"Run {command('fit')} on its logs again, which writes one."
        )
    if old.basis is None or new.basis is None:
        return
    if old.basis.simulator != new.basis.simulator:
        engines = " and ".join(engine_name(own.simulator) for own in (old.basis, new.basis))
        yield f"The fits were made in {engines}. Fit both with one {option('sim')}."
    if old.basis.signal != new.basis.signal:
        signals = f"{old.basis.signal} and {new.basis.signal}"
        yield f"The fits scored other signals: {signals}. Fit both with one {option('signal')}."
    is_covered = old.basis.covers_step and new.basis.covers_step
    simulates = TORQUE not in (old.basis.signal, new.basis.signal)
    if simulates and old.params.timestep != new.params.timestep and not is_covered:
        yield f"The fits have other time steps. Fit both with one {option('timestep')}."
    if (first := old.params.fitted_under) and (second := new.params.fitted_under):
        yield from _of_context(first, second, simulates)
    for fit, other in ((old, new), (new, old)):
        yield from _of_one(fit, other)
    if given := _given_differently(old, new):
        yield f"The fits were given other values of {listing(given)}. Give both the same."


def _of_context(old: FitContext, new: FitContext, simulates: bool) -> Iterator[str]:
    if old.motor != new.motor:
        yield f"The fits have the motor models {old.motor} and {new.motor}. Fit both with one."
    joints, motors = (
        [{n: own for n, own in x.model.items() if n.startswith(start)} for x in (old, new)]
        for start in ("joint.", "motor.")
    )
    found = [item.text for item in differences(old.model, new.model)]
    found += [f"only one has {n}" for n in sorted(joints[0].keys() ^ joints[1].keys())]
    found += [f"{n} has other ratios" for n, x in motors[0].items() if motors[1].get(n, x) != x]
    if found:
        yield f"The new fit was made on another model: {found[0]}. Fit both on one."
    # An error in the firmware's gains passes for damping and inertia, in proportion to the gains.
    others = [j for j in old.gains if j in new.gains and not _same_gains(old, new, j)]
    if others and simulates:
        yield f"The runs have other gains at {listing(others)}. Record both with the same gains."


def _same_gains(old: FitContext, new: FitContext, joint: str) -> bool:
    first, second = old.gains[joint], new.gains[joint]
    return all(
        (first[name].source == SERVO) == (second[name].source == SERVO)
        and math.isclose(first[name].value, second[name].value, rel_tol=1e-3)
        for name in first.keys() & second.keys()
    )


def _of_one(fit: StoredFit, other: StoredFit) -> Iterator[str]:
    if fit.basis and fit.basis.cut_short:
        yield f"The budget ran out before {fit.name} had converged. Fit it again with no limit."
    unknown = [label for label, term in own_terms(fit, other).items() if term.shifts is None]
    if CREEPING in unknown:
        yield (
            f"Dry friction creeps in {fit.name}, and sticks in {other.name}. "
            f"Set {STICKING} alike for both, under [parameters] in robot.toml."
        )
    if kinds := [label for label in unknown if label != CREEPING]:
        yield f"Only {fit.name} fitted {listing(kinds)}. Fit both with the same {option('free')}."


def _given_differently(old: StoredFit, new: StoredFit) -> list[str]:
    """Values that neither fit searched for, but that were not the same for both."""
    fitted = {name for fit in (old, new) for own in fit.terms.values() for name in own.parameters}
    first, second = (
        {**(fit.params.fitted_under.stated if fit.params.fitted_under else {}), **fit.params.values}
        for fit in (old, new)
    )
    names = (n for n in first | second if n not in fitted and n not in STICKING_SETTINGS)
    return [name for name in names if first.get(name) != second.get(name)]
