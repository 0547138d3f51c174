"""The manual's commands and links."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from gapmeter.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(text):
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", " ").splitlines()
    lines = [line.partition("&&")[0] for line in lines if line.startswith("gapmeter ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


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
        if "RUN..." not in words:  # That is a synopsis.
            command.make_context(command.name, words)


@each_page
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readmes_first_example_runs(real_data, command):
    for words in commands((ROOT / "README.md").read_text().partition("## Your own robot")[0]):
        done = command(*words)
        assert done.returncode == 0, done.stderr
    assert "go2.xml" in done.stdout
