"""Commands that are missing, or that are not what their columns' names say."""

from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import stretches
from gapmeter.core.names import listing
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import DRIVING
from gapmeter.validation.bad_samples import leave_out
from gapmeter.validation.expected_loads import ExpectedLoads
from gapmeter.validation.ranges import is_too_large
from gapmeter.validation.series import extent, rate, smoothed
from gapmeter.validation.views import MIN_ROWS, MIN_TRAVEL, JointView, RunView

# No robot reaches this in SI units, nor has a target this many times as far as it ever goes.
_IMPOSSIBLE, _FAR = 1e9, 100
# Of the joint's motion in one row: a servo's error is larger, and a copy's rounding is smaller.
_COPIED, _COPIED_AHEAD = 0.01, 1e-4
_COPY_SECONDS = 0.5
# Of what damping takes: work that counts as none, and the most that gravity may have given.
_NO_WORK, _LOAD_SHARE = 0.005, 1 / 3
# A servo that is this many times faster than the rows reaches each target to the last digit.
_SETTLING = 5
# Torque is noise up to this many times its own scatter, or this share of the joint's loads.
_NOISE, _SLIGHT = 4, 0.1
_SLOW_SECONDS, _DYING_SECONDS = 0.1, 1.5
# In seconds: how far a servo trails.
_LAGS = (0.004, 1.5)


def impossible_values(run: RunView) -> Iterator[Finding]:
    """One finding for the run, at the first of them."""
    found = []
    for joint in run.joints:
        for quantity in (*DRIVING, "position", "velocity"):
            if (channel := joint.logged.get(quantity)) is None:
                continue
            largest, bound = max(channel.values.max(), -channel.values.min()), _IMPOSSIBLE
            if quantity == "target" and largest > _FAR * joint.size:
                stray = _FAR * max(joint.size, *np.abs(extent(joint.position)))
                # A target in another unit is large throughout, or gets there by degrees.
                sizes = np.abs(channel.values)
                if sizes.min() <= stray and 10 * sizes[sizes <= stray].max() < stray:
                    bound = min(stray, bound)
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


def copied_targets(joints: list[JointView], origin: float) -> Iterator[Finding]:
    """A servo needs an error to move, so a target that equals the position did not move it."""
    copies = {joint: span for joint in joints if (span := _copied(joint))}
    if copies:
        start, end = next(iter(copies.values()))
        yield Finding(
            "command",
            tuple(joint.channel("target") for joint in copies),
            f"the target of {listing(joint.name for joint in copies)} is a copy of the measured "
            f"position from {start - origin:.4g} s to {end - origin:.4g} s, so it is no command",
            "Map the column that was sent to the motors under [log] in robot.toml, or "
            f"{leave_out()}",
            stops=True,
        )


def _copied(joint: JointView) -> tuple[float, float] | None:
    if not joint.is_servoed or joint.travel < MIN_TRAVEL * joint.size or _has_feedforward(joint):
        return None
    position = joint.logged["position"]
    target, steps = joint.logged["target"].held(position.time), np.abs(np.diff(position.values))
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
                return float(first), float(last)
    return None


def idle_targets(joints: list[JointView], expected: ExpectedLoads) -> Iterator[Finding]:
    """What the servos' damping takes from a held robot, their targets must put in.

    A copy of the position that was rounded, held or filtered puts in nothing, and nor does noise.
    """
    if expected.is_on_the_ground or not all(j.has_si_gains and j.model for j in joints):
        return
    if not any(joint.moves_both_ways for joint in joints) or any(map(_has_feedforward, joints)):
        return
    work = lost = stored = 0.0
    for joint in joints:
        speed = smoothed(joint.speed, 3) * joint.tracked
        work += float((joint.command("kp") * (joint.target - joint.position)) @ speed)
        lost += float((joint.damping * speed) @ speed)
        stored += float(expected.load(joint) @ speed)
    if work < _NO_WORK * lost and abs(stored) < _LOAD_SHARE * lost:
        yield Finding(
            "command",
            tuple(joint.channel("target") for joint in joints),
            "the targets never lead the positions, so they did not move the joints: they are no "
            "commands, or their clock is late",
            "Map the column that was sent to the motors under [log] in robot.toml",
            stops=True,
        )


def _has_feedforward(joint: JointView) -> bool:
    """Under torque or speed control, the target is often set to the position to do no harm."""
    speeds, measured = (joint.logged.get(name) for name in ("target_velocity", "velocity"))
    if speeds and speeds.values.any():
        return not (measured and np.array_equal(speeds.values, measured.values))
    return "feedforward" in joint.logged and bool(joint.logged["feedforward"].values.any())


def constant_targets(
    joints: list[JointView], origin: float, expected: ExpectedLoads
) -> Iterator[Finding]:
    """A column that was never filled in, beside a joint that something else moves."""
    commands = (j.logged.get(name) for j in joints for name in DRIVING)
    is_undriven = not any(channel and np.ptp(channel.values) for channel in commands)
    ignored = [
        joint
        for joint in joints
        if joint.is_servoed and not joint.tracked_travels[1]
        if _moves_by_itself(joint, is_undriven, expected)
    ]
    if ignored:
        first = ignored[0]
        yield Finding(
            "command",
            tuple(joint.channel("target") for joint in ignored),
            f"the target of {listing(joint.name for joint in ignored)} is constant "
            f"({first.centres[1]:.3g}) from {first.grid[first.tracked][0] - origin:.4g} s on, "
            "while the joint keeps moving as its servo would not let it, so it is no command",
            "Map the column that was sent to the motors under [log] in robot.toml; if they were "
            "off, leave the target out or give a kp of 0",
            stops=True,
        )


def _moves_by_itself(joint: JointView, is_undriven: bool, expected: ExpectedLoads) -> bool:
    if joint.seconds < _DYING_SECONDS or joint.tracked_travels[0] < 2 * MIN_TRAVEL * joint.size:
        return False
    early, middle, late = map(np.ptp, np.array_split(joint.position[joint.tracked], 3))
    if sorted([early, middle, late])[1] < 2 * MIN_TRAVEL * joint.size:
        return False
    if joint.stiffness is None or joint.natural_lag is None:
        return bool(is_undriven and min(middle, late) > 0.9 * early)
    # With nothing to drive it, its damping cannot go on taking more energy than it ever held.
    speed, errors = smoothed(joint.speed, 3), joint.error
    lost = joint.natural_lag * speed @ (speed * joint.tracked) * joint.step
    if is_undriven and lost > 2 * np.max(errors**2) and min(middle, late) > early / 2:
        return True
    if joint.model is None or expected.is_on_the_ground or expected.is_tied(joint):
        return False
    rows = np.array_split(np.flatnonzero(joint.tracked & ~expected.saturated(joint)), 2)[1]
    load = (expected.load(joint) - joint.command("feedforward")) / np.maximum(
        joint.stiffness, 1e-12
    )
    errors = (errors - np.clip(errors, np.minimum(2 * load, 0), np.maximum(2 * load, 0)))[rows]
    # It may ring about its target or creep to it, with more inertia or damping than stated.
    for term in (rate(speed, joint.step)[rows], speed[rows]):
        errors = errors - max(float(errors @ term / (term @ term + 1e-300)), 0) * term
    play = MIN_TRAVEL * joint.size + joint.model.friction / np.max(joint.stiffness)
    return len(rows) >= MIN_ROWS and bool(errors.std() > play and np.abs(errors).mean() > 2 * play)


def relative_targets(
    joints: list[JointView], expected: ExpectedLoads, has_other_faults: bool
) -> Finding | None:
    """`has_other_faults` says that joints do not follow the targets as they stand."""
    moving = [j for j in joints if j.response and j.travel > 2 * MIN_TRAVEL * j.size]
    # The servos' errors, if the targets are relative and if they are not.
    relative = sum(np.abs(j.target[j.tracked]).mean() / j.size for j in moving)
    absolute = sum(np.abs(j.target - j.position)[j.tracked].mean() / j.size for j in moving)
    if not relative < 0.7 * absolute:
        return None
    if all(map(expected.are_known, moving)) and not expected.is_on_the_ground:
        has_other_faults = 2 * sum(_gives_the_torque(joint, expected) for joint in moving) > len(
            moving
        )
    elif 3 * relative < absolute and not any(joint.model for joint in moving):
        has_other_faults = True
    if not has_other_faults:
        return None
    if 2 * sum(map(_is_an_error, moving)) <= len(moving):
        return None
    return Finding(
        "command",
        tuple(joint.channel("target") for joint in joints if joint.is_servoed),
        "the targets are relative to the measured positions: they say how the joints move next, "
        "and not where they go",
        "Put `relative_targets = true` under [log] in robot.toml",
        stops=True,
    )


def _is_an_error(joint: JointView) -> bool:
    """Whether the target goes with the speed, as a servo's error does, and not the position."""
    width = max(round(_SLOW_SECONDS / 2 / joint.step), 3)
    position, target = smoothed(smoothed(np.array([joint.position, joint.target]), width), width)
    speed = rate(position, joint.step)
    terms = np.array([target, position, speed, rate(speed, joint.step)])[:, joint.tracked]
    target, *others = terms - terms.mean(axis=1, keepdims=True)
    spring, lag, _ = np.linalg.lstsq(np.transpose(others), target)[0]
    # An absolute target has a spring of 1, and one in another unit has too short or long a lag.
    is_sprung = spring > 0.5 and target.std() > 0.8 * position[joint.tracked].std()
    lags = max(joint.step / 4, _LAGS[0]) < lag < _LAGS[1]
    lags &= np.corrcoef(target, others[1])[0, 1] > 0.3
    return bool(lags and not is_sprung and not is_too_large(joint, "position"))


def _gives_the_torque(joint: JointView, expected: ExpectedLoads) -> bool:
    """Whether it is much nearer than target less position to the error that the model needs."""
    assert joint.stiffness is not None
    load = expected.load(joint) - joint.command("feedforward")
    error = expected.lag_error(joint) + load / np.maximum(joint.stiffness, 1e-12)
    left = (joint.target - error)[joint.tracked]
    return bool(2.5 * np.abs(left).mean() < np.abs(left - joint.position[joint.tracked]).mean())


def missing_commands(run: RunView, expected: ExpectedLoads) -> Iterator[Finding]:
    """Torque shows that a motor was on, so its joint did not swing freely."""
    measured = {joint.name for joint in run.joints}
    if any(n.endswith(".target") and n.rpartition(".")[0] not in measured for n in run.channels):
        return  # A tendon's servo, say, drives joints that have no command of their own.
    is_driven = any(map(_is_driven, run.joints))
    powered = [
        joint
        for joint in run.joints
        if "effort" in joint.logged and not _is_driven(joint)
        if not (is_driven and expected.is_tied(joint)) and _has_torque(joint, expected)
    ]
    if powered:
        yield Finding(
            "uncommanded",
            tuple(joint.channel("effort") for joint in powered),
            f"the log has torques but no commands for {listing(j.name for j in powered)}: the "
            "motors were on, so it is no free swing, and there is nothing to replay",
            "Log the targets and gains too. If those torques are the ones that were commanded, map "
            "them as `feedforward`; if the motors were off, leave the effort columns out",
            stops=True,
        )


def _is_driven(joint: JointView) -> bool:
    """A logger leaves zeros in the columns that nothing fills, and those ask for no torque."""
    used = {name for name, channel in joint.logged.items() if channel.values.any()}
    has_servo = "target" in joint.logged and ("kp" in used or "kp" not in joint.logged)
    return has_servo or bool(used & {"target_velocity", "feedforward", "kd"})


def _has_torque(joint: JointView, expected: ExpectedLoads) -> bool:
    effort, scatter = joint.logged["effort"].values, 0.0
    if len(effort) > 2:
        width = min(max(round(_SLOW_SECONDS / joint.clock("effort").step), 9), len(effort))
        scatter = np.diff(effort, 2).std() / np.sqrt(6 * width)
        effort = smoothed(effort, width)
    slow = np.sqrt(np.mean(effort**2))
    # A sensor's bias, or its filtered noise, is slow too.
    return bool(slow > _NOISE * scatter and slow > _SLIGHT * expected.size(joint))
