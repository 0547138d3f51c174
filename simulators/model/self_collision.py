"""Whether a robot touches itself in some poses. The engines themselves let links pass through."""

from itertools import combinations
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.simulators.loading.load import parsed_model
from gapmeter.simulators.loading.scene import hold_free_links, move_pairs_to_geoms
from gapmeter.simulators.model.robot import Robot

Pair = tuple[int, int]
_FLOOR = "gapmeter floor"


class SelfCollision:
    """Links that overlap both at zero and at a motion's ends are taken to be modelled that way.

    A `floor` is a plane at that height, and `gaps` are measured up to `reach`.

    Attributes:
        notes: What is not checked, and why.
        error: Why the shapes could not be loaded, if so.
        shaped_bodies: Those of `Mechanism.carriers` that have a shape.
    """

    def __init__(self, robot: Robot, floor: float | None = None, reach: float = 0.0) -> None:
        self.notes: list[str] = []
        self.shaped_bodies: list[int] = []
        self.error, self._reach, mechanism = "", reach, robot.mechanism
        try:
            with parsed_model(Path(mechanism.source), robot.repairs, contact=True) as parsed:
                if parsed.missing:
                    raise parsed.missing[0].error
                spec = parsed.spec
                move_pairs_to_geoms(spec, list(spec.pairs))
                hold_free_links(spec)
                if floor is not None:
                    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 1]}
                    spec.worldbody.add_geom(name=_FLOOR, pos=[0, 0, floor], **plane)
                model = spec.compile()
        except InputError as error:
            self.error = str(error)
            self.notes.append(f"self-collision was NOT checked: {error}")
            return
        solid = (model.geom_contype | model.geom_conaffinity != 0) & (model.geom_bodyid > 0)
        if len(np.unique(model.body_weldid[model.geom_bodyid[solid]])) + (floor is not None) < 2:
            self.notes.append("self-collision was NOT checked: the model has no shapes for it")
            return
        self._shaped = np.unique(model.geom_bodyid[solid]).tolist()
        names = {model.body(body).name for body in self._shaped}
        carried = zip(mechanism.links, mechanism.carriers, strict=True)
        self.shaped_bodies = sorted({carrier for link, carrier in carried if link.name in names})
        if floor is not None:
            solid[model.geom(_FLOOR).id], model.geom_margin[:] = True, reach
        # Many files let links touch the floor alone, which says nothing of the real robot.
        model.geom_contype[:] = model.geom_conaffinity[:] = solid
        model.body_contype[:] = model.body_conaffinity[:] = 1
        model.opt.disableflags = mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value
        self._model, self._data = model, mujoco.MjData(model)
        self._places = [model.joint(name).qposadr[0] for name in mechanism.joint_names]
        self._allowed = self._touching()
        for name, position in mechanism.locked.positions.items():  # The file still has these.
            self._data.joint(name).qpos = position
        if self._allowed:
            pairs = listing([self._in_words(pair, "and") for pair in sorted(self._allowed)])
            self.notes.append(
                "NOT checked against each other if they overlap at the plan's ends, as they do in "
                f"the model's zero pose: {pairs}"
            )

    def touches(self, poses: Floats) -> list[str | None]:
        """For each of (poses, joints), a phrase that names two links which touch, or None."""
        if not self.shaped_bodies:
            return [None] * len(poses)
        touching = []
        for pose in poses:
            self._data.qpos[self._places] = pose
            touching.append(self._touching())
        allowed = self._allowed & set().union(*touching[:1], *touching[-1:])
        pairs = (min(own - allowed, default=None) for own in touching)
        return [pair and self._in_words(pair, "touches") for pair in pairs]

    def pairs(self, start: Floats) -> list[Pair]:
        """The bodies to keep apart in a motion from and to that pose. Body 0 is the floor."""
        if not self.shaped_bodies:
            return []
        self._data.qpos[self._places] = start
        allowed, welds = self._allowed & self._touching(), self._model.body_weldid
        pairs = [(0, body) for body in self._shaped if welds[body]]
        every = np.array(list(combinations(self._shaped, 2)), int).reshape(-1, 2)
        for first, second in every[~self._is_child(every)].tolist():
            pairs += [(first, second)] * bool(welds[first] != welds[second])
        return [pair for pair in pairs if pair not in allowed]

    def gaps(self, poses: Floats, pairs: list[Pair]) -> Floats:
        """(poses, pairs) in metres, and negative where they overlap."""
        if not pairs:
            return np.empty((len(poses), 0))
        found = []
        for pose in poses:
            self._data.qpos[self._places] = pose
            found.append(self._contacts())
        rows = np.repeat(range(len(poses)), [len(own) for _, own in found])
        geoms, distances = map(np.concatenate, zip(*found, strict=True))
        columns = np.full((self._model.nbody,) * 2, len(pairs))
        columns[tuple(np.transpose(pairs))] = range(len(pairs))
        gaps = np.full((len(poses), len(pairs) + 1), self._reach)
        bodies = np.sort(self._model.geom_bodyid[geoms])
        np.minimum.at(gaps, (rows, columns[tuple(bodies.T)]), distances)
        return gaps[:, :-1]

    def name(self, body: int) -> str:
        return str(self._model.body(body).name)

    def _in_words(self, pair: Pair, between: str) -> str:
        return f" {between} ".join(map(self.name, pair))

    def _contacts(self) -> tuple[Ints, Floats]:
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        contact = self._data.contact
        return contact.geom.copy(), contact.dist.copy()

    def _touching(self) -> set[Pair]:
        geoms, distances = self._contacts()
        bodies = np.sort(self._model.geom_bodyid[geoms[distances < 0]])
        return {(a, b) for a, b in bodies[~self._is_child(bodies)].tolist() if a}

    def _is_child(self, pairs: Ints) -> Flags:
        """MuJoCo passes over a link and its parent, unless that parent is welded to the world."""
        model, welds = self._model, self._model.body_weldid[pairs]
        is_child: Flags = model.body_weldid[model.body_parentid[welds[:, 1]]] == welds[:, 0]
        return is_child
