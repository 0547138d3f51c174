"""The terms that a fit can add to the model or leave out. A new one is a line in the list."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import GAINS
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.engine import CONTACT_LOADS, CREEPING_FRICTION, JOINT_STOPS
from gapmeter.simulators.link_inertia import CENTER, PAYLOAD, SHEAR, STRETCH
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.sticking import STICKING
from gapmeter.sysid.choices import Choice, Selection, SpaceBuilder, joint_selection
from gapmeter.sysid.intervals import CREEPING
from gapmeter.sysid.space import Dimension

# The share of the validation loss that a term must save. Nearly every robot differs from its model
# in the plain kinds, so those need less. One that can mimic many others needs more.
_PLAIN_COST, _COST, _HIGH_COST = 0.01, 0.03, 0.04
# How far a model's figures are usually off: masses and gains as a share of their values, and a
# centre of mass as a share of its link's size.
_MASS_SPREAD, _CENTER_SPREAD, _GAIN_SPREAD = 0.1, 0.05, 0.3
# Likewise an encoder's zero, as a share of how far it is searched: 0.1 rad.
_OFFSET_SPREAD = 0.5
# A shorter step is a better answer than a value that makes up for a long one.
_STEP_COST, _MAX_HALVINGS = 0.009, 3
INTEGRAL_LIMIT, CONTROLLER_RATE, STRENGTH = "integral limit", "controller rate", "motor strength"
_ALL_LINKS, _GAIN_SCALES, _TORQUE_LIMIT = "link masses and inertias", "gain scales", "torque limit"
LIKE_STRENGTH = _ALL_LINKS, _GAIN_SCALES, _TORQUE_LIMIT


@dataclass(frozen=True, eq=False)
class Term:
    """Parameters that enter or leave a model together.

    Attributes:
        part: The link or joint, if there is one such term for each.
        requires: The label of a term without which this one is not tried.
        is_plain: Whether a fit starts with it.
        can_go: Whether model selection may drop it.
        is_setting: Whether it is a choice of how to simulate, and says nothing of the robot.
        halves_step: Whether it halves the time step, in place of having parameters.
    """

    name: str
    selections: list[Selection]
    part: str | None = None
    requires: str | None = None
    cost: float = _COST
    is_plain: bool = False
    can_go: bool = True
    is_setting: bool = False
    halves_step: bool = False
    dimensions: tuple[Dimension, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name} ({self.part})" if self.part else self.name

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.dimensions)

    @property
    def is_last_resort(self) -> bool:
        return self.cost >= _HIGH_COST

    @property
    def is_switch(self) -> bool:
        """Whether it has no slope while it is off, as a limit that nothing reaches."""
        return any(item.kind in KINDS and KINDS[item.kind].trial for item in self.dimensions)

    @property
    def is_linear(self) -> bool:
        """Whether one slope shows about all that it can gain. A curve's shape has none at first."""
        return not (self.is_switch or any(x.kind == "stribeck_speed" for x in self.dimensions))


Model = frozenset[Term]


def is_allowed(term: Term, model: Model) -> bool:
    return term.requires is None or any(other.label == term.requires for other in model)


def without(model: Model, *terms: Term) -> Model:
    rest = model.difference(terms)
    return frozenset(other for other in rest if is_allowed(other, rest))


def plain_terms(dimensions: Iterable[Dimension]) -> list[Term]:
    """One for each kind among the dimensions that a fit starts with."""
    by_kind: dict[str, list[Dimension]] = {}
    for item in dimensions:
        by_kind.setdefault(item.kind, []).append(item)
    plain = Term("", [], cost=_PLAIN_COST, is_plain=True)
    # A motor model's own parameters are there to be fitted, and only act together. So they stay.
    return [
        replace(plain, name=kind.replace("_", " "), dimensions=tuple(own), can_go=kind in KINDS)
        for kind, own in by_kind.items()
    ]


def further_terms(replayer: Replayer, builder: SpaceBuilder, free: list[Dimension]) -> list[Term]:
    """The candidates that apply here, without the parameters that are `free` already."""
    taken = {index for item in free for index in item.indices}
    terms = [
        replace(term, dimensions=tuple(builder.dimensions(term.selections, taken, as_trial=True)))
        for term in (*candidate_terms(replayer, builder.joints), *_raised_limits(replayer, builder))
    ]
    return [term for term in terms if term.dimensions]


def step_terms() -> list[Term]:
    """With little noise, other terms would be kept to make up for the integrator's error."""
    terms: list[Term] = []
    for count in range(1, _MAX_HALVINGS + 1):
        term = Term("shorter time step", [], f"1/{2**count}", terms[-1].label if terms else None)
        terms.append(replace(term, cost=_STEP_COST, is_setting=True, halves_step=True))
    return terms


def halvings(model: Model) -> int:
    return sum(term.halves_step for term in model)


def candidate_terms(replayer: Replayer, scored: Flags) -> list[Term]:
    if replayer.options.signal == TORQUE:
        return _torque_terms(replayer, scored)
    if replayer.has_contact:
        return _contact_terms(replayer, scored)
    driven = scored & (replayer.highest("enabled") > 0)
    servoed, damped = (driven & (replayer.highest(gain) > 0) for gain in ("kp", "kd"))
    is_pd = replayer.layout.motor == PD
    # One joint's limit says nothing of a joint for which the model has none.
    has_limit = driven & np.isfinite(replayer.layout.stock[replayer.layout.of_kind["torque_limit"]])
    limited = (has_limit if has_limit.any() else driven) & is_pd

    def each(joints: Flags, kind: str, spread: float | None = None) -> list[Selection]:
        return [joint_selection(replayer, Choice(_glob(kind), spread=spread), joints)]

    def shared(joints: Flags, *kinds: str) -> list[Selection]:
        return [joint_selection(replayer, Choice(_glob(k), tied=True), joints) for k in kinds]

    load, at_rest = "load-dependent friction", "load-dependent Stribeck friction"
    can_creep = replayer.supports(CREEPING_FRICTION) and replayer.mechanism.joints
    creeping = [(Choice(STICKING), [replayer.layout.index[STICKING]])] if can_creep else []
    return [
        *_link_terms(replayer, scored),
        Term("damping", each(scored, "damping")),  # If an unknown kd has taken its place.
        Term("gravity compensation", shared(driven, "gravity_compensation")),
        Term("integral action", each(servoed, "integral_gain")),
        Term(INTEGRAL_LIMIT, shared(servoed, "integral_limit"), requires="integral action"),
        Term("integral preload", shared(servoed, "integral_preload"), requires="integral action"),
        Term("dead band", shared(servoed, "deadband")),
        Term("target filter", shared(servoed, "target_filter")),
        Term("derivative on the error", shared(servoed, "target_lead")),
        Term("target rate limit", shared(servoed, "target_rate_limit")),
        # It acts much like less armature, less damping and more delay, and is the simpler answer.
        Term(CONTROLLER_RATE, shared(servoed, "control_period"), cost=1.5 * _PLAIN_COST),
        Term(_GAIN_SCALES, each(servoed & is_pd, "kp_scale", _GAIN_SPREAD)),
        Term(
            STRENGTH, each(driven & (is_pd | ~servoed), "strength", _GAIN_SPREAD), cost=_HIGH_COST
        ),
        Term(_TORQUE_LIMIT, shared(limited, "torque_limit")),
        Term("torque-speed saturation", shared(limited, "stall_torque", "no_load_speed")),
        Term("encoder offsets", each(scored, "encoder_offset", _OFFSET_SPREAD), cost=_HIGH_COST),
        Term("velocity filter", shared(damped, "velocity_filter")),
        Term("sensor delay", shared(servoed, "sensor_delay"), cost=_HIGH_COST),
        Term("backlash", shared(driven & ~replayer.mechanism.is_coupled, "backlash")),
        Term(CREEPING, creeping, cost=_PLAIN_COST, is_setting=True),
        Term(load, shared(scored, "load_friction")),
        Term("Stribeck friction", shared(scored, "stribeck_friction", "stribeck_speed")),
        Term(at_rest, shared(scored, "load_stribeck", "stribeck_speed", "stribeck_exponent")),
        Term(
            "directional friction",
            shared(driven, "motor_load_friction", "external_load_friction"),
        ),
        Term(
            "directional Stribeck friction",
            shared(driven, "motor_load_stribeck", "external_load_stribeck"),
            requires=at_rest,
        ),
        Term(
            "quadratic friction",
            shared(driven, "motor_quadratic", "external_quadratic"),
            requires=at_rest,
        ),
        *(
            Term(f"{side} stop", each(np.arange(len(scored)) == joint, f"{side}_limit"), name)
            for joint, name in enumerate(replayer.mechanism.joint_names)
            for side in ("lower", "upper")
            if scored[joint] and replayer.supports(JOINT_STOPS)
        ),
    ]


def _torque_terms(replayer: Replayer, scored: Flags) -> list[Term]:
    """The controller has no part in a measured torque. Each joint's shows its own friction."""

    def each(kind: str, tied: bool = False) -> Selection:
        return joint_selection(replayer, Choice(_glob(kind), tied=tied), scored)

    return [
        *_link_terms(replayer, scored),
        Term("delay of the logged torque", [each("effort_delay", tied=True)]),
        Term("load-dependent friction", [each("load_friction")]),
        Term("Stribeck friction", [each("stribeck_friction"), each("stribeck_speed", tied=True)]),
    ]


def _contact_terms(replayer: Replayer, scored: Flags) -> list[Term]:
    """Each parameter costs a replay here, and only a slope is taken of it."""
    servoed = scored & (replayer.highest("kp") * replayer.highest("enabled") > 0)

    def of(joints: Flags, kind: str, spread: float | None = None, tied: bool = True) -> Selection:
        return joint_selection(replayer, Choice(_glob(kind), tied=tied, spread=spread), joints)

    mechanism, scale = replayer.mechanism, replayer.layout.of_kind["inertia_scale"]
    bases = [scale[link] for link in mechanism.bodies.values()]
    feels_loads = replayer.supports(CONTACT_LOADS)
    return [
        Term("gain scales", [of(servoed, f"{gain}_scale", _GAIN_SPREAD) for gain in GAINS]),
        Term("velocity filter", [of(servoed, "velocity_filter")]),
        Term("sensor delay", [of(servoed, "sensor_delay")], cost=_HIGH_COST),
        Term(
            "encoder offsets",
            [of(scored, "encoder_offset", _OFFSET_SPREAD, tied=False)],
            cost=_HIGH_COST,
        ),
        Term("load-dependent friction", [of(scored & feels_loads, "load_friction")]),
        Term("the base's inertia", [(Choice(_glob("inertia_scale")), bases)]),
    ]


def _raised_limits(replayer: Replayer, builder: SpaceBuilder) -> Iterator[Term]:
    """A model's torque limit is often a placeholder or a rated value, which the motor passes."""
    for joint, limit in builder.scales.reached_limits().items():
        if builder.joints[joint] and replayer.options.signal != TORQUE and not replayer.has_contact:
            choice = Choice(_glob("torque_limit"), low=limit, high=4 * limit, start=2 * limit)
            own = [(choice, [replayer.layout.of_kind["torque_limit"][joint]])]
            yield Term("higher torque limit", own, replayer.mechanism.joint_names[joint])


def _glob(kind: str) -> str:
    return f"{KINDS[kind].owner}.*.{kind}"


def _link_terms(replayer: Replayer, scored: Flags) -> Iterator[Term]:
    """For the heaviest link on each joint, since links welded together cannot be told apart."""
    mechanism, of_kind = replayer.mechanism, replayer.layout.of_kind
    masses, carriers = replayer.layout.stock[of_kind["mass"]], np.array(mechanism.carriers)
    moved = [joint for joint in np.flatnonzero(scored) if (carriers == joint).any()]
    links = [int(np.where(carriers == joint, masses, -1).argmax()) for joint in moved]

    def of(some: list[int], *kinds: str, spread: float | None = None) -> list[Selection]:
        return [
            (Choice(_glob(kind), spread=spread), [of_kind[kind][link] for link in some])
            for kind in kinds
        ]

    masses_and_inertias = of(links, "mass", "inertia_scale", spread=_MASS_SPREAD)
    centers = of(links, *CENTER, spread=_CENTER_SPREAD)
    if replayer.scored_efforts.any():  # Torques show every link's whole inertial at once.
        shapes = of(links, *STRETCH, *SHEAR, spread=_MASS_SPREAD)
        yield Term(_ALL_LINKS, [*masses_and_inertias, *centers, *shapes], cost=2 * _HIGH_COST)
    else:
        yield Term(_ALL_LINKS, masses_and_inertias, cost=_HIGH_COST)
        yield Term("centres of mass", centers, requires=_ALL_LINKS, cost=_HIGH_COST)
    conditioned = replayer.runs[0].track.conditioned
    bearers = {mechanism.joints[joint].parent for joint in moved}
    weighed = [link for link, index in enumerate(of_kind["mass"]) if index in conditioned]
    for link in weighed:
        if not any(of_kind[kind][link] in conditioned for kind in (*CENTER, *PAYLOAD)):
            yield Term("payload's place", of([link], *PAYLOAD), mechanism.links[link].name)
    for link in (link for link in links if link not in weighed):
        mass, place = of([link], "mass"), of([link], *CENTER, *STRETCH, *SHEAR)
        # An arm's tip may bear far more than its own mass, far from its centre. Torques show that.
        if replayer.scored_efforts.any() and carriers[link] not in bearers:
            mass = [(replace(mass[0][0], high=masses[link] + masses.sum()), mass[0][1])]
            place = of([link], *PAYLOAD)
        yield (payload := Term("payload", mass, mechanism.links[link].name))
        yield Term("payload's place", place, payload.part, payload.label)
