"""Keeps holdout runs out of the training data, and makes a holdout where none was given."""

from dataclasses import dataclass, replace

import numpy as np

from gapmeter.errors import InputError
from gapmeter.names import count, listing
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import named_channels
from gapmeter.recordings.recording import (
    BASE_QUANTITIES,
    MEASURED,
    Channel,
    Recording,
    fingerprint,
    split_channel,
)

_PARTS = 4
_FEWEST_ROWS = 20


def keep_apart(
    train: list[Recording], holdout: list[Recording]
) -> tuple[list[Recording], list[str]]:
    """The train runs that are not also holdout runs, whatever their names, and a note of others."""
    held = {fingerprint(recording) for recording in holdout}
    shared = [recording for recording in train if held and fingerprint(recording) in held]
    if len(shared) == len(train):
        raise InputError(
            "--holdout", "holds every run that was given to fit on", "Hold out other runs"
        )
    names = listing(recording.name for recording in shared)
    notes = [f"also given as holdout, so not fitted on: {names}"] if shared else []
    return [recording for recording in train if recording not in shared], notes


@dataclass(frozen=True)
class Split:
    kept: list[Recording]
    aside: list[Recording]
    description: str


def set_aside(train: Replayer) -> Split | None:
    """A quarter of the runs if there are enough, else of each run. None if they are too short."""
    runs = train.runs
    if len(runs) >= _PARTS:
        # Drawn, since runs are often recorded in a cycle of conditions that a stride would follow.
        drawn = np.random.default_rng(0).permutation(len(runs))[: len(runs) // _PARTS]
        whole = [_part(train, run, slice(None)) for run in runs]
        aside = [run for index, run in enumerate(whole) if index in drawn]
        names = f"{count(len(aside), 'run')} ({listing(run.name for run in aside)})"
        return Split([run for run in whole if run not in aside], aside, f"a draw of {names}")
    long_enough = [run for run in runs if len(run.stamps) >= _PARTS * _FEWEST_ROWS]
    if not long_enough or train.robot.starts_at_impact:
        return None
    cuts = {run: len(run.stamps) * (_PARTS - 1) // _PARTS for run in long_enough}
    return Split(
        [_part(train, run, slice(cuts.get(run))) for run in runs],
        [_part(train, run, slice(cut, None), " (last quarter)") for run, cut in cuts.items()],
        "the last quarter of each run",
    )


def _part(train: Replayer, run: AlignedRun, rows: slice, label: str = "") -> Recording:
    """The measurements within some rows. All commands stay, since a delay reaches back."""
    first, last = run.stamps[rows][[0, -1]]
    if train.robot.starts_at_impact and not rows.start:
        first = -np.inf  # The flight before the start gives its velocity.
    # A part that starts in mid-motion needs its velocity estimated before the cut, from both sides.
    whole = run.recording.channels
    if rows.start:
        whole = named_channels(train.mechanism, run.channels, run.bodies)
    channels = dict(whole)
    for name, channel in whole.items():
        if split_channel(name)[1] in (*MEASURED, *BASE_QUANTITIES):
            within = (first <= channel.time) & (channel.time <= last)
            if within.any():
                channels[name] = Channel(channel.time[within], channel.values[within], channel.unit)
            else:
                del channels[name]
    return replace(run.recording, name=run.recording.name + label, channels=channels)
