"""Default fits of a synthetic walking G1 with known physics, from its joints and its IMU alone.

The model and its policy are read from GAPMETER_DATA. The logs come from plain MuJoCo.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import gapmeter

from harness import print_header, print_quote, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import rigs
from sound_logs import g1_model, g1_walk

SEEDS = range(100, 105)
OPTIONS = {"base": "free", "window": 0.2, "workers": 1}
# As the policy takes them: forwards, sideways and turning.
TRAIN, HOLDOUT = (1.0, 0, 0), (0.6, 0.2, 0.075)
# In SI units. The first is a turn about each axis.
TILT_NOISE, NOISE = 0.002, {"position": 5e-4, "velocity": 0.05, "wx": 0.01, "wy": 0.01, "wz": 0.01}
RANGES = {
    "joint.*.armature": (0.02, 0.04),
    "joint.*.damping": (0.2, 0.5),
    "joint.*.friction": (0.3, 0.7),
    "actuator.*.delay": (0.006, 0.012),
    "contact.friction": (0.6, 0.9),
    "link.pelvis.mass": (19.0, 21.0),
}


def folder():
    return Path(os.environ["GAPMETER_DATA"], "g1-policy")


def walk(robot, values, command, seconds=10):
    """In plain MuJoCo with those values, of which a link's centre is only ever the pelvis's."""
    layout, model = robot.layout, g1_model(folder())[0]
    own = layout.unpack(layout.resolve(gapmeter.Parameters(values))[None])
    model.dof_armature[6:], model.dof_damping[6:] = own["armature"], own["damping"]
    model.dof_frictionloss[6:], model.geom_friction[:, 0] = own["friction"], own["contact_friction"]
    model.body("pelvis").mass = own["mass"][0, 0]
    model.body("pelvis").ipos = [own[f"com_{axis}"][0, 0] for axis in "xyz"]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return g1_walk(folder(), model, command, own["delay"][0, 0] / 0.002, seconds)


def recorded(columns, random=None):
    """Without the first second, in which it drops to the floor."""
    columns = {name: values[50:] for name, values in columns.items()}
    if random is not None:
        for name, values in columns.items():
            columns[name] = random.normal(values, NOISE.get(name.rpartition(".")[2], 0))
        names = ["base.qx", "base.qy", "base.qz", "base.qw"]
        true = Rotation.from_quat(np.transpose([columns[name] for name in names]))
        noisy = true * Rotation.from_rotvec(random.normal(0, TILT_NOISE, (len(true), 3)))
        columns |= dict(zip(names, noisy.as_quat().T, strict=True))
    return rigs.recording(columns)


def truth_of(seed):
    random = np.random.default_rng(seed)
    return {name: random.uniform(*ends) for name, ends in RANGES.items()}


def speed_and_heading(robot, values):
    columns, tracker = walk(robot, values, HOLDOUT)
    speed = np.hypot(*(np.diff(tracker[f"base.{axis}"][50::40]) for axis in "xy")).mean() / 0.8
    heading = np.unwrap(2 * np.arctan2(columns["base.qz"], columns["base.qw"]))[-40:].mean()
    return np.array([speed, heading])


def recovery(robot):
    print_header(
        *("log", "armature", "damping", "friction", "delay", "worst load, kg"),
        *("intervals that hold", "closer in speed", "closer in heading"),
    )
    for label in ("exact", "noisy"):
        errors, holds, closer = {name: [] for name in RANGES}, [], []
        for seed in SEEDS:
            truth, random = (
                truth_of(seed),
                np.random.default_rng(seed) if label == "noisy" else None,
            )
            train, holdout = (recorded(walk(robot, truth, x)[0], random) for x in (TRAIN, HOLDOUT))
            fit = gapmeter.fit(robot, train, holdout=holdout, **OPTIONS)
            for glob, true in truth.items():
                for index in robot.layout.matching(glob, "truth"):
                    own = fit.parameters[robot.layout.parameters[index].name]
                    errors[glob].append(abs(own.value - true) / (1 if "mass" in glob else true))
                    holds += [own.low <= true <= own.high] * (
                        not own.tied_as or ".left_knee" in robot.layout.parameters[index].name
                    )
            true, *others = (speed_and_heading(robot, x) for x in (truth, {}, fit.params.values))
            closer.append(np.abs(others[0] - true) / np.abs(others[1] - true))
        print_row(
            label,
            *(f"{np.median(own):.1%}" for own in list(errors.values())[:4]),
            f"{max(errors['link.pelvis.mass']):.2f}",
            f"{np.mean(holds):.0%} of {len(holds)}",
            *(f"{own:.0f}×" for own in np.min(closer, axis=0)),
        )


def true_gaps(robot):
    worst = np.zeros(2)
    for truth in map(truth_of, SEEDS):
        columns, tracker = walk(robot, truth, HOLDOUT)
        runs = map(recorded, (columns | tracker, columns))
        worst = np.maximum(
            worst, [gapmeter.gap(robot, x, params=truth, **OPTIONS).rmse for x in runs]
        )
    print_quote(f"at most {worst[0]:.4f} rad with the base tracked, and {worst[1]:.4f} rad with")


def scaling(robot):
    truth, seconds = truth_of(SEEDS[0]), []
    holdout = recorded(walk(robot, truth, HOLDOUT)[0], np.random.default_rng(0))
    for length in (10, 100):
        train = recorded(walk(robot, truth, TRAIN, 1 + length)[0], np.random.default_rng(1))
        began = time.process_time()
        gapmeter.fit(robot, train, holdout=holdout, **OPTIONS)
        seconds.append(time.process_time() - began)
    print_quote(
        f"A fit on 100 s of walking takes ~{seconds[1] / seconds[0]:.1f} times the CPU time"
    )


PARTS = {"recovery": recovery, "gaps": true_gaps, "scaling": scaling}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        model = rigs.write(Path(scratch), "g1.xml", g1_model(folder())[1])
        for part in parser.parse_args().parts:
            PARTS[part](gapmeter.load_robot(model, base="free"))


if __name__ == "__main__":
    main()
