"""From runs to a belief, and from that to go, no-go or record more."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.names import count, listing
from gapmeter.features.preflight.likelihood import Evidence
from gapmeter.features.preflight.posterior import DRAWS, Belief, infer
from gapmeter.features.preflight.prediction import Outlook
from gapmeter.features.preflight.result import GO, NO_GO, RECORD_MORE, Marginal, Preflight
from gapmeter.features.widen.policy_study import LOADS, is_replayable
from gapmeter.features.widen.store import Learnt
from gapmeter.playback.replayer import Replayer

# A belief piles up if this share of it lies in this outer share of the range.
_PILE, _RIM = 0.1, 0.01
# It must also pull past that end: at a load of zero, by this share of the range.
_PULL = 0.05
# Half the variance of the uniform prior.
_INFORMED = 1 / 24
# The least chance that more runs would give a go, for them to be asked for.
_HOPE = 0.1


@dataclass(frozen=True)
class Limits:
    min_chance: float
    max_misfit: float


def check(
    replayer: Replayer,
    learnt: Learnt,
    limits: Limits,
    seed: int,
    on_share: Callable[[float], None],
) -> Preflight:
    random, box = np.random.default_rng(abs(seed)), learnt.box
    evidence = Evidence(replayer, learnt)
    size = len(evidence.box.names)
    belief = infer(evidence.errors, size, evidence.starts, random, on_share, evidence.errors_astray)
    draws = random.random((DRAWS, len(box.names)))
    draws[:, evidence.replayed] = belief.draws
    outlook, edges = Outlook(learnt, draws, random), _edges(evidence, belief)
    parameters = {}
    for axis, (name, values) in enumerate(zip(box.names, box.values_at(draws).T, strict=True)):
        value, low, high = np.quantile(values, [0.5, 0.025, 0.975]).tolist()
        parameters[name] = Marginal(
            value=value,
            low=low,
            high=high,
            unit=learnt.units[name],
            range=box.ranges[name],
            replayed=bool(evidence.replayed[axis]),
            informed=bool(draws[:, axis].var() < _INFORMED),
            edge=edges.get(name),
            draws=values,
            chances=outlook.curve(axis),
        )
    misfit, part = evidence.misfit(belief.errors)
    verdict, reason, blame = _decide(outlook, parameters, list(edges), misfit, limits)
    recordings = [run.recording for run in replayer.runs]
    return Preflight(
        verdict=verdict,
        reason=reason,
        blame=blame,
        chance=None if reason == "unexplained" else outlook.chance,
        min_chance=limits.min_chance,
        in_flow=outlook.in_flow,
        misfit=misfit,
        misfit_part=part,
        max_misfit=limits.max_misfit,
        parameters=parameters,
        task=learnt.setting.task,
        policy=learnt.setting.policy,
        model=replayer.robot.source,
        simulator=replayer.engine.name,
        runs=tuple(recording.name for recording in recordings),
        synthetic=all(recording.simulated for recording in recordings),
        windows=len(evidence.windows),
        seconds=sum(window.duration for window in evidence.windows),
        seed=seed,
        notes=(*_notes(evidence, learnt), *replayer.notes()),
    )


def _edges(evidence: Evidence, belief: Belief) -> dict[str, str]:
    """The ends at which the belief piles up, with the one that it pulls furthest past first."""
    found = []
    for axis, name in enumerate(evidence.box.names):
        draws, unbounded = belief.draws_if_exact[:, axis], belief.unbounded[axis]
        for end, gaps, pull in (("low", draws, -unbounded), ("high", 1 - draws, unbounded - 1)):
            # The plain robot has no added load, and no range can reach below that.
            is_floor = end == "low" and name in LOADS and evidence.box.low[axis] == 0
            if (gaps < _RIM).mean() > _PILE and pull > _PULL * is_floor:
                found.append((pull, name, end))
    return {name: end for _, name, end in sorted(found, reverse=True)}


def _decide(
    outlook: Outlook,
    parameters: dict[str, Marginal],
    piled: list[str],
    misfit: float,
    limits: Limits,
) -> tuple[str, str, str | None]:
    replayed = np.array([own.replayed for own in parameters.values()])

    def most(scores: Floats, among: Flags | bool = True) -> str:
        return list(parameters)[int(np.where(among, scores, -np.inf).argmax())]

    if misfit > limits.max_misfit:
        return NO_GO, "unexplained", piled[0] if piled else None
    if not any(own.informed for own in parameters.values()):
        return RECORD_MORE, "uninformed", most(outlook.doubts(), replayed)
    if piled:
        return NO_GO, "edge", piled[0]
    if outlook.chance >= limits.min_chance:
        return GO, "likely", None
    if outlook.hope(replayed, limits.min_chance) >= _HOPE:
        return RECORD_MORE, "uncertain", most(outlook.doubts(), replayed)
    # Another kind of run may show more, such as one on the ground; but none shows a push.
    showable = np.array([is_replayable(name) for name in parameters])
    if (showable != replayed).any() and outlook.hope(showable, limits.min_chance) >= _HOPE:
        return RECORD_MORE, "uncertain", most(outlook.doubts(), showable & ~replayed)
    return NO_GO, "unlikely", most(outlook.cures())


def _notes(evidence: Evidence, learnt: Learnt) -> list[str]:
    notes = []
    if unseen := [name for name in learnt.box.names if name not in evidence.box.names]:
        notes.append(f"a replay of these runs cannot show {listing(unseen)}, so the prior stands")
    if learnt.setting.drawn:
        drawn = listing(learnt.setting.drawn)
        notes.append(f"the trials drew {drawn} without --vary; replays use the middle of the draws")
    if evidence.left_out:
        notes.append(f"to save time, {count(evidence.left_out, 'window')} went unused")
    return notes
