"""The manual's commands and links."""

import re
import shlex
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
import typer

from gapmeter.cli.main import app

from stand_ins import provide

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(text):
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", " ").splitlines()
    lines = [line.partition("&&")[0] for line in lines if line.startswith("gapmeter ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


def filled_in(words):
    """A synopsis, with stand-ins for its capitals and without what it leaves optional."""
    if "RUN..." not in words:
        return words
    line = re.sub(r"\[.*?\](\.\.\.)?", "", " ".join(words))
    return [{"ROBOT": "robot.toml", "RUN...": "train"}.get(word, word) for word in line.split()]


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
        return ["--max-evaluations", 60, "--end", 2]
    if words[0] == "excite":
        return ["--seconds", 2, "--joints", "FL_*"]
    if words[0] == "record":
        return ["--yes", "--watchdog", 2]  # A test machine may stall.
    return []


@contextmanager
def small_cluster():
    from dask.distributed import LocalCluster

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


# Each page starts in an empty folder, but for the one that goes on from another.
FOLLOWS = {"preflight.md": [ROOT / "docs/flow.md"]}
WALKS = [
    [*FOLLOWS.get(page.name, ()), page]
    for page in PAGES
    if commands(page.read_text()) and not any(page in own for own in FOLLOWS.values())
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_commands_parse(page):
    for words in commands(page.read_text()):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for own in command.params for flag in (*own.opts, *own.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= flags
        command.make_context(command.name, filled_in(words))


@each_page
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.manual
@pytest.mark.parametrize("pages", WALKS, ids=lambda pages: pages[-1].stem)
def test_its_commands_run(pages, sets, tmp_path, command):
    text = "".join(page.read_text() for page in pages)
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", text, re.S):
        (tmp_path / name).write_text(code)
    with ExitStack() as stack:
        for words in map(filled_in, commands(text)):
            if "--scheduler" in words:
                words[words.index("--scheduler") + 1] = stack.enter_context(small_cluster())
            for before, word in pairwise(words):
                if before not in ("--out", "get"):
                    provide(word, tmp_path, sets)
            done = command(*words, *shortening(words))
            # A verdict of preflight is an exit code.
            assert done.returncode in ((0, 1, 3) if words[0] == "preflight" else (0,)), done.stderr
            assert done.stdout and "Traceback" not in done.stderr
