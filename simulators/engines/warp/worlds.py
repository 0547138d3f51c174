"""Some worlds of MuJoCo Warp on its device, with one step of them captured as a graph.

The state stays with the caller, and passes through the worlds at each step. They therefore
remember nothing of an earlier run, and can be replaced by larger ones in the middle of one.
"""

import dataclasses
import gc
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.extras import require
from gapmeter.core.spelling import option
from gapmeter.simulators.engines.quiet import silenced

with silenced():
    wp = require("warp", "warp", option("sim", "warp"))
    wp.config.log_level = wp.LOG_ERROR  # It would print a line for each kernel.
    mjw = require("mujoco_warp", "warp", option("sim", "warp"))
    wp.init()

_STATE = mjw.State.INTEGRATION
_Full = mjw.OverflowType
_OUT_OF_ROOM = int(_Full.NEFC | _Full.NJMAX_NNZ | _Full.BROADPHASE | _Full.NARROWPHASE | _Full.CCD)
# The fields of a model, by MuJoCo's names, of which each world can have its own values.
PER_WORLD = frozenset(
    {"opt.impratio"}
    | {
        prefix + field.name
        for prefix, group in (("", mjw.Model), ("opt.", mjw.Option))
        for field in dataclasses.fields(group)
        if getattr(field.type, "shape", ())[:1] == ("*",)
    }
)


class Room(NamedTuple):
    """How many contacts and rows of constraints a world has memory for."""

    contacts: int = 48
    rows: int = 64

    def doubled(self) -> "Room":
        return Room(2 * self.contacts, 2 * self.rows)


def owner_of(model: Any, name: str) -> tuple[Any, str]:
    """A model of MuJoCo or of Warp, or its options, with the field's name there."""
    return (model.opt, name.removeprefix("opt.")) if name.startswith("opt.") else (model, name)


def is_on_gpu() -> bool:
    return bool(wp.get_device().is_cuda)


def _can_capture() -> bool:
    """A step loops and allocates. On a GPU, a graph of that needs CUDA 12.4 and a memory pool."""
    return not is_on_gpu() or (wp.is_conditional_graph_supported() and wp.is_mempool_enabled(None))


class Worlds:
    """`varied` are those of PER_WORLD that will be set, and `outputs` the fields of Data to read.

    Attributes:
        state: Each world's mjSTATE_INTEGRATION, which `step` advances.
        outputs: By name, as of the last step.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        count: int,
        varied: Iterable[str],
        outputs: Iterable[str],
        room: Room,
    ) -> None:
        with warnings.catch_warnings(action="ignore"):  # Of values that each world then replaces.
            self._model = mjw.put_model(model)
        self._model.opt.warn_overflow = False
        self._model.opt.run_rne_postconstraint = "cfrc_ext" in outputs
        # A GPU would otherwise sum in any order, and a seeded fit could not be repeated.
        self._model.opt.deterministic = is_on_gpu()
        for name in varied:
            owner, field = self._place(name)
            shared = getattr(owner, field)
            setattr(owner, field, wp.zeros((count, *shared.shape[1:]), dtype=shared.dtype))
        data = self._data = mjw.make_data(model, count, nconmax=room.contacts, njmax=room.rows)
        self._state = wp.zeros((count, mujoco.mj_stateSize(model, int(_STATE))), dtype=float)
        self._read = [self._state, data.overflow, *(getattr(data, name) for name in outputs)]
        self._on_host = [wp.empty_like(x, device="cpu", pinned=is_on_gpu()) for x in self._read]
        self.state, self._overflow, *others = (array.numpy() for array in self._on_host)
        self.outputs = dict(zip(outputs, others, strict=True))
        self._graph: Any = None

    def set(self, name: str, values: Floats) -> None:
        array = getattr(*self._place(name))
        if array.size:
            array.assign(np.asarray(values**-0.5 if name == "opt.impratio" else values, np.float32))

    def step(self) -> bool:
        """Whether there was room for every contact. If not, the results mean nothing."""
        if self._graph is None and _can_capture():
            self._graph = self._captured()
        if self._graph is None:
            self._launch()
        else:
            wp.capture_launch(self._graph)
        wp.synchronize_device()
        return not (self._overflow & _OUT_OF_ROOM).any()

    def _captured(self) -> Any:
        """Old worlds must not be collected meanwhile, or the graph would record that too."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with wp.ScopedCapture(force_module_load=False) as capture:
                self._launch()
        finally:
            if was_collecting:
                gc.enable()
        return capture.graph

    def _launch(self) -> None:
        wp.copy(self._state, self._on_host[0])
        self._data.overflow.zero_()
        mjw.set_state(self._model, self._data, self._state, _STATE)
        mjw.step(self._model, self._data)
        mjw.get_state(self._model, self._data, self._state, _STATE)
        for on_host, array in zip(self._on_host, self._read, strict=True):
            wp.copy(on_host, array)

    def _place(self, name: str) -> tuple[Any, str]:
        return owner_of(self._model, name.replace("impratio", "impratio_invsqrt"))
