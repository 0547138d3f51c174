"""Notes on input that can be run, but is probably not what was meant."""

import difflib
import inspect
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gapmeter.core.names import listing
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import (
    ACTION_SCALE,
    COMMAND,
    FACTOR,
    NAMED,
    SETTING,
    VALUE,
    Conditions,
    Distribution,
    is_named,
    unstated_setting,
)
from gapmeter.rollout.observations import DescribedNetwork
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Randomizer, Trial
from gapmeter.simulators.model.mechanism import Mechanism

_LIKE_A_PERCENTAGE, _LIKE_A_TYPO, _PAST_A_LIMIT = 20, 0.8, 0.01
_LIKE_A_FACTOR = 0.5
_MAX_RADIANS = {"start.position": math.pi, "start.yaw": 2 * math.pi}


def doubts(runner: Runner, changes: Sequence[Conditions]) -> list[str]:
    """`changes` has those of each case."""
    stated = [item for own in (runner.dealer.conditions, *changes) for item in own.items()]
    notes = [note for item in stated for note in _of_condition(runner.dealer, *item)]
    names = [name for name, _ in stated]
    for mounted in runner.stage.policies:
        notes += _of_pose(mounted, runner.robot.mechanism)
        notes += _of_gains(mounted, names)
        notes += _of_damping(mounted, runner.dealer)
        notes += _of_command(mounted, runner.dealer, names)
        notes += _of_settings(mounted, names)
    return list(dict.fromkeys(notes))


def _of_condition(dealer: Randomizer, name: str, spread: Distribution) -> Iterator[str]:
    low, high = (spread.low, spread.high) if spread.std is None else (spread.mean, spread.mean)
    if spread.mode == VALUE:
        if max(-low, high) > _MAX_RADIANS.get(name, math.inf):
            yield f"{spread.where}: this is in radians, though it looks like degrees"
        if name.endswith((".strength", "_scale")) and low >= _LIKE_A_PERCENTAGE:
            yield f"{spread.where}: this is a factor, not a percentage; for ± 10%, give 0.9 to 1.1"
        if not is_named(name) and _LIKE_A_FACTOR <= low < 1 < high <= 1 / _LIKE_A_FACTOR:
            yield from _of_values_near_one(dealer, name, spread.where)
        return
    drawn = dealer.draw(Trial(0))
    if is_named(name):
        values = np.array([drawn.named.get(name, unstated_setting(name))])
    else:
        values = drawn.vector[dealer.layout.matching(name, spread.where)]
    is_zero = (values == 0) & (spread.mode == FACTOR and low > 0)
    if (is_zero | ~np.isfinite(values)).all():
        yield f"{spread.where} changes nothing, as {name} is zero or not set; give it a value"
    elif spread.mode == FACTOR and (low >= _LIKE_A_PERCENTAGE or low < 0):
        yield f"{spread.where}: this multiplies {name} by {low:g}; for ± 10%, give 0.9 to 1.1"


def _of_values_near_one(dealer: Randomizer, name: str, where: str) -> Iterator[str]:
    places = dealer.layout.matching(name, where)
    unit, own = dealer.layout.parameters[places[0]].unit, dealer.nominal[places]
    is_far = (
        (own > 0) & np.isfinite(own) & ((own < _LIKE_A_FACTOR / 2) | (own > 2 / _LIKE_A_FACTOR))
    )
    if unit and is_far.any():
        yield (
            f"{where}: these are values in {unit}, in place of {own[is_far].max():.3g}; "
            f"for factors, write {name}*="
        )


def _of_damping(mounted: BoundPolicy, dealer: Randomizer) -> Iterator[str]:
    """Models for training often hold the controller's kd as their joints' damping."""
    joints, kd = dealer.layout.mechanism.joints, mounted.kd[mounted.joints]
    damping = dealer.nominal[dealer.layout.of_kind["damping"]][mounted.joints]
    drives = [joints[place].drive for place in mounted.joints]
    if all(drive.kp and not drive.kd for drive in drives) and kd.all() and np.allclose(kd, damping):
        yield (
            f"the kd of {mounted.policy.name} acts on top of the joints' damping of the same size. "
            "The model's servos have no kd, so if that damping is the kd of training, leave kd out"
        )


def _of_pose(mounted: BoundPolicy, mechanism: Mechanism) -> Iterator[str]:
    limits = np.array([joint.limits or (-np.inf, np.inf) for joint in mechanism.joints])
    is_past = abs(mounted.pose - np.clip(mounted.pose, *limits.T)) > _PAST_A_LIMIT
    names = [mechanism.joint_names[place] for place in mounted.joints if is_past[place]]
    if names and mounted.policy.default_pose is not None:
        yield (
            f"the default_pose of {mounted.policy.name} is past the limits of {listing(names)}; "
            "check that it is in radians, and in the order of `joints`"
        )


def _of_gains(mounted: BoundPolicy, names: list[str]) -> Iterator[str]:
    for gain in ("kp", "kd"):
        if (name := f"{SETTING}{gain}_scale") in names and not getattr(mounted, gain).any():
            yield f"{name} changes nothing, as the {gain} of {mounted.policy.name} is zero"


def _of_command(mounted: BoundPolicy, dealer: Randomizer, names: list[str]) -> Iterator[str]:
    act, named = mounted.policy.act, dealer.draw(Trial(0)).named
    is_told = any(name in names or named[name] for name in COMMAND)
    terms = act.terms if isinstance(act, DescribedNetwork) else ()
    if not is_told and any(term.kind == "command" for term in terms):
        yield f"no command is set, so {mounted.policy.name} is told to stand; set {COMMAND[0]}"


def _of_settings(mounted: BoundPolicy, names: list[str]) -> Iterator[str]:
    act, own = inspect.unwrap(mounted.policy.act), mounted.policy.name
    if isinstance(act, DescribedNetwork):
        return
    built_in = [name[len(SETTING) :] for name in NAMED if name.startswith(SETTING)]
    for name in (name for name in names if is_named(name) and name not in NAMED):
        close = difflib.get_close_matches(name[len(SETTING) :].lower(), built_in, 1, _LIKE_A_TYPO)
        if close or name == ACTION_SCALE:
            meant = f"; did you mean {SETTING}{close[0]}?" if close else ""
            yield f"{name} acts only if {own} reads it from senses.settings{meant}"
