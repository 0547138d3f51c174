"""`success`: its rates, differences and rankings, and what it reads."""

import json
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from pytest import approx
from scipy import stats

import gapmeter
from gapmeter import InputError
from gapmeter.features.success.rates import mean_absolute_error, mmrv, pearson
from gapmeter.tasks import prediction_powered as powered
from gapmeter.tasks.intervals import runs_needed, tango, wilson

import rigs

SWING_UP = Path(__file__).parents[2] / "examples/swing-up.toml"
HEADER = "policy,source,success\n"


def rows(policy, source, count, runs, paired=False):
    return [
        {
            "policy": policy,
            "source": source,
            "success": i < count,
            "condition": i if paired else None,
        }
        for i in range(runs)
    ]


def counts(result):
    return [(rate.policy, rate.source, rate.count, rate.runs) for rate in result.rates]


def test_ranking_values():
    assert mmrv((0.9, 0.6, 0.2), (0.7, 0.8, 0.1)) == approx(0.2)
    assert pearson((0.9, 0.6, 0.2), (0.7, 0.8, 0.1)) == approx(0.83987, abs=5e-6)
    assert mean_absolute_error((0.9, 0.6, 0.2), (0.7, 0.8, 0.1)) == approx(0.5 / 3)
    assert mmrv((0.9, 0.5), (0.7, 0.7)) == approx(0.2)
    assert pearson((0.9, 0.5), (0.7, 0.7)) is None


def test_more_trials():
    # At one half, Wilson's half-width is z / (2·sqrt(n + z²)).
    assert runs_needed(0.5, 0.05) == math.ceil(1.959964**2 * (100 - 1)) == 381
    (plan,) = gapmeter.success(rows("a", "real", 16, 20), precision=0.05).more_trials
    assert plan.at_most == 361
    widths = [np.ptp(wilson(0.8 * runs, runs)) for runs in (19 + plan.more, 20 + plan.more)]
    assert widths[0] > 0.1 >= widths[1]


def test_the_command(tmp_path, command):
    table = [
        row
        for policy, real, simulated in (("<b>$a$", 9, 7), ("b", 6, 8), ("c", 2, 1))
        for row in rows(policy, "real", real, 10) + rows(policy, "mujoco", simulated, 10)
    ]
    pandas.DataFrame(table).to_csv(tmp_path / "outcomes.csv", index=False)
    result = json.loads(command("success", "outcomes.csv", "--json").stdout)
    low, high = stats.binomtest(9, 10).proportion_ci(method="wilson")
    first = {"policy": "<b>$a$", "source": "real", "count": 9, "runs": 10, "rate": 0.9}
    assert result["rates"][0] == first | {"low": approx(low), "high": approx(high)}
    assert result["ranking"]["mujoco"]["mmrv"] == approx(0.2)
    assert result["ranking"]["mujoco"]["pearson"] == approx(0.83987, abs=5e-6)
    assert result["differences"][0]["difference"] == approx(-0.2) and not result["notes"]
    shown = command(
        "success", "outcomes.csv", "--interval", "Clopper-Pearson", "--report", "r.html"
    )
    assert "MMRV 0.2" in shown.stdout and "55% to 99.7%" in shown.stdout
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 2 and "&lt;b&gt;$a$" in page and "<b>" not in page


@pytest.mark.parametrize("sources", [["real"], ["dart"], ["real", "dart"]])
def test_one_policy(tmp_path, sources):
    result = gapmeter.success([rows("a", source, 3, 3) for source in sources])
    assert counts(result) == [("a", source, 3, 3) for source in sources]
    assert [(x.mmrv, x.pearson) for x in result.ranking.values()] == [(None, None)] * (
        len(sources) - 1
    )
    gapmeter.write_report(result, tmp_path / "r.html")
    assert "succeeds in 3 of 3" in (tmp_path / "r.html").read_text()


def test_pairs_and_any_order_of_rows():
    ease = np.random.default_rng(4).random(230)
    simulated = 1.0 * (ease < 0.75)
    sample = powered.Paired(1.0 * (ease[:30] < 0.6), simulated[:30], simulated[30:])
    by_source = {"real": sample.real, "dart": [*sample.simulated, *sample.further]}
    table = [
        {"policy": "a", "source": source, "success": value, "condition": f"c{index}"}
        for source, values in by_source.items()
        for index, value in enumerate(values)
    ]
    result = gapmeter.success(table)
    (difference,), (estimate,) = result.differences, result.prediction_powered
    wrong = int((sample.simulated > sample.real).sum())
    assert (difference.method, difference.difference) == ("tango", approx(wrong / 30))
    assert (difference.low, difference.high) == tango(wrong, 0, 30)
    assert estimate.rate == approx(np.mean(by_source["dart"]) - wrong / 30)
    assert (estimate.low, estimate.high) == powered.suresim(sample)
    assert (estimate.pairs, estimate.further, estimate.narrower) == (30, 200, False)
    assert gapmeter.success(sorted(table, key=lambda row: row["success"])) == result
    assert gapmeter.success(pandas.DataFrame(table[::-1])) == result
    assert gapmeter.success([SimpleNamespace(outcomes=lambda: table[30:]), table[:30]]) == result


@pytest.mark.parametrize(
    ("real", "simulated", "method", "note"),
    [
        (rows("a", "real", 5, 12, True), rows("a", "s", 9, 12, True) * 3, "betting", "repeat"),
        (rows("a", "real", 1, 2, True) * 9, rows("a", "s", 1, 2, True), "newcombe", "under 10"),
        (rows("a", "real", 5, 12, True), rows("a", "s", 9, 11, True), "newcombe", "'11'"),
    ],
)
def test_conditions_that_do_not_pair_one_to_one(real, simulated, method, note):
    result = gapmeter.success(real + simulated)
    assert result.differences[0].method == method and note in result.notes[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Success;SOURCE;Policy\r\nPass; Real ;a\r\n;;\r\nFAIL;REAL;a\r\n1,0;s;a\r\n", "utf-8-sig"),
        (f"Success by policy\n\n{HEADER}a,real,yes\na,real,no\na,s,y".replace(",", "\t"), "utf-16"),
        (HEADER[:-1] + ',failure\n"a" ,real,True,\na,real,0,"fell,\nhard"\n# end\na,s,1', "utf-8"),
        (f"{HEADER}a,real,success\na,real,failure\n{HEADER}a,s,1.0\n", "utf-8"),
        ("policy  source  success\na  real  1\na  real  0\na  s  1\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (path := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    result = gapmeter.success([path, path])
    assert counts(result) == [("a", "real", 1, 2), ("a", "s", 1, 1)] and not result.notes


@pytest.mark.parametrize("name", ["hardware", "Real robot", "real_world", "HW", "physical"])
def test_the_robot_is_not_taken_for_a_simulator(tmp_path, name):
    result = gapmeter.success(rigs.write(tmp_path, "t.csv", f"{HEADER}a,{name},1\na,s,0\n"))
    assert counts(result) == [("a", "real", 1, 1), ("a", "s", 0, 1)]


def test_what_was_assumed_is_noted(tmp_path):
    text = "policy,source,success,operator\nPPO,real,1,Kim\nppo,real,0,Kim\n"
    notes = " ".join(gapmeter.success(rigs.write(tmp_path, "t.csv", text)).notes)
    assert "columns: operator" in notes and "one policy" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,real,1\n\na,real,\n", "line 4: success is blank"),
        (HEADER + "a,real,maybe\n", "line 2: success is 'maybe'"),
        (HEADER + "a,s,0.8\n", "a row with 1 or 0"),
        (HEADER + "a,s,0,8\n", "4 cells"),
        (HEADER + "a,real,1\n,real,1\n", "line 3: has no policy"),
        (HEADER + "# a,real,1\n", "a trial or a comment"),
        ('policy,source,success,note\na,real,1,"x\na,real,0,\n', "line 2: not valid CSV"),
        (HEADER, "no rows"),
        (HEADER + "a,real,1\nsource,policy,success\nreal,a,1\n", "line 3: is a second header"),
        ("policy,success\na,1\n", "no column 'source'"),
        ("policy,source,success,Success\na,real,1,0\n", "twice"),
        ("time,j1.position\n0,0\n", "task="),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        gapmeter.success(rigs.write(tmp_path, "t.csv", text))


@pytest.mark.parametrize(
    "option",
    [{"confidence": 95}, {"precision": math.nan}, {"interval": "wald"}, {"task": SWING_UP}],
)
def test_bad_options(option):
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        gapmeter.success(rows("a", "real", 1, 2), **option)


def ramp(name, speed, **facts):
    """With a target but no gains, and no velocity."""
    time = np.linspace(0, 1, 51)
    columns = {"time": time, "j1.position": speed * time, "j1.target": time}
    return replace(rigs.recording(columns, name), **{"simulated": False} | facts)


@pytest.fixture
def slowly(tmp_path):
    rule = '[[rule]]\nkind = "always"\nchannel = "j1.velocity"\nbelow = 1.5\n'
    return rigs.write(tmp_path, "slowly.toml", rule)


def test_runs_are_judged_without_simulation(pendulum, slowly):
    runs = [
        ramp("slow", 1),
        ramp("fast", 2),
        ramp("cut", 0.5, aborted="hot"),
    ]
    result = gapmeter.success(runs, robot=pendulum, task=slowly, policy="p")
    assert counts(result) == [("p", "real", 1, 3)]
    assert "j1.velocity" in result.runs[1].failure and "hot" in result.runs[2].failure
    with pytest.raises(InputError, match=r"slow: stores no outcome.*task="):
        gapmeter.success(runs)


def test_a_folder_with_its_table_counts_once(tmp_path, pendulum, slowly):
    folder = rigs.write(tmp_path, "out/outcomes.csv", HEADER + "p,dart,0\np,dart,0\n").parent
    facts = {
        "simulated": True,
        "outcome": False,
        "conditions": {"policy": "p", "simulator": "dart"},
    }
    real = ramp("c", 1, outcome=True, conditions={"policy": "p", "condition": 7.0})
    for run in (ramp("a", 1, **facts), ramp("b", 2, **facts), real):
        gapmeter.save_run(run, folder / f"{run.name}.h5")
    for named in (folder, list(folder.iterdir()), [folder, folder / "outcomes.csv"]):
        assert counts(gapmeter.success(named)) == [("p", "real", 1, 1), ("p", "dart", 0, 2)]
    judged = gapmeter.success(folder, robot=pendulum, task=slowly)
    assert counts(judged) == [("p", "real", 1, 1), ("p", "dart", 1, 2)]
    assert (
        judged.runs[2].condition == "7" and "overrules the stored outcome of a" in judged.notes[0]
    )


def test_the_real_swing_ups(sets):
    folder = sets / "double-pendulum"
    result = gapmeter.success(folder / "swing-ups", robot=folder / "robot.toml", task=SWING_UP)
    assert [int(run.name[-2:]) for run in result.runs if run.success] == [3, 5, 7, 10]
    assert counts(result) == [("policy", "real", 4, 10)]
    # The failures above are all too short, so the height needs a run that lasts and hangs.
    hanging = gapmeter.success(folder / "holdout", robot=folder / "robot.toml", task=SWING_UP)
    assert ["tip.z" in run.failure for run in hanging.runs] == [True, True]


def test_trials_count_alike_in_every_form(tmp_path, pendulum):
    def push(senses):
        return 3.0 * (senses.trial[:, None] % 2)

    rule = '[[rule]]\nkind = "always"\nchannel = "j1.position"\nbelow = 0.5\n'
    task, out = rigs.write(tmp_path, "low.toml", rule), tmp_path / "out"
    policy = replace(gapmeter.load_policy(push), action="feedforward")
    trials = gapmeter.trials(pendulum, policy, task=task, trials=4, seconds=0.5, keep=True, out=out)
    results = [gapmeter.success(named) for named in (trials, out, list(out.glob("*.h5")))]
    results.append(gapmeter.success(out, robot=pendulum, task=task))
    assert [counts(result) for result in results] == [[("push", "mujoco", 2, 4)]] * 4


def test_a_source_that_could_be_a_robot_is_not_taken_for_a_simulator():
    with pytest.raises(InputError, match="'real_lab2' could be a robot"):
        gapmeter.success(rows("a", "real", 9, 10) + rows("a", "real_lab2", 1, 10))
