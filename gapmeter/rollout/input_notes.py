"""Notes on input that can be run, but is probably not what was meant."""

import difflib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gapmeter.core.names import listing
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import (
    ACTION_SCALE,
    BUILT_IN,
    COMMAND,
    FACTOR,
    SETTING,
    VALUE,
    Conditions,
    Distribution,
    default_setting,
    is_parameter,
)
from gapmeter.rollout.network import NetworkFile
from gapmeter.rollout.policy_file import NetworkPolicy, network_of
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Randomizer, Trial

_LIKE_A_PERCENTAGE, _LIKE_A_TYPO, _PAST_A_LIMIT = 20, 0.8, 0.01
_LIKE_A_FACTOR = 0.5
_FACTOR_HINT = "for ± 10%, give 0.9 to 1.1"
_MAX_RADIANS = {"start.position": math.pi, "start.yaw": 2 * math.pi}


def input_notes(runner: Runner, changes: Sequence[Conditions]) -> list[str]:
    """`changes` holds the conditions that each swept or varied case overrides."""
    stated = [item for own in (runner.randomizer.conditions, *changes) for item in own.items()]
    notes = [note for item in stated for note in _check_condition(runner.randomizer, *item)]
    notes += file_notes(runner)
    names = [name for name, _ in stated]
    for bound in runner.setup.policies:
        notes += _check_pose(bound, runner.randomizer)
        notes += _check_gains(bound, names)
        notes += _check_damping(bound, runner.randomizer)
        notes += _check_command(bound, runner.randomizer, names)
        notes += _check_settings(bound, names)
    return list(dict.fromkeys(notes))


def file_notes(runner: Runner) -> Iterator[str]:
    """Those on the model and the networks, which hold under any conditions."""
    if stand_ins := runner.robot.mechanism.stand_ins:
        yield stand_ins.note
    for bound in runner.setup.policies:
        yield from _check_network(bound)


def _check_condition(
    randomizer: Randomizer, name: str, distribution: Distribution
) -> Iterator[str]:
    low, high = distribution.stated
    if distribution.mode == VALUE:
        if max(-low, high) > _MAX_RADIANS.get(name, math.inf):
            yield f"{distribution.where}: this is in radians, though it looks like degrees"
        if name.endswith((".strength", "_scale")) and low >= _LIKE_A_PERCENTAGE:
            yield f"{distribution.where}: this is a factor, not a percentage; {_FACTOR_HINT}"
        if is_parameter(name) and _LIKE_A_FACTOR <= low < 1 < high <= 1 / _LIKE_A_FACTOR:
            yield from _check_values_near_one(randomizer, name, distribution.where)
        return
    sample = randomizer.draw(Trial(0))
    if not is_parameter(name):
        values = np.array([sample.values.get(name, default_setting(name))])
    else:
        values = sample.vector[randomizer.layout.matching(name, distribution.where)]
    is_zero = (values == 0) & (distribution.mode == FACTOR and low > 0)
    if (is_zero | ~np.isfinite(values)).all():
        yield f"{distribution.where} changes nothing, as {name} is zero or not set; give it a value"
    elif distribution.mode == FACTOR and (low >= _LIKE_A_PERCENTAGE or low < 0):
        yield f"{distribution.where}: this multiplies {name} by {low:g}; {_FACTOR_HINT}"


def _check_values_near_one(randomizer: Randomizer, name: str, where: str) -> Iterator[str]:
    places = randomizer.layout.matching(name, where)
    unit, own = randomizer.layout.parameters[places[0]].unit, randomizer.nominal[places]
    own = own[(own > 0) & np.isfinite(own)]
    is_far = (own < _LIKE_A_FACTOR / 2) | (own > 2 / _LIKE_A_FACTOR)
    if unit and is_far.any():
        yield (
            f"{where}: these are values in {unit}, in place of {own[is_far].max():.3g}; "
            f"for factors, write {name}*="
        )


def _check_network(bound: BoundPolicy) -> Iterator[str]:
    described = network_of(bound.policy)
    if described and isinstance(network := described.network, NetworkFile) and network.is_frozen:
        yield (
            f"{network.path.name} is recurrent, but its state was frozen on export, so it forgets "
            "each step and will NOT act as it was trained to. Export it with torch.jit.script, or "
            "with its state as further inputs and outputs"
        )


def _check_damping(bound: BoundPolicy, randomizer: Randomizer) -> Iterator[str]:
    """Models for training often hold the controller's kd as their joints' damping."""
    joints, kd = randomizer.layout.mechanism.joints, bound.kd[bound.joints]
    damping = randomizer.nominal[randomizer.layout.of_kind["damping"]][bound.joints]
    drives = [joints[place].drive for place in bound.joints]
    if all(drive.kp and not drive.kd for drive in drives) and kd.all() and np.allclose(kd, damping):
        yield (
            f"the kd of {bound.policy.name} acts on top of the joints' damping of the same size. "
            "The model's servos have no kd, so if that damping is the kd of training, leave kd out"
        )


def _check_pose(bound: BoundPolicy, randomizer: Randomizer) -> Iterator[str]:
    mechanism = randomizer.layout.mechanism
    is_past = abs(bound.pose - bound.inside_stops(bound.pose, randomizer.nominal)) > _PAST_A_LIMIT
    names = [mechanism.joint_names[place] for place in bound.joints if is_past[place]]
    if names and bound.policy.default_pose is not None:
        yield (
            f"the default_pose of {bound.policy.name} is past the limits of {listing(names)}; "
            "check that it is in radians, and in the order of `joints`"
        )


def _check_gains(bound: BoundPolicy, names: list[str]) -> Iterator[str]:
    for gain in ("kp", "kd"):
        if (name := f"{SETTING}{gain}_scale") in names and not getattr(bound, gain).any():
            yield f"{name} changes nothing, as the {gain} of {bound.policy.name} is zero"


def _check_command(bound: BoundPolicy, randomizer: Randomizer, names: list[str]) -> Iterator[str]:
    act, values = bound.policy.act, randomizer.draw(Trial(0)).values
    is_set = any(name in names or values[name] for name in COMMAND)
    # Not unwrapped, since a wrapper such as the Barkour navigator sets the command itself.
    if not is_set and isinstance(act, NetworkPolicy) and "command" in act.kinds:
        yield f"no command is set, so {bound.policy.name} is told to stand; set {COMMAND[0]}"


def _check_settings(bound: BoundPolicy, names: list[str]) -> Iterator[str]:
    if network_of(bound.policy):
        return
    built_in = [name[len(SETTING) :] for name in BUILT_IN if name.startswith(SETTING)]
    for name in (name for name in names if not is_parameter(name) and name not in BUILT_IN):
        close = difflib.get_close_matches(name[len(SETTING) :].lower(), built_in, 1, _LIKE_A_TYPO)
        if close or name == ACTION_SCALE:
            meant = f"; did you mean {SETTING}{close[0]}?" if close else ""
            yield f"{name} acts only if {bound.policy.name} reads it from senses.settings{meant}"
