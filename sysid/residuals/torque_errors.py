"""Predicted less measured torques, each weighted by how much it scatters."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.torque.filtering import TorqueTrack
from gapmeter.playback.torque.prediction import measured_torques, torque_model, undelayed
from gapmeter.simulators.dynamics.torque_model import JointMotion, TorqueModel

# This many rows for each period of the filter's cutoff hold all that it lets through.
_ROWS_A_PERIOD = 2.5
# Short runs keep more rows, and very long ones fewer, so that their regressor fits in memory.
_MIN_ROWS, _MAX_VALUES = 600, 30_000_000
# No joint's torque is taken to be known to less than this share of the largest one's.
_LEAST_SCATTER = 1e-4
_RANK_TOLERANCE = 1e-6


class TorqueErrors:
    """At some evenly spaced rows of each run, which stand one after another here.

    Attributes:
        steps: By run, how many of its rows lie between two of these.
        weights: (joints, rows), and 0 where nothing is scored.
        spread: The weighted torques' RMS distance from their means.
    """

    def __init__(self, replayer: Replayer, base: Floats) -> None:
        self.replayer, self._mechanism = replayer, replayer.mechanism
        some = next(run.torque for run in replayer.runs if run.torque)
        empty = replace(some, every=0, time=some.time[:1], effort=np.nan * some.effort[:1])
        tracks = [run.torque or empty for run in replayer.runs]
        strides = _strides(replayer, tracks)
        rows = [slice(0, len(own.effort), step) for own, step in zip(tracks, strides, strict=True)]
        pairs = list(zip(tracks, rows, strict=True))
        self.steps = [
            track.every * stride or len(run.stamps)
            for run, track, stride in zip(replayer.runs, tracks, strides, strict=True)
        ]
        fields = zip(*(track.motion.at(own) for track, own in pairs), strict=True)
        self.motion = JointMotion(*map(np.concatenate, fields))
        self.effort = np.concatenate([track.effort[own] for track, own in pairs])
        self._tracks, self._times = tracks, np.concatenate([t.time[own] for t, own in pairs])
        counts = [len(track.effort[own]) for track, own in pairs]
        self._firsts = np.cumsum([0, *counts])
        self.runs = np.repeat(np.arange(len(counts)), counts)
        conditions = [tuple(run.track.conditioned.items()) for run in replayer.runs]
        self._alike = np.array([conditions.index(own) for own in conditions])[self.runs]
        self._offset = base[replayer.layout.of_kind["encoder_offset"]]
        self.model = torque_model(self._mechanism, self.motion, self._offset)
        self.weights = self._weights(np.concatenate([track.standing[own] for track, own in pairs]))
        is_scored = self.weights > 0
        means = np.nansum(self.effort, axis=0) / is_scored.sum(axis=1).clip(1)
        self.spread = _rms(((self.effort - means).T * self.weights)[is_scored])

    def errors(self, vectors: Floats, places: Ints) -> Floats:
        """(candidates, joints, places), in about the unit of the logged efforts."""
        errors = np.empty((len(vectors), len(self.weights), len(places)))
        for run in (runs := np.unique(self._alike[places])):
            columns = slice(None) if len(runs) == 1 else np.flatnonzero(self._alike[places] == run)
            own, conditioned = vectors.copy(), self.replayer.runs[run].track.conditioned
            own[:, list(conditioned)] = list(conditioned.values())
            errors[..., columns] = self._errors(own, places[columns])
        errors *= self.weights[:, places]
        return errors

    def logged(self, places: Ints, delays: Floats) -> Floats:
        """The efforts (places, joints) that belong to those rows' motion. 0 where there is none."""
        effort: Floats = np.nan_to_num(self.effort[places])
        for run in np.unique(self.runs[places]) if delays.any() else ():
            track, own = self._tracks[run], self.runs[places] == run
            effort[own] = undelayed(track.time, track.effort, delays, self._times[places[own]])
        return effort

    def places(self, segment: Segment, stride: int = 1) -> Ints:
        """For every `stride`th row of the segment, the nearest of those that are kept."""
        rows, step = segment.rows[::stride], self.steps[segment.run]
        nearest = (np.arange(rows.start, rows.stop, rows.step) + step // 2) // step
        first, end = self._firsts[segment.run : segment.run + 2]
        return np.asarray(np.minimum(first + nearest, end - 1))

    def thinned(self, segment: Segment) -> Segment:
        """With only the rows that are kept."""
        rows, step = segment.rows, self.steps[segment.run]
        return replace(segment, rows=range(-(-rows.start // step) * step, rows.stop, step))

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        """A link is felt by the joints that bear it, and a motor by those that it turns."""
        layout, joints = self.replayer.layout, self._mechanism.joints
        bearers = np.eye(len(joints), dtype=bool)
        for place, joint in enumerate(joints):
            bearers[place] |= (joint.parent >= 0) & bearers[joint.parent]
        coupled = np.eye(len(joints), dtype=bool)
        for motor in self._mechanism.motors:
            coupled[motor.joint] |= motor.ratios != 0
        felt = defaultdict(lambda: coupled, link=bearers, encoder_offset=bearers.T @ bearers)

        def signals(index: int) -> Flags:
            own = layout.parameters[index]
            if own.joint < 0 or self.motion.transfer.size:
                return np.ones(len(joints), bool)
            return np.asarray(felt["link" if own.name.startswith("link.") else own.kind][own.joint])

        every = np.ones(len(joints), bool)
        return np.array([np.any([*map(signals, own)] or [every], axis=0) for own in groups])

    def _errors(self, vectors: Floats, places: Ints) -> Floats:
        values = self.replayer.layout.unpack(vectors)
        errors = self.model.torques(values, places)
        offsets = values["encoder_offset"]
        # A joint's zero is the one value that the regressor itself depends on.
        for offset in np.unique(offsets[(offsets != self._offset).any(axis=1)], axis=0):
            lanes = (offsets == offset).all(axis=1)
            model: TorqueModel = torque_model(self._mechanism, self.motion.at(places), offset)
            errors[lanes] = model.torques({kind: own[lanes] for kind, own in values.items()})
        for delays in (every := np.unique(values["effort_delay"], axis=0)):
            alike = (
                (values["effort_delay"] == delays).all(axis=1) if len(every) > 1 else slice(None)
            )
            scales = {"effort_scale": values["effort_scale"][alike]}
            errors[alike] -= measured_torques(self._mechanism, self.logged(places, delays), scales)
        if (values["effort_scale"] != 1).any():  # Or a smaller scale would pass for a better fit.
            errors /= values["effort_scale"][..., None]
        return errors

    def _weights(self, standing: Floats) -> Floats:
        """The inverse of what a free regression leaves. At rest, friction may hold any torque."""
        is_scored = ~np.isnan(self.effort)
        moving, at_rest = np.transpose(
            [self._scatter(j, is_scored[:, j] & (own < 0.5)) for j, own in enumerate(standing.T)]
        )
        size = np.nanmax(self.effort**2)
        # A joint that never moves shows nothing of its friction.
        unknown = np.nan_to_num(np.fmax.reduce(moving + at_rest), nan=size)
        moving = np.maximum(np.nan_to_num(moving, nan=unknown), _LEAST_SCATTER**2 * size)
        variance = moving + standing * np.nan_to_num(at_rest)
        weights: Floats = (is_scored * np.sqrt(moving[is_scored.any(axis=0)].mean() / variance)).T
        return weights

    def _scatter(self, joint: int, rows: Flags) -> tuple[float, float]:
        """The variance of a joint's torque in motion, and what friction adds to that at rest."""
        slopes, effort = self.model.slopes[joint], self.effort[:, joint]
        squares = freedom = friction = 0.0
        for run in np.unique(self._alike[rows]):
            own = rows & (self._alike == run)
            scaled = slopes[:, own].T / (np.abs(slopes[:, own]).max(axis=1) + 1e-9)
            found, _, rank, _ = np.linalg.lstsq(scaled, effort[own], rcond=_RANK_TOLERANCE)
            squares += np.square(scaled @ found - effort[own]).sum()
            freedom += own.sum() - rank
            is_friction = (slopes == self.motion.direction[:, joint]).all(axis=1)
            friction = max(friction, min(np.square(found[is_friction]).sum(), effort[own].var()))
        return (squares / freedom, friction / 3) if freedom > 0 else (math.nan, math.nan)


def _strides(replayer: Replayer, tracks: list[TorqueTrack]) -> list[int]:
    rows = sum(len(track.effort) for track in tracks)
    limbs = np.bincount(replayer.mechanism.limbs)
    least = math.ceil(rows * 5 * (limbs * (limbs + 2)).sum() / _MAX_VALUES)
    strides = []
    for run, track in zip(replayer.runs, tracks, strict=True):
        periods = track.cutoff * float(run.stamps[-1] - run.stamps[0])
        enough = int(len(track.effort) / (_ROWS_A_PERIOD * periods))
        strides.append(max(min(enough, rows // _MIN_ROWS), least, 1))
    return strides


def _rms(values: Floats) -> float:
    return math.sqrt(np.mean(values**2))
