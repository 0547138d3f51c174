"""What a real robot's joints may do while it is recorded. See docs/guides/record.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.stops import joint_stops, open_ends

# In rad/s, and for a slider in m/s.
_USUAL_SPEED, _USUAL_SLIDING_SPEED = 6.0, 0.5


@dataclass(frozen=True, eq=False)
class Limits:
    """Each joint's limits. `scale` is 1 for a hinge, and a slider's metres for one radian."""

    names: tuple[str, ...]
    low: Floats
    high: Floats
    speed: Floats
    torque: Floats
    scale: Floats

    def of(self, joints: Ints) -> "Limits":
        arrays = {name: own[joints] for name, own in vars(self).items() if name != "names"}
        return replace(self, names=tuple(self.names[joint] for joint in joints), **arrays)


def limits_of(
    robot: Robot, parameters: Parameters, speed: float | None = None, torque: float | None = None
) -> Limits:
    """The limits in robot.toml, narrowed to the model's, and to the stops among the parameters.

    `speed` and `torque` are for all joints alike, so they loosen nothing that either file states.
    """
    mechanism, layout = robot.mechanism, robot.layout
    joints, names = mechanism.joints, mechanism.joint_names
    slides = np.array([joint.slides for joint in joints])
    values = layout.unpack(layout.resolve(parameters)[None])
    as_read = (joint_stops(values) + values["encoder_offset"][..., None])[0]
    lows, highs = open_ends(np.array([mechanism.joint_limits, as_read])).T
    low, high = lows.max(axis=1), highs.min(axis=1)
    top = np.array([joint.speed_limit or math.inf for joint in joints])
    for follower, (leader, _, factor) in mechanism.couplings.items():
        top[leader] = min(top[leader], top[follower] / abs(factor) if factor else math.inf)
    # Beside hinges, `speed` was meant in rad/s, and must not let a slider go as many metres.
    sliding = speed if speed and slides.all() else _USUAL_SLIDING_SPEED
    usual = np.where(slides, sliding, speed or _USUAL_SPEED)

    def stated(kind: str, default: Floats) -> Floats:
        own = robot.limits.get(kind, {})
        return np.array([own.get(name, usual) for name, usual in zip(names, default, strict=True)])

    limits = Limits(
        names,
        np.maximum(stated("low", low), low),
        np.minimum(stated("high", high), high),
        np.minimum(stated("speed", usual), top.clip(max=speed or math.inf)),
        stated("torque", layout.stock[layout.of_kind["torque_limit"]]).clip(max=torque or math.inf),
        np.where(slides, 0.1, 1.0),
    )
    for joint in np.flatnonzero((limits.low >= limits.high) | (limits.speed * limits.torque <= 0)):
        problem = f"leave {names[joint]} no room, speed or torque"
        raise InputError(
            f"{robot.source}, limits", problem, "Keep low under high, and the rest over 0"
        )
    return limits
