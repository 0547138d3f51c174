"""Mistakes that only the model's loads can show: a wrong zero, and swapped soft joints or limbs."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gapmeter.core.names import listing
from gapmeter.recordings.findings import Finding
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.validation.balance import Balance
from gapmeter.validation.swaps import swap_finding
from gapmeter.validation.views import JointView, RunView

_TURNS = np.radians(np.arange(-180, 180, 3))
# Another zero must be this far, and leave at most this share of the misfit. Likewise a swap.
_MIN_TURN, _BETTER, _BETTER_SWAPPED = 0.8, 0.25, 0.15
# A zero this near is the model's own, which stands if it leaves this share of the squared torque.
_NEAR_TURN, _CLOSE = 0.2, 0.02
_MIN_SECONDS = 4.0
# In radians. Stiffer joints than this show a swap plainly, with no model.
_SOFT = 0.08
_MAX_IN_A_LIMB = 8
_Limbs = list[list[JointView]]


def load_findings(run: RunView) -> Iterator[Finding]:
    if run.robot is None or run.robot.conditions:  # Conditions change the loads from run to run.
        return
    mechanism = run.robot.mechanism
    is_free = any(name.startswith("base.") for name in run.recording.channels)
    if mechanism.bodies or mechanism.shapes or (is_free and run.robot.base is None):
        return  # The ground's forces are not known.
    if (balance := Balance.of(mechanism, run.joints)) is None:
        return
    limbs = defaultdict(list)
    for joint in run.joints:
        if joint.model and joint.is_servoed:
            limbs[mechanism.limbs[mechanism.joint_names.index(joint.name)]].append(joint)
    swaps = [(limb, _swap(mechanism, run, balance, limb)) for limb in limbs.values()]
    zeros = [(limb, _best_zero(balance, limb)) for limb, swap in swaps if not swap]
    suspects = [limb for limb, swap in swaps if swap] + [limb for limb, zero in zeros if zero]
    if mirrored := _mirrored(mechanism, run, balance, suspects, [*limbs.values()]):
        yield _mirror_finding(mirrored)
    yield from (swap for limb, swap in swaps if swap and limb not in mirrored)
    for limb, zero in zeros:
        # A motor's torque bias passes for a smaller turn.
        if zero and abs(zero[1]) >= _MIN_TURN and limb not in mirrored:
            yield _zero_finding(*zero)


def _mirrored(
    mechanism: Mechanism, run: RunView, balance: Balance, suspects: _Limbs, limbs: _Limbs
) -> _Limbs:
    """Those of the limbs whose loads balance once two trade all their columns."""
    mirrored: _Limbs = []
    for first, second in itertools.product(suspects, limbs):
        if first is second or len(first) != len(second) or first in mirrored or second in mirrored:
            continue
        pairs = zip([*first, *second], [*second, *first], strict=True)
        traded = {joint: replace(joint, logged=other.logged) for joint, other in pairs}
        other = Balance.of(mechanism, [traded.get(joint, joint) for joint in run.joints])
        if other and all(
            other.misfit(own) < _BETTER * balance.misfit(own) for own in (first, second)
        ):
            mirrored += [first, second]
    return mirrored


def _mirror_finding(limbs: _Limbs) -> Finding:
    return Finding(
        "swapped",
        tuple(joint.channel("position") for limb in limbs for joint in limb),
        f"the limbs of {listing(limb[0].name for limb in limbs)} sag under gravity as their mirror "
        "images would, so left and right seem to be in each other's place",
        "Correct the order of `joints` under [log] in robot.toml; drivers order legs their own way",
        stops=True,
    )


def _swap(
    mechanism: Mechanism, run: RunView, balance: Balance, limb: list[JointView]
) -> Finding | None:
    soft = [j for j in limb if j.has_si_gains and j.response and j.response.errors.std() > _SOFT]
    if not soft or len(limb) > _MAX_IN_A_LIMB:
        return None
    for first, second in itertools.combinations(limb, 2):
        traded = {first: _with_position(first, second), second: _with_position(second, first)}
        other = Balance.of(mechanism, [traded.get(joint, joint) for joint in run.joints])
        if other and other.misfit(limb) < _BETTER_SWAPPED * balance.misfit(limb):
            return swap_finding([(first, second), (second, first)])
    return None


def _with_position(joint: JointView, other: JointView) -> JointView:
    return replace(joint, logged=joint.logged | {"position": other.logged["position"]})


def _best_zero(balance: Balance, limb: list[JointView]) -> tuple[JointView, float] | None:
    """The hinge and the turn that balance the limb much better than the model's zeros do."""
    hinges = [joint for joint in limb if not joint.is_slider and joint.moves_both_ways]
    hinges = [joint for joint in hinges if joint.seconds >= _MIN_SECONDS]
    if not hinges:
        return None
    misfits = balance.misfits_if_turned(hinges, _TURNS, limb)
    which, best = np.unravel_index(misfits.argmin(), misfits.shape)
    weightless = balance.weightless_misfit(limb)
    near = min(misfits[:, np.abs(_TURNS) < _NEAR_TURN].min(), weightless)
    is_better = misfits.min() < _BETTER * near and near > _CLOSE * weightless
    return (hinges[which], float(_TURNS[best])) if is_better else None


def _zero_finding(joint: JointView, turn: float) -> Finding:
    return Finding(
        "offset",
        joint.channels("position", "target"),
        f"{joint.name}'s sag under gravity fits a zero about {turn:+.1f} rad from the model's",
        f'If it was calibrated anew, put "{joint.name}" and the exact angle under [log.offsets] in '
        "robot.toml. Mirrored limbs in the wrong order of `joints` look the same, and so does a "
        "tilted mounting, for which there is `gravity`",
    )
