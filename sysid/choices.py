"""Which parameters to free: by default, by globs, or by a file."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.settings import Section, read_settings
from gapmeter.core.spelling import option
from gapmeter.playback.command_sources import lacks_servo
from gapmeter.playback.fit_provenance import unknown_gains
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import GAINS
from gapmeter.simulators.engine import CONTACT_PAIRS
from gapmeter.simulators.link_inertia import CENTER
from gapmeter.simulators.model.fingerprint import PASSIVE
from gapmeter.simulators.model.rounding import moving_boxes
from gapmeter.simulators.parameters.kinds import kinds_with
from gapmeter.sysid.like_parts import like_joints, like_links
from gapmeter.sysid.payload.constants import constants_of_runs
from gapmeter.sysid.scales import Scales
from gapmeter.sysid.space import Dimension, Space

MAX_DIMENSIONS = 700
# The ratio between the runs' highest and lowest kd from which its scale is fitted.
_KD_RATIO = 1.5
# A search begins within this many deviations of a prior, as far out its penalty levels off.
_PRIOR_REACH = 3.0
# The share by which a model's own armature, damping or friction is usually off.
_PASSIVE_SPREAD = 0.5
# Likewise the inertia of a body with no joints, as that of a robot's links.
_INERTIA_SPREAD = 0.1
# The share of a base's size by which a battery or a computer usually moves its centre of mass.
_BASE_SPREAD = 0.15
# A hinge is still under this travel in radians, and under this share of the largest travel.
_STILL, _STILL_SHARE = 0.03, 0.05


@dataclass(frozen=True)
class Choice:
    """Frees what a glob matches, or with `fixed` keeps it from being freed.

    What is None takes its default, by which only delays are tied. `prior` is a mean and a standard
    deviation; a mean of None is the start value. `spread` narrows the default prior to that share
    of the model's value, or of the reach of a signed one. `pools` draws like parts together.
    `has_tails` lets clear evidence take the value far beyond that spread.
    """

    pattern: str
    where: str = field(default_factory=lambda: option("free"))
    low: float | None = None
    high: float | None = None
    start: float | None = None
    tied: bool | None = None
    prior: tuple[float | None, float] | None = None
    fixed: bool = False
    spread: float | None = None
    pools: bool = True
    has_tails: bool = False


# A choice, with the places in the parameter vector that it applies to.
Selection = tuple[Choice, list[int]]


def read_choices(path: Path) -> list[Choice]:
    file = read_settings(path).allowing("free", "fixed")
    choices = [_parse_choice(section) for section in file.sections("free")]
    choices += [Choice(pattern, f"{path}, fixed", fixed=True) for pattern in file.texts("fixed")]
    if not choices:
        raise file.error("", "frees nothing", 'Add [[free]] with name = "joint.*.damping"')
    return choices


def _parse_choice(section: Section) -> Choice:
    entry = section.allowing("name", "low", "high", "start", "tied", "prior_mean", "prior_std")
    prior = None
    if "prior_mean" in entry or "prior_std" in entry:
        prior = entry.optional_number("prior_mean"), entry.number("prior_std")
        if prior[1] <= 0:
            raise entry.error(
                "prior_std", "is not above zero", "To hold a value, list it in `fixed`"
            )
    return Choice(
        entry.text("name"),
        f"{entry.source}, {entry.name}",
        entry.optional_number("low"),
        entry.optional_number("high"),
        entry.optional_number("start"),
        entry.flag("tied", False) if "tied" in entry else None,
        prior,
        pools=False,
    )


def check_size(dimensions: int, limit: int) -> None:
    if not 0 < dimensions <= limit:
        raise InputError(
            f"{option('free')} and {option('fix')}",
            f"leave {dimensions} parameters free, where 1 to {limit} can be",
            f"Change the globs, or tie parameters in a file for {option('space')}",
        )


def joint_selection(replayer: Replayer, choice: Choice, joints: Flags) -> Selection:
    layout = replayer.layout
    matches = layout.matching(choice.pattern, choice.where)
    return choice, [index for index in matches if joints[layout.parameters[index].joint]]


def still_joints(replayer: Replayer) -> Flags:
    """Hinges that barely move beside the others. Any values that pin them would fit."""
    is_hinge = ~np.array([joint.slides for joint in replayer.mechanism.joints], bool)
    by_run = [
        np.fmax.reduce(p) - np.fmin.reduce(p) for p in (r.track.position for r in replayer.runs)
    ]
    travel = np.nan_to_num(np.fmax.reduce(by_run)) * is_hinge
    still: Flags = is_hinge & (travel < min(_STILL, _STILL_SHARE * travel.max(initial=0)))
    still &= replayer.scored
    return still


def shows_kd(replayer: Replayer) -> Flags:
    """The joints with a target velocity, on which kd acts and the joint's damping does not."""
    by_run = [run.track.command("target_velocity").values.any(axis=0) for run in replayer.runs]
    shown: Flags = np.any(by_run, axis=0)
    return shown


class SpaceBuilder:
    """Turns choices into the dimensions of a search space around the `base` vector.

    `joints` marks those whose parameters are fitted unless the choices say which.
    """

    def __init__(
        self,
        replayer: Replayer,
        base: Floats,
        choices: Sequence[Choice],
        skip_still: bool = True,
    ) -> None:
        self._replayer, self._layout, self._base = replayer, replayer.layout, base
        self.joints = replayer.scored & ~still_joints(replayer) if skip_still else replayer.scored
        if replayer.options.signal == TORQUE:
            self.joints = self.joints & replayer.scored_efforts
        self._kinds = kinds_with(replayer.layout.motor)
        self._like_joints, self._like_links = like_joints(replayer), like_links(replayer)
        self._no_kp, self._no_kd = (unknown_gains(replayer, gain) for gain in GAINS)
        matched = [
            (choice, self._layout.matching(choice.pattern, choice.where)) for choice in choices
        ]
        self._freed = [selection for selection in matched if not selection[0].fixed]
        self._fixed = {index for choice, indices in matched if choice.fixed for index in indices}
        found = {} if self._freed else constants_of_runs(replayer, base)
        self.constants = {index: own for index, own in found.items() if index not in self._fixed}
        in_si = base.copy()
        in_si[list(self.constants)] = [own.value for own in self.constants.values()]
        self.scales = Scales(replayer, in_si)

    def space(self) -> Space:
        """With nothing freed, the default space. A gain that is a mere guess is always free."""
        selections = [*self._guesses(), *self._freed] if self._freed else self._default_selections()
        dimensions = self.dimensions(selections)
        check_size(len(dimensions), MAX_DIMENSIONS)
        base = self._base.copy()  # Model selection needs a number to put a dropped value back to.
        for index in (i for x in dimensions if x.kind == "pair_friction" for i in x.indices):
            base[index] = self.scales.start(index, as_trial=False)
        return Space(dimensions, base)

    def dimensions(
        self, selections: Sequence[Selection], taken: Collection[int] = (), as_trial: bool = False
    ) -> list[Dimension]:
        """Without the indices in `taken`. A trial of a term starts where the term has an effect."""
        groups = self._groups(selections, taken)
        return [self._dimension(choice, indices, as_trial) for choice, indices in groups]

    def feasible_start(self) -> dict[str, float]:
        """The start values that must move to obey the bounds and ties that the user stated."""
        vector = self._base.copy()
        for choice, indices in self._groups(self._freed, ()):
            values = np.median(vector[indices]) if choice.tied else vector[indices]
            low = -math.inf if choice.low is None else choice.low
            vector[indices] = np.clip(values, low, choice.high)
        moved = np.flatnonzero(vector != self._base)
        return {self._layout.parameters[index].name: float(vector[index]) for index in moved}

    def _groups(self, selections: Sequence[Selection], taken: Collection[int]) -> list[Selection]:
        """The parameters of each dimension. Where selections overlap, the later one wins."""
        excluded = {*self._fixed, *taken}
        if not self._freed:  # What a run's conditions set is not the fit's to find.
            excluded |= self._replayer.runs[0].track.conditioned.keys()
        owner = {i: choice for choice, indices in selections for i in indices if i not in excluded}
        groups: list[Selection] = []
        for choice in dict.fromkeys(choice for choice, _ in selections):
            by_kind: dict[str, list[int]] = {}
            for index in (index for index in sorted(owner) if owner[index] == choice):
                by_kind.setdefault(self._layout.parameters[index].kind, []).append(index)
            for kind, indices in by_kind.items():
                tied = kind == "delay" if choice.tied is None else choice.tied
                groups += [(choice, indices)] if tied else [(choice, [i]) for i in indices]
        return groups

    def _default_selections(self) -> list[Selection]:
        replayer = self._replayer
        scored, driven = self.joints, replayer.highest("enabled") > 0
        no_kp = scored & self._no_kp & (replayer.highest("kp") > 0)
        no_kd = scored & self._no_kd & (replayer.highest("kd") > 0)
        # Where the model has no kd either, kd takes the sum, and the damping stays the model's.
        is_guess = self._guessed("kd")
        # A plain gear's values cannot be told from its joint's, so only a coupled motor's are free.
        coupled = [motor.joint for motor in replayer.mechanism.motors if motor.is_coupled]
        is_coupled = np.isin(np.arange(len(scored)), coupled)
        joints_by_choice = {
            Choice("joint.*.armature"): scored & ~is_coupled,
            Choice("joint.*.damping"): scored & (shows_kd(replayer) | ~is_guess),
            Choice("joint.*.friction"): scored,
            Choice("actuator.*.torque_bias"): scored & driven & (not replayer.has_contact),
            Choice("actuator.*.kp_scale"): scored & self._no_kp,
            Choice("actuator.*.kd_scale"): is_guess | (scored & self._kd_varies()),
            Choice("actuator.*.kd_scale", tied=True): no_kd & ~is_guess,
            Choice("actuator.*.delay"): driven & (replayer.options.signal != TORQUE),
            # An unknown kd may act on the error, which would pass for a lack of armature.
            Choice("actuator.*.target_lead", tied=True): no_kp & self._no_kd,
        }
        for kind in PASSIVE if coupled else ():
            joints_by_choice[Choice(f"motor.*.{kind}")] = scored & is_coupled
        for name, parameter in self._layout.motor.parameters.items():
            joints_by_choice[Choice(f"actuator.*.{name}")] = scored & driven & parameter.fitted
        of_joints = joints_by_choice.items() if replayer.mechanism.joints else ()
        selections = (joint_selection(replayer, *item) for item in of_joints)
        bodies = [] if replayer.is_hung else self._of_bodies()
        return [*selections, *bodies, *self._of_constants()]

    def _of_constants(self) -> Iterator[Selection]:
        """The known masses have placed these, and the model's masses must not pull them away."""
        for index, own in self.constants.items():
            name = self._layout.parameters[index].name
            choice = Choice(name, start=own.value, pools=False)
            if own.low is None or own.high is None:
                yield replace(choice, low=own.value / 100, high=own.value * 100), [index]
            else:
                prior = own.value, (own.high - own.low) / 4
                yield replace(choice, low=own.low / 4, high=own.high * 4, prior=prior), [index]

    def _guessed(self, gain: str) -> Flags:
        """The joints at which not even the model states that gain."""
        replayer, is_unknown = self._replayer, self._no_kp if gain == "kp" else self._no_kd
        lacks = [lacks_servo(joint, gain) for joint in replayer.mechanism.joints]
        guessed: Flags = self.joints & is_unknown & np.array(lacks, bool)
        return guessed & (replayer.highest(gain) > 0)

    def _guesses(self) -> list[Selection]:
        """The scales of guessed gains that no earlier fit has set."""
        selections = []
        for gain in GAINS:
            places = np.array(self._layout.of_kind[f"{gain}_scale"], int)
            places = places[self._guessed(gain) & (self._base[places] == 1)]
            selections.append((Choice(f"actuator.*.{gain}_scale"), places.tolist()))
        return selections

    def _of_bodies(self) -> list[Selection]:
        """The contact, and each floating body's inertia, or its mass if joint torques show that."""
        mechanism, index = self._replayer.mechanism, self._layout.index
        pairs = mechanism.contact_pairs if self._replayer.supports(CONTACT_PAIRS) else ()
        contacts = [f"contact.{pair.name}" for pair in pairs] or ["contact"]
        names = [name for contact in contacts for name in self._of_contact(contact)]
        rounds = "edge_radius" in self._replayer.engine.contact_parameters
        if rounds and moving_boxes(mechanism) and not self._replayer.scored.any():  # It tumbles.
            names.append("contact.edge_radius")
        choices = list(map(Choice, names))
        masses = self._base[self._layout.of_kind["mass"]] * np.less(mechanism.carriers, 0)
        for place, root in enumerate(mechanism.bodies.values()):
            link = mechanism.links[int((masses * np.equal(mechanism.floaters, place)).argmax())]
            has_joints = any(mechanism.roots[joint.link] == root for joint in mechanism.joints)
            if has_joints:
                choices.append(Choice(f"link.{link.name}.mass"))
                choices += [Choice(f"link.{link.name}.{x}", spread=_BASE_SPREAD) for x in CENTER]
            else:
                choices.append(self._of_inertia(place, f"link.{link.name}.inertia_scale"))
        return [(choice, [index[choice.pattern]]) for choice in choices]

    def _of_inertia(self, body: int, name: str) -> Choice:
        """A lone body's inertia trades against its levers, so it is drawn towards the model's.

        It is at most what the body would have with all its mass at its shapes' farthest point.
        """
        mechanism, index = self._replayer.mechanism, self._layout.index[name]
        whole = mechanism.floating_inertial(body, [link.inertial for link in mechanism.links])
        radii = [
            np.linalg.norm(shape.corners() - whole.center, axis=1).max() + shape.padding
            for shape in mechanism.shapes
            if shape.link >= 0 and mechanism.floaters[shape.link] == body
        ]
        most = 2 * whole.mass * max(radii, default=math.inf) ** 2 / np.trace(whole.inertia)
        high = np.clip(most, self._base[index], self.scales.bounds(index)[1])
        return Choice(name, high=float(high), spread=_INERTIA_SPREAD, has_tails=True)

    def _of_contact(self, contact: str) -> list[str]:
        """`contact` is the first part of the names: that of one pair of materials, or of all."""
        replayer, index = self._replayer, self._layout.index
        kinds = replayer.engine.contact_parameters if replayer.mechanism.shapes else ()
        # A spring and a restitution exclude each other, so one that the start has is kept.
        has_spring = np.isfinite(self._base[index[f"{contact}.stiffness"]])
        excluded = {"restitution"} if has_spring else set()
        keeps_own = replayer.scored.any() or self._base[index["contact.restitution"]]
        if keeps_own and not has_spring:  # Feet stay as the model has them.
            excluded |= {"stiffness", "damping"}
        return [f"{contact}.{kind}" for kind in kinds if kind not in {*excluded, "edge_radius"}]

    def _kd_varies(self) -> Flags:
        """At one kd, a wrong kd and the joint's damping are the same. At several they are not."""
        least = np.full(len(self._replayer.scored), np.inf)
        for run in self._replayer.runs:
            kd = run.track.command("kd").values
            least = np.minimum(least, np.where(kd > 0, kd, np.inf).min(axis=0))
        varies: Flags = self._replayer.highest("kd") >= _KD_RATIO * least
        return varies

    def _dimension(self, choice: Choice, indices: list[int], as_trial: bool) -> Dimension:
        first = self._layout.parameters[indices[0]]
        for value in (choice.low, choice.high, choice.start):
            if value is not None:
                self._layout.check(indices[0], value, choice.where)
        factors = self._proportions(indices) if as_trial else np.ones(len(indices))
        lows, highs = np.transpose([*map(self.scales.bounds, indices)]) / factors
        low = float(min(lows) if choice.low is None else choice.low)
        high = float(max(highs) if choice.high is None else choice.high)
        if first.kind == "mass" and first.nominal > 0:  # Zero could leave a joint nothing to move.
            low = max(low, 1e-6 * high)
        if not low < high < math.inf:
            raise InputError(
                choice.where,
                f"{first.name} would range from {low:.4g} to {high:.4g}",
                f"Give a `low` below its `high`; to hold it at one value, use {option('params')}",
            )
        if choice.start is not None and not low <= choice.start <= high:
            raise InputError(
                choice.where, f"start is outside {low:.4g} to {high:.4g}", "Move it or the bounds"
            )
        start = choice.start
        if start is None:
            start = float(np.median([self.scales.start(i, as_trial) for i in indices] / factors))
        start = float(np.clip(start, low, high))
        mean, deviation = choice.prior or (None, math.inf)
        name = first.name if len(indices) == 1 else choice.pattern
        prior = (start if mean is None else mean), deviation
        reach = _PRIOR_REACH * deviation
        start = float(np.clip(np.clip(start, prior[0] - reach, prior[0] + reach), low, high))
        kind = self._kinds[first.kind]
        # A limit says nothing of where another might be, and a search may start off the model.
        own = float(np.median(self._base[indices] / factors))
        center = own if choice.start is None and not kind.trial and low <= own <= high else start
        spread = math.inf if kind.trial else high - low
        if choice.spread:
            spread = choice.spread * (center if low > 0 else (high - low) / 2)
        # With kp unknown, all that a joint's torque is made of can grow or shrink together, against
        # gravity alone. The model's own figures for the joint are then evidence of that scale.
        is_stated = first.kind in PASSIVE and center > 0 and choice.prior is None
        if sets_scale := bool(is_stated and self._no_kp[first.joint]):
            spread = _PASSIVE_SPREAD * center
        is_pooled = kind.scatter and len(indices) == 1 and choice.pools
        return Dimension(
            name,
            first.kind,
            tuple(indices),
            low,
            high,
            start,
            *prior,
            center,
            spread,
            self._pool(indices[0]) if is_pooled and (choice.spread or kind.is_per_joint) else None,
            kind.scatter,
            kind.difference,
            sets_scale or choice.has_tails,
            tuple(factors.tolist()) if (factors != 1).any() else (),
        )

    def _proportions(self, indices: list[int]) -> Floats:
        """Of each to the first. Joints that share a limit keep the ratios of those they have."""
        parameters, own = [self._layout.parameters[i] for i in indices], self._base[indices]
        if parameters[0].kind == "stall_torque":  # It is the torque limit until it is given.
            limits = self._base[self._layout.of_kind["torque_limit"]][[p.joint for p in parameters]]
            own = np.where(np.isfinite(own), own, limits)
        is_stated = (own > 0) & np.isfinite(own) & parameters[0].unlimited
        own = np.where(is_stated, own, own.max(where=is_stated, initial=0) or 1)
        proportions: Floats = own / own[0]
        return proportions

    def _pool(self, index: int) -> int:
        parameter = self._layout.parameters[index]
        if self._kinds[parameter.kind].is_per_joint:
            return self._like_joints[parameter.joint]
        return self._like_links[self._layout.of_kind[parameter.kind].index(index)]
