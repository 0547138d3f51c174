"""The gap between the measured torques and those that the model needs for the measured motion."""

import math

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.metrics.results import EffortGap, JointGap, RunEffort, RunTraces
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.torque.filtering import FILTER
from gapmeter.playback.torque.prediction import measured_torques, predicted_torques, undelayed
from gapmeter.simulators.model.mechanism import EQUALITIES
from gapmeter.simulators.parameters.kinds import KINDS, kinds_of_stage

_UNITS = {False: "N·m", True: "N"}


def effort_gap(replayer: Replayer, vector: Floats) -> EffortGap | None:
    """None unless torques are scored. Where hinges are, the pooled figures leave sliders out."""
    mechanism, scored = replayer.mechanism, replayer.scored_efforts
    if not scored.any():
        return None
    names, slides = np.array(mechanism.joint_names), np.array([j.slides for j in mechanism.joints])
    is_slider = bool(slides[scored].all())
    pooled, runs, every = scored & (slides == is_slider), [], []
    for run in replayer.runs:
        if (track := run.torque) is not None:
            values = replayer.layout.unpack(run.track.under_conditions(vector)[None])
            effort = undelayed(track.time, track.effort, values["effort_delay"][0], track.time)
            effort[np.isnan(track.effort)] = np.nan
            measured = measured_torques(mechanism, effort, values)[0].T
            predicted = predicted_torques(mechanism, track, values)
            rows = ~np.isnan(measured).all(axis=1)
            every.append(errors := (predicted - measured)[rows])
            time, shown = run.track.time[:: track.every][rows], np.ix_(rows, track.scored)
            joints = tuple(names[track.scored].tolist())
            traces = RunTraces(joints, time, measured[shown], predicted[shown])
            runs.append(
                RunEffort(run.recording.name, _rms(errors[:, pooled]), track.cutoff, traces)
            )
    errors = np.abs(np.concatenate(every))
    return EffortGap(
        unit=_UNITS[is_slider],
        rmse=_rms(errors[:, pooled]),
        mae=float(np.nanmean(errors[:, pooled])),
        max=float(np.nanmax(errors[:, pooled])),
        joints={
            str(names[joint]): JointGap(
                _UNITS[slides[joint]], _rms(errors[:, joint]), float(np.nanmax(errors[:, joint]))
            )
            for joint in np.flatnonzero(scored)
        },
        runs=tuple(runs),
        filter=FILTER,
    )


def effort_notes(replayer: Replayer, vector: Floats) -> list[str]:
    """What the model has, and the predicted torque leaves out."""
    if not replayer.scored_efforts.any():
        return []
    values = replayer.layout.unpack(vector[None])
    kinds = (kind for stage in ("transmission", "sensor_delay") for kind in kinds_of_stage(stage))
    left_out = [kind for kind in kinds if (values[kind] != KINDS[kind].default).any()]
    left_out += [feature for feature in replayer.mechanism.features if feature != EQUALITIES]
    notes = [f"the predicted torque leaves out the model's {listing(left_out)}"] * bool(left_out)
    is_late = values["effort_delay"].any() and any(run.is_torque_driven for run in replayer.runs)
    return notes + ["the replay is driven by the torque as logged, with its delay"] * bool(is_late)


def _rms(errors: Floats) -> float:
    present = errors[~np.isnan(errors)]
    return math.sqrt(present @ present / max(len(present), 1))
