"""What all the stages of one fit on one set of runs share."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.core.progress import OnProgress
from gapmeter.playback.deviation import is_measured
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.sysid.blocks import Blocks
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.checkpoint import Checkpoint, digest
from gapmeter.sysid.motor_fingerprint import motor_fingerprint


@dataclass(frozen=True, eq=False)
class Workbench:
    """`start_error`, of a replay of the start, shows a change in any code that the replay runs."""

    replayer: Replayer
    budget: Budget
    journal: Checkpoint
    report: OnProgress
    start_error: float | None = None

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.replayer)

    @cached_property
    def motion(self) -> float:
        """The RMS distance of the scored joints from their means; a radian if there are none."""
        spreads = [
            np.nanvar(run.track.position[:, run.scored], axis=0).mean()
            for run in self.replayer.runs
            if run.scored.any()
        ]
        return float(np.sqrt(np.mean(spreads or [1])))

    @cached_property
    def identity(self) -> str:
        """Changes with anything but the parameters that could change a replay."""
        replayer, mechanism = self.replayer, self.replayer.mechanism
        parts: list[object] = [version("gapmeter"), replayer.engine.__name__, replayer.weights]
        parts += [mechanism.mujoco_model, mechanism.gravity, pickle.dumps(mechanism.joints)]
        parts += [self.start_error, motor_fingerprint(replayer)]
        for track in (run.track for run in replayer.runs):
            parts += [track.time, track.position, track.pose, track.conditioned]
            parts += track.controllers.values()
            parts += [
                array
                for held in filter(None, (*track.commands, track.controls))
                for array in (held.time, held.values)
            ]
        return digest(*parts)

    def is_measured(self, segment: Segment) -> Flags:
        rows = slice(segment.rows.start, segment.rows.stop)
        return is_measured(self.replayer.runs[segment.run].track, rows)
