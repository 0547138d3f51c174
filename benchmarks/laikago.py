"""The figures and the picture of examples/laikago/README.md, from that example's own programs.

The dog's capture is read from GAPMETER_DATA.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_row

EXAMPLE = Path(__file__).parents[1] / "examples/laikago"
CLIPS = ("inplace_steps", "sidesteps", "turn")
STRETCHES = {"walk": ("005", 0, 4.5), "run": ("007", 4.4, 6.4)}


def run(program: str, *arguments: object) -> str:
    command = [sys.executable, EXAMPLE / program, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def retargeted(robot: Path, gait: str, out: Path | None = None) -> gapmeter.Retargeting:
    take, start, end = STRETCHES[gait]
    capture = Path(os.environ["GAPMETER_DATA"], f"dog-bvh/dog_quad_walkrun_{take}.bvh")
    return gapmeter.retarget(robot, capture, start=start, end=end, out=out)


def laikago(folder: Path) -> Path:
    run("laikago_model.py", folder)
    return folder / "robot.toml"


def print_retargeting(folder: Path) -> None:
    go1 = Path(os.environ["GAPMETER_DATA"], "models/unitree_go1/go1.xml")
    print_header("retargeted", "speed, m/s", "toes stand", "off target, mm", "slide, mm")
    for name, robot in {"Laikago": laikago(folder), "Go1": go1}.items():
        for gait in STRETCHES:
            clip = retargeted(robot, gait)
            misses = ([leg.toe_error for leg in clip.legs], [leg.slide for leg in clip.legs])
            shown = (f"{1e3 * max(own):.1f}" for own in misses)
            print_row(f"{gait}, {name}", f"{clip.speed:.2f}", f"{clip.stance.mean():.0%}", *shown)


def print_walk(folder: Path) -> None:
    retargeted(laikago(folder), "walk", folder / "walk.json")
    print(run("imitate.py", folder / "walk.json", "--out", folder, "--steps", 8e5))


def print_clips(folder: Path) -> None:
    """It also leaves laikago.png in the current folder."""
    gapmeter.get_dataset("dog-clips", folder)
    clips = [folder / f"{name}.txt" for name in CLIPS]
    run("imitate.py", *clips, "--out", folder, "--steps", 3e6, "--trials", 1)
    print(run("imitate.py", *clips, "--out", folder, "--steps", 4.5e6))
    shutil.copy(folder / "turn.png", "laikago.png")


def print_study(folder: Path) -> None:
    print(run("study.py", "--out", folder))


def main() -> None:
    parts = {
        "retargeting": print_retargeting,
        "walk": print_walk,
        "clips": print_clips,
        "study": print_study,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--out", type=Path, help="keep the policies here, to resume")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            parts[part]((arguments.out or Path(scratch)) / part)


if __name__ == "__main__":
    main()
