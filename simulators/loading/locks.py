"""Welds the joints that robot.toml locks, and takes out all that only they had."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing, select
from gapmeter.core.settings import Section
from gapmeter.simulators.loading.describe import describe_couplings
from gapmeter.simulators.model import ties
from gapmeter.simulators.model.assembly import Assembler
from gapmeter.simulators.model.mechanism import Locked
from gapmeter.simulators.model.mujoco_models import joint_ranges, plain_joints

_REST = "rest"
# A real joint may stand this share of its range beyond the model's limit.
_SLACK = 0.1


@dataclass(frozen=True)
class Locks:
    """`positions` are by glob, and later ones win. None stands for the model's rest pose."""

    source: str = ""
    positions: Mapping[str, float | None] = field(default_factory=dict)


def parse_locks(file: Section) -> Locks:
    source = f"{file.source}, lock"
    if not isinstance(file.entries.get("lock"), dict):
        return Locks(source, dict.fromkeys(file.texts("lock")))
    table = file.section("lock").flattened()
    stated = table.entries.items()
    return Locks(source, {glob: None if v == _REST else table.number(glob) for glob, v in stated})


def lock_joints(spec: mujoco.MjSpec, locks: Locks) -> tuple[Locked, list[str]]:
    """In place, on a spec with no free joint. Returns what is gone, and notes."""
    if not locks.positions:
        return Locked(), []
    model = spec.compile()
    plain, stated = plain_joints(model), _stated(model, locks)
    locked = _with_tied(model, set(stated))
    if locked.issuperset(plain):
        problem = "leaves no joint that moves" + ", with those tied to them" * (locked != {*stated})
        raise InputError(locks.source, problem, "Lock fewer")
    data = mujoco.MjData(model)
    places = np.isin(np.searchsorted(model.jnt_qposadr, range(model.nq), "right") - 1, [*locked])
    data.qpos[places] = _pose(spec.copy().compile(), stated)[places]
    _check_shared(model, data, locked, locks.source)
    mujoco.mj_kinematics(model, data)
    joints = list(spec.joints)
    for body in {int(model.jnt_bodyid[joint]) for joint in locked}:
        own = np.flatnonzero(model.jnt_bodyid == body).tolist()
        _move(spec.body(model.body(body).name), {i: joints[i] for i in own}, model, data)

    def only_theirs(moved: set[int]) -> bool:
        return bool(moved) and moved <= locked

    actuators = [a for i, a in enumerate(spec.actuators) if only_theirs(ties.of_actuator(model, i))]
    hinges = [joint for joint in plain if joint in locked]
    gone = Locked(
        {joints[joint].name: float(data.qpos[model.jnt_qposadr[joint]]) for joint in hinges},
        frozenset(joints[j].name for j in hinges if joints[j].type == mujoco.mjtJoint.mjJNT_SLIDE),
        tuple(actuator.name for actuator in actuators if actuator.name),
    )
    taken = [joints[joint].name for joint in sorted(locked.difference(stated))]
    for tendon, length in zip(spec.tendons, model.tendon_lengthspring, strict=True):
        tendon.springlength = length  # By default it would follow the new pose.
    for element in (
        *actuators,
        *(e for i, e in enumerate(spec.equalities) if only_theirs(ties.of_equality(model, i))),
        *(t for i, t in enumerate(spec.tendons) if only_theirs(ties.of_tendon(model, i))),
        *(joints[joint] for joint in locked),
    ):
        spec.delete(element)
    return gone, [f"tied to a locked joint, so locked too: {listing(taken)}"] * bool(taken)


def _stated(model: mujoco.MjModel, locks: Locks) -> dict[int, float | None]:
    names = [model.joint(joint).name for joint in plain_joints(model)]
    stated: dict[str, float | None] = {}
    for pattern, position in locks.positions.items():
        if not (chosen := select(pattern, names)):
            raise InputError(locks.source, f"{pattern!r} matches no joint", suggest(pattern, names))
        stated |= dict.fromkeys(chosen, position)
    for name, (low, high) in zip(names, joint_ranges(model), strict=True):
        position, slack = stated.get(name), _SLACK * (high - low)
        if position is not None and not low - slack <= position <= high + slack:
            problem = f"{position:g} is outside the range of {name}, {low:g} to {high:g}"
            raise InputError(locks.source, problem, "Give it in radians or metres")
    return {model.joint(name).id: position for name, position in stated.items()}


def _with_tied(model: mujoco.MjModel, named: set[int]) -> set[int]:
    """With their mimics, and the rest of each loop that no actuator is left to drive."""
    locked = named.union(*(group for group in ties.linkages(model, True) if group & named))
    moved = (ties.of_actuator(model, actuator) for actuator in range(model.nactuator))
    driven = set[int]().union(*moved) - locked
    return locked.union(*(g for g in ties.linkages(model) if g & locked and not g & driven))


def _pose(model: mujoco.MjModel, stated: Mapping[int, float | None]) -> Floats:
    """MuJoCo's qpos. In a linkage, a stated position goes before a rest pose."""
    plain = plain_joints(model)
    position = np.clip(model.qpos0[model.jnt_qposadr[plain]], *joint_ranges(model).T)
    given = {joint: value for joint, value in stated.items() if value is not None}
    position[[plain.index(joint) for joint in given]] = list(given.values())
    tied = set[int]().union(*(group for group in ties.linkages(model) if group & given.keys()))
    tied |= {plain[follower] for follower in describe_couplings(model)}
    is_known = np.isin(plain, [*given, *stated.keys() - tied])
    pose: Floats = Assembler(model).solve(position[None], 0 * position[None], is_known)[0][0]
    return pose


def _check_shared(model: mujoco.MjModel, data: mujoco.MjData, locked: set[int], where: str) -> None:
    """A sum over joints cannot lose one, and a loop closes only in the pose that it is built in."""
    moved = {j for j in locked if abs((data.qpos - model.qpos0)[model.jnt_qposadr[j]]) > 1e-9}
    tendons = (tendon for tendon in range(model.ntendon) if ties.is_fixed(model, tendon))
    groups = [("tendon", ties.of_tendon(model, tendon), locked) for tendon in tendons]
    groups += [("loop", group, moved) for group in ties.linkages(model)]
    for kind, group, harmful in groups:
        if group & harmful and group - locked:
            one, others = (
                listing(model.joint(joint).name for joint in sorted(own))
                for own in (group & harmful, group - locked)
            )
            cure = f"Lock them all, or put {one} under `follow`"
            raise InputError(where, f"a {kind} ties {one} to {others}, which would move", cure)


def _move(
    body: mujoco.MjsBody,
    joints: Mapping[int, mujoco.MjsJoint],
    model: mujoco.MjModel,
    data: mujoco.MjData,
) -> None:
    """Build a body, and its joints by their ids, where they are in `data`."""
    own = model.body(body.name).id
    parent = model.body_parentid[own]
    axes, outer = data.xmat[[own, parent]].reshape(2, 3, 3)
    body.set_frame(body.parent.add_frame())  # Any <frame> of the file is already in those poses.
    body.pos = outer.T @ (data.xpos[own] - data.xpos[parent])
    body.quat = quaternions.from_matrix(outer.T @ axes)
    body.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    for index, joint in joints.items():
        joint.set_frame(body.add_frame())
        joint.pos = axes.T @ (data.xanchor[index] - data.xpos[own])
        joint.axis = axes.T @ data.xaxis[index]
