"""The Barkour score against published test values, the course in each engine, and the navigator."""

import json
import math
import pickle
from contextlib import closing
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gapmeter
from gapmeter import Channel, InputError, Recording
from gapmeter.features.barkour.navigator import Navigator, RouteFollower, RoutePlan
from gapmeter.features.barkour.scene import on_the_course, write_scene
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.engines.registry import EnginePool, find_engine
from gapmeter.tasks import barkour, barkour_course
from gapmeter.tasks.barkour import BasePath, score_path
from gapmeter.tasks.judge import judge
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import read_task

import rigs

PATH = [
    *[(0.5, -0.5), (1.5, -0.3), (1.9, -0.3), (2.5, -0.9), (3.2, -0.3), (3.8, -0.9), (4.3, -0.3)],
    *[(4.7, -1.1), (3.6, -1.8), (2.2, -2.8), (0.8, -3.8), (1.2, -4.5), (2.2, -4.5), (3.9, -4.5)],
    (4.5, -4.5),
]
# A ball for a foot, 0.2 m under a hinge, and no shape on the trunk.
HOPPER = """<mujoco><worldbody><body name="trunk" pos="0 0 1"><freejoint/>
<inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
<body name="leg"><joint name="hip" axis="0 1 0"/><geom size="0.02" pos="0 0 -0.2" mass="0.1"/>
</body></body></worldbody></mujoco>"""
TILE = """<mujoco><worldbody><body name="tile" pos="0 0 1"><freejoint/>
<geom type="box" size="0.1 0.1 0.02" mass="1"/></body></worldbody></mujoco>"""


def rows(step=2.0, stay=5.0):
    time = np.r_[np.arange(15) * step, 14 * step + stay]
    return np.column_stack([time, [*PATH, PATH[-1]]])


def table(values, header="time,x,y", mark=","):
    return "\n".join([header, *(mark.join(map(str, row)) for row in values)]) + "\n"


def scored(points, time=None, touched=False):
    x, y = np.array(points, float).T
    time = np.arange(len(x), dtype=float) if time is None else np.array(time, float)
    return score_path(BasePath("run", time, x, y, touched))


def done(result):
    return [name for name, own in result.obstacles.items() if own.done]


@pytest.mark.parametrize(
    ("step", "stay", "touched", "expected"),
    [(0.5, 5, 0, 1.0), (2, 5, 0, 0.84651), (2, 5, 1, 0.72284), (2, 4, 0, 0.4)],
)
def test_scores_of_the_test_path(tmp_path, step, stay, touched, expected):
    values = np.c_[rows(step, stay), touched * (np.arange(16) == 13)]
    result = gapmeter.barkour_score(
        rigs.write(tmp_path, "r.csv", table(values, "time,x,y,touched"))
    )
    assert result.score == pytest.approx(expected, abs=5e-6)
    assert (result.gates_passed, result.gates, result.run_seconds) == (13, 13, 13 * step)
    assert result.notes == ()


def test_a_robot_that_never_leaves_scores_zero(tmp_path):
    file = rigs.write(tmp_path, "r.csv", "time,x,y\n0,0.5,-0.5\n9,0.5,-0.5\n")
    assert gapmeter.barkour_score(file).score == 0


def test_the_command_gives_no_jump_unseen_and_shows_both_scores(tmp_path, command):
    rigs.write(tmp_path, "<i>.csv", table(rows()))
    run = command("barkour", "score", "<i>.csv", "--json", "--plot", "p.png", "--report", "r.html")
    result = json.loads(run.stdout)
    assert result["touched"] is None and not result["obstacles"]["broad-jump"]["done"]
    scores = result["score"], result["score_if_cleared"]
    assert scores == pytest.approx((0.72284, 0.84651), abs=5e-6)
    assert result["allotted_seconds"] == pytest.approx(14 / 1.69)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    page = (tmp_path / "r.html").read_text()
    assert "scores 0.723" in page and "scores 0.847" in page
    assert "<i>" not in page


def test_the_rules_at_their_edges():
    start = "start-table"
    assert done(scored([(1.37, -0.3), (1.385, -0.3)])) == [
        start
    ]  # Near is enough for a short step.
    assert done(scored([(1.3, -0.3), (1.39, -0.3)])) == []
    assert done(scored([(1.5, -0.3), (1.3, -0.3)])) == [start]
    assert done(scored([(1.4, 0.5), (1.4, -1.0)])) == []
    assert len(scored([(1.5, -4.5), (3.9, -4.5)]).obstacles["broad-jump"].passed_at) == 1
    on, edge, off = (4.5, -4.5), (5.04, -4.5), (5.06, -4.5)
    assert scored([on, edge, on], [0, 1, 5 - 1e-7]).finished
    assert not scored([on, edge], [0, 6]).finished
    assert not scored([on, off, on, on], [0, 1, 2, 20]).finished
    assert done(scored([on, on, (1.3, -0.3), (1.5, -0.3)], [0, 5, 6, 7])) == ["end-table"]
    slow = rows(20)
    assert scored(slow[:, 1:], slow[:, 0]).score == pytest.approx(1 - 0.01 * (260 - 18 / 1.69))


@pytest.mark.parametrize("rate", [7, 50, 1000])
def test_resampling_and_the_size_of_a_block_change_no_gate(rate, monkeypatch):
    time, x, y = rows(2, 6).T
    fine = np.arange(0, time[-1], 1 / rate)
    points = np.c_[np.interp(fine, time, x), np.interp(fine, time, y)]
    whole = scored(points, fine + 1.7e9)
    monkeypatch.setattr(barkour, "_ROWS_AT_ONCE", 13)
    assert scored(points, fine + 1.7e9) == whole
    # The start gate is at 1.8 s, less 0.02 m at 0.5 m/s; the table's edge is at 26.33 s.
    assert whole.run_seconds == pytest.approx(26.333 - 1.78, abs=0.03 + 1 / rate)
    assert whole.obstacles_done == 5


def test_a_table_as_people_save_it(tmp_path):
    values = [
        (f"{1e3 * y:.0f}", str(t == 26).upper(), f"{t * 1e3:.0f}", str(x).replace(".", ","))
        for t, x, y in rows().tolist()
    ]
    text = "Run 7\n\n" + table(values, "Y [mm];Touched;TIME (ms);X", ";")
    (file := tmp_path / "r.csv").write_text(text, encoding="utf-16")
    assert gapmeter.barkour_score(file).score == pytest.approx(0.72284, abs=5e-6)
    assert gapmeter.barkour_score(file, touched=False).score == pytest.approx(0.84651, abs=5e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x\n0,1\n", "no single column 'y'"),
        ("0,1,2\n1,2,3\n", "columns time, x and y"),
        ("time,x,y\n0,1,2\n1,far,3\n", "line 3, column 'x'"),
        ("time,x,y,touched\n0,1,2,0\n1,1,2,3\n", "line 3, column 'touched': 3 is not 0 or 1"),
        ("time,x [ft],y\n0,1,2\n", "'ft' is not known"),
        ("time,x,y\n0,inf,2\n", "no measurement"),
        (table([(t % 50, 0.5, -0.5) for t in range(100)]), "time jumps back"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        gapmeter.barkour_score(rigs.write(tmp_path, "r.csv", text))


@pytest.mark.parametrize(
    ("factors", "doubt"),
    [([1, 1e3, 1e3], "in metres"), ([1, -1, 1], "frame"), ([1, 1, -1], "the course's frame")],
)
def test_a_path_in_other_units_or_axes_is_refused(tmp_path, factors, doubt):
    file = rigs.write(tmp_path, "r.csv", table(rows() * factors))
    with pytest.raises(InputError, match=doubt):
        gapmeter.barkour_score(file)


def hopper_run(height, hip, rate=20, climb=1):
    """The test path with one more row, over the board's middle, at the given height and angle."""
    time, x, y = np.insert(rows(), 13, [25, 2.75, -4.5], axis=0).T
    fine = np.arange(round(time[-1] * rate) + 1) / rate
    time, x, y = fine, np.interp(fine, time, x), np.interp(fine, time, y)
    over, on_ramp = time == 25, (time >= 16) & (time <= 18)
    usual = np.where(abs(time - 25) < 1, 0.5, 0.22 + climb * on_ramp)
    columns = {
        "x": x,
        "y": y,
        "z": np.where(over, height, usual),
        "qw": 1,
        "qx": 0,
        "qy": 0,
        "qz": 0,
    }
    channels = {
        f"base.{name}": Channel(time, values + 0 * time) for name, values in columns.items()
    }
    return channels | {"hip.position": Channel(time, hip * over)}


def verdict(folder, channels, rule):
    task = read_task(rigs.write(folder, "t.toml", f'[[rule]]\nkind = "barkour"\n{rule}'))
    robot = gapmeter.load_robot(rigs.write(folder, "h.xml", HOPPER), base="free")
    signals = Signals(task, robot.mechanism, channels, "run")
    return judge(task, signals, signals, channels["base.x"].time)


@pytest.mark.parametrize(
    ("height", "hip", "touched"),
    [(0.22, 0, True), (0.23, 0, False), (0.22, 0.4, False), (0.02 + 0.2 * math.cos(1), 1, True)],
)
def test_the_rule_sees_a_foot_on_the_board(tmp_path, height, hip, touched):
    failure, measures = verdict(tmp_path, hopper_run(height, hip), "above = 0.8")
    # From the start gate at 1.8 s to the end table's edge at 26.35 s.
    allotted = (14 if touched else 18) / 1.69
    assert measures["score"] == pytest.approx(1 - 0.1 * touched - 0.01 * (24.55 - allotted))
    assert (measures["broad-jump"], measures["a-frame"]) == (not touched, 1)
    assert "not done: broad jump" in failure if touched else failure is None


def test_an_unknown_board_never_decides_the_rule(tmp_path):
    channels = {name: hopper_run(0.22, 0)[name] for name in ("base.x", "base.y")}
    assert verdict(tmp_path, channels, "above = 0.7").measures["board unknown"] == 1
    with pytest.raises(InputError, match="does not show which"):
        verdict(tmp_path, channels, "above = 0.8")
    assert verdict(tmp_path, channels, "above = 0.8\ntouched = false").failure is None
    channels["touched"] = Channel([0, 25], [0, 1])
    assert verdict(tmp_path, channels, "above = 0.8\ntouched = false").failure


def test_an_obstacle_earns_nothing_against_or_without_evidence(tmp_path):
    def score(**options):
        run = Recording("run", hopper_run(0.3, 0, **options))
        return gapmeter.barkour_score(run, robot=rigs.write(tmp_path, "h.xml", HOPPER))

    assert (score().obstacles_done, score().touched) == (5, False)
    assert not score(climb=0).obstacles["a-frame"].done
    assert "not done: A-frame" in verdict(tmp_path, hopper_run(0.3, 0, climb=0), "above = 0.9")[0]
    # A foot may have come down between rows that are half a second apart.
    assert (score(rate=2).touched, score(rate=2).obstacles["broad-jump"].done) == (None, False)


@pytest.mark.parametrize("engine", ["mujoco", "pybullet", "dart"])
def test_a_tile_rests_on_the_tables_and_on_both_slopes(tmp_path, engine):
    write_scene(tmp_path / "course.xml")
    rigs.write(tmp_path, "tile.xml", TILE)
    text = 'model = "tile.xml"\nbase = "free"\nscene = "course.xml"'
    layout = gapmeter.load_robot(rigs.write(tmp_path, "robot.toml", text)).layout
    first, last, slope = np.array([4, -1.55]), np.array([1.15, -3.55]), math.radians(30)
    ramp = np.linalg.norm(last - first) / 4 * math.tan(slope) + 0.02 / math.cos(slope)
    places = [(0.5, -0.5), (4.5, -4.5), (0.5, -2), (3 * first + last) / 4, (first + 3 * last) / 4]
    rest = np.c_[places, [0.12, 0.12, 0.02, ramp, ramp]]
    heading = math.atan2(*(last - first)[::-1])
    turns = Rotation.from_euler("ZY", [[heading, lean * slope] for lean in (0, 0, 0, -1, 1)])
    pose = np.c_[rest + np.array([0, 0, 0.005]), turns.as_quat(scalar_first=True)][:, None]
    none = np.zeros((5, 0))
    with closing(EnginePool(layout)) as pool:
        opened, bodies = pool.opened(find_engine(engine)), Bodies(pose, np.zeros((5, 1, 6)))
        values = layout.unpack(np.tile(layout.stock, (5, 1)))
        opened.reset(values, none, none, Commands(*[none[None]] * 6), 0.002, bodies)
        states = opened.advance(Commands(*[np.zeros((250, 5, 0))] * 6))
    np.testing.assert_allclose(states.pose[-1, :, 0, :3], rest, atol=0.006)


def test_the_scene_replaces_no_other_file_and_a_robot_keeps_its_parameters(tmp_path):
    with pytest.raises(InputError, match="overwrite=True"):
        write_scene(rigs.write(tmp_path, "h.xml", HOPPER))
    text = 'model = "h.xml"\nbase = "free"\nparameters."contact.friction" = 0.4'
    robot = gapmeter.load_robot(rigs.write(tmp_path, "robot.toml", text))
    placed = on_the_course(robot)
    np.testing.assert_array_equal(placed.layout.stock, robot.layout.stock)
    assert sum(shape.link < 0 for shape in placed.mechanism.shapes) == 11


def steered(plan, is_blocked=lambda x, y: False):
    """A point that does just as it is told, unless a wall is in its way."""
    pilot, place, heading, points = RouteFollower(plan), complex(0.5, -0.5), 0.0, []
    while pilot.ending is None:
        assert len(points) < 4500 / min(plan.speed, 1)
        forward, left, yaw = pilot.command(len(points) / 50, place.real, place.imag, heading)
        assert math.hypot(forward, left) <= plan.speed + 1e-9
        points.append((place.real, place.imag))
        moved = place + complex(forward, left) * np.exp(1j * heading) / 50
        place, heading = place if is_blocked(moved.real, moved.imag) else moved, heading + yaw / 50
    return pilot, scored(points, np.arange(len(points)) / 50)


def on_the_ramp(x, y, margin=0.0):
    seen = (x - 4 + 1j * (y + 1.55)) * np.exp(-1j * math.atan2(-2, -2.85))
    return (seen.real > 0.3) & (seen.real < 3.2) & (abs(seen.imag) < 0.55 + margin)


SKIPPABLE = list(barkour_course.OBSTACLES)[1:]


@pytest.mark.parametrize("skip", [own for n in range(5) for own in combinations(SKIPPABLE, n)])
def test_the_navigator_does_every_obstacle_but_those_skipped(skip):
    pilot, result = steered(RoutePlan(1.0, frozenset(skip)))
    assert done(result) == [name for name in barkour_course.OBSTACLES if name not in skip]
    assert not pilot.gave_up
    x, y = result.path.x, result.path.y
    assert min(np.hypot(x - a, y - b).min() for a, b in barkour_course.POLES) > 0.2
    assert on_the_ramp(x, y, 0.2).any() == ("a-frame" not in skip)
    # It never earns the jump by walking round the board.
    assert ((abs(x - 2.75) < 0.25) & (abs(y + 4.5) < 0.6)).any() == ("broad-jump" not in skip)


@pytest.mark.parametrize("speed", [0.1, 2.0])
@pytest.mark.parametrize(
    ("obstacle", "wall"),
    [
        ("weave-poles", lambda x, y: abs(x - 2.5) < 0.1 and -1 < y < -0.5),
        ("a-frame", on_the_ramp),
        ("broad-jump", lambda x, y: abs(x - 2.75) < 0.05 and y < -4.2),
        ("end-table", lambda x, y: x > 3.8 and y < -4),
    ],
)
def test_the_navigator_gives_up_where_it_is_stuck(obstacle, wall, speed):
    pilot, result = steered(RoutePlan(speed), wall)
    assert list(pilot.gave_up) == [obstacle]
    assert done(result) == [name for name in barkour_course.OBSTACLES if name != obstacle]


def hold(senses):
    return 0 * senses.position


def test_a_fall_ends_the_run_and_a_trunk_that_cannot_collide_is_noted(tmp_path):
    robot, policy = rigs.write(tmp_path, "h.xml", HOPPER), gapmeter.Policy(hold, kp=5, kd=0.1)
    result = gapmeter.barkour_run(robot, policy, trials=1)
    trial = result.cases[0].trials[0]
    assert (trial.ending, trial.result.score) == ("fell", 0)
    assert trial.result.path.z[0] == pytest.approx(0.1 + 0.22, abs=0.011)
    assert "trunk has no collision shape" in result.notes[0]
    misspelt = gapmeter.barkour_run(robot, policy, trials=1, conditions="policy.kp_scal=2")
    assert any("did you mean policy.kp_scale" in note for note in misspelt.notes)
    assert pickle.loads(pickle.dumps(Navigator(hold, RoutePlan(1.0)))).act is hold
    for bad in ({"skip": "start-table"}, {"speed": math.nan}, {"conditions": "command.yaw=1"}):
        with pytest.raises(InputError):
            gapmeter.barkour_run(robot, policy, **bad)


def test_go1_weaves_but_neither_climbs_nor_jumps(real_data, tmp_path):
    go1 = gapmeter.get_dataset("go1-policy", tmp_path / "go1").parent
    robot, out = go1 / "whole-body.toml", tmp_path / "runs"
    result = gapmeter.barkour_run(robot, go1 / "policy.toml", trials=1, out=out)
    trial = result.cases[0].trials[0]
    assert done(trial.result)[:2] == ["start-table", "weave-poles"]
    assert not {"a-frame", "broad-jump"} & set(done(trial.result))
    assert "a-frame" in trial.gave_up
    assert trial.result.touched
    again = gapmeter.barkour_score(out / "mujoco-000.h5")
    assert (again.score, again.touched, again.simulated) == (trial.result.score, True, True)
    gapmeter.write_report(result, tmp_path / "r.html")
    assert "A-frame (stuck)" in (tmp_path / "r.html").read_text()
