"""Measured efforts of the wrong sign or scale, or that are currents with no torque constant."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.spelling import command
from gapmeter.playback.options import POSITION
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.mapping import Source
from gapmeter.recordings.units import is_current
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.validation.effort_bounds import (
    CURED,
    MASS_MARGIN,
    SUSPECT,
    JointTorques,
    arms_of,
    nearest,
    unexplained,
)
from gapmeter.validation.effort_zeros import zero_finding
from gapmeter.validation.units import is_about, mapping_cure
from gapmeter.validation.views import JointView, RunView, channels_of

# No motor keeps giving this many times its limit, even if that is the continuous one.
_OVERLOAD = 3
# Nor is a limit over this many times the arm's weight at its reach.
_STRONGEST = 10
# Of what the links need, and of that in turn to the arm's weight at its reach.
_SLIGHT = 0.1
_SCALE = "actuator.{}.effort_scale"


@dataclass(frozen=True)
class Given:
    """What the user gave beside the robot. `freed` are the places of parameters to be fitted."""

    parameters: Parameters = field(default_factory=Parameters)
    freed: frozenset[int] = frozenset()


class Proportion(NamedTuple):
    """An effort is `factor` times the links' torque, beside friction and rotors of the same sign.

    `misfit` is the share of the effort that this leaves.
    """

    factor: float
    misfit: float
    is_determined: bool

    @property
    def is_usual(self) -> bool:
        return self.is_determined and 1 / MASS_MARGIN < abs(self.factor) < MASS_MARGIN


def effort_findings(run: RunView, given: Given, is_motion_sound: bool) -> Iterator[Finding]:
    """They stop a run only if its torque is scored."""
    if run.robot is None or not any("effort" in own.logged and own.model for own in run.joints):
        return
    layout, is_scored = run.robot.layout, run.options.signal != POSITION
    vector = layout.resolve(given.parameters) if given.parameters.values else layout.stock.copy()
    stated = layout.stated | layout.places_of(given.parameters)
    with suppress(InputError):  # A replay says so.
        conditioned = run.robot.conditioned_values(run.conditions, "")
        vector[list(conditioned)] = list(conditioned.values())
        stated |= conditioned.keys()
    places = {own: layout.index[_SCALE.format(own.name)] for own in run.joints if own.model}
    currents = [
        joint
        for joint, place in places.items()
        if "effort" in joint.logged and is_current(joint.logged["effort"].unit)
        if place not in stated | given.freed and joint.logged["effort"].values.any()
    ]
    if currents and is_scored:
        yield _needs_constants(currents)
    unscaled = {*currents, *(joint for joint, place in places.items() if place in given.freed)}
    values = layout.unpack(vector[None])
    for arm in arms_of(run, values) if is_motion_sound else ():
        overloaded = _overloaded(arm, values["torque_limit"][0])
        sound = _sound_joints([x for x in arm if x not in overloaded and not _is_starved(x)])
        faults = {}
        for suspect in (own for own in arm if own not in sound):
            scale = None if suspect.joint in unscaled else float(vector[places[suspect.joint]])
            if fault := _fault(suspect, sound, scale, suspect in overloaded):
                channels = suspect.joint.channels("effort")
                faults[suspect] = Finding(fault[0], channels, *fault[1:], is_scored)
        corrected, zero = _corrected(arm, faults), None
        if sound != arm and not unscaled and not _agree(corrected):
            rival = min(nearest(own).cost for own in (corrected, [*map(_negated, arm)]))
            zero = zero_finding(arm, values, rival, is_scored)
        yield from [zero] if zero else faults.values()


def _corrected(arm: list[JointTorques], faults: dict[JointTorques, Finding]) -> list[JointTorques]:
    """With the signs put right, and without the efforts of a wrong scale."""
    negated = [_negated(own) for own in faults if faults[own].kind == "sign"]
    return [*(own for own in arm if own not in faults), *negated]


def _negated(torques: JointTorques) -> JointTorques:
    return replace(torques, effort=-torques.effort)


def _agree(joints: list[JointTorques]) -> bool:
    return not joints or nearest(joints).misfits.max() < SUSPECT


def _overloaded(arm: list[JointTorques], limits: Floats) -> list[JointTorques]:
    """Those far over their torque limits. Limits that the model itself breaks are placeholders."""
    are_real = all(np.abs(own.links).max() <= limits[own.joint.place] for own in arm)

    def limit(own: JointTorques) -> float:
        # A motor on a bench may turn next to nothing.
        by_weight = _STRONGEST * own.weight if len(limits) > 1 else np.inf
        stated = limits[own.joint.place] if are_real else np.inf
        return float(max(min(stated, by_weight), MASS_MARGIN * np.abs(own.links).max()))

    return [own for own in arm if np.quantile(np.abs(own.effort), 0.9) > _OVERLOAD * limit(own)]


def _sound_joints(arm: list[JointTorques]) -> list[JointTorques]:
    """The most whose efforts one possible arm explains together."""
    if _agree(arm):
        return arm
    sound = [joint for joint in arm if _agree([joint])]
    while not _agree(sound):
        fewer = ([own for own in sound if own is not left] for left in sound)
        sound = min(fewer, key=lambda joints: nearest(joints).cost)
    return sound


def _is_starved(torques: JointTorques) -> bool:
    """A payload could cancel the load of a joint that bears much, but only by chance."""
    from scipy.optimize import nnls

    load = nnls(torques.drive, -torques.links)[1]  # Friction can bear a load that is lowered.
    is_large = load > _SLIGHT * torques.weight * np.sqrt(len(torques.effort))
    return bool(is_large and np.linalg.norm(torques.effort) < _SLIGHT * load)


def _fault(
    suspect: JointTorques, sound: list[JointTorques], scale: float | None, is_overloaded: bool
) -> tuple[str, str, str] | None:
    """Its kind, message and cure, if a cure explains it. `scale` is None where it is unknown."""
    joint, others = suspect.joint, nearest(sound) if sound else None
    misfit, negated = (
        np.sqrt(max(nearest([*sound, suspect], own).cost - (others.cost if others else 0), 0))
        for own in (None, suspect)
    )
    is_gross = is_overloaded or _is_starved(suspect)
    if misfit < SUSPECT and not is_gross:
        return None
    # The other joints' payload may help, unless their efforts are wrong too.
    fits = [proportion(suspect, suspect.links)]
    if others:
        fits.append(proportion(suspect, suspect.links + suspect.loads @ others.amounts))
    factor, left, _ = found = min(fits, key=lambda own: own.misfit)
    # An effort in which the links have no part is of something else, as on an idle motor.
    of_links = abs(factor) * np.linalg.norm(suspect.links) / np.linalg.norm(suspect.effort)
    is_cured = left < min(CURED * (1 if is_gross else min(misfit, 1)), of_links)
    is_usual = found.is_usual or fits[-1].is_usual
    if scale is not None and not is_usual and (is_overloaded or (is_cured and factor > 0)):
        return "units", *_wrong_scale(suspect, found, scale)
    if (is_cured and factor < 0) or (not is_gross and negated < CURED * min(misfit, 1)):
        message = f"{joint.channel('effort')} opposes the torque that the joint's motion needs"
        return "sign", message, _negating(joint)
    if not joint.is_servoed and _has_negative_friction(suspect):  # A target would show that.
        message = f"{joint.name} has negative friction, so its effort or its position is negated"
        return "sign", message, f"{_negating(joint)}, or negate its position and velocity"
    return None


def proportion(torques: JointTorques, links: Floats) -> Proportion:
    """For links that need `links`."""
    from scipy.optimize import nnls

    terms, size = np.c_[links, torques.drive], np.linalg.norm(torques.effort)
    fits = {sign: nnls(terms, sign * torques.effort / size) for sign in (1.0, -1.0)}
    sign = -1.0 if fits[-1][1] < CURED * fits[1][1] else 1.0
    amounts, misfit = fits[sign]
    shown = amounts[0] * np.linalg.norm(unexplained(links, torques.drive))
    return Proportion(float(sign * amounts[0] * size), float(misfit), bool(shown > 1.5 * misfit))


def _has_negative_friction(torques: JointTorques) -> bool:
    """Whatever the links are like, since a wrong position spoils their torque too."""
    from scipy.optimize import nnls

    rotors = torques.drive[:, : -torques.friction.shape[1]]
    free = np.c_[torques.loads, torques.static, torques.swung, torques.spun, rotors]
    both = np.c_[torques.effort / np.linalg.norm(torques.effort), torques.friction]
    both = unexplained(both, np.c_[free, np.ones(len(free))])
    before, after = np.linalg.norm(both[:, 0]), nnls(both[:, 1:], -both[:, 0])[1]
    return bool(before > SUSPECT / 2 and after < CURED * before)


def _negating(joint: JointView) -> str:
    assert joint.run.robot
    source = joint.run.robot.mapping.channels.get(joint.channel("effort"), Source())
    unit = f'unit = "{source.unit}", ' * bool(source.unit)
    return mapping_cure(joint.channel("effort"), f"{unit}scale = {-(source.scale or 1):g}")


def _wrong_scale(torques: JointTorques, found: Proportion, scale: float) -> tuple[str, str]:
    joint, factor = torques.joint, found.factor
    name, where = _SCALE.format(joint.name), "under [parameters] in robot.toml"
    if found.is_determined and factor > 0:
        message = f"is about {factor:.2g} times the torque that the model needs"
        cure = f'Put "{name}" = {scale / factor:.3g} {where}, with the exact factor if you know it'
    else:
        sizes = [np.sqrt(np.mean(own**2)) for own in (torques.effort, torques.links)]
        factor = sizes[0] / max(sizes[1], 1e-300)
        message = "has an RMS of {:.3g}, where the model's links need {:.3g}".format(*sizes)
        cure = f'Give the torque for one unit of it as "{name}" {where}'
    if factor < 1:
        cause = "a current, or a motor's torque before its gear"
    else:
        is_milli = found.is_determined and is_about(factor, 1000, np.log(MASS_MARGIN))
        cause = "in mN·m" if is_milli else "in per cent, or in a smaller unit"
    return (
        f"{joint.channel('effort')} {message}, as if it were {cause}",
        f"{cure}. Check the other joints too, as friction can hide this",
    )


def _needs_constants(joints: list[JointView]) -> Finding:
    return Finding(
        "units",
        channels_of(joints, "effort"),
        f"the efforts of {listing(joint.name for joint in joints)} are currents in "
        f"{joints[0].logged['effort'].unit}, and nothing gives their torque constants",
        "Give each joint's torque for one unit of current, with its gear, as "
        f'"{_SCALE.format("NAME")}" under [parameters] in robot.toml. Or find them from runs with '
        f"and without a known mass, by {command('payload')}",
        stops=True,
    )
