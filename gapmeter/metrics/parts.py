"""What a gap is measured over: some joints of one unit, or one body's position or rotation."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats
from gapmeter.metrics.results import JOINTS, SLIDERS
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.deviation import body_errors
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import DOWN, POSITION


@dataclass(frozen=True, eq=False)
class JointPart:
    """Which joints count, with what weight, under which norm."""

    names: tuple[str, ...]
    joints: Flags
    weights: Floats
    unit: str
    norm: str

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(f"{self.names[joint]}.position" for joint in np.flatnonzero(self.joints))

    def applies_to(self, run: AlignedRun) -> bool:
        return bool((run.scored & self.joints).any())

    def errors(
        self, run: AlignedRun, rows: slice, position: Floats, pose: Floats
    ) -> tuple[list[str], Floats]:
        """Of some simulated states, which stand at those rows of the run."""
        joints = self.joints & run.scored
        errors = _columns(run.track.position[rows] - position, joints)
        if (self.weights[: len(joints)][joints] != 1).any():
            errors = errors * self.weights[: len(joints)][joints]
        return list(compress(self.names, joints)), errors

    def shown(self, run: AlignedRun, position: Floats, pose: Floats) -> tuple[list[str], Floats]:
        """The signals to plot, out of some measured or simulated states."""
        joints = self.joints & run.scored
        return list(compress(self.names, joints)), _columns(position, joints)


def _columns(values: Floats, chosen: Flags) -> Floats:
    """With no copy if all are chosen, as an hour's positions are large."""
    return values if chosen.all() else values[:, chosen]


@dataclass(frozen=True, eq=False)
class BodyPart:
    """One error a row: the distance between origins, or the geodesic angle."""

    body: str
    place: int
    quantity: str
    norm: str = "l2"

    @property
    def unit(self) -> str:
        return "m" if self.quantity == "position" else "rad"

    @property
    def channels(self) -> tuple[str, ...]:
        return (f"{self.body}.{self.quantity}",)

    @property
    def _columns(self) -> slice:
        return slice(0, 3) if self.quantity == "position" else slice(3, 6)

    def applies_to(self, run: AlignedRun) -> bool:
        return not np.isnan(run.track.pose[:, self.place, self._columns]).all()

    def errors(
        self, run: AlignedRun, rows: slice, position: Floats, pose: Floats
    ) -> tuple[list[str], Floats]:
        errors = body_errors(run.track.pose[rows], pose, run.track.tilt_only)
        own = errors[:, self.place, self._columns]
        sizes = np.where(np.isnan(own).all(axis=1), np.nan, np.sqrt(np.nansum(own**2, axis=1)))
        return list(self.channels), sizes[:, None]

    def shown(self, run: AlignedRun, position: Floats, pose: Floats) -> tuple[list[str], Floats]:
        """A rotation shows as gravity's direction in the body, which has no gimbal lock."""
        own = pose[:, self.place]
        if self.quantity == "position":
            return [f"{self.body}.{axis}" for axis in POSITION], own[:, :3]
        down = quaternions.rotate(quaternions.inverse(own[:, 3:]), quaternions.DOWN)
        return [f"{self.body}.{axis}" for axis in DOWN], down


Part = JointPart | BodyPart


def measured_parts(replayer: Replayer, norm: str) -> dict[str, Part]:
    """By part, those that some run has measurements for. The joints' is there even if empty."""
    bodies = (
        BodyPart(name, place, quantity)
        for place, name in enumerate(replayer.mechanism.bodies)
        for quantity in ("position", "rotation")
    )
    measured = (item for item in bodies if any(map(item.applies_to, replayer.runs)))
    return _joint_parts(replayer, norm) | {item.channels[0]: item for item in measured}


def _joint_parts(replayer: Replayer, norm: str) -> dict[str, Part]:
    """Radians and metres mix only under weights."""
    mechanism = replayer.mechanism

    def over(joints: Flags, unit: str) -> JointPart:
        return JointPart(mechanism.joint_names, joints, replayer.weights, unit, norm)

    if replayer.robot.weights.keys() & mechanism.joint_names:
        return {JOINTS: over(replayer.scored, "weighted")}
    slides = np.array([joint.slides for joint in mechanism.joints], bool)
    hinges, sliders = replayer.scored & ~slides, replayer.scored & slides
    if not sliders.any():
        return {JOINTS: over(hinges, "rad")}
    if not hinges.any():
        return {JOINTS: over(sliders, "m")}
    return {JOINTS: over(hinges, "rad"), SLIDERS: over(sliders, "m")}
