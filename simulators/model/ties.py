"""Which joints of a compiled model its tendons, equalities and actuators act on, by their ids."""

import mujoco
import numpy as np

from gapmeter.simulators.model.mujoco_models import ON_JOINTS

_Eq, _Trn, _Wrap = mujoco.mjtEq, mujoco.mjtTrn, mujoco.mjtWrap


def of_tendon(model: mujoco.MjModel, tendon: int) -> set[int]:
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    kinds, objects = model.wrap_type[wraps], model.wrap_objid[wraps]
    if is_fixed(model, tendon):
        return set(objects.tolist())
    sites = objects[kinds == _Wrap.mjWRAP_SITE.value]
    geoms = objects[np.isin(kinds, [_Wrap.mjWRAP_SPHERE.value, _Wrap.mjWRAP_CYLINDER.value])]
    return _between(model, *model.site_bodyid[sites], *model.geom_bodyid[geoms])


def is_fixed(model: mujoco.MjModel, tendon: int) -> bool:
    return bool(model.wrap_type[model.tendon_adr[tendon]] == _Wrap.mjWRAP_JOINT.value)


def of_equality(model: mujoco.MjModel, equality: int) -> set[int]:
    kind = model.eq_type[equality]
    ends = [int(end) for end in (model.eq_obj1id[equality], model.eq_obj2id[equality]) if end >= 0]
    if kind == _Eq.mjEQ_JOINT.value:
        return set(ends)
    if kind == _Eq.mjEQ_TENDON.value:
        return {joint for end in ends for joint in of_tendon(model, end)}
    if kind not in (_Eq.mjEQ_CONNECT.value, _Eq.mjEQ_WELD.value):
        return set()
    on_sites = model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE.value
    return _between(model, *(model.site_bodyid[ends] if on_sites else ends))


def of_actuator(model: mujoco.MjModel, actuator: int) -> set[int]:
    kind, (first, second) = model.actuator_trntype[actuator], model.actuator_trnid[actuator]
    if kind in ON_JOINTS:
        return {int(first)}
    if kind == _Trn.mjTRN_TENDON.value:
        return of_tendon(model, first)
    if kind not in (_Trn.mjTRN_SITE.value, _Trn.mjTRN_SLIDERCRANK.value):
        return set()
    return _between(model, model.site_bodyid[first], model.site_bodyid[second] * (second >= 0))


def linkages(model: mujoco.MjModel, mimics_only: bool = False) -> list[set[int]]:
    """The groups of joints that active equalities tie together."""
    groups: list[set[int]] = []
    counts = (model.eq_active0 != 0) & ((model.eq_type == _Eq.mjEQ_JOINT.value) | (not mimics_only))
    for own in (of_equality(model, index) for index in np.flatnonzero(counts).tolist()):
        joined = own.union(*(group for group in groups if group & own))
        groups = [group for group in groups if not group & own] + [joined]
    return groups


def _between(model: mujoco.MjModel, *bodies: int) -> set[int]:
    """The joints that move some of the bodies, but not all of them."""
    chains = []
    for body in bodies:
        chain: set[int] = set()
        while body > 0:
            chain.update(np.flatnonzero(model.jnt_bodyid == body).tolist())
            body = model.body_parentid[body]
        chains.append(chain)
    return set.union(*chains) - set.intersection(*chains)
