"""Fits go2-chirps with `mujoco.sysid` and no gapmeter code, and prints the result as JSON.

The parameters are each joint's armature, damping, dry friction and sensor bias, and one delay.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import mujoco
import numpy as np
from mujoco import minimize, rollout, sysid

STEP = 0.002
BOUNDS = {"armature": (1e-4, 0.1), "damping": (0.0, 5.0), "frictionloss": (0.0, 2.0)}


@dataclass
class Run:
    """One log, and the model with that log's gains."""

    name: str
    spec: mujoco.MjSpec
    start: np.ndarray
    targets: sysid.TimeSeries
    positions: sysid.TimeSeries


def hung_robot(path: Path, implicit: bool) -> mujoco.MjSpec:
    """The model with its base welded and a position sensor on each joint."""
    spec = mujoco.MjSpec.from_file(str(path))
    free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    # Nothing touches a hung robot, so geoms and islands would only cost time.
    for element in [*spec.keys, *free, *spec.geoms, *spec.meshes]:
        spec.delete(element)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
    spec.option.timestep = STEP
    if implicit:  # MuJoCo's advice for servos with a velocity gain.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for joint in spec.joints:
        spec.add_sensor(
            name=joint.name,
            type=mujoco.mjtSensor.mjSENS_JOINTPOS,
            objtype=mujoco.mjtObj.mjOBJ_JOINT,
            objname=joint.name,
        )
    return spec


def make_servo(motor: mujoco.MjsActuator, kp: float, kd: float) -> None:
    motor.set_to_position(kp=kp, kv=kd)
    motor.forcerange = motor.ctrlrange
    motor.ctrlrange = (0, 0)


def read_run(path: Path, robot: mujoco.MjSpec) -> Run:
    spec = robot.copy()
    with h5py.File(path) as file:
        channels = file["channels"]
        for motor in spec.actuators:
            make_servo(motor, channels[f"{motor.target}.kp"][0], channels[f"{motor.target}.kd"][0])
        targets = np.column_stack([channels[f"{m.target}.target"] for m in spec.actuators])
        positions = np.column_stack([channels[f"{j.name}.position"] for j in spec.joints])
        # In this data set, all targets and positions share one clock.
        times = file["clocks"][channels[f"{spec.joints[0].name}.position"].attrs["clock"]][:]
    times -= times[0]
    model = spec.compile()
    # Two spare rows let the rollout reach the last stamp.
    steps = STEP * np.arange(np.ceil(times[-1] / STEP) + 2)
    return Run(
        name=path.stem,
        spec=spec,
        start=sysid.create_initial_state(model, positions[0]),
        targets=sysid.TimeSeries.from_control_names(times, targets, model).resample(steps),
        positions=sysid.TimeSeries.from_names(times, positions, model),
    )


def set_joint(joint: str, field: str, spec: mujoco.MjSpec, parameter: sysid.Parameter) -> None:
    if field == "damping":  # A polynomial, of which this is the linear term.
        spec.joint(joint).damping[0] = parameter.value[0]
    else:
        setattr(spec.joint(joint), field, parameter.value[0])


def stock_parameters(robot: mujoco.MjSpec) -> sysid.ParameterDict:
    parameters = sysid.ParameterDict()
    for joint in robot.joints:
        for field, bounds in BOUNDS.items():
            stock = np.ravel(getattr(joint, field))[0]
            setter = partial(set_joint, joint.name, field)
            name = f"{joint.name}.{field}"
            parameters.add(sysid.Parameter(name, stock, *bounds, modifier=setter))
        parameters.add(sysid.Parameter(f"{joint.name}.bias", 0.0, -0.1, 0.1))
    # The library stamps its sensor rows one step late, so this is no delay.
    parameters.add(sysid.Parameter("delay", -STEP, -0.01, 0.03))
    return parameters


def search(
    stock: sysid.ParameterDict, runs: list[Run], threads: int | None
) -> tuple[sysid.ParameterDict, list[tuple[float, np.ndarray]], dict[str, float]]:
    """The fitted parameters, each iterate with its CPU time, and the optimiser's times."""
    # Normalising would weight the joints otherwise than the score does.
    transform = sysid.SignalTransform(normalize=False)
    transform.delay("*", stock["delay"])
    for sensor in runs[0].spec.sensors:
        transform.bias(sensor.name, stock[f"{sensor.name}.bias"], target="predicted")
    residual = sysid.build_residual_fn(
        models_sequences=[
            sysid.ModelSequences(
                run.name, run.spec, run.name, run.start, run.targets, run.positions
            )
            for run in runs
        ],
        modify_residual=transform.apply,
        resample_true=False,  # The targets are on the simulator's steps already.
        **({"n_threads": threads} if threads else {}),
    )
    iterates = [(0.0, stock.as_vector())]

    def keep(trace: list[minimize.IterLog]) -> None:
        # An entry holds the point before its step; the closing entry has no step.
        if (last := trace[-1]).step is not None:
            iterates.append((time.process_time() - cpu, (last.candidate + last.step).ravel()))

    wall, cpu = time.perf_counter(), time.process_time()
    fitted, _ = sysid.optimize(
        stock,
        residual,
        verbose=False,
        x_scale="jac",
        xtol=1e-2,
        max_iters=8,
        iter_callback=keep,
        output=sys.stderr,
    )
    times = {
        "search_cpu_seconds": time.process_time() - cpu,
        "search_seconds": time.perf_counter() - wall,
    }
    return fitted, iterates, times


def errors(parameters: sysid.ParameterDict, run: Run) -> np.ndarray:
    """Replayed minus recorded positions, at every recorded stamp."""
    model = sysid.apply_param_modifiers(parameters, run.spec)
    _, (sensors,) = rollout.rollout(model, mujoco.MjData(model), run.start, run.targets.data)
    times = run.targets.times + parameters["delay"].value[0] + STEP
    replayed = [
        np.interp(run.positions.times, times, column) + parameters[f"{sensor.name}.bias"].value[0]
        for sensor, column in zip(run.spec.sensors, sensors.T, strict=True)
    ]
    return np.column_stack(replayed) - run.positions.data


def rmse(parameters: sysid.ParameterDict, runs: list[Run]) -> float:
    return float(np.sqrt(np.mean(np.concatenate([errors(parameters, run) for run in runs]) ** 2)))


def with_values(parameters: sysid.ParameterDict, values: np.ndarray) -> sysid.ParameterDict:
    copy = parameters.copy()
    copy.update_from_vector(values)
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="made by `gapmeter datasets get go2-chirps`")
    parser.add_argument("--history", action="store_true", help="score each iterate afterwards")
    parser.add_argument("--threads", type=int, help="for rollouts (default: one for each core)")
    parser.add_argument("--implicit", action="store_true", help="in place of the model's Euler")
    arguments = parser.parse_args()
    robot = hung_robot(arguments.folder / "model" / "go2.xml", arguments.implicit)
    train, holdout = (
        [read_run(path, robot) for path in sorted((arguments.folder / role).glob("*.h5"))]
        for role in ("train", "holdout")
    )
    stock = stock_parameters(robot)
    fitted, iterates, times = search(stock, train, arguments.threads)
    began, scored = time.process_time(), iterates if arguments.history else []
    history = [[cpu, rmse(with_values(stock, values), holdout)] for cpu, values in scored]
    times["history_cpu_seconds"] = time.process_time() - began
    result = {
        "holdout_rmse": rmse(fitted, holdout),
        "train_rmse": rmse(fitted, train),
        "stock_holdout_rmse": rmse(stock, holdout),
        "stock_train_rmse": rmse(stock, train),
        "parameters": stock.size,
        **times,
        "history": history,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
