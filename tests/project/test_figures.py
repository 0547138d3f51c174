"""benchmarks/figures.py on made-up pages, and its ties to the real ones."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import figures
from figures import Job
from pages import MARKED_TABLE, Printed, Review

ROOT = Path(__file__).parents[2]

HEADER = "| set | error | cost |\n| --- | --- | --- |\n"
PAGE = f"""# Made up

<!-- figures: made_up -->
{HEADER}| go2 | 0.0704 → 2e-6 | 13 s, 550 MB |
| arm | 199 of 1,200 | |

The fit cuts the error to
0.0056 rad in 20 s. It has 3 runs.
"""
GO2 = f"{HEADER}| go2 | 0.0704 → 2e-06 | ~~13 s, ~550 MB |\n"
ARM = f"\n{HEADER}| arm | 199 of 1,200 | |\n\n> cuts the error to 0.0056 rad in ~~20 s\n"


def review(output, is_whole=True, with_times=False):
    own = Review({"made_up": Printed(is_whole=is_whole).add(output)}, with_times)
    text = own.refreshed("page.md", PAGE)
    return text, [item for item in own.differences + own.unplaced() if item.fails]


def test_the_same_figures_change_nothing():
    assert review(GO2 + ARM) == (PAGE, [])


@pytest.mark.parametrize(
    ("old", "new", "fails", "is_written"),
    [
        ("0.0704", "0.0709", False, True),
        ("0.0704", "0.0712", True, True),
        ("0.0704", "-0.0704", True, True),
        ("0.0704", "nan", True, True),
        ("199", "200", True, True),
        ("1,200", "1,201", True, True),
        (" of ", " in ", True, True),
        ("550", "800", False, False),
        ("550", "850", True, True),
        ("550", "350", True, True),
        ("13", "900", False, False),
        ("0.0056", "0.0057", True, True),
        ("20 s", "90 s", False, False),
    ],
)
def test_each_kind_of_figure_has_its_tolerance(old, new, fails, is_written):
    output = (GO2 + ARM).replace("2e-06", "2e-6").replace(old, new)
    text, failures = review(output)
    assert len(failures) == fails
    assert text == (PAGE.replace(old, new) if is_written else PAGE)
    assert review(output, with_times=True)[0] == PAGE.replace(old, new)


def test_rows_come_and_go_only_if_all_parts_ran():
    assert review(GO2, is_whole=False) == (PAGE, [])
    text, failures = review(GO2 + "| cube | 1 | ~2× |\n")
    assert [item.place for item in failures] == ["row arm", "row cube"]
    assert text == PAGE.replace("| arm | 199 of 1,200 | |", "| cube | 1 | 2× |")


def test_rows_of_one_name_pair_up_in_order():
    _, [failure] = review(GO2 + "| go2 | 1 | 2 |\n" + ARM)
    assert (failure.stated, failure.fresh) == ("", "| go2 | 1 | 2 |")


def test_words_that_no_longer_meet_are_failures_that_writing_cannot_mend():
    text, failures = review((GO2 + ARM).replace("error", "gap"))
    assert text == PAGE
    assert [item.page for item in failures] == ["page.md", "no page", "no page"]
    assert not any(item.can_be_written for item in failures)


@pytest.fixture
def project(tmp_path, monkeypatch):
    for folder in ("docs/images", "benchmarks"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "docs/page.md").write_text(PAGE.replace("0.0704", "0.09"))
    outputs = {"go2": GO2, "arm": ARM}
    (tmp_path / "benchmarks/made_up.py").write_text(f"import sys; print({outputs}[sys.argv[1]])")
    monkeypatch.setattr(figures, "ROOT", tmp_path)
    monkeypatch.setattr(figures, "JOBS", [Job("made_up", "go2", 600), Job("made_up", "arm", 1)])
    return tmp_path


def test_the_command_checks_keeps_and_writes(project, capsys):
    keep = ["--keep", str(project / "kept")]
    assert figures.main(["--no-run", *keep]) == 1
    assert figures.main(["--quick", *keep]) == figures.main(["--no-run", *keep]) == 0
    assert figures.main(keep) == 1
    assert (
        "MISMATCH: docs/page.md, row go2, column error\n"
        "    stated: 0.09 → 2e-6\n    fresh:  0.0704 → 2e-06\n"
    ) in capsys.readouterr().out
    (project / "benchmarks/made_up.py").write_text("raise SystemExit(1)")
    assert figures.main(["--write", *keep]) == figures.main(keep) == 0
    assert (project / "docs/page.md").read_text() == PAGE
    assert figures.main(["made_up.arm"]) == 1
    assert "FAILED: made_up.arm" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        figures.main(["made_down"])


def test_a_picture_with_another_line_is_replaced(project):
    pixels, jobs = np.full((100, 100), 255, np.uint8), [Job("draw", "", 1, picture="a.png")]
    Image.fromarray(pixels).save(project / "docs/images/a.png")
    pixels[50] = 0
    Image.fromarray(pixels).save(project / "a.png")
    assert figures.review_pictures(jobs, project, write=False)
    assert figures.review_pictures(jobs, project, write=True)
    assert not figures.review_pictures(jobs, project, write=False)


def test_every_marked_table_has_a_script_and_every_script_a_use():
    pages = [page.read_text() for pattern in figures.PAGES for page in ROOT.glob(pattern)]
    marks = [mark for page in pages for mark in MARKED_TABLE.findall(page)]
    assert all(table for _, table in marks)
    marked = {script for scripts, _ in marks for script in scripts.split()}
    sources = {path.stem: path.read_text() for path in ROOT.glob("benchmarks/*.py")}
    run = {job.script for job in figures.JOBS}
    assert marked == {script for script in run if "print_header(" in sources[script]}
    for name in sources.keys() - run - {"figures"}:
        assert any(re.search(rf'from {name} import|"{name}.py"', own) for own in sources.values())


def test_every_picture_has_a_job_that_draws_it():
    pictures = {path.name for path in ROOT.glob("docs/images/*")}
    assert pictures == {job.picture for job in figures.JOBS if job.picture}
