"""The meaning of each figure. With the motors off and no gravity the replay stands still, so the
error is whatever motion the log is given."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gapmeter
from gapmeter import InputError
from gapmeter.metrics import scoring
from gapmeter.playback import replayer
from gapmeter.playback.zero_order_hold import HeldCommands

import rigs

STILL = """<mujoco><option gravity="0 0 0"/><worldbody>
<body><joint name="a"/><geom size=".1"/></body><body><joint name="b"/><geom size=".1"/></body>
<body><joint name="s" type="slide"/><geom size=".1"/></body></worldbody></mujoco>"""


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    return rigs.write(tmp_path_factory.mktemp("model"), "still.xml", STILL)


def drifting(name="drift", **positions):
    """Rows 0.1 s apart. The velocity column is all but zero, so that it is believed."""
    rows = len(next(iter(positions.values())))
    columns = {"time": np.arange(rows) / 10}
    for joint, values in positions.items():
        columns |= {
            f"{joint}.position": np.array(values),
            f"{joint}.velocity": np.full(rows, 1e-30),
        }
    return rigs.recording(columns, name)


ERRORS = {"a": [0, 0.1, 0.3, 0.0, 0.1], "b": [0, 0.0, -0.4, 0.0, 0.1]}


@pytest.mark.parametrize(
    ("norm", "delta"), [("l2", 0.5), ("linf", 0.4), ("l1", 0.7), ("rms", 0.5 / 2**0.5)]
)
def test_norms(still, norm, delta):
    assert gapmeter.gap(still, drifting(**ERRORS), norm=norm).delta == pytest.approx(delta)


def test_figures_by_hand(still):
    gap = gapmeter.gap(still, drifting(**ERRORS), tolerance=0.2)
    assert gap.horizon == pytest.approx(0.4)
    assert gap.rmse == pytest.approx((0.28 / 10) ** 0.5)
    assert gap.mae == pytest.approx(1.0 / 10)
    assert gap.joints["b"].rmse == pytest.approx((0.17 / 5) ** 0.5)
    assert gap.p99 == pytest.approx(0.5 - 0.04 * (0.5 - 0.02**0.5))
    assert (gap.worst.joint, gap.worst.time, gap.worst.stale) == ("b", 0.2, False)
    assert gap.time_to_tolerance == 0.2
    assert [gap.curve.delta[i] for i in (0, 49, 50, 99, 100)] == pytest.approx(
        [0, 0, 0.1, 0.1, 0.5]
    )
    assert gapmeter.gap(still, drifting(**ERRORS), tolerance=0.6).time_to_tolerance is None


def test_horizon_start_end_and_joints(still):
    def delta(**options):
        return gapmeter.gap(still, drifting(**ERRORS), **options).delta

    assert delta(horizon=0.1) == delta(end=0.15) == pytest.approx(0.1)
    assert delta(start=0.3) == pytest.approx(0.02**0.5)
    assert delta(joints="a") == pytest.approx(0.3)


def test_runs_are_pooled_by_sample(still):
    gap = gapmeter.gap(
        still, [drifting("short", a=[0, 0.3]), drifting("long", a=[0, 0.1, 0.1, 0.1])]
    )
    assert gap.rmse == pytest.approx((0.12 / 6) ** 0.5)
    assert [run.delta for run in gap.runs] == pytest.approx([0.3, 0.1])
    assert (gap.worst.run, gap.horizon) == ("short", pytest.approx(0.3))


def test_windows_restart_and_do_not_score_their_first_row(still):
    run = drifting(a=[0, 0.1, 0.2, 0.4, 0.6, 0.9, 1.2])
    gap = gapmeter.gap(still, run, window=0.2)
    assert (gap.windows.count, gap.horizon) == (3, 0.2)
    assert (gap.windows.median, gap.delta) == pytest.approx((0.4, 0.6))
    assert gap.mae == pytest.approx((0.1 + 0.2 + 0.2 + 0.4 + 0.3 + 0.6) / 6)
    assert gapmeter.gap(still, run, window=0.2, horizon=0.1).mae == pytest.approx(0.2)


def test_radians_and_metres_stay_apart_unless_weighted(still):
    run = drifting(a=[0, 0.3], s=[0, 0.04])
    gap = gapmeter.gap(still, run)
    assert (gap.delta, gap.unit, gap.sliders.delta) == (0.3, "rad", 0.04)
    weighted = rigs.write(still.parent, "robot.toml", 'model = "still.xml"\n[weights]\ns = 10')
    assert gapmeter.gap(weighted, run).delta == pytest.approx(0.5)


def test_a_stale_row_is_pointed_out(pendulum):
    columns = rigs.plain_log(rigs.pendulum())
    fastest = np.abs(columns["j1.velocity"][:150]).argmax()
    columns["j1.position"][fastest : fastest + 3] = columns["j1.position"][fastest - 1]
    worst = gapmeter.gap(pendulum, rigs.recording(columns)).worst
    assert (worst.time, worst.stale) == (columns["time"][fastest + 2], True)


def test_column_order_letter_case_and_time_origin_do_not_matter(tmp_path, two_links):
    columns = rigs.plain_log(rigs.two_links(), damping=0.2)
    expected = gapmeter.gap(two_links, rigs.write_csv(tmp_path, "a.csv", columns)).delta
    assert expected > 0.05
    moved = {name.upper(): columns[name] for name in reversed(columns)}
    assert gapmeter.gap(two_links, rigs.write_csv(tmp_path, "b.csv", moved)).delta == expected
    moved["TIME"] = moved["TIME"] + 1.7e9
    late = gapmeter.gap(two_links, rigs.write_csv(tmp_path, "c.csv", moved))
    assert late.delta == pytest.approx(expected, rel=1e-4)


def test_replay_follows_jittered_stamps_and_holds_through_a_hole(tmp_path, pendulum):
    steps = np.random.default_rng(0).integers(7, 14, 200)
    steps[100] = 500
    columns = rigs.plain_log(rigs.pendulum(), time=np.append(0, np.cumsum(steps)) / 1000)
    gap = gapmeter.gap(pendulum, rigs.write_csv(tmp_path, "run.csv", columns))
    assert gap.delta < 1e-7
    assert "1 hole in time (0.5 s before row 101, at" in gap.notes[1]
    assert "jitters by up to 3 ms" in gap.notes[0]


def test_stray_nan_cells_change_nothing_else(tmp_path, two_links):
    columns = rigs.plain_log(rigs.two_links())
    columns["j1.position"][[0, 50, -1]] = columns["j2.kp"][70] = np.nan
    gap = gapmeter.gap(two_links, rigs.write_csv(tmp_path, "run.csv", columns))
    assert gap.delta < 1e-7
    assert any("starts at 0.01 s" in note for note in gap.notes)


def test_commands_may_have_their_own_clock(pendulum):
    slow = rigs.plain_log(rigs.pendulum(), time=np.arange(41) / 20)
    fine = gapmeter.Channel(np.arange(401) / 200, np.zeros(401))
    channels = dict(rigs.recording(slow).channels) | {"j1.feedforward": fine}
    assert gapmeter.gap(pendulum, gapmeter.Recording("r", channels)).delta < 1e-7


@pytest.mark.parametrize("column", ["absent", "zeros"])
def test_start_velocity_is_estimated_where_the_log_has_none(pendulum, column):
    columns = rigs.plain_log(rigs.pendulum(), kp=0, kd=0, start=0.5)
    columns["j1.velocity"][:] = 0
    columns = rigs.without(columns, "velocity") if column == "absent" else columns
    gap = gapmeter.gap(pendulum, rigs.recording(columns), window=0.25)
    assert gap.delta < 3e-3
    assert "start velocity is estimated" in gap.notes[0]


def test_gains_come_from_the_log_then_the_options(pendulum):
    columns = rigs.plain_log(rigs.pendulum())
    bare = rigs.recording(rigs.without(columns, "kp", "kd"))
    assert gapmeter.gap(pendulum, bare, kp=10, kd=0.3).delta < 1e-7
    with pytest.raises(InputError, match="j1 has a target but no kd"):
        gapmeter.gap(pendulum, bare, kp=10)
    overruled = gapmeter.gap(pendulum, rigs.recording(columns), kp=99)
    assert overruled.delta < 1e-7
    assert "kp= is not used" in overruled.notes[0]
    with pytest.raises(InputError, match="j1 has a target but no kp"):
        gapmeter.gap(pendulum, bare)


def test_joints_without_command_or_measurement_are_stated(pendulum, two_links):
    free = rigs.without(rigs.plain_log(rigs.pendulum(), kp=0, kd=0), "target", "kp", "kd")
    gap = gapmeter.gap(pendulum, rigs.recording(free))
    assert gap.delta < 1e-7
    assert "holds no commands" in gap.notes[0]
    partial = gapmeter.gap(two_links, rigs.recording(rigs.plain_log(rigs.pendulum())))
    assert list(partial.joints) == ["j1"]
    assert "swinging freely: j2" in partial.notes[0]
    assert "not scored" in partial.notes[1]


def test_a_misnamed_joint_stops_and_a_spare_one_is_noted(pendulum, two_links):
    columns = rigs.plain_log(rigs.two_links())
    misnamed = {name.replace("j2", "j_2"): values for name, values in columns.items()}
    with pytest.raises(InputError, match=r"'j_2' is not in .*Did you mean 'j2'"):
        gapmeter.gap(two_links, rigs.recording(misnamed))
    assert "left out: j2" in gapmeter.gap(pendulum, rigs.recording(columns)).notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": -1}, "horizon="),
        ({"window": float("nan")}, "window="),
        ({"window": 0.001}, "none falls within"),
        ({"start": 9}, "under two rows"),
        ({"start": 1, "end": 0.5}, "not after start="),
        ({"joints": "knee*"}, "matches no joint"),
        ({"norm": "l3"}, "norm="),
        ({"sim": "mujocco"}, "Did you mean 'mujoco'"),
        ({"timestep": 1e-9}, "timestep="),
    ],
)
def test_bad_options_are_refused(pendulum, options, message):
    with pytest.raises(InputError, match=message):
        gapmeter.gap(pendulum, rigs.recording(rigs.constant_log(2, position=0)), **options)


def test_logs_that_cannot_be_meant_are_refused_quickly(pendulum):
    columns = rigs.constant_log(2, position=0, target=0, kp=1, kd=0)
    for changed, message in (
        (columns | {"time": columns["time"] * 1000}, "10 s apart"),
        (columns | {"time": np.append(columns["time"][:-1], 1e9)}, "over the limit"),
        (rigs.without(columns, "position"), "no measured state"),
        (rigs.without(columns, "target"), "a kp but no target"),
    ):
        with pytest.raises(InputError, match=message):
            gapmeter.gap(pendulum, rigs.recording(changed))


def test_any_number_of_workers_gives_the_same_result(two_links, sim, monkeypatch):
    monkeypatch.setattr(replayer, "WORKERS_PAY_AFTER_SECONDS", 0)
    run = rigs.recording(rigs.plain_log(rigs.two_links(), damping=0.1))
    params = gapmeter.Parameters({"joint.*.friction": 0.1, "actuator.*.delay": 0.0042})
    one, three = (
        gapmeter.gap(two_links, run, sim=sim, window=0.3, params=params, workers=workers)
        for workers in (1, 3)
    )
    assert one == three


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.floats(-2, 2), min_size=3, max_size=12), st.sampled_from([None, 0.2]))
def test_delta_never_falls_as_the_horizon_grows(still, positions, window):
    gap = gapmeter.gap(still, drifting(a=positions), window=window)
    assert np.diff(gap.curve.delta).min() >= 0
    assert gap.curve.delta[-1] == gap.delta >= gap.p99
    assert gap.delta + 1e-12 >= gap.rmse


@pytest.mark.slow
@settings(max_examples=10)
@given(st.randoms(use_true_random=False), st.floats(-1e3, 2e9))
def test_the_order_of_columns_and_the_origin_of_time_change_nothing(
    tmp_path_factory, random, origin
):
    folder = tmp_path_factory.mktemp("moved")
    robot = rigs.write(folder, "two.urdf", rigs.two_links())
    log = rigs.plain_log(rigs.two_links(), seconds=0.5, damping=0.1)
    moved = {name: log[name] for name in random.sample(list(log), len(log))}
    moved["time"] = log["time"] + origin
    one, other = (gapmeter.gap(robot, rigs.write_csv(folder, "a.csv", own)) for own in (log, moved))
    assert (other.delta, other.rmse) == pytest.approx((one.delta, one.rmse), rel=1e-3)


@given(st.dictionaries(st.integers(0, 99), st.floats(-9, 9), min_size=1), st.integers(1, 20))
def test_step_averages_equal_a_fine_sum(changes, width):
    time, values = np.array(sorted(changes.items())).T
    edges = np.arange(-20, 120, width, dtype=float)
    fine = values[np.maximum(np.searchsorted(time, np.arange(-20, edges[-1]), "right") - 1, 0)]
    averages = HeldCommands(time, values[:, None]).averages(edges)[:, 0]
    assert averages == pytest.approx(fine.reshape(-1, width).mean(axis=1), abs=1e-9)


def test_scoring_in_blocks_changes_no_figure(still, monkeypatch):
    run = drifting(**ERRORS)
    sparse = gapmeter.Channel(np.array([0, 0.1, 0.4]), np.array([0, 0.5, 0.1]))
    run.channels["b.position"] = sparse
    whole = gapmeter.gap(still, run, allow="all")
    monkeypatch.setattr(scoring, "_ROWS_AT_ONCE", 2)
    parted = gapmeter.gap(still, run, allow="all")
    assert parted.delta == whole.delta == pytest.approx(np.hypot(0.3, 0.5))
    assert (parted.worst, parted.curve) == (whole.worst, whole.curve)
    assert (parted.rmse, parted.mae) == pytest.approx((whole.rmse, whole.mae))
    assert parted.joints["b"].rmse == pytest.approx(whole.joints["b"].rmse)
