"""Gives each lane its `engine.mujoco.*` and `contact.*` values. See docs/reference/parameters.md.

MuJoCo's contact force is (aref − a) / R, for R = (1 − d) / d × the body's inverse weight. An
implicit spring and damper give K·r + (B + hK)·v + (hB + h²K)·a, so d and aref are set to match.
"""

import math
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.engines.restitution import damping_ratio
from gapmeter.simulators.loading.contacts import colliding_geoms
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.mujoco_models import SOLVER_OPTIONS, colliding_geoms_of, pair_row
from gapmeter.simulators.model.rounding import radius_within
from gapmeter.simulators.parameters.kinds import PAIR_KINDS
from gapmeter.simulators.parameters.sticking import (
    DEFAULT_IMPEDANCE,
    DEFAULT_SOLREF,
    STICKING_IMPEDANCE,
)

SOFTNESS = ("solref", "solimp", "margin")
_IMPEDANCE_RANGE = (1e-4, 0.9999)
# A bounce is a spring that takes this many steps to push back.
_BOUNCE_STEPS = 20


def _switched_off(values: LaneValues, setting: str) -> Flags:
    lanes: Flags = values[f"mujoco.{setting}"][:, 0] < 0.5
    return lanes


def apply_solver_settings(batch: Batch, values: LaneValues, can_creep: Flags) -> None:
    """`can_creep` are the degrees of freedom whose dry friction has MuJoCo's default softness."""
    settings = {field: values[f"mujoco.{name}"][:, 0] for field, name in SOLVER_OPTIONS.items()}
    # A pyramid shares a contact's spring out between its edges, which changes its stiffness.
    has_spring = np.isfinite(values["contact_stiffness"]) | (values["contact_restitution"] > 0)
    has_own_spring = np.isfinite(values["pair_stiffness"]).any(axis=1)
    settings["cone"] = np.maximum(settings["cone"], has_spring[:, 0] | has_own_spring)
    for field, stated in settings.items():
        option = batch.expand(f"opt.{field}")
        option[:] = stated.round() if option.dtype.kind == "i" else stated
    is_explicit = _switched_off(values, "implicit_damping") & ~values["implicit_kd"].any(axis=1)
    for lane in np.flatnonzero(is_explicit):
        batch.expand("opt.disableflags")[lane] |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
    for lane in np.flatnonzero(~_switched_off(values, "sticking_friction")):
        batch.expand("dof_solref")[lane, can_creep, 0] = 2 * batch.model.opt.timestep
        batch.expand("dof_solimp")[lane, can_creep, :2] = STICKING_IMPEDANCE


class Contacts:
    def __init__(self, mechanism: Mechanism, model: mujoco.MjModel) -> None:
        self._model, self._own_friction = model, mechanism.contact_friction
        self._moving = model.body_weldid[model.geom_bodyid] > 0
        self._soft = {kind: _has_default_softness(model, kind) for kind in ("geom", "pair")}
        self._rows = [[pair_row(model, *x) for x in own.geoms] for own in mechanism.contact_pairs]

    def apply(self, batch: Batch, values: LaneValues, timestep: float) -> None:
        """Call this after the masses are set, since MuJoCo's stiffness is relative to them."""
        model = self._model
        for lane in np.flatnonzero(~_switched_off(values, "hard_contact")):
            for kind, is_soft in self._soft.items():
                batch.expand(f"{kind}_solref")[lane, is_soft, 0] = 2 * timestep
        springs = np.c_[values["contact_stiffness"], values["contact_damping"]]
        friction = values["contact_friction"][:, 0]
        restitution = values["contact_restitution"][:, 0]
        is_sprung = np.isfinite(springs[:, 0]) | (restitution > 0)
        if (changed := is_sprung | (friction != self._own_friction)).any():
            grip = np.maximum(friction[changed, None], 1e-5)
            batch.expand("geom_friction")[changed, :, 0] = grip
            batch.expand("geom_condim")[changed] = np.maximum(model.geom_condim, 3)
            batch.expand("pair_friction")[changed, :, :2] = grip[..., None]
            batch.expand("pair_dim")[changed] = np.maximum(model.pair_dim, 3)
        leaders = np.where(self._moving[model.pair_geom2], model.pair_geom2, model.pair_geom1)
        for lane in np.flatnonzero(is_sprung):
            weights = batch.expand("body_invweight0")[lane, model.geom_bodyid[self._moving], 0]
            if restitution[lane] > 0:
                solref, impedance = _bounce(restitution[lane], timestep)
            else:
                solref, impedance = _spring(springs[lane, 0], springs[lane, 1], weights, timestep)
            batch.expand("geom_solref")[lane, self._moving] = solref
            batch.expand("geom_solimp")[lane, self._moving, :2] = impedance
            batch.expand("geom_priority")[lane] = self._moving
            batch.expand("geom_margin")[lane] = 0
            for field in SOFTNESS:
                batch.expand(f"pair_{field}")[lane] = batch.expand(f"geom_{field}")[lane, leaders]
        for place, rows in enumerate(self._rows):
            own = (values[kind][:, place] for kind in PAIR_KINDS)
            self._apply_to_pair(batch, np.array(rows), timestep, *own)
        for lane in np.flatnonzero(values["contact_edge_radius"]):
            self._round_boxes(batch, int(lane), values["contact_edge_radius"][lane, 0])

    def _apply_to_pair(
        self,
        batch: Batch,
        rows: Ints,
        timestep: float,
        friction: Floats,
        stiffness: Floats,
        damping: Floats,
    ) -> None:
        """The values are by lane, and `rows` are the <pair>s of one pair of materials."""
        model = self._model
        for lane in np.flatnonzero(np.isfinite(friction)):
            batch.expand("pair_friction")[lane, rows, :2] = max(friction[lane], 1e-5)
            batch.expand("pair_dim")[lane, rows] = np.maximum(model.pair_dim[rows], 3)
        bodies = model.geom_bodyid[[model.pair_geom1[rows], model.pair_geom2[rows]]]
        for lane in np.flatnonzero(np.isfinite(stiffness)):
            weights = batch.expand("body_invweight0")[lane, bodies, 0].sum(axis=0)
            solref, impedance = _spring(stiffness[lane], damping[lane], weights, timestep)
            batch.expand("pair_solref")[lane, rows] = solref
            batch.expand("pair_solimp")[lane, rows, :2] = impedance
            batch.expand("pair_margin")[lane, rows] = 0

    def _round_boxes(self, batch: Batch, lane: int, radius: float) -> None:
        """A margin pads a shape evenly, so it rounds a box that is smaller by as much."""
        model = self._model
        is_box = self._moving & (model.geom_type == mujoco.mjtGeom.mjGEOM_BOX.value)
        is_box &= np.isin(np.arange(model.ngeom), colliding_geoms(model))
        radii = is_box * radius_within(model.geom_size, radius)[:, 0]
        batch.expand("geom_size")[lane] -= radii[:, None]
        batch.expand("geom_margin")[lane] += radii
        batch.expand("pair_margin")[lane] += radii[model.pair_geom1] + radii[model.pair_geom2]


def _has_default_softness(model: mujoco.MjModel, kind: str) -> Flags:
    solref, solimp = getattr(model, f"{kind}_solref"), getattr(model, f"{kind}_solimp")
    is_default = np.c_[solref, solimp[:, :2]] == DEFAULT_SOLREF + DEFAULT_IMPEDANCE
    return np.asarray(is_default.all(axis=1))


def _spring(
    stiffness: float, damping: float, inverse_weights: Floats, step: float
) -> tuple[Floats, Floats]:
    added_mass = step * damping + step**2 * stiffness
    ratio = added_mass * inverse_weights
    impedance = np.clip(ratio / (1 + ratio), *_IMPEDANCE_RANGE)
    softness = (1 - impedance) / impedance * inverse_weights
    # Negative values are taken directly: aref = −(k / d)·r − (b / d)·v.
    solref = -np.c_[stiffness * softness, (damping + step * stiffness) * softness]
    return solref * impedance[:, None], impedance[:, None]


def _bounce(restitution: float, step: float) -> tuple[Floats, Floats]:
    """MuJoCo has no restitution, so a spring is damped to give it.

    Friction shares that damping, so the bouncier a contact is, the more slowly it grips.
    """
    ratio = damping_ratio(restitution)
    frequency = math.pi / (_BOUNCE_STEPS * step)
    return -np.array([frequency**2, 2 * ratio * frequency]), np.array(_IMPEDANCE_RANGE[1])


def portable_surfaces(
    model: mujoco.MjModel, link: str, friction: float
) -> dict[int, dict[str, Any]]:
    """The contact settings of a moving link's geoms in a configured model, for use in another.

    They include a priority, so that they also hold against any plain floor there.
    """
    body = model.body(link)
    return {
        geom: {
            "priority": max(model.geom_priority[geom], 1),
            "condim": max(model.geom_condim[geom], 3),
            "friction": [friction, *model.geom_friction[geom, 1:]],
            **{field: getattr(model, f"geom_{field}")[geom] for field in SOFTNESS},
        }
        for geom in colliding_geoms_of(model, body.id)
        if body.weldid > 0
    }
