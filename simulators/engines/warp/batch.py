"""A `mujoco.batch.Batch` whose steps MuJoCo Warp takes.

MuJoCo still holds each lane's model and state, and derives the constants from its masses. Lanes
are worlds. Those that differ in something that worlds must share, such as the friction cone, are
stepped in groups of their own.
"""

import copy
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.engines.warp.worlds import PER_WORLD, Room, Worlds, mjw, owner_of

# What the worlds of a group share, of all that the engine sets for a lane or at a reset.
_SHARED = (
    *("opt.integrator", "opt.cone", "opt.disableflags"),
    *("opt.iterations", "opt.ls_iterations", "opt.noslip_iterations"),
    *("jnt_limited", "geom_condim", "geom_priority", "pair_dim", "actuator_forcelimited"),
)
_PER_WORLD = sorted(PER_WORLD.intersection(MODEL_FIELDS))
_OUTPUTS = ("qfrc_actuator", "qfrc_bias", "cdof", "cfrc_ext")
_KNOWN_FLAGS = int(np.bitwise_or.reduce(mjw.DisableBit))
_NO_SENSORS = int(mjw.DisableBit.SENSOR)
_KEPT_WORLDS = 8
# Past it MuJoCo calls a number bad. NaN could send the collision routines anywhere.
_LARGEST = mujoco.mjMAXVAL


class WorldStore:
    """The worlds of one model that were used last. To make them costs a thousand steps."""

    def __init__(self, source: str) -> None:
        self.room, self._source = Room(), source
        self._kept: dict[Hashable, Worlds] = {}

    def get(
        self,
        model: mujoco.MjModel,
        shared: Mapping[str, Any],
        count: int,
        varied: tuple[str, ...],
        outputs: tuple[str, ...],
    ) -> Worlds:
        key = *(value.tobytes() for value in shared.values()), count, varied, outputs, self.room
        if (worlds := self._kept.pop(key, None)) is None:
            model = copy.copy(model)
            for name, value in shared.items():
                setattr(*owner_of(model, name), value)
            model.opt.disableflags = model.opt.disableflags & _KNOWN_FLAGS | _NO_SENSORS
            try:
                worlds = Worlds(model, count, varied, outputs, self.room)
            except NotImplementedError as error:
                problem = f"has what MuJoCo Warp lacks ({str(error).rstrip('.')})"
                raise InputError(self._source, problem, f"Use {option('sim', 'mujoco')}") from None
        self._kept[key] = worlds
        if len(self._kept) > _KEPT_WORLDS:
            del self._kept[next(iter(self._kept))]
        return worlds


class WarpBatch(Batch):  # type: ignore[misc]
    """It steps every lane, whatever `ids` says. A lane that blows up reads NaN from then on."""

    def __init__(self, model: mujoco.MjModel, lanes: int, store: WorldStore) -> None:
        super().__init__(model, lanes, nthread=1)
        self._store, self._at_rest = store, self.state[0].copy()
        self._outputs: dict[str, Floats] = {}
        self._groups: list[tuple[Ints | slice, Worlds]] = []
        self._varied: tuple[str, ...] = ()
        self._changed: set[str] = set()
        self.expand("opt.timestep")

    def expand(self, name: str) -> Any:
        """Write to the result at once: it reaches the worlds at the next step, and only then."""
        self._changed.add(name)
        return super().expand(name)

    def bind(self, name: str) -> Any:
        if name in _OUTPUTS and name not in self._outputs:
            self._outputs[name], self._groups = super().bind(name).copy(), []
        return self._outputs[name] if name in _OUTPUTS else super().bind(name)

    def forward(self, *arguments: Any, **options: Any) -> None:
        super().forward(*arguments, **options)
        for name, output in self._outputs.items():
            output[:] = super().bind(name)

    def step(self, ids: Ints | None = None) -> None:
        before = self.state.copy()
        is_lost = ~(np.abs(before).max(axis=1) < _LARGEST)
        before[is_lost] = self._at_rest
        while not self._advance(before):
            self._store.room, self._groups = self._store.room.doubled(), []
        self.state[is_lost] = np.nan

    def rollout(
        self, steps: int, control: Floats, record: Any, ids: Ints | None, out: dict[str, Floats]
    ) -> None:
        ctrl, recorded = self.bind("ctrl"), [(out[name], self.bind(name)) for name in record]
        for step in range(steps):
            ctrl[:] = control[:, step]
            self.step()
            for whole, now in recorded:
                whole[:, step] = now

    def _advance(self, before: Floats) -> bool:
        if not (self._groups and self._changed.issubset(self._varied)):
            self._regroup()
        for lanes, worlds in self._groups:
            for name in self._changed:
                worlds.set(name, self.expanded(name)[lanes])
            worlds.state[:] = before[lanes]
            if not worlds.step():
                return False
            self.state[lanes] = worlds.state
            for name, output in self._outputs.items():
                output[lanes] = worlds.outputs[name]
        self._changed.clear()
        return True

    def _regroup(self) -> None:
        self._varied = tuple(name for name in _PER_WORLD if self.expanded(name) is not None)
        shared = {name: super(WarpBatch, self).expand(name) for name in _SHARED}
        members = defaultdict(list)
        for lane in range(self.nsim):
            members[tuple(values[lane].tobytes() for values in shared.values())].append(lane)
        self._groups, self._changed = [], set(self._varied)
        for lanes in members.values():
            own = {name: values[lanes[0]] for name, values in shared.items()}
            worlds = self._store.get(self.model, own, len(lanes), self._varied, (*self._outputs,))
            self._groups.append((np.array(lanes) if len(members) > 1 else np.s_[:], worlds))
