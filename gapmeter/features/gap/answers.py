"""What the first screen says of a gap: how large it is, and where it comes from."""

import math

import numpy as np

from gapmeter.core.notes import kind_of
from gapmeter.features.gap.source_report import source_verdict, suspect_name
from gapmeter.metrics.results import EffortGap, Gap
from gapmeter.playback.command_sources import FREE_SWING
from gapmeter.report.wording import and_list, number, percent

# A base that is this many radians from the robot's has tipped over, or has lost its way.
_TIPPED = 1.0
# As a share of the motion.
_NEXT_TO_NOTHING = 1e-3
_MAX_ROWS = 20_000
# A suspect is named beside the best if it removes this share of what that one does.
_RIVAL, _MAX_RIVALS, _MAX_JOINTS = 2 / 3, 2, 2


def how_large(gap: Gap) -> list[str]:
    """Beside the signal's own size, and where it is largest."""
    main = gap.main
    if main.rmse is None or falls(gap):
        return []
    sentences = []
    if size := _size(main):
        of = "measured torques" if main is gap.effort else "joints' own motion"
        sentences.append(f"The RMSE is {percent(main.rmse / size)} of the {of}.")
    joints = {name: x.rmse for name, x in main.joints.items() if x.rmse and x.unit == main.unit}
    if len(joints) > 1:
        worst = sorted(joints, key=lambda name: -joints[name])[: min(_MAX_JOINTS, len(joints) - 1)]
        places = and_list(f"{name} ({number(joints[name], main.unit)})" for name in worst)
        sentences.append(f"It is largest in {places}.")
    sliders = gap.parts.get("sliders")
    if sliders and sliders.rmse is not None and (size := _size(sliders)):
        sentences.append(f"The sliders' RMSE is {percent(sliders.rmse / size)} of their motion.")
    return [" ".join(sentences)] if sentences else []


def where_from(gap: Gap) -> list[str]:
    if gap.diverged_at is not None:
        return ["The simulation blew up. Usually the time step is too long for the gains."]
    is_unpowered = any(kind_of(note) == FREE_SWING for note in gap.notes)
    unpowered = "The log has no commands, so it was replayed with the motors off."
    return [*[unpowered] * is_unpowered, *_cause(gap)]


def _cause(gap: Gap) -> list[str]:
    if falls(gap):
        fall = (
            "The replay has no policy to balance the robot, so any model soon tips over or loses "
            "its way. These figures measure that, and not the model."
        )
        return [fall, *_suspects(gap, "Apart from that, the")]
    if is_closed(gap):
        return ["The model follows these runs all but exactly."]
    if not is_the_models(gap):
        return source_verdict(gap)[:1]
    if gap.sources and gap.main is gap.leading:
        return ["Mostly the model, and not noise, the start or the time step.", *_suspects(gap)]
    return _suspects(gap)


def falls(gap: Gap) -> bool:
    """Whether a robot on its feet was replayed whole, and its base was not seen to hold up."""
    is_cut = gap.windows or "horizon" in gap.options
    if is_cut or not gap.joints or gap.options.get("base") != "free":
        return False
    return gap.base is None or (gap.base.rotation_delta or 0) > _TIPPED


def is_closed(gap: Gap) -> bool:
    """Whether nothing that was scored has an error worth explaining."""
    if gap.parts or gap.effort or gap.rmse is None:
        return False
    return gap.rmse <= _NEXT_TO_NOTHING * _size(gap)


def is_the_models(gap: Gap) -> bool:
    """For all that is known. The sources are those of positions, and say nothing of torques."""
    return gap.main is gap.effort or gap.sources is None or gap.sources.main == "model"


def _suspects(gap: Gap, opening: str = "The") -> list[str]:
    if gap.suspects is None:
        return []
    if not gap.suspects:
        return ["No one kind of parameter, such as friction, mass or delay, removes much of it."]
    first, *others = gap.suspects
    text = (
        f"{opening} main suspect is {suspect_name(first)} in the model. In short windows, that "
        f"explains {percent(first.share)} of the squared error."
    )
    rivals = [
        f"{suspect_name(own)} ({percent(own.share)})"
        for own in others
        if own.share >= _RIVAL * first.share and not own.kinds.keys() <= first.kinds.keys()
    ]
    return [text + f" It could also be {' or '.join(rivals[:_MAX_RIVALS])}." * bool(rivals)]


def _size(gap: Gap | EffortGap) -> float:
    """The RMS of the torques, or of the positions about their means in each run."""
    squares, samples = 0.0, 0
    for traces in (run.traces for run in gap.runs):
        sample = traces.measured[:: 1 + len(traces.time) // _MAX_ROWS]
        for name, column in zip(traces.joints, sample.T, strict=True):
            values = column[~np.isnan(column)]
            if len(values) and name in gap.joints and gap.joints[name].unit == gap.unit:
                values = values - values.mean() * isinstance(gap, Gap)
                squares, samples = squares + float(values @ values), samples + len(values)
    return math.sqrt(squares / max(samples, 1))
