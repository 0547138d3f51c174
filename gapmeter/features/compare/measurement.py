"""Measures one engine: its gap, what its steps cost, and whether it loaded what it was given."""

import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.core.arrays import Floats
from gapmeter.features.compare.result import Audit, EngineResult, Mismatch, Tally
from gapmeter.metrics.ranking import part_errors
from gapmeter.metrics.results import Gap
from gapmeter.playback.batch import Batch
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.controllers import controllers_of
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.transmission import is_flexible
from gapmeter.simulators.engine import Engine, Loaded, Motion
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.inertial import principal_axes
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.kinds import KINDS, kinds_of_stage
from gapmeter.simulators.parameters.stops import joint_stops, open_ends

_MAX_LANES, _MAX_STEPS = 8, 1000
# A short timing is noisy, so it is repeated and the least is kept.
_MAX_TIMINGS, _ENOUGH_SECONDS = 3, 0.5
# Single precision passes, and so does the speck of mass that an engine gives a massless link.
_RELATIVE, _ABSOLUTE = 1e-4, 1e-9


class _Stopwatch:
    """Stands in for a simulator, and times nothing but its stepping."""

    def __init__(self, simulator: Engine) -> None:
        self._simulator = simulator
        self.seconds, self.lane_steps = 0.0, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._simulator, name)

    def advance(self, commands: Commands) -> Motion:
        began = time.process_time()
        motion = self._simulator.advance(commands)
        self.seconds += time.process_time() - began
        self.lane_steps += motion.position.shape[0] * motion.position.shape[1]
        return motion


def measure_engine(replayer: Replayer, vector: Floats, gap: Gap) -> EngineResult:
    """The audit follows one step of the first run. The cost is timed on starts from all runs."""
    tracks, timestep = [run.track for run in replayer.runs], gap.timestep

    def play(simulator: Engine, segments: list[Segment], seconds: float) -> LaneValues:
        starts = [replace(own, duration=seconds, rows=own.rows[:1]) for own in segments]
        vectors = np.array([tracks[own.run].under_conditions(vector) for own in segments])
        following = np.array([tracks[own.run].controllers["following"] for own in segments])
        controllers = controllers_of(replayer.mechanism) | {"following": following}
        batch = Batch(
            simulator, tracks, starts, replayer.layout.unpack(vectors, controllers), timestep
        )
        list(batch.states())
        return batch.values

    with closing(replayer.engine(replayer.mechanism, replayer.layout.motor)) as simulator:
        values = play(simulator, replayer.segments[:1], timestep)
        loaded = simulator.loaded()
        audit = None if loaded is None else _audit(replayer.mechanism, values, loaded)
        lanes = min(len(replayer.segments), _MAX_LANES, simulator.max_lanes)
        places = np.linspace(0, len(replayer.segments) - 1, lanes).astype(int)
        chosen, watches = [replayer.segments[place] for place in places], list[_Stopwatch]()
        seconds = min(float(np.median([own.duration for own in chosen])), _MAX_STEPS * timestep)
        play(simulator, chosen, timestep)  # An engine may compile for this number of lanes.
        with threadpool_limits(1):
            while len(watches) < _MAX_TIMINGS and sum(w.seconds for w in watches) < _ENOUGH_SECONDS:
                watches.append(_Stopwatch(simulator))
                play(cast(Engine, watches[-1]), chosen, seconds)
    cost = min(watch.seconds / (watch.lane_steps * timestep) for watch in watches)
    return EngineResult(gap, part_errors(gap), cost, tuple(replayer.approximations(vector)), audit)


def _audit(mechanism: Mechanism, values: LaneValues, loaded: Loaded) -> Audit:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"agree": 0, "differ": 0, "outside": 0})
    mismatches = []

    def check(quantity: str, name: str, unit: str, model: float, held: float) -> None:
        agrees = np.isclose(held, model, _RELATIVE, _ABSOLUTE)
        counts[quantity]["agree" if agrees else "differ"] += 1
        if not agrees:
            mismatches.append(Mismatch(quantity, name, unit, float(model), float(held)))

    joints, inertials = mechanism.joints, lane_inertials(mechanism, values)
    bodies = [mechanism.carried_by(index, inertials) for index in range(len(joints))]
    bodies += [mechanism.floating_inertial(i, inertials) for i in range(len(mechanism.bodies))]
    links = [*(joint.link for joint in joints), *mechanism.bodies.values()]
    names = [mechanism.links[link].name for link in links]
    for name, body, mass in zip(names, bodies, loaded.mass, strict=True):
        check("mass", name, "kg", body.mass, mass)
    for name, body, moments in zip(names, bodies, loaded.moments, strict=True):
        sizes, principal = ("least", "middle", "greatest"), principal_axes(body.inertia)[0]
        for size, model, held in zip(sizes, principal, moments, strict=True):
            check("inertia", f"{name}, {size} moment", "kg·m²", model, held)
    stops = open_ends(joint_stops(values)[0]), open_ends(loaded.limits)
    for joint, stated, limits in zip(joints, *stops, strict=True):
        for end, model, held in zip(("lower", "upper"), stated, limits, strict=True):
            check("limits", f"{joint.name}, {end}", joint.unit, model, held)
    # The actuator law keeps a flexible joint's rotor, and sets a varying friction at each step.
    flexes, values = is_flexible(values)[0], on_joints(mechanism, values)
    # An engine may also hold part of a coupled motor's armature on its joints.
    shares = flexes | mechanism.is_coupled
    varies = np.any([values[kind][0] for kind in kinds_of_stage("varying_friction")], axis=0)
    for kind, outside in (("armature", shares), ("damping", flexes), ("friction", flexes | varies)):
        for place, (joint, held) in enumerate(zip(joints, getattr(loaded, kind), strict=True)):
            if outside[place] or np.isnan(held):
                counts[kind]["outside"] += 1
            else:
                check(kind, joint.name, KINDS[kind].unit_on(joint), values[kind][0, place], held)
    if mechanism.shapes and np.isinf(values["pair_friction"]).all():  # One value for all.
        model = values["contact_friction"][0, 0]
        check("contact_friction", "contact", "", model, loaded.contact_friction)
    return Audit({name: Tally(**own) for name, own in counts.items()}, tuple(mismatches))
