"""A model's torques for a filtered run, beside the measured ones."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.torque.filtering import TorqueTrack
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.dynamics.torque_model import JointMotion, TorqueModel
from gapmeter.simulators.model.mechanism import Mechanism

# The regressor is large, so it is built for this many rows at a time.
_ROWS_AT_ONCE = 2000


def torque_model(mechanism: Mechanism, motion: JointMotion, offset: Floats) -> TorqueModel:
    """For encoders that read `offset` too much."""
    return TorqueModel(mechanism, motion._replace(position=motion.position - offset))


def predicted_torques(mechanism: Mechanism, track: TorqueTrack, values: LaneValues) -> Floats:
    """(rows, joints) under one lane's values."""
    starts = range(0, len(track.effort), _ROWS_AT_ONCE)
    parts = (track.motion.at(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
    models = (torque_model(mechanism, part, values["encoder_offset"]) for part in parts)
    return np.hstack([model.torques(values)[0] for model in models]).T


def undelayed(time: Floats, effort: Floats, delays: Floats, times: Floats) -> Floats:
    """The efforts (rows, joints) that were logged each joint's delay after those times."""
    columns = []
    for logged, delay in zip(effort.T, delays, strict=True):
        known = ~np.isnan(logged)
        columns.append(
            np.interp(times + delay, time[known], logged[known]) if known.any() else 0 * times
        )
    return np.transpose(columns)


def measured_torques(mechanism: Mechanism, effort: Floats, values: LaneValues) -> Floats:
    """Logged efforts (rows, joints) in SI, as (lanes, joints, rows). Each drive has its scale."""
    if (values["effort_scale"] == 1).all():
        return effort.T[None]
    onto = mechanism.drive_matrix.T
    at_drives = np.linalg.solve(onto, np.nan_to_num(effort.T))
    return np.where(
        np.isnan(effort.T), np.nan, onto @ (values["effort_scale"][..., None] * at_drives)
    )
