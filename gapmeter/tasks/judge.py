"""Applies a task to one trajectory."""

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.errors import InputError
from gapmeter.playback.aligned_run import TIME_SLACK
from gapmeter.playback.held import Held
from gapmeter.recordings.recording import Channel, split_channel
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import Rule, Task

_COMMAND_OF = {"position": "target", "velocity": "target_velocity", "effort": "feedforward"}


def first_failure(task: Task, signals: Signals, recorded: Signals, stamps: Floats) -> str | None:
    """Why a trajectory fails at these stamps, or None if it succeeds.

    Globs are matched against `recorded`, so that a run and its replay answer for the same
    channels although the replay has more.
    """
    elapsed = stamps - stamps[0]
    failures = []
    if elapsed[-1] < task.min_duration - TIME_SLACK:
        failures.append(f"lasts {elapsed[-1]:.4g} s, under {task.min_duration:g} s")
    for rule in task.rules:
        names = recorded.matching(rule.channel, rule)
        values = np.array([_values(rule, name, signals, recorded, stamps) for name in names])
        judged = elapsed >= rule.after - TIME_SLACK
        kept = ((rule.above <= values) & (values <= rule.below))[:, judged]
        if failure := _breach(rule, names, kept, elapsed[judged]):
            failures.append(failure)
    return failures[0] if failures else None


def _values(rule: Rule, name: str, signals: Signals, recorded: Signals, stamps: Floats) -> Floats:
    values = _latest(signals.read(name, rule), stamps)
    if rule.kind != "tracking":
        return values
    if isinstance(rule.reference, float):
        return values - rule.reference
    owner, quantity = split_channel(name)
    if rule.reference is None and quantity not in _COMMAND_OF:
        raise InputError(rule.where, f"{name} has no command to track", "Add a `reference`")
    references = recorded.matching(rule.reference or f"{owner}.{_COMMAND_OF[quantity]}", rule)
    if len(references) > 1:  # As in channel = "*.position", reference = "*.target".
        references = [other for other in references if split_channel(other)[0] == owner]
    if len(references) != 1:
        raise InputError(rule.where, f"{name} has no single reference", "Name one channel")
    return values - _latest(signals.read(references[0], rule), stamps)


def _latest(channel: Channel, stamps: Floats) -> Floats:
    return Held(channel.time, channel.values).at(stamps)


def _breach(rule: Rule, names: list[str], kept: Flags, elapsed: Floats) -> str | None:
    """`kept` is (channels, rows): where each channel is within the rule's bounds."""
    if not len(elapsed):
        return f"ends before {rule.after:g} s, when the rule on {rule.channel} begins"
    all_kept: Flags = np.logical_and.reduce(kept)
    if rule.kind == "held":
        if all_kept.any() and _longest_stay(all_kept, elapsed) >= rule.seconds - TIME_SLACK:
            return None
        return f"{rule.channel} is never within bounds for {rule.seconds:g} s"
    if rule.kind == "finally":
        if elapsed[-1] - elapsed[0] < rule.seconds - TIME_SLACK:
            return f"too short to end with {rule.seconds:g} s of {rule.channel} within bounds"
        all_kept |= elapsed < elapsed[-1] - rule.seconds - TIME_SLACK
    if all_kept.all():
        return None
    row = int(all_kept.argmin())
    problem = "strays from its reference" if rule.kind == "tracking" else "is out of bounds"
    return f"{names[int(kept[:, row].argmin())]} {problem} at {elapsed[row]:.4g} s"


def _longest_stay(kept: Flags, elapsed: Floats) -> float:
    edges = np.flatnonzero(np.diff(np.concatenate([[False], kept, [False]])))
    return float((elapsed[edges[1::2] - 1] - elapsed[edges[::2]]).max())
