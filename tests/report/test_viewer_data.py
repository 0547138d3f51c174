"""What a page holds for its viewer. `.ci/check_viewer.py` tests what a browser makes of it."""

import base64
import hashlib
import json
import re
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gapmeter
from gapmeter.features.gap.view import gap_view
from gapmeter.report.html import notebook_html, page_html
from gapmeter.report.lookup import report_of
from gapmeter.report.viewer.layout import family, side_by_side
from gapmeter.report.viewer.page_data import page_data
from gapmeter.report.viewer.simplify import simplified
from gapmeter.report.viewer.takes import Chart, Line, Poses, Take
from gapmeter.simulators.loading.mesh_files import Mesh
from gapmeter.simulators.model.urdf_elements import obj_text

import rigs

STORED = Path(__file__).parents[1] / "format_1"
BOX = """<mujoco><worldbody><geom type="plane" size="1 1 1" pos="0 0 -.5"/>
<body name="box" pos="0 0 1"><freejoint/><geom type="box" size=".1 .2 .3"/></body>
</worldbody></mujoco>"""
MESH = '<{0}><geometry><mesh filename="{1}"/></geometry></{0}>'
BALL = '<collision><geometry><sphere radius="0.07"/></geometry></collision>'


def page_of(result):
    return page_html(report_of(result), None)


def data_of(result):
    text = re.search(r'<script type="application/json">(.*?)</script>', page_of(result))[1]
    return json.loads(text, parse_constant=pytest.fail)


def arrays_of(data):
    planes, arrays = np.frombuffer(zlib.decompress(base64.b64decode(data["bytes"])), "u1"), []
    for length, low, step in data["arrays"]:
        own, planes = planes[: 4 * length], planes[4 * length :]
        folded = 256 ** np.arange(4) @ own.reshape(4, -1)
        steps = np.cumsum(np.where(folded % 2, -(folded + 1) // 2, folded // 2))
        arrays.append(np.where(steps, low + (steps - 1) * step, np.nan))
    return arrays


def lines_of(data, title):
    charts, arrays = (x for group in data["takes"][0]["groups"] for x in group), arrays_of(data)
    lines = next(chart["lines"] for chart in charts if chart["title"] == title)
    return {line["variant"] or line["role"]: [arrays[n] for n in line["series"]] for line in lines}


def ring(count):
    """A torus of radii 0.1 and 0.03, with 2 × count² triangles."""
    i, j = np.divmod(np.arange(count**2), count)
    u, v = 2 * np.pi * i / count, 2 * np.pi * j / count
    radius = 0.1 + 0.03 * np.cos(v)
    a, b, c, d = ((i + x) % count * count + (j + y) % count for x in (0, 1) for y in (0, 1))
    vertices = np.c_[radius * np.cos(u), radius * np.sin(u), 0.03 * np.sin(v)]
    return Mesh(vertices, np.r_[np.c_[a, c, d], np.c_[a, d, b]])


def hovering(**channels):
    time = np.arange(31) / 100
    log = {f"base.{name}": 0 * time + value for name, value in channels.items()}
    return rigs.recording({"time": time} | log)


@pytest.mark.slow
def test_the_lines_are_the_logs_and_the_torque_is_the_pd_laws(pendulum):
    log = rigs.plain_log(rigs.pendulum())
    log["j1.effort"] = 10 * (log["j1.target"] - log["j1.position"]) - 0.3 * log["j1.velocity"]
    data = data_of(gapmeter.gap(pendulum, rigs.recording(log | {"time": log["time"] + 1.7e9})))
    assert arrays_of(data)[data["takes"][0]["time"]] == pytest.approx(log["time"], abs=1e-6)
    positions, torques = lines_of(data, "j1"), lines_of(data, "j1 torque")
    for name, column in {"real": "position", "simulated": "position", "target": "target"}.items():
        assert positions[name][0] == pytest.approx(log[f"j1.{column}"], abs=2e-4)
    assert torques["real"][0] == pytest.approx(
        log["j1.effort"], abs=np.ptp(log["j1.effort"]) / 4096
    )
    # A replay's row has the torque that led up to it, under the target before.
    before = log["j1.effort"][1:] - 10 * np.diff(log["j1.target"])
    assert torques["simulated"][0][1:] == pytest.approx(before, abs=0.15)


@pytest.mark.slow
def test_it_opens_at_the_worst_error_with_that_joint_first(two_links):
    log = rigs.plain_log(rigs.two_links())
    bump = 0.2 * np.exp(-(((log["time"] - 1.3) / 0.1) ** 2))
    runs = [
        rigs.recording(log, "good"),
        rigs.recording(log | {"j2.position": log["j2.position"] + bump}, "bad"),
    ]
    first, second = data_of(gapmeter.gap(two_links, runs, allow="all"))["takes"]
    assert (first["name"], second["name"], first["moment"]) == ("bad", "good", pytest.approx(1.3))
    assert [[chart["title"] for chart in group] for group in first["groups"]] == [
        ["j2", "j2 torque"],
        ["j1", "j1 torque"],
    ]


@pytest.mark.slow
def test_the_run_that_a_fit_made_worse_comes_second(pendulum):
    dampings = {"worse": 0.02, "better": 1.2, "worst": 3}
    runs = [
        rigs.recording(rigs.plain_log(rigs.pendulum(), damping=d), n) for n, d in dampings.items()
    ]
    before, after = (
        gapmeter.gap(pendulum, runs, params=p, allow="all")
        for p in (None, {"joint.j1.damping": 0.25})
    )
    assert after.runs[0].delta < after.runs[1].delta
    takes = gap_view({"before": before, "after": after}).data()["takes"]
    assert [take["name"] for take in takes] == ["worst", "worse", "better"]
    assert [variant["name"] for variant in takes[0]["variants"]] == ["stock", "fitted"]


@pytest.mark.parametrize(
    ("left", "right", "other"),
    [
        ("FL_calf", "FR_calf", "RL_calf"),
        ("RL_hip", "RR_hip", "FL_hip"),
        ("LF_HAA", "RF_HAA", "LH_HAA"),
        ("ankle_left", "ankle_right", None),
        ("l_elbow", "r_elbow", None),
        ("LeftKnee", "RightKnee", None),
    ],
)
def test_left_stands_beside_right_and_like_joints_share_a_scale(left, right, other):
    names = [right, "roll", left]
    charts = {n: [Chart(n, "", "rad", []), Chart(n, "torque", "N·m", [])] for n in names}
    pair, single = side_by_side(charts)
    assert [chart.title for chart in pair] == [left, right, f"{left} torque", f"{right} torque"]
    assert family(pair[0]) == family(pair[1]) == family(Chart(other or left, "", "rad", []))
    assert family(pair[0]) not in (family(pair[2]), family(single[0]))


@pytest.mark.slow
def test_an_hour_of_noise_is_small_and_keeps_every_peak_and_the_rows_near_the_worst(pendulum):
    time = np.arange(3600 * 500) / 500
    noise = np.random.default_rng(0).uniform(-1, 1, len(time) + 100)
    noise[[123_457, 1_500_001]] = 3, -4
    lines = [Line("real", time, noise[n : n + len(time)]) for n in range(60)]
    charts = [Chart(f"j{n}", "", "rad", [line]) for n, line in enumerate(lines)]

    def poses(times):
        return {"simulated": [Poses(lines[0].at(times)[:, None], np.zeros((len(times), 0, 7)))]}

    take = Take("hour", time, 2000.0, "worst error", [charts], poses)
    data = page_data(gapmeter.load_robot(pendulum).mechanism, [take])
    assert len(json.dumps(data)) < 4e6
    shown, (values, low, high) = (
        arrays_of(data)[data["takes"][0]["time"]],
        lines_of(data, "j0")["real"],
    )
    assert values == pytest.approx(noise[np.rint(500 * shown).astype(int)], abs=1e-4)
    assert np.diff(shown[abs(shown - 2000) < 1]) == pytest.approx(0.002, abs=1e-5)
    for row, series in ((123_457, high), (1_500_001, low)):
        assert series[shown.searchsorted(time[row]) - 1] == pytest.approx(noise[row], abs=1e-3)


def test_a_simplified_mesh_stays_on_its_surface():
    (mesh,) = simplified([ring(150)], 4000)
    x, y, z = mesh.vertices.T
    assert 2000 < len(mesh.faces) <= 4000
    assert np.hypot(np.hypot(x, y) - 0.1, z) == pytest.approx(0.03, abs=3e-4)


@pytest.mark.parametrize(
    ("shapes", "kinds"),
    [
        (MESH.format("visual", "ring.obj") * 2 + BALL, ["mesh", "mesh"]),
        (MESH.format("visual", "gone.obj") + BALL, ["sphere", "cylinder", "capsule"]),
        (MESH.format("visual", "bad.stl") + BALL, ["sphere", "cylinder", "capsule"]),
        (MESH.format("collision", "ring.obj"), ["mesh", "cylinder", "capsule"]),
        (MESH.format("collision", "gone.obj"), ["cylinder", "capsule"]),
    ],
)
def test_a_link_shows_its_visual_shapes_or_else_what_it_has(tmp_path, shapes, kinds):
    rigs.write(tmp_path, "ring.obj", obj_text(*vars(ring(8)).values()))
    rigs.write(tmp_path, "bad.stl", "no mesh")
    model = rigs.write(tmp_path, "p.urdf", rigs.pendulum(rigs.inertial() + shapes))
    figure = page_data(gapmeter.load_robot(model).mechanism, [])["figure"]
    assert [shape["kind"] for shape in figure["shapes"] if shape["joint"] == 0] == kinds
    assert len(figure["meshes"]) == ("mesh" in kinds)


@pytest.mark.slow
def test_what_the_log_lacks_is_drawn_as_simulated_and_the_page_says_so(tmp_path):
    model = rigs.write(tmp_path, "b.xml", BOX)
    gap = gapmeter.gap(model, hovering(qw=1, qx=0, qy=0, qz=0), base="free", allow="all")
    model.unlink()  # The shapes that were loaded still serve.
    data = data_of(gap)
    simulated, real = data["takes"][0]["variants"][0]["robots"]
    assert simulated["bodies"][0][:3] == real["bodies"][0][:3]
    assert "drawn as simulated: the base's position" in data["takes"][0]["remark"]
    assert data["figure"]["shapes"][0]["size"] == [0.1, 0.2, 0.3]
    assert [(x["kind"], x["position"][2]) for x in data["figure"]["scene"]] == [("plane", -0.5)]


@pytest.mark.slow
def test_a_blow_up_opens_where_it_happens_and_does_not_flatten_the_lines(two_links):
    log = rigs.plain_log(rigs.two_links(), kd=2.0, step=0.0005)
    gap = gapmeter.gap(two_links, rigs.recording(log), timestep=0.02)
    data = data_of(gap)
    moment, (simulated,) = data["takes"][0]["moment"], lines_of(data, "j1")["simulated"]
    assert gap.diverged_at - 0.03 < moment <= gap.diverged_at
    assert list(np.isnan(simulated[round(100 * moment) :][:2])) == [False, True]
    assert simulated[0] == pytest.approx(0.1, abs=1e-3)


@pytest.mark.slow
def test_only_our_own_script_may_run_and_a_notebook_gets_none(pendulum):
    name = "</script><script>alert(1)</script><!--"
    gap = gapmeter.gap(pendulum, rigs.recording(rigs.plain_log(rigs.pendulum()), name))
    page = page_of(gap)
    assert page.count("<script") == page.count("</script") == 2 and "<!--" not in page
    assert data_of(gap)["takes"][0]["name"] == name
    script = re.search(r'<script type="module">(.*)</script>', page, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert "default-src 'none';" in page and f"script-src 'sha256-{digest}'\"" in page
    assert "three.js authors" in script and "Permission is hereby granted" in script
    cell = notebook_html(report_of(gap))
    assert "<script" not in cell and "around the worst error" in cell
    assert "script-src" not in page_of(replace(gap, clip=None))


@pytest.mark.slow
def test_trials_show_a_failure_and_a_success_and_keep_no_recording(tmp_path):
    text = 'min_duration = 1\nrule = [{ kind = "always", channel = "j1.position", above = -0.05 }]'
    task = rigs.write(tmp_path, "task.toml", f"{text}\nconditions.start.position = 0.15")
    policy = gapmeter.Policy(lambda senses: 0.5 + 0 * senses.position)
    result, kept = (
        gapmeter.trials(STORED / "robot.toml", policy, task=task, trials=8, keep=keep, workers=1)
        for keep in (False, True)
    )
    assert not any(trial.recording for trial in result.cases[0].trials)
    data, failed = data_of(result), next(x for x in kept.cases[0].trials if not x.success)
    assert data == data_of(kept)
    assert [take["name"].endswith("success") for take in data["takes"]] == [False, True]
    assert f"trial {failed.number}: {failed.failure}" in data["takes"][0]["name"]
    recorded = failed.recording.channels["j1.position"].values
    assert lines_of(data, "j1")["simulated"][0] == pytest.approx(recorded, abs=1e-4)


def test_a_walk_shows_the_base_and_starts_again_in_each_window(sets):
    folder = sets / "go1-walk"
    data = data_of(gapmeter.gap(folder / "robot.toml", folder / "holdout", window=0.5, end=4))
    assert "every 0.5 s" in data["takes"][0]["remark"]
    assert "the base's position, the base's heading" in data["takes"][0]["remark"]
    (real,), (simulated,) = lines_of(data, "base.gz").values()
    assert simulated == pytest.approx(real, abs=0.05)


def test_the_report_of_a_go2_with_dense_synthetic_meshes_is_under_5_mb(sets, tmp_path):
    folder = shutil.copytree(sets / "go2-chirps/model", tmp_path / "model")
    (folder / "assets").mkdir()
    names = re.findall(r'file="(.*?\.obj)"', (folder / "go2.xml").read_text())
    for number, name in enumerate(names):  # As many triangles as its own have.
        rigs.write(folder / "assets", name, obj_text(*vars(ring(72 + number)).values()))
    gap = gapmeter.gap(folder / "go2.xml", sets / "go2-chirps/holdout", base="fixed")
    page = page_of(gap)
    assert len(page.encode()) < 5e6
    assert page.count('"vertices"') == len(names) == 16 and page.count('"kind": "mesh"') == 33
