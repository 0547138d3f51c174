"""Which kind of parameter would close a gap, from a few short replays and with no fit."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.results import Suspect
from gapmeter.playback.fit_provenance import unknown_gains
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.model.fingerprint import PASSIVE
from gapmeter.sysid.residuals.residual import Residual
from gapmeter.sysid.residuals.torque_errors import TorqueErrors
from gapmeter.sysid.residuals.torques import TorqueResidual
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.scales import Scales
from gapmeter.sysid.windows import SEARCH_WINDOWS, short_windows, subsample

# These move together, as a joint's own error does not show whose they are.
_SHARED = {"mass", "delay", "gravity_compensation"}
# A slope is taken over this share of the range that a fit would search.
_DIFFERENCE_STEP, _STEPS = 0.03, 2
# In one core's seconds by `Residual.cost`, which is a formula, so the result is reproducible.
_BUDGET_SECONDS = 2.0
# A value for each joint can take up some of any error.
_LEAST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class _Kind:
    """The `places` of one kind in the vector, with the joint and the bounds of each."""

    name: str
    places: list[int]
    joints: list[int]
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class _Try:
    """`errors` are (joints, rows), and NaN if the replay diverged."""

    vector: Floats
    errors: Floats

    @property
    def squares(self) -> float:
        return float(np.nan_to_num(np.square(self.errors).sum(), nan=np.inf, posinf=np.inf))


def find_suspects(replayer: Replayer, vector: Floats, step: float) -> tuple[Suspect, ...] | None:
    """With the best first. None if there are no joints to score, or no replay to go by."""
    names = [*PASSIVE, "torque_bias", "mass"]
    if replayer.options.signal != TORQUE:
        names += ["delay", "gravity_compensation", "integral_gain"]
        names += ["kp_scale"] * bool(unknown_gains(replayer, "kp").any())
    lanes = _STEPS * (2 * len(names) + len(PASSIVE) + 1)
    if not (replayer.scored.any() and (residual := _sample(replayer, vector, step, lanes))):
        return None

    def tried(vectors: list[Floats]) -> list[_Try]:
        return [*map(_Try, vectors, residual.errors(np.array(vectors))[:, : len(replayer.scored)])]

    (plain,) = tried([vector])
    if not 0 < plain.squares < np.inf:
        return None
    scales = Scales(replayer, vector)
    kinds = [_kind(replayer, scales, name) for name in names]
    # A stock model often lacks all three of a drive's values, and a delay mimics their sum.
    groups = [*((kind,) for kind in kinds), tuple(kinds[: len(PASSIVE)])]
    best = last = [plain] * len(groups)
    for _ in range(_STEPS):
        pairs = list(zip(groups, last, strict=True))
        perturbed = iter(
            tried([_perturbed(kind, own.vector) for some, own in pairs for kind in some])
        )
        last = tried(
            [_stepped(own, {kind: next(perturbed) for kind in some}) for some, own in pairs]
        )
        best = [min(two, key=lambda own: own.squares) for two in zip(best, last, strict=True)]
    *suspects, together = (
        Suspect({x.name: _direction(x, plain, own) for x in some}, 1 - own.squares / plain.squares)
        for some, own in zip(groups, best, strict=True)
    )
    suspects += [together] * (together.share > max(x.share for x in suspects) + _LEAST_SHARE / 2)
    return tuple(sorted((x for x in suspects if x.share >= _LEAST_SHARE), key=lambda x: -x.share))


def _sample(replayer: Replayer, vector: Floats, step: float, lanes: int) -> Residual | None:
    windows = short_windows(replayer)
    if replayer.options.signal == TORQUE:
        torques = TorqueResidual.of_whole_runs(TorqueErrors(replayer, vector), "", 1)
        return torques.on(subsample(replayer, windows, SEARCH_WINDOWS**2))
    residual = TrajectoryResidual(replayer, windows, step)
    count = int(_BUDGET_SECONDS * len(windows) / (lanes * residual.cost()))
    sample = subsample(replayer, windows, min(count, SEARCH_WINDOWS)) if count else []
    return residual.on(sample).observed(vector) if sample else None


def _kind(replayer: Replayer, scales: Scales, name: str) -> _Kind:
    parameters = replayer.layout.parameters
    places = [
        index
        for index in replayer.layout.of_kind[name]
        if (joint := parameters[index].joint) >= 0 and (name in _SHARED or replayer.scored[joint])
    ]
    low, high = np.reshape([scales.bounds(index) for index in places], (-1, 2)).T
    return _Kind(name, places, [parameters[index].joint for index in places], low, high)


def _perturbed(kind: _Kind, vector: Floats) -> Floats:
    values, moved = vector[kind.places], vector.copy()
    reach = (kind.high - kind.low) * np.where(2 * values <= kind.low + kind.high, 1, -1)
    moved[kind.places] += _DIFFERENCE_STEP * (values if kind.name == "mass" else reach)
    return moved


def _stepped(origin: _Try, tries: dict[_Kind, _Try]) -> Floats:
    """By Gauss-Newton, on each joint's error alone unless the kind is shared."""
    changes = np.nan_to_num([own.errors - origin.errors for own in tries.values()])
    normal = np.einsum("ajr,bjr->jab", changes, changes)
    right = -np.einsum("ajr,jr->ja", changes, np.nan_to_num(origin.errors))
    if any(kind.name in _SHARED for kind in tries):
        normal[:], right[:] = normal.sum(axis=0), right.sum(axis=0)
    along, vector = np.einsum("jab,jb->aj", np.linalg.pinv(normal), right), origin.vector.copy()
    for share, (kind, own) in zip(along, tries.items(), strict=True):
        step = share[kind.joints] * (own.vector[kind.places] - origin.vector[kind.places])
        vector[kind.places] = np.clip(vector[kind.places] + step, kind.low, kind.high)
    return vector


def _direction(kind: _Kind, plain: _Try, best: _Try) -> str:
    """That of the joints which hold most of the error."""
    weights = np.square(plain.errors).sum(axis=1)[kind.joints]
    signs = np.sign(best.vector[kind.places] - plain.vector[kind.places])
    if (kind.low < 0).any() or abs(weights @ signs) <= (weights @ np.abs(signs)) / 2:
        return "other"
    return "more" if weights @ signs > 0 else "less"
