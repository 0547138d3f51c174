"""What is randomized in training: ranges set by hand, or a fit with ranges from its logs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gapmeter

import hardware
from imitation import LATENT, Reference
from training import TIMESTEP, Recipe

_LEG_LINKS = ("*_hip_motor", "*_upper_leg", "*_lower_leg")
_LATENT_NOISE = 0.3
_STANDING_KP = 160  # With no feedback, softer legs fold.
_HUNG = ["joint.*.armature", "joint.*.damping", "joint.*.friction", "actuator.*.strength"]


@dataclass(frozen=True)
class HandSet:
    """Peng and others' ranges. The latent is a fixed, noisy code of load, latency and grip."""

    masses: dict[str, float]

    @classmethod
    def of(cls, robot: gapmeter.Robot) -> "HandSet":
        own = {link.name: link.inertial.mass for link in robot.mechanism.links}
        return cls({name: own[name.replace("*", "FR")] for name in ("chassis", *_LEG_LINKS)})

    def __call__(self, random: np.random.Generator) -> dict[str, float]:
        base, legs, strength = random.uniform(0.8, 1.2, 3)
        latency, grip = random.uniform(0, 0.04), random.uniform(0.5, 1.25)
        inertia = random.uniform(0.5, 1.5, 2)
        values = {
            "actuator.*.strength": strength,
            "joint.*.damping": random.uniform(0, 0.05),
            "joint.*.friction": random.uniform(0, 0.05),
            "latency": latency,
            "contact.friction": grip,
        }
        for name, mass in self.masses.items():
            is_leg = name != "chassis"
            values[f"link.{name}.mass"] = mass * (legs if is_leg else base)
            values[f"link.{name}.inertia_scale"] = inertia[int(is_leg)]
        code = ((base + legs) / 2 / strength - 1) / 0.25, latency / 0.02 - 1, (grip - 0.875) / 0.375
        latent = random.normal(code, _LATENT_NOISE)
        return values | {f"policy.{name}": z for name, z in zip(LATENT, latent, strict=True)}


def from_logs(folder: Path, reference: Reference, seconds: float) -> Recipe:
    """From three open-loop runs of the stand-in hung up, and three of it swaying on its feet."""
    robot, pose = folder / "robot.toml", reference.angles.mean(axis=0)
    hung = hardware.record(folder, hardware.sweeps(pose, 0.3, 4, seconds, 40), 3, seconds, "fixed")
    crouch = pose + reference.torque.mean(axis=0) / _STANDING_KP
    standing = hardware.record(
        folder, hardware.sweeps(crouch, 0.04, 2, seconds, _STANDING_KP), 3, seconds
    )
    options = {"timestep": TIMESTEP, "workers": 1}
    free = [*_HUNG, "actuator.*.delay"]
    joints = gapmeter.fit(robot, hung[:2], holdout=hung[2], base="fixed", free=free, **options)
    found = gapmeter.randomize(
        robot,
        standing[:2],
        holdout=standing[2],
        params=joints,
        free=["link.chassis.mass", "contact.friction"],
        out=folder / "ranges",
        allow="all",  # Standing legs sag by more than they move, which the checks mistrust.
        **options,
    )
    return Recipe(params=found.params, ranges=found)
