"""Whatever else an MJCF holds, its export has in plain MuJoCo the gap that is reported for it."""

import ast
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from export_rigs import FITTED, OFFSETS, TENDON, chirp, export, native_replay, table, two_link_mjcf

import gapmeter
from gapmeter.report.lookup import report_of

import rigs
from own_logs import held_model, own_log

ROUTE = '<site site="hook"/><site site="eye"/>'
SPATIAL = f'<tendon><spatial name="t" stiffness="50">{ROUTE}</spatial></tendon>'
SERVOS = '<actuator><position joint="j1" kp="5" {}/><position joint="j2" kp="5"/></actuator>'
GROUP_OFF = '<option actuatorgroupdisable="{}"/>'
PULL = '<actuator><position tendon="t" kp="20" armature="0.01"/></actuator>'
FILTERED = '<default><general dyntype="filter" dynprm="0.05" actrange="-1 1"/></default>'
CASES = {
    "tendon servo": (two_link_mjcf(TENDON.format("") + PULL), {}),
    "spatial tendon servo": (two_link_mjcf(SPATIAL + PULL), {}),
    "disabled group": (two_link_mjcf(GROUP_OFF.format(1) + SERVOS.format('group="1"')), {}),
    "group 0 disabled": (two_link_mjcf(GROUP_OFF.format(0)), {}),
    "disabled by default": (
        two_link_mjcf(GROUP_OFF.format(2) + '<default><general group="2"/></default>'),
        {},
    ),
    "filtered by default": (two_link_mjcf(FILTERED), {}),
    "boundmass": (two_link_mjcf('<compiler boundmass="0.6"/>'), {"link.arm.mass": 0.3}),
    "boundinertia": (
        two_link_mjcf('<compiler boundinertia="0.009"/>'),
        {"link.arm.inertia_scale": 0.3},
    ),
    "tendon spring": (two_link_mjcf(TENDON.format('stiffness="5" springlength="0"')), OFFSETS),
    "tendon spring at rest": (two_link_mjcf(TENDON.format('stiffness="5"')), OFFSETS),
    "tendon range": (two_link_mjcf(TENDON.format('range="-0.2 0.2"')), OFFSETS),
    "spatial spring": (two_link_mjcf(SPATIAL), OFFSETS),
    "gravity compensation": (
        two_link_mjcf(j1='actuatorgravcomp="true" actuatorfrcrange="-2 2"', arm='gravcomp="1"'),
        {},
    ),
    "springdamper": (two_link_mjcf(j1='springdamper="0.5 0.5"'), {}),
    "delay under a step": (two_link_mjcf(), {"actuator.*.delay": 0.0004}),
}


def exported(folder, text, values, run):
    source = rigs.write(folder, "arm.xml", text)
    return export(source, FITTED | values, "mjcf", folder / "new.xml", holdout=[run])


def plain_rmse(result, run):
    names, native = native_replay(result.file, run)
    return np.sqrt(np.mean((native - table(run, names, "position")) ** 2))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_reported_gap_is_the_files_own(tmp_path, case):
    run = chirp()
    result = exported(tmp_path, *CASES[case], run)
    assert plain_rmse(result, run) == pytest.approx(result.holdout.exported.rmse, rel=1e-5)
    assert result.plain_difference < 1e-6
    assert "moves there as it does" in report_of(result).verdict


def test_a_servo_that_the_runs_do_not_command_goes_on_working(tmp_path):
    run = chirp()
    for quantity in ("target", "kp", "kd"):
        del run.channels[f"j2.{quantity}"]
    result = exported(tmp_path, two_link_mjcf(SERVOS.format("")), {}, run)
    model = mujoco.MjModel.from_xml_path(str(result.file))
    assert (model.actuator_gainprm[:, 0].tolist(), model.opt.disableactuator) == ([10, 5], 0)
    assert any("command none of j2" in note for note in result.notes)


def test_a_grippers_servo_outside_the_runs_stays(tmp_path):
    text = two_link_mjcf(TENDON.format("").replace("j1", "j2") + PULL)
    result = exported(tmp_path, text, {}, chirp(rigs.pendulum()))
    assert mujoco.MjModel.from_xml_path(str(result.file)).opt.disableactuator == 0
    assert result.plain_difference < 1e-6


def actuators(*lines, more=""):
    return f"<actuator>{''.join(lines)}</actuator>{more}"


PLAIN = '<position joint="j2" kp="8" kv="0.3"/>'
PID = """<extension><plugin plugin="mujoco.pid"><instance name="pid"><config key="kp" value="9"/>
  <config key="kd" value="0.4"/></instance></plugin></extension>"""
PLUGGED = PID + actuators('<plugin joint="j1" plugin="mujoco.pid" instance="pid"/>', PLAIN)
OWN = {
    "range": actuators('<position joint="j1" kp="9" ctrlrange="-0.1 0.2"/>', PLAIN),
    "filter": actuators('<position joint="j1" kp="9" timeconst="0.05"/>', PLAIN),
    "gear": actuators('<position joint="j1" kp="2" gear="-3" forcerange="-0.3 0.5"/>', PLAIN),
    "stiff": '<option integrator="implicitfast"/>'
    + actuators('<position joint="j1" kp="2000" kv="2000"/>', PLAIN),
    "tendon": TENDON.format("") + actuators('<position tendon="t" kp="4" dampratio="1"/>', PLAIN),
    "two on a joint": actuators(PLAIN, '<velocity joint="j2" kv="0.5"/>'),
    "integrating": actuators('<intvelocity joint="j1" kp="9" actrange="-0.2 0.2"/>', PLAIN),
    "geared motor": actuators('<motor joint="j1" gear="5" ctrlrange="-0.3 0.3"/>', PLAIN),
    "plug-in": PLUGGED,
}


def driven(path, key=None):
    """qpos and the sensors under made-up controls, or else under a keyframe's own."""
    model = mujoco.MjModel.from_xml_path(str(path))
    data, states = mujoco.MjData(model), []
    if key is not None:
        mujoco.mj_resetDataKeyframe(model, data, key)
    for step in range(500):
        if key is None:
            data.ctrl[:] = 0.5 * np.sin(step / 50 + np.arange(model.nu))
        mujoco.mj_step(model, data)
        states.append([*data.qpos, *data.sensordata])
    return np.array(states)


def written(folder, text, values, **options):
    source = rigs.write(folder, "arm.xml", text)
    return gapmeter.export(source, params=values, to="mjcf", out=folder / "new.xml", **options)


@pytest.mark.parametrize("case", OWN)
def test_a_models_own_actuators_work_as_they_did(tmp_path, case):
    text = two_link_mjcf(OWN[case], j1='damping="0.1"')
    result = written(tmp_path, text, {"joint.j1.damping": 0.4})
    by_hand = rigs.write(tmp_path, "hand.xml", two_link_mjcf(OWN[case], j1='damping="0.4"'))
    assert driven(result.file) == pytest.approx(driven(by_hand), abs=1e-9)
    scales = (
        {"actuator.*.kp_scale": 0.7, "actuator.*.kd_scale": 1.3} if case != "geared motor" else {}
    )
    values = FITTED | OFFSETS | scales | {"actuator.*.strength": 0.8, "link.arm.mass": 2}
    assert written(tmp_path, text, values).plain_difference < 1e-6


def test_a_plug_in_gives_way_to_given_gains(tmp_path):
    run = chirp()
    result = exported(tmp_path, two_link_mjcf(PLUGGED), {}, run)
    assert plain_rmse(result, run) == pytest.approx(result.holdout.exported.rmse, rel=1e-5)


def test_given_gains_keep_a_servos_range_unless_the_runs_pass_it(tmp_path):
    text = two_link_mjcf(SERVOS.format('ctrlrange="-2 0.1"'))
    ranges = (
        mujoco.MjModel.from_xml_path(
            str(written(tmp_path, text, {}, **given).file)
        ).actuator_ctrlrange
        for given in ({"kp": 10, "kd": 0.3}, {"runs": chirp()})
    )
    assert [own[0].tolist() for own in ranges] == [[-2, 0.1], [-2, pytest.approx(0.4, abs=0.01)]]


KEY = '<option gravity="0 0 0"/><keyframe><key qpos="1.2 -0.7" ctrl="{}"/></keyframe>'
MOTORS = actuators('<motor name="m" joint="j1" gear="25" ctrlrange="-1 1"/><motor joint="j2"/>')


@pytest.mark.parametrize("own", [SERVOS.format(""), MOTORS, ""], ids=["servos", "motors", "none"])
@pytest.mark.parametrize("delay", [0, 0.0004, 0.001, 0.0124])
def test_a_keyframe_holds_its_pose(tmp_path, own, delay):
    key = KEY.format("0 0" if own == MOTORS else "1.2 -0.7" * bool(own)).replace(' ctrl=""', "")
    values = OFFSETS | {"actuator.*.delay": delay}
    result = written(tmp_path, two_link_mjcf(own + key), values, kp=30, kd=1)
    assert abs(driven(result.file, key=0) - [1.3, -0.77]).max() < 1e-9
    assert result.plain_difference < 1e-6


def test_the_lag_of_a_file_with_keyframes_is_as_long_as_the_delay(tmp_path):
    text, run = two_link_mjcf(SERVOS.format("") + "<keyframe><key/></keyframe>"), chirp(delay=0.012)
    result = written(tmp_path, text, {"actuator.*.delay": 0.012}, holdout=run, timestep=0.001)
    assert plain_rmse(result, run) == pytest.approx(result.holdout.exported.rmse, rel=1e-5)
    assert result.holdout.exported.rmse < 0.1 * gapmeter.gap(tmp_path / "arm.xml", run).rmse
    exact = written(tmp_path, text, {"actuator.*.delay": 0.012}, holdout=run, exact_delay=True)
    assert plain_rmse(exact, run) < 1e-6


def test_a_motors_sensors_keep_their_units_and_its_range_does_not_stay_behind(tmp_path):
    sensors = '<sensor><actuatorpos actuator="m"/><actuatorfrc actuator="m"/></sensor>'
    text = two_link_mjcf('<default><motor ctrlrange="-9 9"/></default>' + MOTORS + sensors)
    model = mujoco.MjModel.from_xml_path(str(written(tmp_path, text, {}, kp=10, kd=0).file))
    data = mujoco.MjData(model)
    data.qpos[0], data.ctrl[0] = 0.2, 1.7
    mujoco.mj_forward(model, data)
    assert data.sensordata == pytest.approx([25 * 0.2, 10 * 1.5 / 25])
    assert not model.actuator_ctrlrange.any()


def test_a_base_that_is_set_free_is_in_the_keyframes(tmp_path):
    base = '<body name="base" pos="0 0 2"><geom size="0.1"/><body name="arm"'
    text = two_link_mjcf(KEY.format("1.2 -0.7") + SERVOS.format("")).replace(
        '<body name="arm"', base
    )
    result = written(tmp_path, text.replace("</worldbody>", "</body></worldbody>"), {}, base="free")
    [qpos] = mujoco.MjModel.from_xml_path(str(result.file)).key_qpos
    assert qpos.tolist() == [0, 0, 2, 1, 0, 0, 0, 1.2, -0.7]


@pytest.mark.parametrize("suffix", ["mjcf.xml", "urdf.urdf", "isaaclab.py"])
def test_the_file_says_what_was_dropped(tmp_path, suffix):
    source = rigs.write(tmp_path, "p.urdf", rigs.pendulum().replace("j1", "a--&gt;b&#10;c("))
    to, out = suffix.partition(".")[0], tmp_path / suffix
    gapmeter.export(source, params={"joint.*.load_friction": 0.1}, to=to, out=out, kp=1, kd=0)
    assert "Not carried over from gapmeter's model: load_friction" in out.read_text()
    (ast.parse if suffix.endswith(".py") else ElementTree.fromstring)(out.read_text())


@pytest.mark.parametrize(
    "model", ["franka_emika_panda/panda", "agility_cassie/cassie", "unitree_g1/g1", "aloha/aloha"]
)
def test_a_menagerie_model_works_as_it_did(real_data, tmp_path, model):
    source, out = real_data / "menagerie" / f"{model}.xml", tmp_path / "new.xml"
    gapmeter.export(source, params={}, to="mjcf", out=out, base="fixed")
    before, after = (own_log(held_model(path), seconds=0.5) for path in (source, out))
    assert all(after[name] == pytest.approx(before[name], abs=1e-9) for name in before)
    assert gapmeter.export(source, params=FITTED, to="mjcf", out=out).plain_difference < 1e-4


@pytest.mark.parametrize("case", ["range", "filter", "stiff"])
def test_applied_values_run_the_models_own_servo(tmp_path, case):
    source = rigs.write(tmp_path, "arm.xml", two_link_mjcf(OWN[case]))
    model = mujoco.MjModel.from_xml_path(str(source))
    data = mujoco.MjData(model)
    drive = gapmeter.apply_parameters(model, source, {}, data=data)
    drive.command(0.0)
    for step in range(500):
        drive.command(0.5 * np.sin(step / 50 + np.arange(2)))
        mujoco.mj_step(model, data)
    assert data.qpos == pytest.approx(driven(source)[-1], abs=1e-6)
