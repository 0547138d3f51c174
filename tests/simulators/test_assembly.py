"""Closed chains, mimic joints and ball joints start each run and window assembled."""

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.simulators.model.assembly import assembled

import own_logs
import rigs

HINGE = 'axis="0 1 0" damping="0.03"'


def rod(name, place, end, joint=HINGE, inside=""):
    return (
        f'<body name="{name}" pos="{place}"><joint name="{name}" {joint}/>'
        f'<geom type="capsule" fromto="0 0 0 {end}" size="0.012"/>{inside}</body>'
    )


def linkage(rocker=0.15, joint=HINGE):
    """A crank of 0.15 m and a level coupler of 0.25 m."""
    coupler = rod("coupler", "0 0 -0.15", "0.25 0 0", joint)
    bars = rod("crank", "0 0 0", "0 0 -0.15", inside=coupler)
    bars += rod("rocker", f"0.25 0 {rocker - 0.15}", f"0 0 {-rocker}")
    return f"""<mujoco><option timestep="0.001"/><worldbody>{bars}</worldbody>
    <equality><connect body1="coupler" body2="rocker" anchor="0.25 0 0" solref=".003 1"/></equality>
    <actuator><position joint="crank" kp="12" kv="0.4"/></actuator></mujoco>"""


def geared(polynomial):
    bars = rod("crank", "0 0 0", "0 0 -0.15") + rod("middle", "1 0 0", "0 0 -0.1")
    return f"""<mujoco><option timestep="0.001"/>
    <worldbody>{bars}{rod("last", "2 0 0", "0 0 -0.1")}</worldbody>
    <equality><joint joint1="last" joint2="middle" polycoef="0 0.5" solref="0.003 1"/>
    <joint joint1="crank" joint2="middle" polycoef="{polynomial}" solref="0.003 1"/></equality>
    <actuator><position joint="crank" kp="12" kv="0.4"/></actuator></mujoco>"""


MODELS = {
    "parallelogram": linkage(),
    "four-bar": linkage(rocker=0.22),
    "ball joint": linkage(rocker=0.22, joint='type="ball" damping="0.03"'),
    "leader of a measured mimic": geared("0 -2"),
    "curved mimic": geared("0 1.5 0.4"),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_windows_start_assembled_from_one_encoder(tmp_path, name, seed):
    path = rigs.write(tmp_path, "m.xml", MODELS[name])
    columns = own_logs.own_log(own_logs.held_model(path), seed, reach=0.6, top=1.2)
    run = rigs.recording({n: v for n, v in columns.items() if n.startswith(("time", "crank"))})
    assert gapmeter.gap(path, run, window=0.4).delta < 5e-4


def test_a_parallelogram_closes_as_its_geometry_says_at_any_angle(tmp_path):
    mechanism = gapmeter.load_robot(rigs.write(tmp_path, "m.xml", linkage())).mechanism
    crank = np.random.default_rng(0).uniform(-1.4, 1.4, (2, 20, 1))
    position, velocity = assembled(mechanism, *crank * [1, 0, 0], np.array([True, False, False]))
    assert position == pytest.approx(crank[0] * [1, -1, 1], abs=1e-8)
    assert velocity == pytest.approx(crank[1] * [1, -1, 1], abs=1e-6)


def test_a_loop_with_a_choice_keeps_within_its_limits(tmp_path):
    text = geared("0 1").replace(
        '<joint joint1="last" joint2="middle" polycoef="0 0.5" solref="0.003 1"/>', ""
    )
    text = text.replace(
        '<joint joint1="crank" joint2="middle" polycoef="0 1"', '<tendon tendon1="sum"'
    )
    text = text.replace(f'name="last" {HINGE}', f'name="last" {HINGE} range="-5.73 5.73"')
    parts = "".join(f'<joint joint="{name}" coef="1"/>' for name in ("crank", "middle", "last"))
    text = text.replace(
        "<equality>", f'<tendon><fixed name="sum">{parts}</fixed></tendon><equality>'
    )
    mechanism = gapmeter.load_robot(rigs.write(tmp_path, "m.xml", text)).mechanism
    start = np.array([[1.0, 0, 0]])
    position, _ = assembled(mechanism, start, 0 * start, np.array([True, False, False]))
    assert position[0] == pytest.approx([1, -0.9, -0.1], abs=1e-4)


@pytest.mark.parametrize("other", ["pybullet", "dart", "compiled"])
def test_other_engines_refuse_a_ball_joint_by_name(tmp_path, other):
    text = (
        MODELS["ball joint"].replace("<connect", "<!--").replace("/></equality>", "--></equality>")
    )
    path = rigs.write(tmp_path, "m.xml", text)
    run = rigs.recording(own_logs.own_log(own_logs.held_model(path), seconds=0.5))
    with pytest.raises(InputError, match=r"ball joints \(coupler\)"):
        gapmeter.gap(path, run, sim=other)
