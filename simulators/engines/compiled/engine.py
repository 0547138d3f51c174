"""gapmeter's own engine, for held trees with no contact. See docs/reference/engines.md."""

from typing import ClassVar

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.actuators.delay_line import earlier_steps, latest
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import MOTORS, PD, MotorModel
from gapmeter.simulators.engine import CREEPING_FRICTION, JOINT_STOPS, Bodies, Engine, Motion
from gapmeter.simulators.engines.compiled.batch import SimdBatch
from gapmeter.simulators.engines.compiled.simd import lanes_of
from gapmeter.simulators.engines.compiled.tree import Tree
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.layout import ParameterLayout


class CompiledEngine(Engine):
    name = "compiled"
    max_lanes = 128
    seconds_per_joint_step = 2e-8
    is_compiled = True
    has_implicit_kd = True
    precision: ClassVar[str] = "float64"
    lanes_at_once = lanes_of(precision)

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        if not mechanism.joints:
            raise InputError(
                mechanism.source, "has no hinge or slider", f"Use {option('sim', 'mujoco')}"
            )
        for coupled in mechanism.coupled_motors:
            self.require("coupled motors", coupled.name)
        self.tree = Tree(mechanism)
        self._compile()

    def supports(self, feature: str) -> bool:
        return feature in (CREEPING_FRICTION, JOINT_STOPS)

    def suits_threads(self, values: LaneValues) -> bool:
        return True

    def reset(
        self,
        values: LaneValues,
        position: Floats,
        velocity: Floats,
        earlier: Commands,
        timestep: float,
        bodies: Bodies | None = None,
    ) -> None:
        self._batch = self.start(values, position, velocity, timestep)
        self._earlier = latest(earlier, earlier_steps(values, timestep))

    def start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> SimdBatch:
        """A reset for a caller that advances the batch itself, on commands that lanes share."""
        state, values = (position, velocity), on_joints(self.mechanism, values)
        batch = SimdBatch(self.tree, self.motor, self.precision, values, state, timestep)
        self.diverged_at = batch.diverged_at
        return batch

    def advance(self, commands: Commands) -> Motion:
        (steps, lanes, _), earlier = commands.target.shape, len(self._earlier.target)
        fields = Commands(*map(np.concatenate, zip(self._earlier, commands, strict=True)))
        self._earlier = latest(fields, earlier)
        positions, rates = self._batch.advance(fields, earlier, steps, np.arange(lanes), True)
        states = positions["position"][:, 1:], rates["velocity"], rates["effort"]
        no_bodies = (np.empty((steps, lanes, 0, size)) for size in (7, 6))
        return Motion(*map(self._batch.by_lane, states), *no_bodies)

    def _compile(self) -> None:
        """Compile now, so that a motor model which numba cannot take is refused before any work."""
        layout, rest = ParameterLayout(self.mechanism, self.motor), np.zeros(len(self.tree.order))
        commands = Commands(*[rest[None, None]] * len(Commands._fields))
        try:
            batch = self.start(layout.unpack(layout.stock[None]), rest[None], rest[None], 1.0)
            batch.advance(commands, 0, 0, np.zeros(1, np.intp), False)
        except Exception as error:  # numba has many kinds for code that it cannot take.
            if self.motor in MOTORS.values():
                raise
            raise InputError(
                f"motor model {self.motor.name}",
                "cannot be compiled",
                f"Use {option('sim', 'mujoco')}, or only functions in docs/reference/engines.md",
            ) from error


class SingleEngine(CompiledEngine):
    """The engine in single precision, which doubles the lanes. A fit searches in it."""

    seconds_per_joint_step = 1e-8
    resolution = 2e-5
    precision = "float32"
    lanes_at_once = lanes_of(precision)
