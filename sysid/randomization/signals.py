"""The columns of a replay's errors: one for each joint, then six for each floating body."""

import numpy as np

from gapmeter.playback.replayer import Replayer

_BODY_AXES = (("x", "m"), ("y", "m"), ("z", "m"), *((f"turn_{a}", "rad") for a in "xyz"))
_MIN_MOTION = 1e-3


def signal_units(replayer: Replayer) -> dict[str, str]:
    mechanism = replayer.mechanism
    units = {joint.name: joint.unit for joint in mechanism.joints}
    return units | {
        f"{body}.{axis}": unit for body in mechanism.bodies for axis, unit in _BODY_AXES
    }


def motion(replayer: Replayer) -> float:
    """The scored joints' RMS distance from their means, weighted as errors are; else a radian."""
    weights = replayer.weights[: len(replayer.mechanism.joints)]
    squares = [
        np.nanvar((run.track.position * weights)[:, run.scored], axis=0).sum()
        for run in replayer.runs
        if run.scored.any()
    ]
    return max(float(np.sqrt(np.mean(squares or [1]))), _MIN_MOTION)
