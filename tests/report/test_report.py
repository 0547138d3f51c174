"""One description of a result, shown in the terminal, on a page and in a notebook."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import gapmeter
from gapmeter.report.blocks import Alert, Bullets, Plot, Report, Section, Table, Text
from gapmeter.report.html import notebook_html, page_html
from gapmeter.report.lookup import report_modules, report_of
from gapmeter.report.terminal import print_report
from gapmeter.report.wording import number

STORED = Path(__file__).parents[1] / "format_1"
NAME = "<b>[red]x\x1b"


def printed(report, capsys):
    print_report(report)
    return capsys.readouterr().out


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True, cwd=STORED)


def test_a_users_text_stays_text_in_every_block(capsys):
    blocks = [
        Text(NAME),
        Text(NAME, is_code=True),
        Bullets([NAME]),
        Alert(NAME, [NAME], is_error=True),
        Table(NAME, [NAME], [[NAME]]),
    ]
    section = Section(NAME, [Plot(NAME, lambda: b"")], NAME)
    report = Report(NAME, NAME, [NAME], [*blocks, section], [NAME], settings={NAME: NAME})
    assert printed(report, capsys).count("<b>[red]x?") == 11
    for html, count in ((page_html(report, NAME), 20), (notebook_html(report), 18)):
        assert "<b>" not in html
        assert html.count("&lt;b&gt;[red]x") == count


def test_each_medium_shows_its_own_blocks_and_nothing_empty(capsys):
    drawn = []
    blocks = [
        Text("in both"),
        Section("Long", [Text("in full", only="page")], "explained"),
        Section("Short", [Text("in brief", only="terminal")]),
        Section("Nothing", [None, Table("No rows", ["a"], []), Bullets([])], "explained"),
        Plot("A plot", lambda: drawn.append(1) or b"png"),
    ]
    report = Report("Title", "Verdict.", blocks=blocks)
    assert printed(report, capsys) == "Verdict.\n\nin both\n\nin brief\n\n"
    assert not drawn
    page = page_html(report, None)
    assert all(text in page for text in ("in both", "<h2>Long", "in full", "base64,cG5n"))
    assert not any(text in page for text in ("Short", "in brief", "Nothing", "No rows"))


def test_a_notebook_gets_lower_headings_and_no_style():
    html = notebook_html(Report("Title", "Verdict.", blocks=[Section("Part", [Text("text")])]))
    assert "<h3>Verdict.</h3>" in html and "<h4>Part</h4>" in html
    assert not any(tag in html for tag in ("<h1", "<h2", "<style", "<html"))


@pytest.mark.parametrize(("name", "module"), report_modules().items())
def test_a_features_results_are_those_that_its_report_takes(name, module):
    (taken, _) = import_module(module).report.__annotations__.values()
    assert name in {kind.__name__ for kind in getattr(taken, "__args__", [taken])}


@pytest.mark.parametrize("thing", [{}, type("Gap", (), {})()])
def test_only_a_result_has_a_report(tmp_path, thing):
    with pytest.raises(gapmeter.InputError, match="Pass one of"):
        gapmeter.write_report(thing, tmp_path / "page.html")


def test_a_python_caller_reads_keywords_and_not_flags(monkeypatch):
    monkeypatch.delenv("GAPMETER_IN_A_SHELL", raising=False)
    assert "With robot=," in report_of(gapmeter.inspect(STORED / "swing.h5")).facts[0]


def test_failures_that_differ_only_in_their_figures_share_a_row(tmp_path):
    policy = gapmeter.Policy(lambda senses: 0.5 + 0 * senses.position)
    for rule, reason in (("always", "j1.position"), ("mean", "the mean of j1.position")):
        task = tmp_path / f"{rule}.toml"
        task.write_text(
            f'rule = [{{ kind = "{rule}", channel = "j1.position", below = 0.2 }}]\n'
            "min_duration = 1\nconditions.start.position = 0.15"
        )
        options = {"trials": 4, "workers": 1, "keep": True, "out": tmp_path / rule}
        result = gapmeter.trials(STORED / "robot.toml", policy, task=task, **options)
        assert len({trial.failure for trial in result.cases[0].trials}) > 1
        ((said, count, time),) = report_of(result).blocks[1].blocks[0].rows
        assert (said, count) == (f"{reason} is out of bounds", "4")
        assert (float(time.split()[0]) < 0.5) == (rule == "always")


def test_the_terminal_does_not_import_matplotlib():
    script = """
import sys, gapmeter
from gapmeter.report import lookup, terminal
for module in lookup.report_modules().values():
    __import__(module)
terminal.print_report(lookup.report_of(gapmeter.gap("robot.toml", "swing.h5", workers=1)))
print("matplotlib" in sys.modules)
"""
    assert python(script).endswith("False\n")


def test_ipython_shows_a_result_as_html_and_loads_nothing_before():
    script = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
import gapmeter
print({"torch", "mujoco", "pybullet", "matplotlib"} & set(sys.modules))
html = shell.display_formatter.format(gapmeter.inspect("swing.h5"))[0]["text/html"]
print("<table" in html and "<img" in html)
"""
    assert python(script) == "set()\nTrue\n"


def test_a_number_that_rounds_up_to_a_hundred_has_no_point():
    assert [number(value) for value in (99.94, 99.96, -99.99)] == ["99.9", "100", "-100"]
