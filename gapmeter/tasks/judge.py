"""Applies a task to one trajectory."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats, stretches
from gapmeter.core.errors import InputError
from gapmeter.core.notes import Note
from gapmeter.playback.aligned_run import TIME_SLACK
from gapmeter.recordings.recording import split_channel
from gapmeter.tasks.barkour import BasePath, score_path
from gapmeter.tasks.barkour_course import OBSTACLES
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import BARKOUR, Rule, Task

_COMMAND_OF = {"position": "target", "velocity": "target_velocity", "effort": "feedforward"}


class Verdict(NamedTuple):
    """Why a trajectory fails, or None if it succeeds; and the figures that its rules rest on."""

    failure: str | None
    measures: dict[str, float]


def judge(task: Task, signals: Signals, recorded: Signals, stamps: Floats) -> Verdict:
    """Globs are matched against `recorded`, so that a run and its replay answer for the same
    channels although the replay has more."""
    elapsed = stamps - stamps[0]
    failures: list[str | None] = []
    measures: dict[str, float] = {}
    if elapsed[-1] < task.min_duration - TIME_SLACK:
        failures.append(f"lasts {elapsed[-1]:.4g} s, under {task.min_duration:g} s")
    for rule in task.rules:
        if rule.kind == BARKOUR:
            verdict = _judge_barkour(rule, signals.base_path(rule, stamps))
            failures.append(verdict.failure)
            measures |= verdict.measures
            continue
        names, values = _readings(rule, signals, recorded, stamps)
        judged = elapsed >= rule.after - TIME_SLACK
        if not judged.any():
            failures.append(f"ends before {rule.after:g} s, when the rule on {rule.channel} begins")
        elif rule.kind == "mean":
            for name, mean in zip(names, _means(values[:, judged], elapsed[judged]), strict=True):
                measures[f"mean {name}"] = mean
                if not rule.above <= mean <= rule.below:
                    sentence = f"the mean of {name}, {mean:.4g}, is out of bounds"
                    failures.append(Note(sentence, reason=f"the mean of {name} is out of bounds"))
        else:
            failures.append(_violation(rule, names, values[:, judged], elapsed[judged]))
    return Verdict(next(filter(None, failures), None), measures)


def instant_rules(task: Task) -> Task:
    """The task with only the rules that a single row can break."""
    rules = tuple(rule for rule in task.rules if rule.kind in ("always", "tracking"))
    return replace(task, min_duration=0.0, rules=rules)


def broken_rows(task: Task, signals: Signals, stamps: Floats, elapsed: Floats) -> Flags:
    """The rows that break an instant rule. Each row is `elapsed` into its own run."""
    broken = np.zeros(len(stamps), bool)
    for rule in instant_rules(task).rules:
        kept = rule.allows(_readings(rule, signals, signals, stamps)[1]).all(axis=0)
        broken |= ~kept & (elapsed >= rule.after - TIME_SLACK)
    return broken


def _judge_barkour(rule: Rule, path: BasePath) -> Verdict:
    """A board that may or may not have been touched is never left to decide the outcome."""
    if path.touched is None:
        path = replace(path, touched=rule.touched)
    result = score_path(path)
    measures = {"score": result.score} | {n: float(o.done) for n, o in result.obstacles.items()}
    if path.touched is None:
        measures["board unknown"] = 1.0
        if (most := result.score_if_cleared) is not None and result.score < rule.above <= most:
            raise InputError(
                rule.where,
                f"run {path.name} scores {most:.3f}, or {result.score:.3f} if it touched the jump "
                "board, and does not show which",
                "Record the base's whole pose and every joint, or a channel `touched`; or put "
                "`touched = true` or `false` in the rule",
            )
    if result.score >= rule.above:
        return Verdict(None, measures)
    failed = [OBSTACLES[name].title for name, own in result.obstacles.items() if not own.done]
    why = f"not done: {', '.join(failed)}" if failed else "too slow"
    under = f"is under {rule.above:g} ({why})"
    sentence = f"the Barkour score, {result.score:.4g}, {under}"
    return Verdict(Note(sentence, reason=f"the Barkour score {under}"), measures)


def _readings(
    rule: Rule, signals: Signals, recorded: Signals, stamps: Floats
) -> tuple[list[str], Floats]:
    names = recorded.matching(rule.channel, rule)
    return names, np.array([_values(rule, name, signals, recorded, stamps) for name in names])


def _means(values: Floats, time: Floats) -> list[float]:
    """Average over time, so that uneven stamps do not bias the means."""
    means = np.trapezoid(values, time) / np.ptp(time) if len(time) > 1 else values[:, 0]
    return [float(mean) for mean in np.asarray(means)]


def _values(rule: Rule, name: str, signals: Signals, recorded: Signals, stamps: Floats) -> Floats:
    values = signals.read(name, rule).held(stamps)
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
    return values - signals.read(references[0], rule).held(stamps)


def _violation(rule: Rule, names: list[str], values: Floats, elapsed: Floats) -> str | None:
    """`values` is (channels, rows)."""
    kept = rule.allows(values)
    all_kept: Flags = np.logical_and.reduce(kept)
    if rule.kind == "held":
        starts, stops = stretches(all_kept)
        if (elapsed[stops - 1] - elapsed[starts] >= rule.seconds - TIME_SLACK).any():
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
    return failure_at(f"{names[int(kept[:, row].argmin())]} {problem}", float(elapsed[row]))


def failure_at(reason: str, time: float) -> Note:
    """A report groups failures by their `reason`, which holds no figure of the run."""
    return Note(f"{reason} at {time:.4g} s", reason=reason, time=time)
