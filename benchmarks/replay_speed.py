"""Replays of the hung Go2 on one core, as ratios to MuJoCo's own loops on the same motion.

The peer's model has contacts and islands off, as gapmeter's has, and takes the torques that the
replay applied. Each pair is timed in turn, several times over, and the median ratio is kept.
"""

import pickle
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np
from mujoco import rollout
from mujoco.batch import Batch
from threadpoolctl import threadpool_limits

import gapmeter
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.losses import Loss
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.engines.compiled.engine import CompiledEngine, SingleEngine

from harness import print_header, print_quote, print_row
from long_log import lengthened

ROUNDS, CANDIDATES, BATCH_STEPS = 9, 32, 1000
TORQUES = mujoco.mjtState.mjSTATE_QFRC_APPLIED.value


def bare_model(robot: gapmeter.Robot) -> mujoco.MjModel:
    model, off = pickle.loads(robot.mechanism.mujoco_model), mujoco.mjtDisableBit
    for flag in (off.mjDSBL_CONTACT, off.mjDSBL_ISLAND, off.mjDSBL_ACTUATION):
        model.opt.disableflags |= flag.value
    return model


def motions(robot: gapmeter.Robot, runs: list) -> tuple[np.ndarray, np.ndarray]:
    """Each run's first position, and its torque at each step."""
    names, starts, torques = robot.mechanism.joint_names, [], []
    durations = [run.duration for run in gapmeter.gap(robot, runs).runs]
    steps = round(np.mean(durations) / robot.mechanism.timestep)
    for run in gapmeter.replay(robot, runs):
        starts.append([run.channels[f"{name}.position"].values[0] for name in names])
        efforts = [run.channels[f"{name}.effort"] for name in names]
        at = efforts[0].time[0] + robot.mechanism.timestep * np.arange(steps)
        torques.append(np.column_stack([np.interp(at, e.time, e.values) for e in efforts]))
    return np.array(starts), np.array(torques)


def timed(
    ours: Callable[[], object], peer: Callable[[], object], rounds: int = ROUNDS
) -> tuple[float, float]:
    """The median ratio of their CPU times, and the peer's least seconds."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    ours()  # Imports and compiling are start-up.
    pairs = [(seconds(ours), seconds(peer)) for _ in range(rounds)]
    return statistics.median(a / b for a, b in pairs), min(b for _, b in pairs)


def print_gap_cost(
    name: str, robot: gapmeter.Robot, runs: list, window: float | None = None, **values: float
) -> None:
    model, (starts, torques) = bare_model(robot), motions(robot, runs)
    states = np.column_stack([np.zeros(len(runs)), starts, np.zeros_like(starts)])
    data = mujoco.MjData(model)
    bare = partial(rollout.rollout, model, data, states, torques, control_spec=TORQUES)
    params = gapmeter.Parameters({f"*.{kind}": value for kind, value in values.items()})

    def unchecked() -> None:
        with Replayer(robot, runs, ReplayOptions(window=window, workers=1)) as replayer:
            measure_gap(replayer, params)

    whole = partial(gapmeter.gap, robot, runs, params=params, window=window, workers=1)
    print_row(name, *(f"~{timed(work, bare)[0]:.2f}×" for work in (unchecked, whole)))


def print_compiled_speeds(robot: gapmeter.Robot, runs: list) -> None:
    """All of a search's evaluation counts: set-up, the actuator law, the physics and the loss."""
    model, (starts, torques) = bare_model(robot), motions(robot, runs)
    steps = torques.shape[1]
    firsts = np.linspace(0, steps - BATCH_STEPS, CANDIDATES).astype(int)
    control = np.array([torques[0, first : first + BATCH_STEPS] for first in firsts])
    batch = Batch(model, CANDIDATES, nthread=1)

    def bare() -> None:
        batch.bind("qpos")[:], batch.bind("qvel")[:] = starts[0], 0
        batch.rollout(BATCH_STEPS, control, TORQUES)

    layout, timestep = robot.layout, robot.mechanism.timestep
    vectors = np.tile(layout.stock, (CANDIDATES, 1))
    varied = [i for kind in ("armature", "damping", "friction") for i in layout.of_kind[kind]]
    vectors[:, varied] *= np.random.default_rng(0).uniform(0.9, 1.1, (CANDIDATES, len(varied)))
    speeds = []
    with Replayer(robot, runs, ReplayOptions(workers=1)) as replayer:
        for engine in (SingleEngine, CompiledEngine):
            losses = replayer.in_engine(engine).lane_losses
            ours = partial(losses, vectors, replayer.segments, timestep, Loss())
            speeds.append(len(runs) * steps / BATCH_STEPS / timed(ours, bare)[0])
    print_quote(
        "The compiled engine does ~{:.0f} times the steps of `mujoco.batch.Batch` in single "
        "precision, and ~{:.0f} times in double".format(*speeds)
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        robot = gapmeter.load_robot(gapmeter.get_dataset("go2-chirps", folder))
        runs = gapmeter.load_runs(f"{folder}/holdout")
    with threadpool_limits(1):
        print_compiled_speeds(robot, runs)
        title = "`gap` in MuJoCo, over a bare `mujoco.rollout`"
        print_header(title, "replay and scoring", "with the log's checks")
        print_gap_cost("3 runs of 20 s", robot, runs)
        print_gap_cost("with a delay and a bias", robot, runs, delay=0.007, torque_bias=0.1)
        print_gap_cost("in windows of 1 s", robot, runs, window=1.0)
        print_gap_cost("with Stribeck friction", robot, runs, stribeck_friction=0.1)
        print_gap_cost("1 synthetic run of 5 min", robot, [lengthened(runs[-1], 5, False)])


if __name__ == "__main__":
    main()
