"""Commands that are missing, or that are not what their columns' names say."""

from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Floats, stretches
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.playback.options import POSITION
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import DRIVING
from gapmeter.validation import expected
from gapmeter.validation.bad_samples import leave_out
from gapmeter.validation.series import extent, low_pass, smoothed
from gapmeter.validation.units import is_too_large
from gapmeter.validation.views import MIN_ROWS, MIN_TRAVEL, JointView, RunView, channels_of

# No robot reaches this in SI units, nor has a target this many times as far as it ever goes.
IMPOSSIBLE, _FAR = 1e9, 100
# Of the joint's motion in one row: a servo's error is larger, and a copy's rounding is smaller.
_COPIED, _COPIED_AHEAD = 0.01, 1e-4
_COPY_SECONDS = 0.5
# Of what damping takes: work that counts as none, and the most that gravity may have given.
_NO_WORK, _LOAD_SHARE = 0.005, 1 / 3
# In seconds: the shortest kp/ki of a servo with integral action.
_INTEGRAL_TIME = 0.1
# A servo that is this many times faster than the rows reaches each target to the last digit.
_SETTLING = 5
# Torque is noise up to this many times its own scatter, or this share of the joint's loads.
_NOISE, _SLIGHT = 4, 0.1
# Shares of its loads that no free swing needs, and of a true torque that the motion leaves open.
_NEEDED = 0.5
_SLOW_SECONDS, _DYING_SECONDS = 0.1, 1.5
# In seconds: how far a servo trails.
_LAGS = (0.004, 1.5)
_MAP_IT = "Map the column that was sent to the motors under [log] in robot.toml"


def impossible_values(run: RunView) -> Iterator[Finding]:
    """One finding for the run, at the first of them. An effort counts only if it is scored."""
    found, efforts = [], ["effort"] * (run.options.signal != POSITION)
    for joint in run.joints:
        for quantity in (*DRIVING, "position", "velocity", *efforts):
            if (channel := joint.logged.get(quantity)) is None:
                continue
            largest, bound = max(channel.values.max(), -channel.values.min()), IMPOSSIBLE
            if quantity == "target" and largest > _FAR * joint.size:
                stray = _FAR * max(joint.size, *np.abs(extent(joint.position)))
                # A target in another unit is large throughout, or gets there by degrees.
                sizes = np.abs(channel.values)
                if sizes.min() <= stray and 10 * sizes[sizes <= stray].max() < stray:
                    bound = min(stray, bound)
            elif quantity == "effort":
                bound = min(_FAR * np.abs(extent(channel.values)).max() or bound, bound)
            if largest > bound:
                row = int(np.argmax(np.abs(channel.values) > bound))
                found.append((channel.time[row], joint.channel(quantity), channel.values[row]))
    if found:
        time, name, value = min(found)
        yield Finding(
            "command",
            tuple(name for _, name, _ in found),
            f"{name} is {value:.4g} at {time - run.origin:.4g} s, which no joint can be asked for "
            "or reach",
            f"Empty those cells, or {leave_out()}",
            stops=True,
        )


def copied_targets(joints: list[JointView]) -> Iterator[Finding]:
    """A servo needs an error to move, so a target that equals the position did not move it."""
    if copies := {joint: span for joint in joints if (span := _copied(joint))}:
        start, end = next(iter(copies.values()))
        yield Finding(
            "command",
            channels_of(copies, "target"),
            f"the target of {listing(joint.name for joint in copies)} is a copy of the measured "
            f"position from {start:.4g} s to {end:.4g} s, so it is no command",
            f"{_MAP_IT}, or {leave_out()}",
            stops=True,
        )


def _copied(joint: JointView) -> tuple[float, float] | None:
    if not joint.is_servoed or joint.travel < MIN_TRAVEL * joint.size or _has_feedforward(joint):
        return None
    position, sent = joint.logged["position"], joint.logged["target"]
    is_in_step = joint.clock("target") is joint.clock("position")
    target = sent.values if is_in_step else sent.held(position.time)
    steps = np.abs(np.diff(position.values))
    # A quick servo reaches each target by the next row, but not to the last digit of its noise.
    is_quick = (joint.natural_lag or 1) * _SETTLING < joint.clock("position").step
    ahead = _COPIED_AHEAD * (not is_quick or np.array_equal(target[:-1], position.values[1:]))
    for errors, share in (
        (target[1:] - position.values[1:], _COPIED),
        (target[1:] - position.values[:-1], _COPIED),
        (target[:-1] - position.values[1:], ahead),
    ):
        starts, stops = stretches(np.abs(errors) <= share * steps.mean())
        is_long = stops - starts >= MIN_ROWS
        for start, stop in zip(starts[is_long], stops[is_long], strict=True):
            first, last = position.time[[start, stop]]
            moves = np.count_nonzero(steps[start:stop] > share * steps.mean()) >= MIN_ROWS
            moves &= np.ptp(position.values[start:stop]) > MIN_TRAVEL * joint.size
            is_on = joint.tracked[slice(*np.searchsorted(joint.grid, [first, last]))].all()
            if share and moves and is_on and last - first >= _COPY_SECONDS:
                return float(first - joint.run.origin), float(last - joint.run.origin)
    return None


def idle_targets(run: RunView) -> Iterator[Finding]:
    """What the servos' damping takes from a held robot, their targets must put in.

    A copy of the position that was rounded, held or filtered puts in nothing, and nor does noise.
    Integral action may do that work instead, for a joint that swings wider than its target.
    """
    joints = run.joints
    if run.is_on_the_ground or not all(j.has_si_gains and j.model for j in joints):
        return
    if not any(joint.moves_both_ways for joint in joints) or any(map(_has_feedforward, joints)):
        return
    work = integral = lost = stored = 0.0
    for joint in joints:
        speed = smoothed(joint.speed, 3) * joint.tracked
        spring = joint.command("kp") * (joint.target - joint.position)
        swing = (joint.position - joint.position.mean()) * joint.tracked
        work += float(spring @ speed)
        integral -= float(spring @ swing) / _INTEGRAL_TIME  # Its work, integrated by parts.
        lost += float((joint.gain("kd") * speed) @ speed)
        stored += float(expected.load(joint) @ speed)
    if work + max(integral, 0) < _NO_WORK * lost and abs(stored) < _LOAD_SHARE * lost:
        yield Finding(
            "command",
            channels_of(joints, "target"),
            "the targets never lead the positions, so they did not move the joints: they are no "
            "commands, or their clock is late",
            _MAP_IT,
            stops=True,
        )


def _has_feedforward(joint: JointView) -> bool:
    """Under torque or speed control, the target is often set to the position to do no harm."""
    speeds, measured = (joint.logged.get(name) for name in ("target_velocity", "velocity"))
    if speeds and speeds.values.any():
        return not (measured and np.array_equal(speeds.values, measured.values))
    return "feedforward" in joint.logged and bool(joint.logged["feedforward"].values.any())


def constant_targets(joints: list[JointView]) -> Iterator[Finding]:
    """A column that was never filled in, beside a joint that something else moves."""
    commands = (j.logged.get(name) for j in joints for name in DRIVING)
    is_undriven = not any(channel and np.ptp(channel.values) for channel in commands)
    ignored = [
        joint
        for joint in joints
        if joint.is_servoed and not joint.tracked_travels[1]
        if _moves_by_itself(joint, is_undriven)
    ]
    if ignored:
        first = ignored[0]
        start = first.grid[first.tracked][0] - first.run.origin
        yield Finding(
            "command",
            channels_of(ignored, "target"),
            f"the target of {listing(joint.name for joint in ignored)} is constant "
            f"({first.centres[1]:.3g}) from {start:.4g} s on, "
            "while the joint keeps moving as its servo would not let it, so it is no command",
            f"{_MAP_IT}; if they were off, leave the target out or give a kp of 0",
            stops=True,
        )


def _moves_by_itself(joint: JointView, is_undriven: bool) -> bool:
    if joint.seconds < _DYING_SECONDS or joint.tracked_travels[0] < 2 * MIN_TRAVEL * joint.size:
        return False
    early, middle, late = map(np.ptp, np.array_split(joint.position[joint.tracked], 3))
    if sorted([early, middle, late])[1] < 2 * MIN_TRAVEL * joint.size:
        return False
    if joint.natural_lag is None:
        return bool(is_undriven and min(middle, late) > 0.9 * early)
    # With nothing to drive it, its damping cannot go on taking more energy than it ever held.
    speed, errors = smoothed(joint.speed, 3), joint.error
    lost = joint.natural_lag * speed @ (speed * joint.tracked) * joint.step
    if is_undriven and lost > 2 * np.max(errors**2) and min(middle, late) > early / 2:
        return True
    if joint.model is None or joint.run.is_on_the_ground or joint.is_tied:
        return False
    rows = np.array_split(np.flatnonzero(joint.tracked & ~expected.saturated(joint)), 2)[1]
    load = _load_error(joint)
    errors = (errors - np.clip(errors, np.minimum(2 * load, 0), np.maximum(2 * load, 0)))[rows]
    # It may ring about its target or creep to it, with more inertia or damping than stated.
    for term in (np.gradient(speed, joint.step)[rows], speed[rows]):
        errors = errors - max(float(errors @ term / (term @ term + 1e-300)), 0) * term
    play = MIN_TRAVEL * joint.size + joint.model.friction / joint.gain("kp").max()
    return len(rows) >= MIN_ROWS and bool(errors.std() > play and np.abs(errors).mean() > 2 * play)


def _load_error(joint: JointView) -> Floats:
    return joint.deflection(expected.load(joint) - joint.command("feedforward"))


def relative_targets(run: RunView, has_other_faults: bool) -> Finding | None:
    """`has_other_faults` says that joints do not follow the targets as they stand."""
    moving = [j for j in run.joints if j.response and j.travel > 2 * MIN_TRAVEL * j.size]
    # The servos' errors, if the targets are relative and if they are not.
    relative = sum(np.abs(j.target[j.tracked]).mean() / j.size for j in moving)
    absolute = sum(np.abs(j.target - j.position)[j.tracked].mean() / j.size for j in moving)
    if not relative < 0.7 * absolute:
        return None
    if all(joint.has_known_loads for joint in moving) and not run.is_on_the_ground:
        is_shown = 2 * sum(map(_gives_the_torque, moving)) > len(moving)
    else:
        is_plain = 3 * relative < absolute and not any(joint.model for joint in moving)
        is_shown = has_other_faults or is_plain
    if not is_shown or 2 * sum(map(_is_an_error, moving)) <= len(moving):
        return None
    return Finding(
        "command",
        tuple(joint.channel("target") for joint in run.joints if joint.is_servoed),
        "the targets are relative to the measured positions: they say how the joints move next, "
        "and not where they go",
        "Put `relative_targets = true` under [log] in robot.toml",
        stops=True,
    )


def _is_an_error(joint: JointView) -> bool:
    """Whether the target goes with the speed, as a servo's error does, and not the position."""
    width = max(joint.rows(_SLOW_SECONDS / 2), 3)
    position, target = low_pass(np.array([joint.position, joint.target]), width)
    speed = np.gradient(position, joint.step)
    terms = np.array([target, position, speed, np.gradient(speed, joint.step)])[:, joint.tracked]
    target, *others = terms - terms.mean(axis=1, keepdims=True)
    spring, lag, _ = np.linalg.lstsq(np.transpose(others), target)[0]
    # An absolute target has a spring of 1, and one in another unit has too short or long a lag.
    is_sprung = spring > 0.5 and target.std() > 0.8 * position[joint.tracked].std()
    lags = max(joint.step / 4, _LAGS[0]) < lag < _LAGS[1]
    lags &= np.corrcoef(target, others[1])[0, 1] > 0.3
    return bool(lags and not is_sprung and not is_too_large(joint, "position"))


def _gives_the_torque(joint: JointView) -> bool:
    """Whether it is much nearer than target less position to the error that the model needs."""
    left = (joint.target - expected.lag_error(joint) - _load_error(joint))[joint.tracked]
    return bool(2.5 * np.abs(left).mean() < np.abs(left - joint.position[joint.tracked]).mean())


def missing_commands(run: RunView) -> Iterator[Finding]:
    if powered := powered_joints(run):
        yield Finding(
            "uncommanded",
            channels_of(powered, "effort"),
            f"the log has torques but no commands for {listing(j.name for j in powered)}: the "
            "motors were on, so it is no free swing, and there is nothing to replay",
            f"Log the targets and gains too, or pass {option('signal', 'torque')} to go by the "
            "torques alone. If those torques are the ones that were commanded, map them as "
            "`feedforward`; if the motors were off, leave the effort columns out",
            stops=True,
        )


def powered_joints(run: RunView) -> list[JointView]:
    """Those with no command, whose torque shows that they did not swing freely."""
    measured = {joint.name for joint in run.joints}
    if any(n.endswith(".target") and n.rpartition(".")[0] not in measured for n in run.channels):
        return []  # A tendon's servo, say, drives joints that have no command of their own.
    has_commands = any(map(is_driven, run.joints))
    return [
        joint
        for joint in run.joints
        if "effort" in joint.logged and not is_driven(joint)
        if not (has_commands and joint.is_tied) and _has_torque(joint)
    ]


def is_driven(joint: JointView) -> bool:
    """A logger leaves zeros in the columns that nothing fills, and those ask for no torque."""
    used = {name for name, channel in joint.logged.items() if channel.values.any()}
    has_servo = "target" in joint.logged and ("kp" in used or "kp" not in joint.logged)
    return has_servo or bool(used & {"target_velocity", "feedforward", "kd"})


def _has_torque(joint: JointView) -> bool:
    effort, scatter = joint.logged["effort"].values, 0.0
    if np.abs(effort).max() > IMPOSSIBLE:  # Another check names it.
        return True
    if len(effort) > 2:
        effort = effort.clip(*extent(effort))
        width = min(max(round(_SLOW_SECONDS / joint.clock("effort").step), 9), len(effort))
        scatter = np.diff(effort, 2).std() / np.sqrt(6 * width)
        effort = smoothed(effort, width)
    slow = np.sqrt(np.mean(effort**2))
    if not slow > _NOISE * scatter:
        return False
    # A sensor's bias, or its filtered noise, is slow too. But it is slight.
    parts = expected.torques(joint)
    load = np.sqrt(np.mean(parts**2, axis=1)).max()
    if slow > _SLIGHT * load:
        return True
    # A torque in too large a unit is slight as well, and goes with what the motion needs.
    needed = smoothed(parts.sum(axis=0), joint.rows(_SLOW_SECONDS))
    effort = np.interp(joint.grid, joint.logged["effort"].time, effort)
    terms = np.c_[needed, joint.speed, np.sign(joint.speed), np.ones(len(needed))]
    left = effort - terms @ np.linalg.lstsq(terms, effort)[0]
    is_needed = np.sqrt(np.mean(needed**2)) > _NEEDED * load
    return bool(is_needed and left.std() < _NEEDED * effort.std() > 1e-6 * slow)
