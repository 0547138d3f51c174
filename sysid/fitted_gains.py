"""The gains that nobody had stated, in SI, and the baseline that such a fit has to beat."""

from collections.abc import Mapping

import numpy as np

from gapmeter.metrics.results import Gap
from gapmeter.playback.fit_provenance import unknown_gains
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import GAINS
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.sysid.acceptance import Outcome
from gapmeter.sysid.choices import shows_kd
from gapmeter.sysid.problem import Estimate
from gapmeter.sysid.results import FittedGain, FittedParameter, JointGains, TargetBaseline


def fitted_gains(
    train: Replayer, outcome: Outcome, described: Mapping[str, FittedParameter]
) -> dict[str, JointGains]:
    """By joint. MuJoCo's own actuators, such as those on tendons, have no gain at one joint."""
    layout, gains = train.layout, {}
    vector, is_kd_shown = layout.resolve(outcome.params), shows_kd(train)
    unknown = {gain: unknown_gains(train, gain) for gain in GAINS}
    given = {gain: train.highest(gain) * vector[layout.of_kind["strength"]] for gain in GAINS}
    for index in np.flatnonzero((unknown["kp"] | unknown["kd"]) & (given["kp"] + given["kd"] > 0)):
        joint = train.mechanism.joints[index]
        factors = {f"{gain}_scale": float(given[gain][index]) for gain in GAINS} | {"damping": 1.0}
        units = [KINDS[kind].unit_on(joint) for kind in ("series_stiffness", "damping", "damping")]
        places = [layout.of_kind[kind][index] for kind in factors]
        kp, kd, damping = (
            _scaled(
                float(vector[place]), described.get(layout.parameters[place].name), factor, unit
            )
            for place, factor, unit in zip(places, factors.values(), units, strict=True)
        )
        half = _half_width(outcome.estimate, {places[1]: factors["kd_scale"], places[2]: 1.0})
        if half is None:  # Neither has moved, and what the runs allow of one they allow of the sum.
            half = next((own.high - own.value for own in (damping, kd) if own.high), None)
        total = FittedGain(kd.value + damping.value, None, None, kd.unit)
        if half is not None and (kp.low is not None or not unknown["kp"][index]):
            total = FittedGain(total.value, max(total.value - half, 0), total.value + half, kd.unit)
        kd = kd if is_kd_shown[index] else FittedGain(kd.value, None, None, kd.unit)
        gains[joint.name] = JointGains(
            kp if unknown["kp"][index] else None, kd if unknown["kd"][index] else None, total
        )
    return gains


def _scaled(value: float, fitted: FittedParameter | None, factor: float, unit: str) -> FittedGain:
    if not (fitted and fitted.identifiable) or fitted.low is None or fitted.high is None:
        return FittedGain(factor * value, None, None, unit)
    return FittedGain(factor * value, factor * fitted.low, factor * fitted.high, unit)


def _half_width(estimate: Estimate, weights: Mapping[int, float]) -> float | None:
    """Of a weighted sum of parameters, given by their places. None if none of them was fitted."""
    if (uncertainty := estimate.uncertainty) is None or uncertainty.spreads is None:
        return None
    dimensions = [estimate.space.dimensions[place] for place in uncertainty.free]
    mix = np.array([sum(weights.get(index, 0) for index in item.indices) for item in dimensions])
    return float(np.sqrt(max((uncertainty.spreads @ mix @ mix).max(), 0))) if mix.any() else None


def target_baseline(runs: Replayer, before: Gap, after: Gap) -> TargetBaseline | None:
    """None if the gains are known. It leaves out the rows at which a joint's servo is off."""
    if not any(unknown_gains(runs, gain).any() for gain in GAINS):
        return None
    names, squares, samples = runs.mechanism.joint_names, np.zeros(3), 0
    by_name = {run.recording.name: run for run in runs.runs}
    for old, new in zip(before.runs, after.runs, strict=True):
        run, time = by_name[new.name], new.traces.time
        columns = [names.index(name) for name in new.traces.joints]
        target, kp, enabled = (
            run.track.command(field).at(time)[:, columns] for field in ("target", "kp", "enabled")
        )
        counts = (kp * enabled > 0) & ~np.isnan(new.traces.measured)
        weights = runs.weights[columns] if after.unit == "weighted" else 1
        for number, predicted in enumerate((target, old.traces.simulated, new.traces.simulated)):
            squares[number] += np.square(weights * (new.traces.measured - predicted))[counts].sum()
        samples += int(counts.sum())
    if not samples:
        return None
    rmse, *of_model = np.sqrt(squares / samples).tolist()
    old_rmse, new_rmse = (
        None if gap.rmse is None else own
        for gap, own in zip((before, after), of_model, strict=True)
    )
    return TargetBaseline(rmse, old_rmse, new_rmse, after.unit)
