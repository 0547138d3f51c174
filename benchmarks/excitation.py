"""Parameter errors after an optimised motion and after a chirp of the same length and limits.

The robot is synthetic: one leg of the Go2 in MuJoCo, with hidden parameters drawn anew for each
seed and noise on its encoders. Both motions are planned once, from one rough guess.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import mujoco
import numpy as np

import gapmeter

from harness import print_header, print_quote, print_row, run_gapmeter, scientific

GUESS = {"armature": 0.015, "damping": 0.1, "friction": 0.3, "delay": 0.006}
# The leg's friction sticks, as a real one's does.
STICKING = {"engine.mujoco.sticking_friction": 1}
PLAN = {"seconds": 10, "kp": 25, "kd": 1}
NOISE, MAX_BIAS = 2e-3, 0.2
FEW_SEEDS, SEEDS = 20, 100
TITLES = {
    "armature": "3 armatures, kg·m²",
    "damping": "3 dampings, N·m·s/rad",
    "friction": "3 frictions, N·m",
    "delay": "1 delay, s",
}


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
            values[f"actuator.{joint}.torque_bias"] = random.uniform(-MAX_BIAS, MAX_BIAS)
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


@dataclass(frozen=True)
class Study:
    """`errors` has an axis for the two motions, the seeds and the parameters."""

    motions: tuple[gapmeter.Excitation, ...]
    kinds: np.ndarray
    errors: np.ndarray

    def rms(self, kind: str, seeds: int) -> np.ndarray:
        """No kind means all."""
        chosen = np.char.endswith(self.kinds, kind)
        return np.sqrt(np.mean(self.errors[:, :seeds, chosen] ** 2, axis=1))

    def shares(self, kind: str) -> list[str]:
        """Over few seeds, over all, and as predicted."""
        errors = (self.rms(kind, seeds) for seeds in (FEW_SEEDS, SEEDS))
        measured = [np.mean(optimised / chirp) for chirp, optimised in errors]
        predicted = [e for name, e in self.motions[1].errors.items() if name.endswith(kind)]
        return [f"{share:.0%}" for share in (*measured, np.mean(predicted))]


def study(model: Path, with_bias: bool) -> Study:
    robot = one_leg(model, model.with_name("leg.xml"))
    free = [f"*.{kind}" for kind in (*GUESS, *["torque_bias"] * with_bias)]
    guess = {f"*.{kind}": value for kind, value in GUESS.items()} | STICKING
    motions = (
        gapmeter.excite(robot, params=guess, **PLAN),
        gapmeter.excite(robot, params=guess, optimise=True, free=free, **PLAN),
    )
    options = {"params": guess, "search": False, "model_choice": False, "allow": "all"}
    errors: list[list[list[float]]] = [[], []]
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        truth = hidden_values(robot, random, with_bias)
        delays = [name for name in truth if name.endswith("delay")]
        names = [name for name in truth if name not in delays[1:]]  # The joints share one delay.
        for own, motion in zip(errors, motions, strict=True):
            run = performed(robot, motion.plan, truth | STICKING, random)
            fit = gapmeter.fit(robot, run, free=free, **options)
            own.append([fit.parameters[name].value - truth[name] for name in names])
    return Study(motions, np.array([name.split(".")[-1] for name in names]), np.array(errors))


def print_plain(model: Path) -> None:
    result = study(model, with_bias=False)
    shares = f"share, {FEW_SEEDS} seeds", f"{SEEDS} seeds", "predicted"
    print_header("parameters", "chirp's error", "optimised", *shares)
    for kind, title in TITLES.items():
        errors = (scientific(error, 2) for error in result.rms(kind, FEW_SEEDS).mean(axis=1))
        print_row(title, *errors, *result.shares(kind))
    means = (f"**{share}**" for share in result.shares(""))
    print_row(f"**mean of all {len(result.kinds)}**", "", "", *means)
    chirp, optimised = (
        f"{max(use.speed for use in uses):.1f} rad/s and {max(use.torque for use in uses):.1f} N·m"
        for uses in (motion.dry_run.joints.values() for motion in result.motions)
    )
    print_quote(f"The chirp peaks at {chirp}, and the optimised motion at {optimised}")


def print_with_bias(model: Path) -> None:
    result = study(model, with_bias=True)
    (few, many, _), own = result.shares(""), result.shares("torque_bias")
    print_quote(
        f"the mean of all {len(result.kinds)} is {few} over {FEW_SEEDS} seeds and {many} over "
        f"{SEEDS}. The bias's own share is predicted at {own[2]}, and measures {own[0]} over "
        f"{FEW_SEEDS} seeds and {own[1]} over {SEEDS}"
    )


def print_costs(model: Path) -> None:
    """Of planning for the whole Go2."""
    plan = "excite", model, "--base", "fixed", "--kp", 25, "--kd", 1
    long = run_gapmeter(*plan, "--seconds", 120, "--out", model.with_name("long.h5"))
    print_quote(f"Planning two minutes of those peaks at ~{long.peak_megabytes:.0f} MB")
    best = run_gapmeter(*plan, "--seconds", 10, "--optimise", "--out", model.with_name("best.h5"))
    print_quote(f"Ten seconds of a whole Go2 take about ~~{best.cpu_seconds:.0f} s of CPU time")


def main() -> None:
    parts = {"plain": print_plain, "bias": print_with_bias, "costs": print_costs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    with tempfile.TemporaryDirectory() as scratch:
        chosen = parser.parse_args().parts
        model = gapmeter.get_dataset("go2-chirps", scratch).parent / "model/go2.xml"
        for part in chosen:
            parts[part](model)


if __name__ == "__main__":
    main()
