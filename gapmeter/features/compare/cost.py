"""Measures what a simulated second costs, in this process and without any start-up."""

import time
from dataclasses import replace
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from gapmeter.core.arrays import Floats
from gapmeter.playback.batch import Batch
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Engine, Motion

_MAX_LANES, _MAX_STEPS = 8, 1000
# A short timing is noisy, so it is repeated and the least is kept.
_MAX_TIMINGS, _ENOUGH_SECONDS = 3, 0.5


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


def measure_cost(replayer: Replayer, simulator: Engine, vector: Floats, timestep: float) -> float:
    """Time the starts of a few segments from all over the runs, batched as in a replay."""
    lanes = min(len(replayer.segments), _MAX_LANES, simulator.max_lanes)
    places = np.linspace(0, len(replayer.segments) - 1, lanes).astype(int)
    chosen = [replayer.segments[place] for place in places]
    duration = min(float(np.median([part.duration for part in chosen])), _MAX_STEPS * timestep)
    segments = [replace(part, duration=duration, rows=part.rows[:1]) for part in chosen]
    tracks = [run.track for run in replayer.runs]
    vectors = np.array([tracks[part.run].under_conditions(vector) for part in segments])
    values, watches = replayer.layout.unpack(vectors), list[_Stopwatch]()
    with threadpool_limits(1):
        while len(watches) < _MAX_TIMINGS and sum(w.seconds for w in watches) < _ENOUGH_SECONDS:
            watches.append(_Stopwatch(simulator))
            for _ in Batch(cast(Engine, watches[-1]), tracks, segments, values, timestep).states():
                pass
    return min(watch.seconds / (watch.lane_steps * timestep) for watch in watches)
