"""The least that SAPIEN must do for a batch of held robots: set torques, step, and read states."""

from collections.abc import Callable

import numpy as np

import gapmeter
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engines.physx.engine import PhysxSimulator


def bare_physx(
    robot: gapmeter.Robot, starts: np.ndarray, torques: np.ndarray
) -> Callable[[], object]:
    """A loop from `starts` (lanes, joints) under `torques` (lanes, steps, joints).

    gapmeter builds the one scene beforehand, so that the model and the solver are the same.
    """
    engine, rest = PhysxSimulator(robot.mechanism), np.zeros_like(starts)
    values = robot.layout.unpack(np.tile(robot.layout.stock, (len(starts), 1)))
    idle = Commands(*[rest[None]] * len(Commands._fields))
    engine.reset(values, starts, rest, idle, robot.mechanism.timestep)
    engine.advance(idle)  # This sets the dry friction.
    [system], robots = engine._systems, [own for own, _ in engine._articulations]
    starts = (starts - robot.mechanism.reference_pose)[:, engine._order].astype(np.float32)
    by_step = np.ascontiguousarray(torques[..., engine._order].swapaxes(0, 1), np.float32)

    def loop() -> object:
        for own, start in zip(robots, starts, strict=True):
            own.set_qpos(start)
            own.set_qvel(0 * start)
        for forces in by_step:
            for own, force in zip(robots, forces, strict=True):
                own.set_qf(force)
            system.step()
            states = [(own.get_qpos(), own.get_qvel()) for own in robots]
        return states, engine  # The scene lives as long as the engine.

    return loop
