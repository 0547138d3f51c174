"""The manual's commands and links, and its site."""

import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
import typer

import gapmeter
from gapmeter.cli.main import app

from figures import PAGES as PATTERNS
from pages import commands, listed_files
from stand_ins import provide

ROOT = Path(__file__).parents[2]
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
PAGES += [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def shortening(words):
    """Options that cut the long commands short. Given last, they replace the page's."""
    if words[0] == "randomize" and "--policy" in words:
        return ["--trials", 50]
    if (
        words[0] == "trials"
        or words[:2] == ["barkour", "run"]
        or (words[0] == "ablate" and "--policy" in words)
    ):
        return ["--trials", 2]
    if words[0] == "ablate" or "--fit" in words:
        engines = ["--sim", "mujoco", "--sim", "pybullet"] * (words[0] == "compare")
        return ["--max-evaluations", 60, "--end", 2, *engines]
    if words[0] == "excite":
        return ["--seconds", 2, *["--joints", "FL_*"] * ("--signal" not in words)]
    if words[0] == "record":
        return ["--yes", "--watchdog", 2]  # A test machine may stall.
    return []


@contextmanager
def small_cluster():
    from dask.distributed import LocalCluster

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


# Each page starts in an empty folder, but for the one that goes on from another.
FOLLOWS = {"deploy.md": [ROOT / "docs/guides/flow.md"]}
WALKS = [
    [*FOLLOWS.get(page.name, ()), page]
    for page in PAGES
    if commands(page.read_text()) and not any(page in own for own in FOLLOWS.values())
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@each_page
def test_its_commands_parse(page):
    for words in commands(page.read_text()):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for own in command.params for flag in (*own.opts, *own.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= flags
        command.make_context(command.name, words)


@each_page
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    folders = "gapmeter", "cli", "recordings", "simulators", "sysid", "benchmarks"
    sources = (path.read_text() for name in folders for path in (ROOT / name).rglob("*.py"))
    named = {page for source in sources for page in re.findall(r"docs/[\w/-]+\.md", source)}
    assert named and not [page for page in named if not (ROOT / page).exists()]


@pytest.mark.manual
def test_the_site_builds_with_its_generated_references(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--max-evaluations" in (tmp_path / "reference/commands.html").read_text()
    python = (tmp_path / "reference/python.html").read_text()
    assert not [name for name in gapmeter.__all__ if f'id="gapmeter.{name}"' not in python]


@pytest.mark.manual
@pytest.mark.parametrize("pages", WALKS, ids=lambda pages: pages[-1].stem)
def test_its_commands_run(pages, sets, tmp_path, command):
    text = "".join(page.read_text() for page in pages)
    for name, content in listed_files(text).items():
        (tmp_path / name).write_text(content)
    with ExitStack() as stack:
        for words in commands(text):
            if "--scheduler" in words:
                words[words.index("--scheduler") + 1] = stack.enter_context(small_cluster())
            for before, word in pairwise(words):
                if before not in ("--out", "get"):
                    provide(word, tmp_path, sets)
            done = command(*words, *shortening(words))
            # A verdict of preflight is an exit code.
            assert done.returncode in ((0, 1, 3) if words[0] == "preflight" else (0,)), done.stderr
            assert done.stdout and "Traceback" not in done.stderr
