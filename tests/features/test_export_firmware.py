"""Exports of a controller's integral term and gravity compensation, run in plain MuJoCo."""

import mujoco
import numpy as np
import pytest
from export_rigs import export, own_replay, table, two_link_mjcf
from firmware import CONTROLLERS, KD, KP, PAYLOAD, as_values, firmware_log

import gapmeter

import rigs

JOINTS, GAINS = ("j1", "j2"), {"kp": KP, "kd": KD}
KEYFRAME = '<keyframe><key qpos="0.4 0.4"/></keyframe>'
GEARED = '<actuator><position joint="j1" gear="-2"/><position joint="j2" gear="3"/></actuator>'
CARRIED = {name: CONTROLLERS[name] for name in ("integral", "integral limit", "integral preload")}
CARRIED |= {"all": {"integral_gain": 20, "gravity_compensation": 0.9, "torque_limit": 2}}


def from_keyframe(path, run):
    model = mujoco.MjModel.from_xml_path(str(path))
    data, states = mujoco.MjData(model), []
    mujoco.mj_resetDataKeyframe(model, data, 0)
    for target in table(run, JOINTS, "target"):
        states.append(data.qpos.copy())
        data.ctrl[:] = target * model.actuator_gear[:, 0]
        mujoco.mj_step(model, data, 10)
    return np.array(states)


def dropped(result):
    return [item.what.split()[0] for item in result.dropped]


@pytest.fixture
def arm(tmp_path):
    return rigs.write(tmp_path, "arm.xml", two_link_mjcf(KEYFRAME))


@pytest.mark.parametrize("actuators", ["", GEARED], ids=["bare", "geared"])
@pytest.mark.parametrize("firmware", CARRIED.values(), ids=CARRIED)
def test_an_mjcf_moves_as_the_firmware_does(tmp_path, actuators, firmware):
    source = rigs.write(tmp_path, "arm.xml", two_link_mjcf(actuators + KEYFRAME))
    run = firmware_log(**firmware)
    result = export(source, as_values(firmware), "mjcf", tmp_path / "new.xml", **GAINS)
    assert result.dropped == ()
    assert result.plain_difference < 1e-9
    assert from_keyframe(result.file, run) == pytest.approx(
        table(run, JOINTS, "position"), abs=1e-9
    )


def test_gravity_is_compensated_at_the_models_centre_of_mass_and_only_once(tmp_path, arm):
    values = as_values(CONTROLLERS["gravity"]) | {"link.forearm.com_x": 0.05}
    values |= {"actuator.*.strength": 0.8, "actuator.*.torque_bias": 0.1}
    run, out = firmware_log(), export(arm, values, "mjcf", tmp_path / "new.xml", **GAINS).file
    expected = own_replay(arm, values, run, JOINTS)
    assert from_keyframe(out, run) == pytest.approx(expected, abs=1e-6)

    model = mujoco.MjModel.from_xml_path(str(out))
    data = mujoco.MjData(model)
    drive = gapmeter.apply_parameters(model, arm, gapmeter.Parameters(values, 0.001), data=data)
    data.qpos[:] = 0.4
    for target in table(run, JOINTS, "target")[:30].repeat(10, axis=0):
        drive.command(target, **GAINS)
        mujoco.mj_step(model, data)
    assert data.qpos == pytest.approx(expected[30], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("has_gains", [True, False])
def test_a_fit_used_on_its_own_export_acts_once(tmp_path, has_gains):
    servos = "".join(f'<position joint="{joint}" kp="{KP}" kv="{KD}"/>' for joint in JOINTS)
    arm = rigs.write(tmp_path, "arm.xml", two_link_mjcf(f"<actuator>{servos}</actuator>"))
    firmware = {"gravity_compensation": 0.9, "integral_gain": 3}
    channels = firmware_log(**firmware).channels.items()
    run = gapmeter.Recording("synthetic", {n: c for n, c in channels if has_gains or ".k" not in n})
    start, fix = as_values(firmware | {"delay": 0.02, "torque_bias": 0.3}), ["actuator.*"]
    params = gapmeter.fit(arm, run, params=start, fix=fix, max_evaluations=20, workers=1).params
    out = gapmeter.export(arm, params=params, to="mjcf", out=tmp_path / "new.xml").file
    before, after = (gapmeter.gap(model, run, params=params).rmse for model in (arm, out))
    assert after == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize(
    ("edit", "values", "lost"),
    [
        ("free", {"gravity_compensation": 1}, "gravity_compensation"),
        ("uneven", {"gravity_compensation": 1}, "differences"),
        ("", {"integral_gain": 9, "target_filter": 0.01}, "target_filter"),
        ("", {"deadband": 0.01}, "deadband"),
        ("", {"control_period": 0.004}, "control_period"),
    ],
)
def test_what_an_mjcf_cannot_hold_is_named(tmp_path, edit, values, lost):
    text, values = two_link_mjcf(), as_values(values)
    if edit == "free":
        trunk = '<body name="trunk"><freejoint/><geom size="0.1"/><body name="arm"'
        text = text.replace('<body name="arm"', trunk).replace(
            "</worldbody>", "</body></worldbody>"
        )
    values |= {"actuator.j2.strength": 0.7} if edit == "uneven" else {}
    robot = gapmeter.load_robot(rigs.write(tmp_path, "arm.xml", text), base="fixed")
    result = gapmeter.export(robot, params=values, to="mjcf", out=tmp_path / "new.xml", **GAINS)
    assert dropped(result) == [lost]
    assert result.plain_difference < 1e-9
    assert ("gravcomp" in result.file.read_text()) == (edit == "uneven")


def test_a_keyframe_costs_a_servo_with_an_integral_term_its_delay(tmp_path, arm):
    values = as_values({"integral_gain": 9, "delay": 0.01})
    for exact_delay, delay in ((False, 0), (True, 0.01)):
        out = tmp_path / f"{exact_delay}.xml"
        result = export(arm, values, "mjcf", out, exact_delay=exact_delay, **GAINS)
        assert (result.actuators["j1"].ki, result.actuators["j1"].delay) == (9, delay)
        assert len(result.dropped) == (not exact_delay)
        assert result.plain_difference < 1e-9


@pytest.mark.slow
def test_no_value_is_bent_to_make_up_for_the_controller(tmp_path, two_links):
    firmware = CONTROLLERS["gravity"]
    values = as_values(firmware) | {"actuator.*.velocity_filter": 1e-5}  # This calls for a refit.
    result = export(two_links, values, "urdf", tmp_path / "new.urdf", [firmware_log(**firmware)])
    assert result.refitted
    assert "gravity_compensation" in dropped(result)
    assert result.train.exported.rmse > 0.05 > 1e-4 > result.train.full.rmse
    for name, value in result.params.values.items():
        assert value == pytest.approx(PAYLOAD.get(name, 0), abs=1e-3)
