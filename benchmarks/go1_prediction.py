"""Whether a fit on a minute of open-loop data predicts which Go1 policies will succeed.

Sim-to-sim: the robot is PyBullet with hidden parameters. The fit sees only its noisy log.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from go1_engines import RIGID, as_params

import gapmeter

from harness import print_header, print_row

HIDDEN = {
    "actuator.*.delay": 0.012,
    "joint.*.armature": 0.01,
    "joint.*.damping": 0.35,
    "joint.*_hip_joint.friction": 0.4,
    "joint.*_thigh_joint.friction": 0.4,
    "joint.*_calf_joint.friction": 0.6,
}
JOINT_SCATTER = 0.2
HIDDEN_TRUNK = {"link.trunk.mass": 6.2}  # 1 kg over the model's, which a hung robot cannot show.
# Chosen before any prediction was made: of six candidates, each run on seed 100 in MuJoCo with the
# hidden values, this one failed nearest to half of all runs.
CONDITIONS = {"latency": 0.024, "push": 1.0, "contact.friction": [0.4, 1.0]}
MOTION = {"seconds": 20, "kp": 35, "kd": 0.5, "max_speed": 15}
NOISE = {"position": 0.002, "velocity": 0.1}


@dataclass(frozen=True)
class Reshaped:
    """A policy whose targets are scaled about a pose, then mixed with the previous ones."""

    act: Callable[[gapmeter.Senses], np.ndarray]
    pose: np.ndarray
    scale: float = 1.0
    smoothing: float = 0.0

    def __call__(self, senses: gapmeter.Senses) -> np.ndarray:
        target = self.pose + self.scale * (self.act(senses) - self.pose)
        target += self.smoothing * (senses.memory.get("target", self.pose) - target)
        senses.memory["target"] = target
        return target


def variants(policy: gapmeter.Policy) -> list[gapmeter.Policy]:
    pose, kp = np.asarray(policy.default_pose), np.asarray(policy.kp)
    changes = {
        "as trained": {},
        "kp × 0.8": {"kp": 0.8 * kp},
        "kp × 1.2": {"kp": 1.2 * kp},
        "kd + 0.3": {"kd": 0.3},
        "actions × 0.85": {"act": Reshaped(policy.act, pose, scale=0.85)},
        "actions × 1.15": {"act": Reshaped(policy.act, pose, scale=1.15)},
        "smoothed by 0.25": {"act": Reshaped(policy.act, pose, smoothing=0.25)},
    }
    return [replace(policy, name=name, **change) for name, change in changes.items()]


def hidden_values(robot: gapmeter.Robot, random: np.random.Generator) -> dict[str, float]:
    values = {}
    for joint in robot.mechanism.joint_names:
        for pattern, value in HIDDEN.items():
            group, owner, kind = pattern.split(".")
            if joint.endswith(owner.lstrip("*")):
                scatter = JOINT_SCATTER * random.uniform(-1, 1) * (kind != "delay")
                values[f"{group}.{joint}.{kind}"] = value * (1 + scatter)
    return values | HIDDEN_TRUNK


def logged(
    hung: gapmeter.Robot, kind: str, hidden: dict[str, float], random: np.random.Generator
) -> gapmeter.Recording:
    """A planned motion's commands, and the stand-in's noisy encoders."""
    plan = gapmeter.excite(hung, kind=kind, **MOTION).plan
    starts = {
        name.replace(".target", ".position"): channel
        for name, channel in plan.channels.items()
        if name.endswith(".target")
    }
    played = replace(plan, channels=plan.channels | starts)
    run = gapmeter.replay(hung, played, params=hidden, sim="pybullet", workers=1)[0]
    sensed = {
        name: gapmeter.Channel(own.time, random.normal(own.values, NOISE[quantity]))
        for name, own in run.channels.items()
        if (quantity := name.rpartition(".")[2]) in NOISE
    }
    return gapmeter.Recording(kind, plan.channels | sensed, simulated=True)


def print_fit(hidden: dict[str, float], fit: gapmeter.Fit) -> None:
    print_header("mean over the joints", "stock", "hidden", "fitted")
    for kind in ("delay", "armature", "damping", "friction"):
        names = [name for name in hidden if name.endswith(kind)]
        rows = [(fit.parameters[n].start, hidden[n], fit.parameters[n].value) for n in names]
        print_row(kind, *(f"{mean:.3g}" for mean in np.mean(rows, axis=0)))


def print_predictions(result: gapmeter.SuccessRates, sources: list[str]) -> None:
    print_header("success, %", "stand-in", *sources[1:])
    rates = {(rate.policy, rate.source): rate for rate in result.rates}
    for policy in dict.fromkeys(rate.policy for rate in result.rates):
        row = [rates[policy, source] for source in sources]
        cells = [f"{100 * r.rate:.0f} ({100 * r.low:.0f}–{100 * r.high:.0f})" for r in row]
        print_row(policy, *cells)
    means = [np.mean([r.rate for r in result.rates if r.source == source]) for source in sources]
    print_row("all", *(f"{100 * mean:.0f}" for mean in means))
    rankings = [result.ranking[source] for source in sources[1:]]
    print_row("mean absolute error", "", *(f"{100 * r.mean_absolute_error:.1f}" for r in rankings))
    print_row("MMRV", "", *(f"{100 * r.mmrv:.1f}" for r in rankings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--workers", type=int)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        robot = gapmeter.get_dataset("go1-policy", scratch)
        hung = gapmeter.load_robot(robot, base="fixed")
        hidden = hidden_values(hung, random)
        logs = [logged(hung, kind, hidden, random) for kind in ("chirp", "multisine", "steps")]
        fit = gapmeter.fit(hung, logs, workers=arguments.workers)
        print_fit(hidden, fit)
        policies = variants(gapmeter.load_policy(Path(scratch, "policy.toml")))
        rigid = {**fit.params.values, **as_params(*RIGID.values())}
        # The stand-in has a seed of its own, as a real robot's noise is not the simulator's.
        setups = {
            "real": {"sim": "pybullet", "params": hidden, "seed": 1},
            "stock": {"seed": 2},
            "fitted": {"params": fit.params, "seed": 2},
            "fitted, made rigid": {"params": replace(fit.params, values=rigid), "seed": 2},
            "hidden values": {"params": hidden, "seed": 2},
        }
        shared = {"task": Path(scratch, "walk.toml"), "conditions": CONDITIONS, **vars(arguments)}
        outcomes = [
            row | {"source": source}
            for source, setup in setups.items()
            for row in gapmeter.trials(robot, policies, **shared, **setup).outcomes()
        ]
    print_predictions(gapmeter.success(outcomes), list(setups))


if __name__ == "__main__":
    main()
