"""Transfers fitted values, and ranges around them, to the gains that a policy uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from gapmeter.core.names import select
from gapmeter.playback.fit_transfer import restore
from gapmeter.recordings.recording import GAINS
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import VALUE, Conditions, Distribution, is_parameter
from gapmeter.rollout.policy import Policy
from gapmeter.rollout.sampling import Sampler
from gapmeter.simulators.link_inertia import STRETCH
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.fit_context import LOG
from gapmeter.simulators.parameters.layout import Parameters


def restore_fit_for(
    policies: Sequence[Policy], robot: Robot, parameters: Parameters
) -> tuple[Robot, Parameters]:
    """Restore what a fit was made under, with the gains that these policies set."""
    if (context := parameters.fitted_under) is None:
        return restore(robot, parameters, None)[:2]
    # A policy that names no gains was made for the model's servos, and not for a log's gains.
    servos = {joint.name for joint in robot.mechanism.joints if joint.drive.kp}
    gains = {
        joint: {n: gain for n, gain in own.items() if gain.source != LOG or joint not in servos}
        for joint, own in context.gains.items()
    }
    parameters = replace(parameters, fitted_under=replace(context, gains=gains))
    with_gains, names = restore(robot, parameters, {}).robot, robot.mechanism.joint_names
    policy_gains: dict[str, dict[str, float]] = {gain: {} for gain in GAINS}
    for bound, gain in product([BoundPolicy(policy, with_gains) for policy in policies], GAINS):
        highest, values = policy_gains[gain], getattr(bound, gain).tolist()
        for index in bound.joints if getattr(bound.policy, gain) is not None else ():
            highest[names[index]] = max(values[index], highest.get(names[index], 0))
    return restore(robot, parameters, policy_gains)[:2]


def means_of(conditions: Conditions) -> dict[str, float]:
    return {
        name: distribution.center
        for name, distribution in conditions.items()
        if distribution.mode == VALUE and is_parameter(name)
    }


@dataclass(frozen=True)
class Recentering:
    """Moves draws as `restore_fit_for` moved their means, from `before` to `after`."""

    before: Mapping[str, float]
    after: Mapping[str, float]

    def conditions(self, conditions: Conditions) -> dict[str, Distribution]:
        moved = dict(conditions)
        for name in moved.keys() & self.before.keys():
            own, (factor, shift) = moved[name], self._change(name)
            if (factor, shift) != (1, 0):
                low, high = self._moved(name, own.low), self._moved(name, own.high)
                mean, std = own.mean * factor + shift, own.std and own.std * factor
                moved[name] = replace(own, low=low, high=high, mean=mean, std=std)
        return moved

    def sampler(self, sampler: Sampler) -> Sampler:
        return lambda random: {n: self._moved(n, value) for n, value in sampler(random).items()}

    def _moved(self, name: str, value: float) -> float:
        factor, shift = self._change(name)
        return max(value + shift, 0) if name.endswith(".damping") else value * factor + shift

    def _change(self, name: str) -> tuple[float, float]:
        """The factor and shift for a name. A glob is one draw, which follows its first match."""
        members = [own for own in select(name, self.after) if own not in self.before]
        old, new = self.before[name], self.after[members[0] if members else name]
        if old == new:
            return 1, 0
        return (new / old, 0) if old and name.endswith(("_scale", *STRETCH)) else (1, new - old)
