"""What a replay costs in each engine, over the least that the engine's own API must do.

The robot is the hung Go2. Ours is one evaluation of a fit: it resets the lanes, runs the actuator
law, steps, and scores. The bare loop only sets the same torques, steps, and reads the states, on a
model that gapmeter built beforehand, so that the physics and the solver are the same.
"""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial

import mujoco
import mujoco_warp
import numpy as np
import pybullet
import warp
from threadpoolctl import threadpool_limits

import gapmeter
from gapmeter.playback.losses import Loss
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.report.wording import engine_name
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engines.registry import find_engine

from harness import print_header, print_row
from replay_speed import TORQUES, motions, timed

LANES, SECONDS, ROUNDS = 64, 1.0, 3
Loop = Callable[[], object]


def bare_mujoco(engine, start: np.ndarray, torques: np.ndarray) -> Loop:
    batch, control = engine._batch, np.ascontiguousarray(torques.swapaxes(0, 1))
    batch.expand("opt.disableflags")[:] |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value

    def loop() -> object:
        batch.bind("qpos")[:], batch.bind("qvel")[:] = start, 0
        return batch.rollout(len(torques), control, TORQUES, record=("qpos", "qvel"))

    return loop


def bare_warp(engine, start: np.ndarray, torques: np.ndarray) -> Loop:
    plain = engine._batch.get_model(0)
    plain.opt.disableflags &= ~mujoco.mjtDisableBit.mjDSBL_AUTORESET.value
    plain.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value
    model, data = mujoco_warp.put_model(plain), mujoco_warp.make_data(plain, torques.shape[1])
    with warp.ScopedCapture() as capture:
        mujoco_warp.step(model, data)
    starts = np.tile(start, (data.nworld, 1)).astype(np.float32)

    def loop() -> object:
        data.qpos.assign(starts), data.qvel.zero_()
        for forces in torques.astype(np.float32):
            data.qfrc_applied.assign(forces)
            warp.capture_launch(capture.graph)
            states = data.qpos.numpy(), data.qvel.numpy()
        return states

    return loop


def bare_physx(engine, start: np.ndarray, torques: np.ndarray) -> Loop:
    [system], robots = engine._systems, [own for own, _ in engine._articulations]
    start = (start - engine.mechanism.reference_pose)[engine._order].astype(np.float32)
    by_step = np.ascontiguousarray(torques[..., engine._order], np.float32)

    def loop() -> object:
        for own in robots:
            own.set_qpos(start), own.set_qvel(0 * start)
        for forces in by_step:
            for own, force in zip(robots, forces, strict=True):
                own.set_qf(force)
            system.step()
            states = [(own.get_qpos(), own.get_qvel()) for own in robots]
        return states

    return loop


def bare_pybullet(engine, start: np.ndarray, torques: np.ndarray) -> Loop:
    """The joints' damping is a torque here, as it is in gapmeter."""
    order, mode = engine._by_tree, pybullet.TORQUE_CONTROL

    def loop() -> object:
        for lane, world in enumerate(engine._worlds):
            world.place_joints(start - engine.mechanism.reference_pose, 0 * start)
            [(body, joints, _)], client = world._jointed, world._client
            damping, velocity = engine._damping[lane, order], 0 * start
            for forces in torques[:, lane, order]:
                total = (forces - damping * velocity).tolist()
                pybullet.setJointMotorControlArray(
                    body, joints, mode, forces=total, physicsClientId=client
                )
                pybullet.stepSimulation(client)
                velocity = [state[1] for state in pybullet.getJointStates(body, joints, client)]
        return velocity

    return loop


def bare_dart(engine, start: np.ndarray, torques: np.ndarray) -> Loop:
    """It has no dry friction, which gapmeter solves itself when DART has no contacts."""
    step = engine.mechanism.timestep

    def loop() -> object:
        for lane, [skeleton] in enumerate(engine._skeletons):
            native, dofs = skeleton.native, skeleton.tree.dofs
            native.setPositions((start - engine.mechanism.reference_pose)[dofs])
            native.resetVelocities()
            drag, states = engine._armature[lane, dofs] / step, (start, 0 * start)
            for forces in torques[:, lane, dofs]:
                native.setForces(forces + drag * states[1])
                native.computeForwardDynamics()
                native.integrateVelocities(step), native.integratePositions(step)
                states = native.getPositions(), native.getVelocities()
        return states

    return loop


BARE = {
    "mujoco": bare_mujoco,
    "pybullet": bare_pybullet,
    "dart": bare_dart,
    "physx": bare_physx,
    "warp": bare_warp,
}


def print_costs(name: str, robot: gapmeter.Robot, run: gapmeter.Recording) -> None:
    layout, step, kind = robot.layout, robot.mechanism.timestep, find_engine(name)
    lanes, steps = min(LANES, kind.max_lanes), round(SECONDS / step)
    [start], [torques] = motions(robot, [run])
    torques, starts = np.repeat(torques[:steps, None], lanes, 1), np.tile(start, (lanes, 1))
    idle = Commands(*[0 * starts[None]] * len(Commands._fields))
    options = ReplayOptions(sim=name, workers=1, window=SECONDS)
    with closing(kind(robot.mechanism)) as engine, Replayer(robot, [run], options) as replayer:
        stock = np.tile(layout.stock, (lanes, 1))
        engine.reset(layout.unpack(stock), starts, 0 * starts, idle, step)
        engine.advance(idle)  # Some engines take the dry friction only now.
        bare, ratios = BARE[name](engine, start, torques), []
        for params in ({}, {"joint.*.stribeck_friction": 0.01}):
            vectors = np.tile(layout.resolve(gapmeter.Parameters(params)), (lanes, 1))
            vectors[:, layout.of_kind["damping"]] *= np.linspace(0.9, 1.1, lanes)[:, None]
            ours = partial(replayer.lane_losses, vectors, replayer.segments[:1], step, Loss())
            ratio, seconds = timed(ours, bare, ROUNDS)
            ratios.append(f"~{ratio:.2f}×")
    print_row(engine_name(name), lanes, *ratios, f"~~{1e6 * seconds / (lanes * steps):.0f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        robot = gapmeter.load_robot(gapmeter.get_dataset("go2-chirps", folder))
        run = gapmeter.load_runs(f"{folder}/holdout")[0]
    print_header("engine", "lanes", "PD control", "with Stribeck friction", "a bare step, µs")
    with threadpool_limits(1):
        for name in BARE:
            print_costs(name, robot, run)


if __name__ == "__main__":
    main()
