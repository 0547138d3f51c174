"""Parameter errors after an optimised motion and after a chirp of the same length and limits.

The robot is synthetic: one leg of the Go2 in MuJoCo, with hidden parameters drawn anew for each
seed and noise on its encoders. Both motions are planned once, from one rough guess.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

import gapmeter

from harness import print_header, print_row

GUESS = {"armature": 0.015, "damping": 0.1, "friction": 0.3, "delay": 0.006}
PLAN = {"seconds": 10, "kp": 25, "kd": 1}
NOISE, MOST_BIAS = 2e-3, 0.2


def one_leg(model: Path, path: Path) -> gapmeter.Robot:
    spec = mujoco.MjSpec.from_file(str(model))
    for element in (*spec.keys, *(geom for geom in spec.geoms if geom.meshname), *spec.meshes):
        spec.delete(element)
    for leg in ("FR", "RL", "RR"):
        spec.delete(spec.body(f"{leg}_hip"))
    path.write_text(spec.to_xml())
    return gapmeter.load_robot(path, base="fixed")


def hidden_values(
    robot: gapmeter.Robot, random: np.random.Generator, with_bias: bool
) -> dict[str, float]:
    values, delay = {}, GUESS["delay"] * random.uniform(0.6, 1.4)
    for joint in robot.mechanism.joint_names:
        for kind in ("armature", "damping", "friction"):
            values[f"joint.{joint}.{kind}"] = GUESS[kind] * random.uniform(0.6, 1.4)
        values[f"actuator.{joint}.delay"] = delay
        if with_bias:
            values[f"actuator.{joint}.torque_bias"] = random.uniform(-MOST_BIAS, MOST_BIAS)
    return values


def performed(
    robot: gapmeter.Robot, plan: gapmeter.Recording, truth: dict, random: np.random.Generator
) -> gapmeter.Recording:
    targets = {name: own for name, own in plan.channels.items() if name.endswith(".target")}
    starts = {name.replace(".target", ".position"): own for name, own in targets.items()}
    run = gapmeter.replay(robot, replace(plan, channels=plan.channels | starts), params=truth)[0]
    channels = dict(run.channels)
    for name in starts:
        time, values = channels[name].time, channels[name].values
        channels[name] = gapmeter.Channel(time, values + random.normal(0, NOISE, len(time)))
    return replace(run, channels=channels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--bias", action="store_true", help="hide and fit a torque bias too")
    arguments = parser.parse_args()
    seeds, fitted = range(arguments.seeds), [*GUESS, *["torque_bias"] * arguments.bias]
    free = [f"*.{kind}" for kind in fitted]
    with tempfile.TemporaryDirectory() as scratch:
        model = gapmeter.get_dataset("go2-chirps", scratch).parent / "model/go2.xml"
        robot = one_leg(model, Path(scratch, "leg.xml"))
        guess = {f"*.{kind}": value for kind, value in GUESS.items()}
        chirp = gapmeter.excite(robot, params=guess, **PLAN)
        optimised = gapmeter.excite(robot, params=guess, optimise=True, free=free, **PLAN)
    errors = np.empty((2, len(seeds), len(fitted) * len(robot.mechanism.joints)))
    for seed in seeds:
        random = np.random.default_rng(seed)
        truth = hidden_values(robot, random, arguments.bias)
        for place, motion in enumerate((chirp, optimised)):
            run = performed(robot, motion.plan, truth, random)
            options = {"params": guess, "search": False, "model_choice": False, "allow": "all"}
            fit = gapmeter.fit(robot, run, free=free, **options)
            errors[place, seed] = [fit.parameters[name].value - truth[name] for name in truth]
    rms, kinds = np.sqrt(np.mean(errors**2, axis=1)), np.array([n.split(".")[-1] for n in truth])
    print_header("RMS error over the seeds", "chirp", "optimised", "share", "predicted")
    for kind in fitted:
        own = rms[:, kinds == kind]
        predicted = np.mean([e for name, e in optimised.errors.items() if name.endswith(kind)])
        shares = f"{np.mean(own[1] / own[0]):.0%}", f"{predicted:.0%}"
        print_row(kind, *(f"{error:.2g}" for error in own.mean(axis=1)), *shares)
    distinct = (kinds != "delay") | (np.arange(len(kinds)) == len(GUESS) - 1)
    mean, predicted = np.mean((rms[1] / rms[0])[distinct]), np.mean([*optimised.errors.values()])
    print_row(f"mean of all {distinct.sum()}", "", "", f"{mean:.0%}", f"{predicted:.0%}")
    for name, motion in (("chirp", chirp), ("optimised", optimised)):
        uses = motion.dry_run.joints.values()
        speed, torque = max(use.speed for use in uses), max(use.torque for use in uses)
        print(f"\nThe {name} motion peaks at {speed:.2f} rad/s and {torque:.1f} N·m.", end="")


if __name__ == "__main__":
    main()
