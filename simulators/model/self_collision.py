"""Whether a robot touches itself in some poses. The engines themselves let links pass through."""

from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.simulators.loading.load import parsed_model
from gapmeter.simulators.loading.scene import hold_free_links, move_pairs_to_geoms
from gapmeter.simulators.model.robot import Robot

Pair = tuple[int, int]


class SelfCollision:
    """Links that overlap both at zero and at a motion's ends are taken to be modelled that way.

    Attributes:
        notes: What is not checked, and why.
    """

    def __init__(self, robot: Robot) -> None:
        self.notes: list[str] = []
        self._is_checked, path = False, Path(robot.mechanism.source)
        try:
            with parsed_model(path, robot.repairs, contact=True) as (spec, *_):
                move_pairs_to_geoms(spec, list(spec.pairs))
                hold_free_links(spec)
                model = spec.compile()
        except InputError as error:
            self.notes.append(f"self-collision was NOT checked: {error}")
            return
        solid = (model.geom_contype | model.geom_conaffinity != 0) & (model.geom_bodyid > 0)
        if len(np.unique(model.body_weldid[model.geom_bodyid[solid]])) < 2:
            self.notes.append("self-collision was NOT checked: the model has no shapes for it")
            return
        # Many files let links touch the floor alone, which says nothing of the real robot.
        model.geom_contype[:] = model.geom_conaffinity[:] = solid
        model.body_contype[:] = model.body_conaffinity[:] = 1
        model.opt.disableflags = mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value
        self._model, self._data = model, mujoco.MjData(model)
        self._places = [model.joint(name).qposadr[0] for name in robot.mechanism.joint_names]
        self._allowed, self._is_checked = self._touching(), True
        if self._allowed:
            pairs = listing([self._in_words(pair, "and") for pair in sorted(self._allowed)])
            self.notes.append(
                "NOT checked against each other if they overlap at the plan's ends, as they do in "
                f"the model's zero pose: {pairs}"
            )

    def touches(self, poses: Floats) -> list[str | None]:
        """For each of (poses, joints), a phrase that names two links which touch, or None."""
        if not self._is_checked:
            return [None] * len(poses)
        touching = []
        for pose in poses:
            self._data.qpos[self._places] = pose
            touching.append(self._touching())
        allowed = self._allowed & set().union(*touching[:1], *touching[-1:])
        pairs = (min(own - allowed, default=None) for own in touching)
        return [pair and self._in_words(pair, "touches") for pair in pairs]

    def _in_words(self, pair: Pair, between: str) -> str:
        return f" {between} ".join(self._model.body(body).name for body in pair)

    def _touching(self) -> set[Pair]:
        model, data = self._model, self._data
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        bodies = np.sort(model.geom_bodyid[data.contact.geom[data.contact.dist < 0]])
        # MuJoCo passes over a link and its parent, unless that parent is welded to the world.
        welds = model.body_weldid[bodies]
        is_child = model.body_weldid[model.body_parentid[welds[:, 1]]] == welds[:, 0]
        return {(first, second) for first, second in bodies[~is_child].tolist()}
