"""Keeps holdout runs out of the training data, and makes a holdout where none was given."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from gapmeter.core.arrays import stretches
from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.playback.aligned_run import AlignedRun, RunPart
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.duplicates import MeasuredMotion
from gapmeter.recordings.recording import (
    BASE_QUANTITIES,
    FOOT_QUANTITIES,
    MEASURED,
    Channel,
    Recording,
    split_channel,
)
from gapmeter.sysid.payload.constants import weighed_link

_PARTS = 4
_MIN_ROWS = 20


def keep_apart(
    train: list[Recording], holdout: list[Recording]
) -> tuple[list[Recording], list[str]]:
    """The train runs without any data that the holdout has too, and notes of what was left out."""
    if not holdout:
        return train, []
    held = [MeasuredMotion(recording) for recording in holdout]
    kept, shared, cut = list[Recording](), [], []
    for recording in train:
        motion = MeasuredMotion(recording)
        if any(motion.equals(other) or motion.span_in(other) for other in held):
            shared.append(recording.name)
        elif spans := [span for other in held if (span := other.overlap_with(motion))]:
            kept += _around(recording, motion, spans)
            cut.append(recording.name)
        else:
            kept.append(recording)
    if not kept:
        raise InputError(
            option("holdout"), "holds every run that was given to fit on", "Hold out other runs"
        )
    notes = {
        "also given as holdout, so not fitted on": shared,
        "the rows that the holdout has too are not fitted on": cut,
    }
    return kept, [f"{text}: {listing(names)}" for text, names in notes.items() if names]


def _around(
    run: Recording, motion: MeasuredMotion, spans: list[tuple[float, float]]
) -> list[Recording]:
    """The stretches outside the spans, each as a run."""
    time = max((channel.time for channel in motion.channels), key=len)
    is_unshared = np.ones(len(time), bool)
    for first, last in spans:
        is_unshared &= (time < first) | (time > last)
    edges = zip(*stretches(is_unshared), strict=True)
    return [
        replace(
            run,
            name=f"{run.name} (from {time[first] - time[0]:g} s)",
            channels=_measured_within(run.channels, time[first], time[end - 1]),
        )
        for first, end in edges
        if end - first >= _MIN_ROWS
    ]


@dataclass(frozen=True)
class Split:
    """The parts are already cut to the start and end asked for, so `options` has neither."""

    train: list[Recording]
    holdout: list[Recording]
    options: ReplayOptions
    description: str


def no_holdout_error(where: str, ranked: str) -> InputError:
    """For a study that cannot do without a holdout, when `split_holdout` finds none."""
    return InputError(
        where,
        f"the runs are too few and too short to set any aside, and {ranked} are ranked only on "
        "runs that no fit saw",
        f"Give more runs, or {option('holdout')}",
    )


def split_holdout(train: Replayer) -> Split | None:
    """A quarter of the runs if there are enough, else of each run. None if they are too short."""
    runs, options = train.runs, replace(train.options, start=None, end=None)
    # Drawn, since runs are often recorded in a cycle of conditions that a stride would follow.
    drawn = np.random.default_rng(0).permutation(len(runs))[: len(runs) // _PARTS]
    every = [run.track.conditioned for run in runs]
    kept = [own for index, own in enumerate(every) if index not in drawn]
    # A fit on one load alone can neither place that load nor weigh the efforts by it.
    if len(drawn) and weighed_link(train.layout, kept) == weighed_link(train.layout, every):
        whole = [_part(run, slice(None)) for run in runs]
        aside = [run for index, run in enumerate(whole) if index in drawn]
        names = f"{count(len(aside), 'run')} ({listing(run.name for run in aside)})"
        return Split(
            [run for run in whole if run not in aside], aside, options, f"a draw of {names}"
        )
    long_enough = [run for run in runs if len(run.stamps) >= _PARTS * _MIN_ROWS]
    if not long_enough or train.robot.starts_at_impact:
        return None
    cuts = {run: len(run.stamps) * (_PARTS - 1) // _PARTS for run in long_enough}
    return Split(
        [_part(run, slice(cuts.get(run))) for run in runs],
        [_part(run, slice(cut, None), " (last quarter)") for run, cut in cuts.items()],
        options,
        "the last quarter of each run",
    )


def _part(run: AlignedRun, rows: slice, label: str = "") -> Recording:
    """All commands stay, since a delay reaches back, and so do the earlier measurements."""
    first, last = run.stamps[rows][[0, -1]]
    whole = {field.name: getattr(run.recording, field.name) for field in fields(Recording)}
    channels = _measured_within(run.recording.channels, -np.inf, last)
    own = {"name": run.recording.name + label, "channels": channels, "first_stamp": first}
    return RunPart(**whole | own)


def _measured_within(whole: Mapping[str, Channel], first: float, last: float) -> dict[str, Channel]:
    channels = dict(whole)
    for name, channel in whole.items():
        if split_channel(name)[1] in (*MEASURED, *BASE_QUANTITIES, *FOOT_QUANTITIES):
            within = (first <= channel.time) & (channel.time <= last)
            if within.any():
                channels[name] = Channel(channel.time[within], channel.values[within], channel.unit)
            else:
                del channels[name]
    return channels
