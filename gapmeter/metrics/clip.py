"""A gap's runs and their replays, from which a page shows both robots."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.recordings.recording import POSITION
from gapmeter.simulators.model.mechanism import Mechanism


@dataclass(frozen=True, eq=False)
class Clip:
    """It refers to what the measurement had at hand, so it costs no time. `traces` are by run."""

    mechanism: Mechanism
    runs: list[AlignedRun]
    traces: dict[int, list[Trace]]

    def simulated(self, run: int, times: Floats) -> tuple[Floats, Floats]:
        """The joints' positions and the bodies' poses, at some rising times of replayed rows."""
        rows, positions, poses = self.runs[run].track.time.searchsorted(times), [], []
        for trace in self.traces[run]:
            span = trace.segment.span
            own = rows[slice(*rows.searchsorted([span.start, span.stop]))] - span.start
            positions.append(trace.position[own])
            poses.append(trace.pose[own])
        return np.concatenate(positions), np.concatenate(poses)

    def real(
        self, run: int, times: Floats, position: Floats, pose: Floats
    ) -> tuple[Floats, Floats]:
        """The simulated states at those times, overwritten with all that was measured."""
        own, position, pose = self.runs[run], position.copy(), pose.copy()
        stamps = own.stamps[own.track.time.searchsorted(times)]
        for joint, channels in enumerate(own.channels):
            if logged := channels.get("position"):
                position[:, joint] = logged.at(stamps)
        for body, log in enumerate(own.bodies):
            for axis, name in enumerate(POSITION):
                if logged := log.channels.get(name):
                    pose[:, body, axis] = logged.at(stamps)
            if len(log.time) and log.is_tilt_only:
                tilt = quaternions.tilt_between(pose[:, body, 3:], log.orientation_at(stamps))
                turn = quaternions.from_rotation_vector(tilt)
                pose[:, body, 3:] = quaternions.multiply(pose[:, body, 3:], turn)
            elif len(log.time):
                pose[:, body, 3:] = log.orientation_at(stamps)
        return position, pose

    def borrowed(self, run: int) -> list[str]:
        """What the log lacks, and the real robot takes from the simulated one."""
        own, names = self.runs[run], self.mechanism.joint_names
        lacking = [name for name, x in zip(names, own.channels, strict=True) if "position" not in x]
        for log in own.bodies:
            if not log.channels.keys() >= set(POSITION):
                place = "horizontal position" if "z" in log.channels else "position"
                lacking.append(f"the {log.name}'s {place}")
            if log.is_tilt_only or not len(log.time):
                lacking.append(f"the {log.name}'s {'heading' if len(log.time) else 'orientation'}")
        return lacking
