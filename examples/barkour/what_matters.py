"""Runs `ablate` on one obstacle alone, to find what its specialist cannot tolerate."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import gapmeter

from tasks import HERE, along_line, robot_in

# One obstacle alone scores 0.1.
_TASK = """min_duration = {}
rule = [
    {{ kind = "barkour", above = 0.05 }},
    {{ kind = "always", channel = "base.tilt", below = 1.3 }},
]"""


@dataclass(frozen=True)
class Crossing:
    """A straight run with one skill from `start` to `end`, x + iy, and a slow walk from there."""

    specialists: gapmeter.Policy
    skill: str
    start: complex
    end: complex
    speed: float
    seconds: float

    @property
    def direction(self) -> float:
        return float(np.angle(self.end - self.start))

    def __call__(self, senses: gapmeter.Senses) -> np.ndarray:
        is_past = ((senses.pose[:, :2] @ [1, 1j] - self.end) / (self.end - self.start)).real > 0
        speed, skill = np.where(is_past, 0.3, self.speed), np.where(is_past, "walk", self.skill)
        command = along_line(senses.pose, speed, self.start, self.direction)
        return self.specialists.act(replace(senses, command=command, skill=skill.tolist()))


CROSSINGS = {
    "jump": (1.2 - 4.5j, 3.7 - 4.5j, 1.8, 2.6),
    "slope": (4.5 - 1.2j, 0.9 - 3.73j, 1.1, 7.0),
}


def write_course(path: Path) -> None:
    command = [sys.executable, "-m", "gapmeter", "barkour", "scene", "--out", path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def ablate(skill: str, **options) -> gapmeter.Ablation:
    specialists = gapmeter.load_policy(HERE / "specialists.toml")
    crossing = Crossing(specialists, skill, *CROSSINGS[skill])
    places = {"x": crossing.start.real, "y": crossing.start.imag, "yaw": crossing.direction}
    start = {f"start.{name}": [middle - 0.05, middle + 0.05] for name, middle in places.items()}
    with tempfile.TemporaryDirectory() as scratch:
        task = Path(scratch, f"{skill}.toml")
        task.write_text(_TASK.format(crossing.seconds))
        policy = replace(specialists, act=crossing, name=skill)
        robot = robot_in(write_course)
        return gapmeter.ablate(robot, policy=policy, task=task, conditions=start, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skill", choices=CROSSINGS)
    parser.add_argument("--report", type=Path, default=Path("ablate.html"))
    arguments = parser.parse_args()
    gapmeter.write_report(ablate(arguments.skill), arguments.report)
    print(f"Wrote {arguments.report}")
