"""What the viewer shows of a gap, or of the gaps before and after a fit."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.metrics.clip import Clip
from gapmeter.metrics.results import Gap, RunTraces
from gapmeter.playback.options import TORQUE
from gapmeter.recordings.recording import Channel
from gapmeter.report.blocks import View
from gapmeter.report.viewer.block import view
from gapmeter.report.viewer.layout import side_by_side
from gapmeter.report.viewer.takes import EFFORTS, Chart, Line, Poses, Role, Take

_MAX_RUNS = 12


def gap_view(series: Mapping[str, Gap]) -> View | None:
    """Of one gap, or of two: before and after."""
    *earlier, gap = series.values()
    if gap.clip is None:
        return None
    start = "start" if earlier and "params" in earlier[0].options else "stock"
    gaps = {start: earlier[0], "fitted": gap} if earlier else {"simulated": gap}
    runs = _worst_first(gaps)[:_MAX_RUNS]
    caption = f"{gap.runs[runs[0]].name}, around the worst error"
    return view(caption, gap.clip.mechanism, lambda: [_Run(gaps, run).take() for run in runs])


def _worst_first(gaps: Mapping[str, Gap]) -> list[int]:
    """The run that a fit made worse by most, if there is one, comes second."""
    errors = [_run_errors(gap) for gap in gaps.values()]
    before, after = errors[0], errors[-1]
    order = sorted(after, key=lambda run: -after[run])
    worse = [run for run in order if after[run] > before.get(run, math.inf)]
    worse.sort(key=lambda run: before[run] - after[run])
    return list(dict.fromkeys([*order[:1], *worse[:1], *order]))


def _run_errors(gap: Gap) -> dict[int, float]:
    if gap.signal == TORQUE and (torques := _torques(gap)):
        return {run: float(_peaks(traces)[0].max()) for run, traces in torques.items()}
    scored = ((index, run) for index, run in enumerate(gap.leading.runs) if run.is_scored)
    return {index: math.inf if run.delta is None else run.delta for index, run in scored}


def _torques(gap: Gap) -> dict[int, RunTraces]:
    """By run, the filtered and the predicted torques, if they were scored."""
    if gap.effort is None or gap.clip is None:
        return {}
    places = (index for index, run in enumerate(gap.clip.runs) if run.torque)
    return dict(zip(places, (run.traces for run in gap.effort.runs), strict=True))


def _errors(traces: RunTraces) -> Iterator[Floats]:
    """A column at a time, as an hour's are large. They are 0 where nothing was measured."""
    for measured, simulated in zip(traces.measured.T, traces.simulated.T, strict=True):
        yield np.fmax(np.abs(simulated - measured), 0)


def _peaks(traces: RunTraces) -> tuple[Floats, Floats]:
    """Each column's largest error, and its time."""
    sizes, times = np.array([(x.max(), traces.time[x.argmax()]) for x in _errors(traces)]).T
    return sizes, times


class _Run:
    def __init__(self, gaps: Mapping[str, Gap], index: int) -> None:
        self._gaps, self._index, self._gap = gaps, index, list(gaps.values())[-1]
        self._clips: dict[str, Clip] = {name: gap.clip for name, gap in gaps.items() if gap.clip}
        self._clip = list(self._clips.values())[-1]
        self._run = self._clip.runs[index]
        self._torques = {k: x[index] for k, gap in gaps.items() if index in (x := _torques(gap))}
        self._by_torque = self._gap.signal == TORQUE and bool(self._torques)

    def take(self) -> Take:
        run = self._gap.leading.runs[self._index]
        event, first = "worst error", ""
        if self._by_torque:
            sizes, times = _peaks(torques := list(self._torques.values())[-1])
            moment, first = float(times[sizes.argmax()]), torques.joints[sizes.argmax()]
        elif run.worst:
            moment, first = run.worst.time, run.worst.joint
        else:  # The last row at which there is a simulated robot to see.
            sound = int(np.isnan(run.traces.simulated).any(axis=1).argmax())
            moment, event = float(run.traces.time[max(sound - 1, 0)]), "divergence"
        joints = side_by_side(self._joint_charts(first))
        return Take(
            run.name,
            run.traces.time,
            moment,
            event,
            [*joints[:1], *self._body_groups(), *joints[1:]],
            self._poses,
            " ".join(self._remarks()),
            "synthetic log" if run.synthetic else "real",
            has_scene=not self._run.is_hung,
        )

    def _poses(self, times: Floats) -> dict[str, list[Poses]]:
        poses = {}
        for name, clip in self._clips.items():
            simulated = clip.simulated(self._index, times)
            poses[name] = [Poses(*simulated), Poses(*clip.real(self._index, times, *simulated))]
        return poses

    def _remarks(self) -> Iterator[str]:
        if windows := self._gap.windows:
            yield f"The replay starts again from the log every {windows.length:.3g} s."
        if self._torques:
            yield "Torques are filtered, and the model's are those that the logged motion needs."
        if borrowed := self._clip.borrowed(self._index):
            yield f"Not in the log, and so drawn as simulated: {listing(borrowed)}."

    def _traces(self, part: str) -> dict[str, RunTraces]:
        return {k: gap.all_parts[part].runs[self._index].traces for k, gap in self._gaps.items()}

    def _joint_charts(self, first: str) -> dict[str, list[Chart]]:
        """The joint with the worst error, and then the others by their squared errors."""
        parts = [self._traces(name) for name, part in self._gap.all_parts.items() if part.joints]
        mechanism, squares = self._clip.mechanism, dict[str, float]()
        for traces in [self._torques] if self._by_torque else parts:
            last = list(traces.values())[-1]
            squares |= zip(last.joints, (float(x @ x) for x in _errors(last)), strict=True)
        time = self._gap.leading.runs[self._index].traces.time
        efforts = {name: self._efforts(clip) for name, clip in self._clips.items()}
        positions = {name: lines for traces in parts for name, lines in _lines(traces).items()}
        torques, charts = _lines(self._torques), {}
        for name in sorted(positions, key=lambda name: (name != first, -squares.get(name, 0))):
            index = mechanism.joint_names.index(name)
            joint, logged = mechanism.joints[index], self._run.channels[index]
            moves = [*positions[name], *self._logged("target", logged.get("target"))]
            forces = torques.get(name) or [
                *self._logged("real", logged.get("effort")),
                *(Line("simulated", time, own[:, index], key) for key, own in efforts.items()),
            ]
            charts[name] = [
                Chart(name, "", joint.unit, moves, colours=not self._by_torque),
                Chart(name, *EFFORTS[joint.slides], forces, colours=self._by_torque),
            ][:: -1 if self._by_torque else 1]
        return charts

    def _efforts(self, clip: Clip) -> Floats:
        efforts = [trace.effort for trace in clip.traces[self._index] if trace.effort is not None]
        return efforts[0] if len(efforts) == 1 else np.concatenate(efforts)

    def _logged(self, role: Role, channel: Channel | None) -> list[Line]:
        """Nothing for an effort that has a unit of its own, as it is still a current."""
        if channel is None or (role == "real" and channel.unit):
            return []
        origin = float(self._run.stamps[0] - self._run.track.time[0])
        return [Line(role, channel.time, channel.values, origin=origin)]

    def _body_groups(self) -> Iterator[list[Chart]]:
        for name, part in self._gap.parts.items():
            if not part.joints and part.runs[self._index].is_scored:
                unit = "m" if part.unit == "m" else "unit vector"
                lines = _lines(self._traces(name))
                yield [Chart(axis, "", unit, own) for axis, own in lines.items()]


def _lines(variants: Mapping[str, RunTraces]) -> dict[str, list[Line]]:
    """For each column that was measured: the log, as the last variant has it, and each replay."""
    lines = {}
    for last in list(variants.values())[-1:]:
        for column, name in enumerate(last.joints):
            is_missing = np.isnan(measured := last.measured[:, column])
            if not is_missing.all():
                rows = ~is_missing if is_missing.any() else slice(None)
                lines[name] = [Line("real", last.time[rows], measured[rows])] + [
                    Line("simulated", own.time, own.simulated[:, column], variant)
                    for variant, own in variants.items()
                ]
    return lines
