"""Mistakes that only the model's loads can show: a wrong zero, and swapped soft joints or limbs.

They upset a low-passed run's torque balance: servo + gravity = inertia × acceleration + friction.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.names import listing
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import COMMANDED, Channel
from gapmeter.validation.series import last_direction, low_pass, smoothed
from gapmeter.validation.swaps import swap_finding
from gapmeter.validation.views import MIN_ROWS, JointView, RunView

_POSES, _SMOOTHING_SECONDS = 200, 0.2
# How far a model's weights may be off.
_MASS_SCALES = (0.6, 1.6)
# In radians a second.
_SLOWEST = 0.02
_USED = ("position", *COMMANDED)
_NO_RANK = 1e-13
_TURNS = np.radians(np.arange(-180, 180, 3))
# Another zero must be this far, and leave at most this share of the misfit. Likewise a swap.
_MIN_TURN, _BETTER, _BETTER_SWAPPED = 0.8, 0.25, 0.15
# A zero this near is the model's own, which stands if it leaves this share of the squared torque.
_NEAR_TURN, _CLOSE = 0.2, 0.02
_MIN_SECONDS = 4.0
# In radians. Stiffer joints than this show a swap plainly, with no model.
_SOFT = 0.08
_MAX_IN_A_LIMB = 8
Limb = list[JointView]


class TorqueBalance:
    """Armature, damping and friction are unknown, so whatever they could explain is taken out."""

    def __init__(self, run: RunView, joints: list[JointView], rows: Ints, width: int) -> None:
        self._is_si = all(joint.has_si_gains for joint in joints if joint.is_servoed)
        shape, positions = (len(run.mechanism.joints), len(rows)), {}
        self._spent, self._moves, others = np.zeros(shape), np.zeros(shape), np.zeros((*shape, 3))
        accelerations = np.zeros(shape)
        for joint in joints:
            place, speed = joint.place, joint.speed
            push = joint.demand if self._is_si else joint.target - joint.position
            signals = np.array([joint.position, push, last_direction(smoothed(speed, 3))])
            position, push, direction = low_pass(signals, width)
            # The rows are far enough from the ends for smoothing and differencing to commute.
            speed = np.gradient(position, joint.step)
            positions[place], self._spent[place] = position[rows], push[rows]
            accelerations[place] = (speed[rows + 1] - speed[rows - 1]) / (2 * joint.step)
            others[place].T[:] = accelerations[place], speed[rows], direction[rows]
            # At rest, friction bears any part of the load.
            self._moves[place] = np.abs(speed[rows]) > _SLOWEST * joint.size
            others[place] *= self._moves[place, :, None]
        self._loads = run.loads_at(positions, len(rows))
        if self._is_si:
            self._spent -= np.einsum("nij,jn->in", self._loads.mass_matrices(), accelerations)
        bases, sizes, _ = np.linalg.svd(others, full_matrices=False)
        self._explicable = bases * (sizes > _NO_RANK * sizes[:, :1])[:, None]

    def misfit(self, limb: Limb, gravity: float = 1.0) -> float:
        """The squared torque left unexplained. Firmware that holds up the weight has no gravity."""
        torques = self._loads.gravity.T[None, None, [joint.place for joint in limb]]
        return float(self._left(limb, torques, np.array([[gravity]]))[0, 0])

    def misfits_if_turned(self, hinges: list[JointView], limb: Limb) -> Floats:
        """(hinges, turns): the same, if one hinge's zero is turned."""
        places = [joint.place for joint in limb]
        parts = np.array([self._loads.gravity_if_turned(joint.place, places) for joint in hinges])
        mixes = np.array([np.ones(len(_TURNS)), np.cos(_TURNS), np.sin(_TURNS)])
        return self._left(limb, parts, mixes)

    def _left(self, limb: Limb, parts: Floats, mixes: Floats) -> Floats:
        """Gravity's torques are mixes of the `parts`, which are (cases, parts, joints, rows)."""
        places = [joint.place for joint in limb]
        both = np.concatenate([self._spent[None, places], *parts]).swapaxes(0, 1)
        both, bases = both * self._moves[places, None], self._explicable[places]
        rest = (both - both @ bases @ bases.mT).mT.reshape(-1, both.shape[1])
        # A few rows with the same sums of squares and of products.
        few = np.asarray(np.linalg.qr(rest, mode="r"))
        spent, loads = few[:, :1, None], few[:, 1:].reshape(-1, *parts.shape[:2]) @ mixes
        scale = -(spent * loads).sum(axis=0) / ((loads**2).sum(axis=0) + 1e-30)
        # With unknown gains the servos are taken to be alike, and of any stiffness.
        scale = np.clip(scale, *(_MASS_SCALES if self._is_si else (0, np.inf)))
        misfits: Floats = ((spent + scale * loads) ** 2).sum(axis=0)
        return misfits


def _balance(run: RunView, logs: Mapping[JointView, dict[str, Channel]]) -> TorqueBalance | None:
    """With `logs` in place of some joints' own. None if too little is servoed, or it is absurd."""
    joints = [replace(j, logged=logs[j]) if j in logs else j for j in run.joints if j.model]
    tracked = [joint.tracked for joint in joints if joint.is_servoed]
    used = (c.values for j in joints for name, c in j.logged.items() if name in _USED)
    if not tracked or any(max(values.max(), -values.min()) > 1e9 for values in used):
        return None
    width = max(joints[0].rows(_SMOOTHING_SECONDS), 1)
    rows = np.flatnonzero(np.all(tracked, axis=0))[2 * width : -2 * width]
    if len(rows) < MIN_ROWS:
        return None
    return TorqueBalance(run, joints, rows[:: len(rows) // _POSES + 1], width)


def load_findings(run: RunView) -> Iterator[Finding]:
    if run.robot is None or run.robot.conditions:  # Conditions change the loads from run to run.
        return
    if run.mechanism.bodies or run.mechanism.shapes or (run.logs_its_base and not run.robot.base):
        return  # The ground's forces are not known.
    if (balance := _balance(run, {})) is None:
        return
    limbs = defaultdict(list)
    for joint in run.joints:
        if joint.model and joint.is_servoed:
            limbs[run.mechanism.limbs[joint.place]].append(joint)
    swaps = [(limb, _swap(run, balance, limb)) for limb in limbs.values()]
    zeros = [(limb, _best_zero(balance, limb)) for limb, swap in swaps if not swap]
    suspects = [limb for limb, swap in swaps if swap] + [limb for limb, zero in zeros if zero]
    if mirrored := _mirrored(run, balance, suspects, [*limbs.values()]):
        yield _mirror_finding(mirrored)
    yield from (swap for limb, swap in swaps if swap and limb not in mirrored)
    for limb, zero in zeros:
        # A motor's torque bias passes for a smaller turn.
        if zero and abs(zero[1]) >= _MIN_TURN and limb not in mirrored:
            yield _zero_finding(*zero)


def _mirrored(
    run: RunView, balance: TorqueBalance, suspects: list[Limb], limbs: list[Limb]
) -> list[Limb]:
    """Those of the limbs whose loads balance once two trade all their columns."""
    mirrored: list[Limb] = []
    for first, second in itertools.product(suspects, limbs):
        if first is second or len(first) != len(second) or first in mirrored or second in mirrored:
            continue
        pairs = zip([*first, *second], [*second, *first], strict=True)
        other = _balance(run, {joint: twin.logged for joint, twin in pairs})
        if other and all(
            other.misfit(own) < _BETTER * balance.misfit(own) for own in (first, second)
        ):
            mirrored += [first, second]
    return mirrored


def _mirror_finding(limbs: list[Limb]) -> Finding:
    return Finding(
        "swapped",
        tuple(joint.channel("position") for limb in limbs for joint in limb),
        f"the limbs of {listing(limb[0].name for limb in limbs)} sag under gravity as their mirror "
        "images would, so left and right seem to be in each other's place",
        "Correct the order of `joints` under [log] in robot.toml; drivers order legs their own way",
        stops=True,
    )


def _swap(run: RunView, balance: TorqueBalance, limb: Limb) -> Finding | None:
    soft = [j for j in limb if j.has_si_gains and j.response and j.response.errors.std() > _SOFT]
    if not soft or len(limb) > _MAX_IN_A_LIMB:
        return None
    for first, second in itertools.combinations(limb, 2):
        pairs = [(first, second), (second, first)]
        other = _balance(run, {a: a.logged | {"position": b.logged["position"]} for a, b in pairs})
        if other and other.misfit(limb) < _BETTER_SWAPPED * balance.misfit(limb):
            return swap_finding(pairs)
    return None


def _best_zero(balance: TorqueBalance, limb: Limb) -> tuple[JointView, float] | None:
    """The hinge and the turn that balance the limb much better than the model's zeros do."""
    hinges = [joint for joint in limb if not joint.is_slider and joint.moves_both_ways]
    hinges = [joint for joint in hinges if joint.seconds >= _MIN_SECONDS]
    if not hinges:
        return None
    misfits = balance.misfits_if_turned(hinges, limb)
    which, best = np.unravel_index(misfits.argmin(), misfits.shape)
    weightless = balance.misfit(limb, gravity=0)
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
