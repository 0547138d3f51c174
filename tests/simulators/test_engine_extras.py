"""An engine whose package is missing."""

import pytest

import rigs


@pytest.mark.parametrize(("extra", "module"), [("dart", "dartpy"), ("warp", "warp")])
def test_without_its_package_one_line_names_the_extra(tmp_path, pendulum, command, extra, module):
    site = rigs.write(
        tmp_path, f"site/{module}.py", f"raise ModuleNotFoundError({module!r})"
    ).parent
    log = rigs.write_csv(tmp_path, "log.csv", rigs.plain_log(rigs.pendulum(), seconds=0.5))
    process = command("gap", pendulum, log, "--sim", extra, PYTHONPATH=str(site))
    assert process.returncode == 2
    (line,) = process.stderr.splitlines()
    assert f'pip install ".[{extra}]"' in line
