"""Draws one of the manual's pictures.

A guide's picture is a plot from the report of its opening commands. Their output goes to standard
error, so that the guide's excerpt of it can be brought up to date.
"""

import argparse
import base64
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import gapmeter
from gapmeter.features.gap.view import gap_view

from pages import commands, listed_files

GUIDES = Path(__file__).resolve().parents[1] / "docs/guides"
VIEW = "around the worst error"
# For each guide, the report that its commands write, and words that pick a plot by its caption.
PLOTS = {
    "logs": ("log.html", ""),
    "gap": ("gap.html", "against the horizon"),
    "fit": ("fitted/report.html", VIEW),
    "arms": ("tx40-fit/report.html", VIEW),
    "contact": ("cube.html", VIEW),
    "compare": ("compare.html", ""),
    "trials": ("trials.html", ""),
    "barkour": ("barkour.html", ""),
    "ablate": ("ablate.html", ""),
    "randomize": ("ranges/report.html", ""),
    "flow": ("flow.html", "Darker blue"),
}


def run_opening_commands(guide: str, folder: Path) -> None:
    text = (GUIDES / f"{guide}.md").read_text("utf-8")
    for name, content in listed_files(text).items():
        (folder / name).write_text(content, "utf-8")
    for words in commands(text.partition("```text")[0]):
        command = [sys.executable, "-m", "gapmeter", *words]
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)


def report_plot(guide: str, folder: Path) -> bytes:
    report, words = PLOTS[guide]
    plots = re.findall(r'base64,([^"]+)" alt="([^"]*)', (folder / report).read_text("utf-8"))
    return base64.b64decode(next(png for png, caption in plots if words in caption))


def go2_fit(folder: Path) -> bytes:
    """The worst holdout run of go2-chirps, before and after the default fit."""
    robot = gapmeter.get_dataset("go2-chirps", folder)
    split = gapmeter.fit(robot, folder / "train", holdout=folder / "holdout").holdout
    return gap_view({"before": split.before, "after": split.after}).draw()


def save_small(png: bytes, path: Path) -> None:
    """A palette keeps a plot's look at a fraction of its size."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(method=Image.Quantize.FASTOCTREE).save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["go2-fit", *PLOTS])
    parser.add_argument("png", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.name in PLOTS:
            run_opening_commands(arguments.name, Path(scratch))
            png = report_plot(arguments.name, Path(scratch))
        else:
            png = go2_fit(Path(scratch))
    save_small(png, arguments.png)


if __name__ == "__main__":
    main()
