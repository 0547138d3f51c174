"""Fits on torques beside a plain regression: on two real arms, for speed, and for the intervals."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas
import pinocchio

import gapmeter
from gapmeter.simulators.dynamics.torque_model import TorqueModel, linear_names, plain_motion

import peer_regression as peer
from harness import print_header, print_quote, print_row, run_gapmeter, run_python

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import seven_joint_arm

# The sums of joints that a further motor turns with, for the regression.
SHARED = {"tx40": [[0, 0, 0, 0, 1, 1]], "gen3": []}
# In N·m·s/rad, from the settings of FIGAROH's example for this arm.
TX40_VISCOUS = (8.05, 5.53, 1.97, 1.11)
SEEDS = 40


def plain_states(robot, folder, cutoff):
    names, states = robot.mechanism.joint_names, []
    for run in gapmeter.load_runs(folder):
        position, effort = (
            np.transpose([run.channels[f"{name}.{quantity}"].values for name in names])
            for quantity in ("position", "effort")
        )
        time = run.channels[f"{names[0]}.position"].time
        states.append(peer.filtered(time, position, effort, cutoff, margin=1 / cutoff))
    return np.concatenate(states, axis=1)


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def real_arms(scratch):
    print_header(
        *("set", "cutoff", "stock", "regression", "fit", "fit, scored as the regression is"),
        *("terms kept", "base parameters well excited", "Δ(0.1 s), rad"),
    )
    fits = {}
    for name, shared in SHARED.items():
        robot = gapmeter.load_robot(gapmeter.get_dataset(name, folder := scratch / name))
        fit = fits[name] = gapmeter.fit(robot, folder / "train", holdout=folder / "holdout")
        before, after, mechanism = fit.holdout.before, fit.holdout.after, robot.mechanism
        cutoff, model = after.effort.runs[0].cutoff, pinocchio.buildModelFromUrdf(mechanism.source)
        train, holdout = (plain_states(robot, folder / own, cutoff) for own in ("train", "holdout"))
        regressed = peer.regressor(model, holdout, shared) @ peer.solve(model, train, shared)
        values = robot.layout.unpack(robot.layout.resolve(fit.params)[None])
        ours = TorqueModel(mechanism, plain_motion(mechanism, *holdout[:3])).torques(values)[0].T
        errors = before.effort.rmse, rms(regressed - holdout[3]), after.effort.rmse
        print_row(
            *(name, f"{cutoff:g} Hz", *(f"{own:.2f}" for own in (*errors, rms(ours - holdout[3])))),
            ", ".join(trial.term for trial in fit.terms if trial.kept) or "none",
            f"{fit.base_parameters.excited} of {fit.base_parameters.count}",
            f"{before.delta:.0f} → {after.delta:.2g}",
        )
    found = [fits["tx40"].parameters[f"joint.joint_{n}.damping"].value for n in (1, 2, 3, 4)]
    worst = np.abs(np.divide(found, TX40_VISCOUS) - 1).max()
    print_quote(f"are {', '.join(f'{own:.2f}' for own in found)} N·m·s/rad, within {worst:.0%}")


def speed(scratch):
    print_header("log", "regression", "`fit`", "ratio of CPU time")
    (model := scratch / "arm.urdf").write_text(seven_joint_arm.urdf())
    seconds = []
    for minutes in (1, 10):
        run = seven_joint_arm.Arm().run("synthetic", seconds=60 * minutes)
        run.to_pandas().to_csv(log := scratch / f"{minutes}.csv", float_format="%.9g")
        theirs = run_python(Path(__file__).with_name("peer_regression.py"), model, log)
        ours = run_gapmeter("fit", model, log, "--out", scratch / f"fit {minutes}")
        cells = (f"~~{x.cpu_seconds:.1f} s, ~{x.peak_megabytes:.0f} MB" for x in (theirs, ours))
        print_row(f"{minutes} min", *cells, f"~{ours.cpu_seconds / theirs.cpu_seconds:.1f}")
        seconds.append(ours.cpu_seconds)
    print_quote(f"Ten times the log costs the fit ~{seconds[1] / seconds[0]:.1f} times as much")


def intervals(scratch):
    (model := scratch / "arm.urdf").write_text(seven_joint_arm.urdf())
    robot, rows = gapmeter.load_robot(model), []
    for seed in range(1000, 1000 + SEEDS):
        arm = seven_joint_arm.Arm(seed)
        fit = gapmeter.fit(robot, arm.run("train", rate=500), holdout=arm.run("holdout", seconds=5))
        drives = [arm.armature, arm.damping, arm.friction, np.zeros(7)]
        links = [inertia.toDynamicParameters() for inertia in arm.model.inertias[1:]]
        truth = dict(
            zip(linear_names(robot.mechanism), np.concatenate(links + drives), strict=True)
        )
        for name, own in fit.parameters.items():
            if name.startswith("joint.") and name in truth and own.identifiable:
                kind, error = name.rpartition(".")[2], abs(own.value / truth[name] - 1)
                rows.append((kind, own.low <= truth[name] <= own.high, error))
        for own in fit.base_parameters.parameters:
            true = sum(factor * truth[name] for name, factor in own.combination.items())
            if own.name.startswith("body."):
                rows.append(
                    ("base parameters of links", abs(own.value - true) <= own.half_width, np.nan)
                )
    print_header("kind", "intervals", "that hold the truth", "median error")
    for kind, own in pandas.DataFrame(rows).groupby(0, sort=False):
        error = "–" if own[2].isna().all() else f"{own[2].median():.1%}"
        print_row(kind, len(own), f"{own[1].mean():.0%}", error)


PARTS = {"real": real_arms, "speed": speed, "intervals": intervals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))


if __name__ == "__main__":
    main()
