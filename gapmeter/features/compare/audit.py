"""Reads the model back from an engine, and compares it with what the engine was given."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.compare.result import Audit, Mismatch, Tally
from gapmeter.playback.batch import Batch
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.transmission import is_flexible
from gapmeter.simulators.engine import Engine, Loaded
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import Mechanism, principal_axes
from gapmeter.simulators.parameters.kinds import KINDS, kinds_of_stage

# Single precision passes, and so does the speck of mass that an engine gives a massless link.
_RELATIVE, _ABSOLUTE = 1e-4, 1e-9


def audit_engine(
    replayer: Replayer, simulator: Engine, vector: Floats, timestep: float
) -> Audit | None:
    """Audit the engine after one step of the first run, under that run's conditions."""
    first, tracks = replayer.segments[0], [run.track for run in replayer.runs]
    values = replayer.layout.unpack(tracks[first.run].under_conditions(vector)[None])
    one_step = replace(first, duration=timestep, rows=first.rows[:1])
    for _ in Batch(simulator, tracks, [one_step], values, timestep).states():
        pass
    loaded = simulator.loaded()
    return None if loaded is None else audit_loaded(replayer.mechanism, values, loaded)


def audit_loaded(mechanism: Mechanism, values: LaneValues, loaded: Loaded) -> Audit:
    tallies: dict[str, Tally] = {}
    mismatches: list[Mismatch] = []
    for quantity, (names, units, model, held) in _quantities(mechanism, values, loaded).items():
        outside = _applied_outside(quantity, values, held)
        differ = ~np.isclose(held, model, _RELATIVE, _ABSOLUTE) & ~outside
        if len(model):
            counts = (~differ & ~outside), differ, outside
            tallies[quantity] = Tally(*(int(flags.sum()) for flags in counts))
        mismatches += [
            Mismatch(quantity, names[i], units[i], float(model[i]), float(held[i]))
            for i in np.flatnonzero(differ)
        ]
    return Audit(tallies, tuple(mismatches))


def _quantities(
    mechanism: Mechanism, values: LaneValues, loaded: Loaded
) -> dict[str, tuple[list[str], list[str], Floats, Floats]]:
    """For each quantity: the names and units of its values, the model's and the engine's."""
    joints, inertials = mechanism.joints, lane_inertials(mechanism, values)
    bodies = [mechanism.carried_by(index, inertials) for index in range(len(joints))]
    bodies += [mechanism.floating_inertial(i, inertials) for i in range(len(mechanism.bodies))]
    links = [*(joint.link for joint in joints), *mechanism.bodies.values()]
    names = [mechanism.links[link].name for link in links]
    sizes = ("least", "middle", "greatest")
    quantities = {
        "mass": (names, ["kg"] * len(names), np.array([body.mass for body in bodies]), loaded.mass),
        "inertia": (
            [f"{name}, {size} moment" for name in names for size in sizes],
            ["kg·m²"] * 3 * len(names),
            np.ravel([principal_axes(body.inertia)[0] for body in bodies]),
            np.ravel(loaded.moments),
        ),
        "limits": (
            [f"{joint.name}, {end}" for joint in joints for end in ("lower", "upper")],
            [joint.unit for joint in joints for _ in range(2)],
            np.ravel([joint.limits or (-np.inf, np.inf) for joint in joints]),
            np.ravel(loaded.limits),
        ),
    }
    for kind in ("armature", "damping", "friction"):
        units = [KINDS[kind].unit_on(joint) for joint in joints]
        held = getattr(loaded, kind)
        quantities[kind] = (list(mechanism.joint_names), units, values[kind][0], held)
    if mechanism.shapes:
        model, held = values["contact_friction"][0], np.array([loaded.contact_friction])
        quantities["contact_friction"] = (["contact"], [""], model, held)
    return quantities


def _applied_outside(quantity: str, values: LaneValues, held: Floats) -> Flags:
    """The actuator law keeps a flexible joint's rotor, and sets a varying friction at each step."""
    if quantity not in ("armature", "damping", "friction"):
        return np.zeros(len(held), bool)
    outside: Flags = np.isnan(held) | is_flexible(values)[0]
    if quantity == "friction":
        for kind in kinds_of_stage("varying_friction"):
            outside |= values[kind][0] != 0
    return outside
