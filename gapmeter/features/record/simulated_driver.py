"""Any of the engines as a robot that runs in real time, to try a plan on."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.settings import Section
from gapmeter.core.spelling import option
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.playback.zero_order_hold import HeldCommands
from gapmeter.recordings.drivers.driver import Command, Driver, DriverFault, Reading
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION, QUATERNION
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Bodies, Engine
from gapmeter.simulators.parameters.file import read_parameters

_BODY_QUANTITIES = (*POSITION, *QUATERNION, *LINEAR, *ANGULAR)
# An engine that needs more than this to catch up falls behind, and its state goes stale.
_MAX_SECONDS_AT_ONCE = 0.05


class SimulatedDriver(Driver):
    """It waits in the plan's first pose until it is commanded, and goes back there when stopped.

    The setting `params` names a parameter file for this robot alone, unknown to the dry run.
    """

    is_hardware = False

    def __init__(
        self, joints: Sequence[str], settings: Mapping[str, Any], engine: type[Engine]
    ) -> None:
        super().__init__(joints, settings)
        table = Section(option("driver", engine.name), "", settings).allowing("params")
        hidden = table.entries.get("params")
        self._hidden = None if hidden is None else read_parameters(Path(str(hidden)))
        self._engine = engine
        self._began: float | None = None
        self._now = 0.0
        # The commands that still have a part to play, and when each was sent.
        self._times: list[float] = []
        self._sent: list[Floats] = []

    def load(self, plan: MotionPlan, simulation: PlanSimulation) -> None:
        robot, self._places = simulation.robot, plan.joints
        if self._hidden is not None:
            told = given_gains(robot, [plan.as_recording(robot)])
            robot, hidden, _ = restore(robot, self._hidden, told)
            simulation = PlanSimulation(robot, hidden)
        with simulation.replayer([plan]) as replayer:
            self._timestep, self._start = simulation.timestep(replayer), replayer.segments[0]
            track, self._values = replayer.runs[0].track, replayer.values(0, simulation.vectors[0])
        self._idle = np.array([held.values[0] for held in track.commands])
        self._bodies = list(robot.mechanism.bodies)
        self._simulator = self._engine(robot.mechanism, robot.layout.motor)

    def open(self) -> None:
        self.stop()
        # An engine's first step may compile or allocate, for longer than the watchdog allows.
        self._simulator.advance(Commands(*self._idle[:, None, None]))
        self.stop()

    def read(self) -> Reading | None:
        if self._began is None:
            start, rest = self._start, np.zeros(len(self._places))
            others = self._others(np.hstack([start.pose, 0 * start.twist]))
            return Reading(time.monotonic(), start.position[self._places], rest, rest, others)
        elapsed = min(time.monotonic() - self._began - self._now, _MAX_SECONDS_AT_ONCE)
        steps = int(elapsed / self._timestep)
        if steps < 1:
            return None
        edges = self._now + self._timestep * np.arange(steps + 1)
        averages = HeldCommands(np.array(self._times), np.array(self._sent)).averages(edges)
        fields = averages.reshape(steps, len(self._idle), 1, -1).swapaxes(0, 1)
        motion = self._simulator.advance(Commands(*fields))
        if not np.isnan(self._simulator.diverged_at[0]):
            raise DriverFault("the simulation diverged")
        self._now = float(edges[-1])
        past = max(int(np.searchsorted(self._times, self._now, side="right")) - 1, 0)
        del self._times[:past], self._sent[:past]
        position, velocity, effort = (state[-1, 0, self._places] for state in motion[:3])
        others = self._others(np.hstack([motion.pose[-1, 0], motion.twist[-1, 0]]))
        return Reading(self._began + self._now, position, velocity, effort, others)

    def write(self, command: Command) -> None:
        now, fields = time.monotonic(), self._idle.copy()
        fields[: len(command), self._places] = command
        self._began = now if self._began is None else self._began
        self._times.append(now - self._began)
        self._sent.append(fields.ravel())

    def stop(self) -> None:
        start, self._began, self._now = self._start, None, 0.0
        self._times, self._sent = [], []
        state = start.position[None], 0 * start.velocity[None]
        earlier, bodies = Commands(*self._idle[:, None, None]), (start.pose, 0 * start.twist)
        self._simulator.reset(
            self._values, *state, earlier, self._timestep, Bodies(*(part[None] for part in bodies))
        )

    def close(self) -> None:
        self._simulator.close()

    def _others(self, states: Floats) -> dict[str, float]:
        names = (f"{body}.{quantity}" for body in self._bodies for quantity in _BODY_QUANTITIES)
        return dict(zip(names, states.ravel().tolist(), strict=True))
