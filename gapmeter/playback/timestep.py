"""Chooses the time step of a replay from its gains and inertias."""

from weakref import WeakKeyDictionary

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.options import MAX_TIMESTEP, check_timestep
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.start_state import start_states
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import effective_gains
from gapmeter.simulators.link_inertia import KINDS as LINK_KINDS
from gapmeter.simulators.stability import MIN_TIMESTEP, StabilityLimit, link_masses, model_timestep

_POSES_A_RUN = 16
# By run. A fit checks hundreds of candidates, and most of them have the same links.
_poses = WeakKeyDictionary[AlignedRun, Floats]()
_masses = WeakKeyDictionary[AlignedRun, tuple[bytes, Floats]]()


def sample_poses(replayer: Replayer, run_index: int) -> Floats:
    if (run := replayer.runs[run_index]) not in _poses:
        stamps = run.stamps[np.linspace(0, len(run.stamps) - 1, _POSES_A_RUN).astype(int)]
        _poses[run] = start_states(replayer.mechanism, run.channels, stamps)[0]
    return _poses[run]


def choose_timestep(
    replayer: Replayer, vector: Floats, fitted_at: float | None = None
) -> tuple[float, list[str]]:
    """The user's step; else the fit's, or that of a file run as written, if stable; else smooth."""
    limit = _limit(replayer, vector)
    forced = replayer.options.timestep
    check_timestep("timestep of the parameters", fitted_at)
    own_servos = np.all([run.track.controllers["own_servo"] for run in replayer.runs], axis=0)
    own = model_timestep(replayer.mechanism, replayer.engine.has_implicit_kd, own_servos)

    def is_stable(step: float) -> bool:
        return limit.allows(step, own, lambda: _limit(replayer, replayer.layout.stock))

    if forced is not None:
        if is_stable(forced):
            return forced, []
        return forced, [
            f"a step of {_ms(forced)} may be unstable for these gains and inertias; "
            f"leave out {option('timestep')} to have one chosen"
        ]
    if (preferred := fitted_at or own) and is_stable(preferred):
        return preferred, []
    step = _smooth_step(replayer, limit)
    if fitted_at is None and not is_slow(replayer, step):
        return step, []
    if fitted_at is None:
        return step, [
            f"these gains need a step of {_ms(step)} on such light joints, which is slow; "
            f"real motors add armature, which {option('params')} can set and a fit finds"
        ]
    return step, [
        f"the parameters were fitted at a step of {_ms(fitted_at)}, which is unstable for these "
        f"gains, so {_ms(step)} is used"
    ]


def is_slow(replayer: Replayer, step: float) -> bool:
    return step <= replayer.mechanism.timestep / 10


def _smooth_step(replayer: Replayer, limit: StabilityLimit) -> float:
    if limit.max_eigenvalue(MIN_TIMESTEP) > 1:
        raise InputError(
            replayer.robot.source,
            f"the gains are too stiff for its inertias at any step down to {MIN_TIMESTEP} s",
            "Check that kp and kd are in SI units, or give the joints some armature with "
            f"{option('params')}",
        )
    return max(limit.smooth_step(min(replayer.mechanism.timestep, MAX_TIMESTEP)), MIN_TIMESTEP)


def motor_gains(replayer: Replayer, run_index: int, values: LaneValues) -> tuple[Floats, Floats]:
    """Each joint's highest stiffness and damping gain in one run, in SI."""
    track = replayer.runs[run_index].track
    kp, kd = (track.command(gain).values.max(axis=0) for gain in ("kp", "kd"))
    stiffness, damping = effective_gains(replayer.layout.motor, kp, kd, values)
    return stiffness[0], damping[0]


def _limit(replayer: Replayer, vector: Floats) -> StabilityLimit:
    limit = StabilityLimit()
    for index in range(len(replayer.runs)):
        values = replayer.values(index, vector)
        gains = motor_gains(replayer, index, values)
        limit.add(replayer.mechanism, _link_masses(replayer, index, values), values, *gains)
    return limit


def _link_masses(replayer: Replayer, run_index: int, values: LaneValues) -> Floats:
    run, links = replayer.runs[run_index], b"".join(values[kind].tobytes() for kind in LINK_KINDS)
    if run not in _masses or _masses[run][0] != links:
        poses = sample_poses(replayer, run_index)
        _masses[run] = links, link_masses(replayer.mechanism, poses, values)
    return _masses[run][1]


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms"
