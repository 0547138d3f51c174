"""A first guess that needs no replay: the torque that the model leaves unexplained, regressed.

That torque is linear in a joint's armature, damping, friction and bias. Differencing the log makes
it noisy and biased, so the guess only starts a search, and only if it replays better. The
balance in a coupled motor's slot is that of the motor, and gives its values.
"""

from collections.abc import Sequence

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.gearing import drive_commands, on_joints, times
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.dynamics.mujoco_inverse import InverseDynamics
from gapmeter.sysid.space import Space

_KINDS = ("armature", "damping", "friction", "torque_bias")
_DELAYS = 9
# Derivatives are those of a cubic over this many seconds, and no fewer rows than it needs.
_SMOOTHING_SECONDS, _MIN_ROWS = 0.03, 5
_SAMPLES_A_WINDOW = 60
# Slower than this share of its RMS speed, a joint may be stuck, and its friction unknown.
_MOVING = 0.2
_MIN_SAMPLES = 20


def regressed_point(
    replayer: Replayer, windows: Sequence[Segment], space: Space, point: Floats, free: Sequence[int]
) -> Floats:
    """`point` with those of the `free` dimensions that the regression can see."""
    layout, vector = replayer.layout, space.vector(point)
    place_of = {index: place for place in free for index in space.dimensions[place].indices}
    late = [place for place in free if space.dimensions[place].kind == "delay"]
    delays = vector[None, layout.of_kind["delay"]].max(axis=1)
    if late:
        delays = space.from_unit(np.linspace(0, 1, _DELAYS)[:, None])[:, late[0]]
    samples = [_samples(replayer, window, vector, delays) for window in windows]
    regressor, unexplained = (np.concatenate(part, axis=1) for part in zip(*samples, strict=True))

    guesses, misfits = np.tile(vector, (len(delays), 1)), np.zeros(len(delays))
    for joint in np.flatnonzero(replayer.scored):
        indices = np.array([layout.of_kind[kind][joint] for kind in _KINDS])
        for place, motor in enumerate(layout.mechanism.motors):
            if motor.is_coupled and motor.joint == joint:
                indices[:3] = [layout.of_kind[f"motor_{kind}"][place] for kind in _KINDS[:3]]
        is_free, speed = np.isin(indices, list(place_of)), np.abs(regressor[1, :, joint])
        moving = speed > _MOVING * np.sqrt(np.mean(speed**2)) if len(speed) else speed > 0
        if moving.sum() >= _MIN_SAMPLES:
            places = [place_of[index] for index in indices[is_free]]
            room = space.low[places] - point[places], space.high[places] - point[places]
            known = regressor[is_free][:, moving, joint].T
            for number, torque in enumerate(unexplained[:, moving, joint]):
                change = _bounded_least_squares(known, torque, room)
                guesses[number, indices[is_free]] += change
                misfits[number] += np.log(np.sum((torque - known @ change) ** 2) + 1e-300)
    guess = point.copy()
    guess[free] = space.nearest_point(guesses[misfits.argmin()])[free]
    guess[late] = delays[misfits.argmin()] if misfits.any() else point[late]
    return space.clip(guess)


def _samples(
    replayer: Replayer, window: Segment, vector: Floats, delays: Floats
) -> tuple[Floats, Floats]:
    """The regressor for `_KINDS`, and by delay the torque left: (…, samples, joints)."""
    track, layout = replayer.runs[window.run].track, replayer.layout
    rows = slice(window.rows.start, window.rows.stop)
    stamps, measured = track.time[rows], track.position[rows]
    time = np.linspace(stamps[0], stamps[-1], len(stamps))
    period = (time[-1] - time[0]) / max(len(time) - 1, 1)
    width = max(round(_SMOOTHING_SECONDS / (period or 1)) | 1, _MIN_ROWS)
    if len(time) < width:
        nothing = 0, len(window.position)
        return np.empty((len(_KINDS), *nothing)), np.empty((len(delays), *nothing))
    position = np.tile(window.position, (len(time), 1))
    for joint, logged in enumerate(measured.T):
        if (present := ~np.isnan(logged)).any():
            position[:, joint] = np.interp(time, stamps[present], logged[present])
    count = len(time) - width + 1
    spans = np.arange(0, count, -(-count // _SAMPLES_A_WINDOW))[:, None] + np.arange(width)
    cubic = np.linalg.pinv(((np.arange(width) - width // 2) * period)[:, None] ** np.arange(4))
    smooth, velocity, acceleration = (cubic[:3] * [[1], [1], [2]] @ position[spans]).swapaxes(0, 1)

    mechanism = replayer.mechanism
    values = on_joints(mechanism, layout.unpack(track.under_conditions(vector)[None]))
    needed = InverseDynamics(mechanism, values).torques(smooth, velocity, acceleration)
    needed += values["friction"] * np.sign(velocity)
    ratios = mechanism.motor_ratios
    needed += times(ratios.T, values["motor_friction"] * np.sign(times(ratios, velocity)))
    position = times(mechanism.drive_matrix, position)
    unexplained, speeds = [], np.gradient(position, period, axis=0)
    for delay in delays:
        command = drive_commands(
            mechanism, Commands(*(held.at(time - delay) for held in track.commands))
        )
        command = command._replace(
            kp=command.kp * values["kp_scale"], kd=command.kd * values["kd_scale"]
        )
        demand, limit = (
            layout.motor.torque(command, position, speeds, values),
            values["torque_limit"],
        )
        torque = values["strength"] * np.clip(demand, -limit, limit) + values["torque_bias"]
        torque = times(mechanism.drive_matrix.T, command.enabled * torque)
        unexplained.append(cubic[0] @ torque[spans] - needed)
    enabled = track.command("enabled").at(time[spans[:, width // 2]])
    axes = np.eye(len(mechanism.joints))
    for motor in mechanism.coupled_motors:
        axes[motor.joint] = motor.ratios
    acceleration, velocity = times(axes, acceleration), times(axes, velocity)
    regressor = np.array([acceleration, velocity, np.sign(velocity), -enabled / axes.diagonal()])
    return regressor, np.array(unexplained) @ np.linalg.inv(axes)


def _bounded_least_squares(
    regressor: Floats, target: Floats, room: tuple[Floats, Floats]
) -> Floats:
    from scipy.optimize import lsq_linear

    if not regressor.size:
        return np.empty(0)
    solution: Floats = lsq_linear(regressor, target, room, method="bvls").x
    return solution
