"""Where a gap comes from: noise, repeats, the start, the time step, and the rest."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.results import JOINTS, Gap, OddStart, RepeatPair, Source, Sources
from gapmeter.metrics.scoring import Part, deltas_at, finite, measured_parts, pooled_rmse, scores_of
from gapmeter.metrics.source_replays import STEP_DIVISOR, Experiments, run_experiments
from gapmeter.playback.aligned_run import TIME_SLACK
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer

# The step is blamed only if a shorter one leaves at most this share of the RMSE.
_SHORTER_STEP_LEAVES = 0.9


@dataclass(frozen=True, eq=False)
class _Size:
    """Infinite where a replay diverged."""

    rmse: float
    curve: Floats


def with_sources(gap: Gap, replayer: Replayer, vector: Floats, traces: list[Trace]) -> Gap:
    experiments = run_experiments(replayer, vector, gap.timestep, traces)
    measures = measured_parts(replayer, gap.norm)
    by_part = {
        name: _sources(part, replayer, measures[name], experiments)
        for name, part in gap.all_parts.items()
    }
    leading = next(iter(by_part.values()))
    by_part.pop(JOINTS, None)
    parts = {name: replace(part, sources=by_part[name]) for name, part in gap.parts.items()}
    return replace(gap, parts=parts, sources=replace(leading, parts=by_part))


def _sources(gap: Gap, replayer: Replayer, part: Part, found: Experiments) -> Sources:
    horizons, runs = np.array(gap.curve.horizon), replayer.runs
    longest = max(trace.segment.duration for trace in found.plain)
    is_covered = (horizons <= longest + TIME_SLACK) | (found.share == 1) | bool(gap.windows)

    def size(traces: list[Trace]) -> _Size:
        scores = scores_of(runs, traces, part)
        curve = np.max([0 * horizons, *deltas_at(scores, horizons)], axis=0)
        return _Size(pooled_rmse(scores), curve)

    def source(size: _Size) -> Source:
        curve = tuple(map(finite, np.where(is_covered, size.curve, math.nan)))
        return Source(finite(size.rmse), finite(size.curve[is_covered][-1]), curve)

    noise, step, plain, corrected, fine = map(
        size, (found.noise, found.step, found.plain, found.corrected, found.fine)
    )
    start, spread = (_median([*map(size, draws)]) for draws in (found.starts, found.spreads))
    repeats = [item for item in found.repeats if part.columns(runs[item.run])]
    net = size([replay for item in repeats for replay in item.net])
    # Both runs of a pair stray, so each does by 1/√2 of their difference.
    scatter = _Size(net.rmse / math.sqrt(2), net.curve / math.sqrt(2))
    best = fine if fine.rmse < corrected.rmse else corrected
    model = min(_rest(best, noise, spread), _rest(best, scatter), key=lambda rest: rest.rmse)
    # A lucky start leaves a gap smaller than the spread, and cannot be blamed for more than that.
    from_start = min(start.rmse, _rest(plain, noise).rmse) if math.isfinite(corrected.rmse) else 0.0
    # A start that is only as noisy as the log's other rows is the sensors' fault.
    carried = 0.0 if found.has_guessed_start else min(spread.rmse, from_start)
    from_noise = math.hypot(noise.rmse, carried)
    # The scatter includes the noise and the starts' errors, and is blamed only if mostly neither.
    is_robots = scatter.rmse**2 > 2 * (noise.rmse**2 + start.rmse**2)
    blame = {
        "model": model.rmse,
        "timestep": step.rmse if fine.rmse < _SHORTER_STEP_LEAVES * corrected.rmse else 0.0,
        "noise": max(from_noise, 0.0 if is_robots else _rest(scatter, start).rmse),
        "repeats": scatter.rmse if is_robots else 0.0,
        "start": math.sqrt(from_start**2 - carried**2),
    }
    return Sources(
        main=max(blame, key=lambda name: blame[name]),
        unit=gap.unit,
        total=source(plain),
        noise=source(noise),
        repeats=source(scatter) if repeats else None,
        start=source(start),
        timestep=source(step),
        model=source(model),
        short_step=gap.timestep / STEP_DIVISOR,
        short_step_rmse=finite(fine.rmse),
        share=found.share,
        pairs=tuple(
            RepeatPair(
                original=runs[item.original].recording.name,
                repeat=runs[item.run].recording.name,
                raw=size(item.raw).rmse,
                targets=item.targets,
                net=size(item.net).rmse,
            )
            for item in repeats
        ),
        odd_starts=tuple(OddStart(runs[s.run].recording.name, s.start) for s in found.odd_starts),
    )


def _median(draws: list[_Size]) -> _Size:
    rmse = float(np.median([draw.rmse for draw in draws]))
    return _Size(rmse, np.median([draw.curve for draw in draws], axis=0))


def _rest(best: _Size, *others: _Size) -> _Size:
    """What the best replay misses beyond the others, taken as independent errors."""

    def beyond(whole: Floats, parts: list[Floats]) -> Floats:
        explained = np.nan_to_num(np.square(parts), posinf=0.0).sum(axis=0)
        left: Floats = np.sqrt(np.maximum(np.square(whole) - explained, 0))
        return left

    rmse = beyond(np.array(best.rmse), [np.array(other.rmse) for other in others])
    curve = beyond(best.curve, [other.curve for other in others])
    return _Size(float(rmse), np.maximum.accumulate(curve))
