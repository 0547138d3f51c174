"""The `excite` command that plans the motion which a fit's verdict asks for."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core.spelling import in_a_shell
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.results import Fit
from gapmeter.sysid.verdict import UNEXCITED

_SECONDS = 10
# Three periods: one to hold out, and two for the intervals.
_PERIODIC_SECONDS = 30


def with_next_command(fit: Fit, train: Replayer, params: Path | None) -> Fit:
    """If it needs gains, it keeps the train runs', which are known to be safe on this robot."""
    if (motion := fit.verdict.next_motion) is None:
        return fit
    robot, is_moved = train.robot, np.isin(train.mechanism.joint_names, motion.joints)
    options: dict[str, object] = {"seconds": _SECONDS, "base": "fixed"}
    if is_periodic := motion.reason == UNEXCITED:
        options |= {"signal": TORQUE, "seconds": _PERIODIC_SECONDS}
    elif motion.parameters:
        options |= {"optimise": True, "free": list(motion.parameters)}
    if not is_moved.all():
        options["joints"] = list(motion.joints)
    # Gains that held throughout are in the fit's file. The model's own servo is no real gain.
    is_guessed = any(run.guessed_gains.any() for run in train.runs)
    for gain in () if is_periodic else ("kp", "kd"):
        own = np.concatenate([run.track.command(gain).values[:, is_moved] for run in train.runs])
        is_known = getattr(robot, gain) or (params and not np.ptp(own, axis=0).any())
        if is_guessed or not is_known:
            options[gain] = f"YOUR_{gain.upper()}" if is_guessed else float(np.median(own))
    options |= {"params": str(params)} if params else {}
    command = _spelled(robot.source, options | {"out": "next.h5"})
    return replace(fit, verdict=replace(fit.verdict, next_motion=replace(motion, command=command)))


def _spelled(robot: str, options: dict[str, object]) -> str:
    if not in_a_shell():
        keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
        return f"gapmeter.excite({robot!r}, {keywords})"
    words = ["gapmeter", "excite", robot]
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            words += [f"--{name}", *[str(item)] * (item is not True)]
    return shlex.join(words)
