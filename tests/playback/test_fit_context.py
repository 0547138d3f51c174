"""Fitted values mean the same physics wherever they are used. All the logs are synthetic."""

import functools

import mujoco
import numpy as np
import pytest
from export_rigs import TENDON, native_replay, table, two_link_mjcf

import gapmeter
from gapmeter import InputError

import rigs
from own_logs import own_log

KP, KD, DAMPING = 30.0, 1.0, 0.2
QUICK = {"search": False, "model_choice": False, "workers": 1}
SERVOS = '<actuator><position joint="j1" {0}/><position joint="j2" {0}/></actuator>'
SERVO_TERMS = ["joint.*.damping", "actuator.*.kp_scale"]
TASK = 'name = "t"\nmin_duration = 1\n[[rule]]\nkind = "mean"\nchannel = "j1.position"\nbelow = 9'


@functools.cache
def columns(text=None, kp=KP, kd=KD, **options):
    text = text or rigs.two_links()
    return rigs.plain_log(text, seconds=1.0, top=3, kp=kp, kd=kd, damping=DAMPING, **options)


def run(*left_out, name="synthetic", **options):
    return rigs.recording(rigs.without(columns(**options), *left_out), name)


def fitted(folder, model, log, free="joint.*.damping", **options):
    """The file, so that what is tested has been written and read."""
    gapmeter.fit(model, log, free=free, out=folder / "fit", **QUICK | options)
    return folder / "fit" / "params.toml"


def exported(model, params, folder, **options):
    file = gapmeter.export(model, params=params, to="mjcf", out=folder / "out.xml", **options).file
    return mujoco.MjModel.from_xml_path(str(file))


def mean_angle(model, folder, gains, **options):
    policy = gapmeter.Policy(lambda senses: 1 + 0 * senses.position, **gains)
    task = rigs.write(folder, "task.toml", TASK)
    [case] = gapmeter.trials(model, policy, task=task, trials=1, workers=1, **options).cases
    return next(iter(case.trials[0].measures.values()))


def true_mean_angle(folder):
    model = rigs.write(folder, "true.xml", two_link_mjcf())
    return mean_angle(model, folder, {"kp": KP, "kd": KD}, params={"joint.*.damping": DAMPING})


@pytest.fixture(scope="module", params=['kp="100"', 'kp="100" kv="1.1"'])
def on_servo(request, tmp_path_factory):
    """A model whose servos are placeholders, and its fit on a log with no gains."""
    folder = tmp_path_factory.mktemp("servo")
    model = rigs.write(folder, "arm.xml", two_link_mjcf(SERVOS.format(request.param)))
    return model, fitted(folder, model, run("kp", "kd"), SERVO_TERMS)


@pytest.fixture(scope="module")
def by_option(tmp_path_factory):
    folder = tmp_path_factory.mktemp("option")
    model = rigs.write(folder, "arm.urdf", rigs.two_links())
    return model, fitted(folder, model, run("kp", "kd"), kp=KP, kd=KD)


@pytest.mark.slow
def test_a_scale_on_the_models_servo_multiplies_no_other_gain_in_a_replay(on_servo):
    model, params = on_servo
    mixed = [run(name="with gains"), run("kp", "kd", start=0.2)]
    assert gapmeter.gap(model, mixed, params=params).delta < 0.01
    assert gapmeter.gap(model, run("kp", "kd"), params=params, kp=KP, kd=KD).delta < 0.01
    [replayed] = gapmeter.replay(model, run(), params=params)
    assert replayed.channels["j1.position"].values == pytest.approx(
        columns()["j1.position"], abs=0.01
    )
    [engine] = gapmeter.compare(model, run(), params=params, sim="mujoco").stock.engines.values()
    assert engine.gap.delta < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("gains", [{}, {"kp": KP}, {"kp": KP, "kd": KD}])
def test_an_export_has_the_stiffness_and_damping_of_the_robot(on_servo, tmp_path, gains):
    model = exported(*on_servo, tmp_path, **gains)
    assert -model.actuator_biasprm[:, 1] == pytest.approx([KP, KP], rel=0.02)
    total = model.dof_damping - model.actuator_biasprm[:, 2]
    assert total == pytest.approx([KD + DAMPING] * 2, rel=0.02)


@pytest.mark.slow
def test_a_dry_run_moves_as_the_robot_will(on_servo, tmp_path):
    model, params = on_servo
    result = gapmeter.excite(model, params=params, kp=KP, kd=KD, seconds=2, max_speed=4)
    true = gapmeter.excite(model, replay=result.plan, params={"joint.*.damping": DAMPING})
    seen = []
    with pytest.raises(InputError, match="not confirmed"):
        gapmeter.record(
            model, result, driver="mujoco", out=tmp_path, params=params, confirm=seen.append
        )
    for dry_run in (result.dry_run, *seen):
        speed = dry_run.joints["j2"].speed
        assert speed == pytest.approx(true.dry_run.joints["j2"].speed, rel=0.02)
    assert seen


@pytest.mark.slow
@pytest.mark.parametrize("gains", [{}, {"kp": KP, "kd": KD}])
def test_a_policy_meets_the_fitted_robot(on_servo, tmp_path, gains):
    model, params = on_servo
    angle = mean_angle(model, tmp_path, gains, params=params)
    assert angle == pytest.approx(true_mean_angle(tmp_path), abs=0.003)


@pytest.mark.slow
def test_ranges_on_the_models_servo_keep_their_meaning(tmp_path):
    model = rigs.write(tmp_path, "arm.xml", two_link_mjcf(SERVOS.format('kp="100"')))
    runs = [run("kp", "kd", name=f"r{n}", kp=KP + n, start=0.1 * n) for n in (-0.2, 0, 0.2)]
    start = {"actuator.*.kp_scale": 0.3, "joint.*.damping": 1.2}
    found = gapmeter.randomize(model, runs, free=SERVO_TERMS, params=start, out=tmp_path, workers=1)
    for ranges in (found, tmp_path):
        for gains in ({}, {"kp": KP, "kd": KD}):
            angle = mean_angle(model, tmp_path, gains, conditions=ranges)
            assert angle == pytest.approx(true_mean_angle(tmp_path), abs=0.005)


def test_applied_values_leave_a_commanded_gain_as_it_is(on_servo):
    for gains in ({}, {"kp": KP, "kd": KD}):
        model = mujoco.MjModel.from_xml_path(str(on_servo[0]))
        drive = gapmeter.apply_parameters(model, *on_servo, data=mujoco.MjData(model))
        assert drive.command(0.1, **gains) == pytest.approx([0.1 * KP] * 2, rel=0.02)
    assert model.dof_damping == pytest.approx([DAMPING] * 2, abs=0.02)


@pytest.mark.slow
def test_a_fit_that_goes_on_with_logged_gains_starts_from_the_same_robot(on_servo):
    result = gapmeter.fit(on_servo[0], run(), params=on_servo[1], free="joint.*.damping", **QUICK)
    assert result.train.before.delta < 0.01
    assert result.parameters["joint.j1.damping"].value == pytest.approx(DAMPING, rel=0.01)


def test_one_fit_does_not_scale_a_servo_and_a_logged_gain_alike(on_servo):
    with pytest.raises(InputError, match="cannot scale both"):
        gapmeter.fit(on_servo[0], run("kp", "kd"), holdout=run(name="other", start=0.2), **QUICK)


def test_the_servo_of_the_fit_holds_on_a_urdf_that_has_none(on_servo, two_links):
    assert gapmeter.gap(two_links, run("kp", "kd"), params=on_servo[1]).delta < 0.01


@pytest.mark.slow
def test_gains_given_at_the_fit_need_not_be_repeated(by_option, tmp_path):
    model, params = by_option
    rigs.write(tmp_path, "arm.xml", two_link_mjcf(SERVOS.format('kp="100"')))
    stated = rigs.write(tmp_path, "robot.toml", 'model = "arm.xml"\n[gains]\nkp = 5\nkd = 0')
    for robot in (model, tmp_path / "arm.xml", stated):
        assert gapmeter.gap(robot, run("kp", "kd"), params=params).delta < 1e-5
    assert gapmeter.gap(model, run(kp=12), params=params).delta < 1e-5
    assert exported(model, params, tmp_path).actuator_biasprm[0, :3].tolist() == [0, -KP, -KD]
    assert gapmeter.excite(model, params=params, seconds=1).plan.channels["j1.kp"].values[0] == KP
    angle = mean_angle(model, tmp_path, {}, params=params)
    assert angle == pytest.approx(true_mean_angle(tmp_path), abs=1e-4)


@pytest.mark.slow
def test_a_scale_on_logged_gains_is_the_robots_and_multiplies_others(two_links, tmp_path):
    def overstated(kp):
        return rigs.recording(columns(kp=kp) | {f"j{n}.kp": np.full(101, 2 * kp) for n in (1, 2)})

    params = fitted(tmp_path, two_links, overstated(KP), SERVO_TERMS)
    assert gapmeter.gap(two_links, overstated(12), params=params).delta < 1e-4
    assert exported(two_links, params, tmp_path).actuator_gainprm[0, 0] == pytest.approx(KP, 1e-3)


def test_a_missing_kd_is_asked_for(two_links, tmp_path):
    with pytest.raises(InputError, match=r"j1 has a target but no kd.*fit\S* finds them"):
        gapmeter.gap(two_links, run("kd"))
    with pytest.raises(InputError, match="kd="):
        exported(two_links, {}, tmp_path, kp=KP)
    exact = {"joint.*.damping": DAMPING}
    assert gapmeter.gap(two_links, run("kd", kd=0), kd=0, params=exact).delta < 0.01


@pytest.mark.slow
def test_the_motor_model_and_stated_values_come_with_the_fit(pendulum, tmp_path):
    servo = {"torque_constant": 1, "resistance": 2, "duty_gain": 0.5, "supply_voltage": 6}
    lines = "".join(f'"actuator.*.{name}" = {value}\n' for name, value in servo.items())
    text = f'model = "p.urdf"\nmotor = "voltage"\n[parameters]\n"joint.*.armature" = 0.02\n{lines}'
    robot, log = rigs.write(tmp_path, "robot.toml", text), run("kd", text=rigs.pendulum())
    params = fitted(tmp_path, robot, log)
    expected = gapmeter.gap(robot, log, params=params).delta
    assert gapmeter.gap(pendulum, log, params=params).delta == expected
    with pytest.raises(InputError, match="fitted with no kd"):
        gapmeter.gap(robot, log, params=params, kd=1)


@pytest.mark.slow
def test_values_of_ones_own_motor_model_do_not_run_under_another(pendulum, tmp_path):
    def torque(command, position, velocity, _):
        return 2 * command.kp * (command.target - position) - command.kd * velocity

    log = run(text=rigs.pendulum())
    robot = gapmeter.load_robot(pendulum, motor=gapmeter.MotorModel("double", torque))
    start = gapmeter.fit(pendulum, log, free="joint.*.damping", **QUICK)
    params = fitted(tmp_path, robot, log, params=start, compiled=False)
    assert gapmeter.gap(robot, log, params=params).delta > 0
    with pytest.raises(InputError, match="under the motor model 'double', and this robot has 'pd'"):
        gapmeter.gap(pendulum, log, params=params)


OTHER_ARMS = {
    "j1, the mass in kg is 6 here and was 1": rigs.two_links().replace('"1.0"', '"6"'),
    "j2, the distance in m from the parent joint is 0.5": rigs.two_links().replace("-0.4", "-0.5"),
    "j2, the distance in m to the centre of mass is 0.3": rigs.two_links().replace("-0.15", "-0.3"),
    "j2, the cosine of the angle": two_link_mjcf().replace('"j2" axis="0 1', '"j2" axis="0 -1'),
    "j1, the armature is 0.05 here and was 0": two_link_mjcf(j1='armature="0.05"'),
    "j1, the type is slider here and was hinge": two_link_mjcf(j1='type="slide"'),
}


@pytest.mark.slow
@pytest.mark.parametrize("difference", OTHER_ARMS)
def test_another_model_with_the_same_names_is_stopped(by_option, tmp_path, difference):
    other, params = rigs.write(tmp_path, "other.xml", OTHER_ARMS[difference]), by_option[1]
    for use in (
        lambda: gapmeter.gap(other, run(), params=params),
        lambda: gapmeter.excite(other, params=params, seconds=1),
        lambda: exported(other, params, tmp_path),
        lambda: mean_angle(other, tmp_path, {}, params=params),
    ):
        with pytest.raises(InputError, match=f"another model.*{difference}"):
            use()


def test_a_joints_values_go_to_a_model_whose_link_was_weighed_anew(by_option, tmp_path):
    other = rigs.write(tmp_path, "other.urdf", rigs.two_links().replace('"1.0"', '"1.1"'))
    gap = gapmeter.gap(other, run(), params=by_option[1])
    assert gap.delta < 0.02
    assert "the mass in kg is 1.1 here and was 1" in " ".join(gap.notes)


def test_a_delay_alone_goes_to_a_model_with_other_armature(two_links, tmp_path):
    fit = gapmeter.fit(two_links, run(), free="actuator.*.delay", max_evaluations=3, workers=1)
    other = rigs.write(tmp_path, "other.xml", two_link_mjcf(j1='armature="0.05"'))
    assert gapmeter.gap(other, run(), params=fit).delta < 1


def test_the_same_robot_written_otherwise_is_taken(by_option, tmp_path):
    base = '<body name="base" pos="1 2 3" euler="0 0 70"><freejoint/><geom size="0.1"/>'
    floating = two_link_mjcf(j1='damping="3"').replace(
        '<body name="arm"', f'{base}<body name="arm"'
    )
    floating = floating.replace(
        "</worldbody>", '</body><geom type="plane" size="1 1 1"/></worldbody>'
    )
    model = rigs.write(tmp_path, "free.xml", floating.replace('mass="0.5"', 'mass="0.5001"'))
    assert gapmeter.gap(model, run(), params=by_option[1], base="fixed").delta < 1e-3
    assert np.isfinite(mean_angle(model, tmp_path, {}, params=by_option[1]))


def test_values_go_to_another_model_once_its_record_is_deleted(by_option, tmp_path):
    tables = by_option[1].read_text().split("\n\n")
    kept = "\n\n".join(text for text in tables if not text.startswith("[fitted_under.model]"))
    heavy = rigs.two_links().replace('"1.0"', '"2"')
    model, params = rigs.write(tmp_path, "a.urdf", heavy), rigs.write(tmp_path, "p.toml", kept)
    assert gapmeter.gap(model, run("kp", "kd", text=heavy), params=params).delta < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("to", ["mjcf", "urdf"])
def test_an_export_replays_with_the_values_that_it_was_made_from(two_links, tmp_path, to):
    values = {"link.forearm.mass": 0.9, "link.arm.inertia_scale": 3, "link.arm.com_x": 0.02}
    values |= {"actuator.j1.encoder_offset": 0.1, "actuator.*.kp_scale": 0.5}
    params = fitted(tmp_path, two_links, run(), params=values)
    out = tmp_path / ("out.xml" if to == "mjcf" else "out.urdf")
    gapmeter.export(two_links, params=params, to=to, out=out)
    source, export = (
        table(gapmeter.replay(model, run(), params=params, timestep=0.001)[0], ["j1"], "position")
        for model in (two_links, out)
    )
    assert export == pytest.approx(source, abs=1e-6)
    if to == "mjcf":
        assert native_replay(out, run())[1][:, :1] == pytest.approx(source, abs=1e-6)


@pytest.mark.slow
def test_a_scale_on_a_tendons_servo_multiplies_no_other_gain(tmp_path):
    own = (
        TENDON.format("")
        + '<actuator><position name="pull" tendon="t" kp="9" kv="0.5"/></actuator>'
    )
    model = rigs.write(tmp_path, "arm.xml", two_link_mjcf(own))
    true = mujoco.MjModel.from_xml_string(two_link_mjcf(own.replace('"9"', '"3"')))
    log = rigs.recording(own_log(true, seconds=1))
    params = fitted(tmp_path, model, log, "actuator.j1.kp_scale")
    assert exported(model, params, tmp_path).actuator_gainprm[0, 0] == pytest.approx(3, rel=0.01)
    undamped = rigs.recording(rigs.plain_log(rigs.two_links(), seconds=1))
    assert gapmeter.gap(model, undamped, params=params).delta < 1e-6


@pytest.mark.slow
def test_a_flow_keeps_the_gains_and_the_model_of_its_fit(by_option, tmp_path, monkeypatch):
    monkeypatch.setattr("gapmeter.features.widen.training._STEPS", 5)
    policy = gapmeter.Policy(lambda senses: 1 + 0 * senses.position)
    task = rigs.write(tmp_path, "task.toml", TASK.replace("below = 9", "above = 0.83"))
    options = {"task": task, "params": by_option[1], "trials": 50, "workers": 1}
    gapmeter.widen(by_option[0], policy, vary={"link.arm.mass": (0.2, 4)}, out=tmp_path, **options)
    result = gapmeter.preflight(by_option[0], run("kp", "kd"), flow=tmp_path, workers=1)
    assert result.parameters["link.arm.mass"].value == pytest.approx(1, abs=0.05)
    other = rigs.write(tmp_path, "other.urdf", rigs.two_links().replace("-0.4", "-0.5"))
    with pytest.raises(InputError, match="another model"):
        gapmeter.preflight(other, run(), flow=tmp_path)


@pytest.mark.slow
def test_an_export_of_a_models_own_servos_replays_with_its_values(tmp_path):
    own = '<actuator><position name="pull" tendon="t" kp="9" kv="0.5"/>'
    own += '<position joint="j2" kp="20" kv="1"/></actuator><keyframe><key/></keyframe>'
    text = two_link_mjcf(TENDON.format("") + own)
    model = rigs.write(tmp_path, "arm.xml", text)
    log = rigs.recording(own_log(mujoco.MjModel.from_xml_string(text), seconds=1))
    values = {"actuator.*.kp_scale": 0.5, "actuator.j2.delay": 0.02}
    params = fitted(tmp_path, model, log, params=values)
    exported(model, params, tmp_path)
    alone, with_values = (
        table(gapmeter.replay(tmp_path / "out.xml", log, params=own)[0], ["j1", "j2"], "position")
        for own in (None, params)
    )
    assert with_values == pytest.approx(alone, abs=1e-6)
