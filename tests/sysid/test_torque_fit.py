"""Fits on torques, of synthetic logs from plain MuJoCo whose true values are known."""

import mujoco
import numpy as np
import pytest

import gapmeter

import rigs

TRUTH = {"armature": (0.03, 0.01), "damping": (0.25, 0.1), "friction": (0.3, 0.12)}


def arm_log(seed, payload=0.0, delay=0, holds=False, hertz=(0.2, 1.2), seconds=6):
    """Two links under PD at 1 kHz, with noise. `holds` stops the target for half of the time."""
    random, model = np.random.default_rng(seed), mujoco.MjModel.from_xml_string(rigs.two_links())
    model.opt.timestep, model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.001, 0.9999, 0.002
    model.dof_armature, model.dof_damping, model.dof_frictionloss = TRUTH.values()
    model.body("forearm").mass += payload
    data, time = mujoco.MjData(model), np.arange(1000 * seconds) / 1000
    mujoco.mj_setConst(model, data)
    clock = np.cumsum(np.maximum(2 * np.sin(np.pi * time), 0)) / 1000 if holds else time
    target = 0.4 * np.sin(2 * np.pi * random.uniform(*hertz, (3, 2)) * clock[:, None, None]).sum(1)
    rows = []
    for row in range(len(time)):
        data.qfrc_applied = 30 * (target[max(row - delay, 0)] - data.qpos) - 2 * data.qvel
        rows.append([data.qpos.copy(), data.qfrc_applied.copy()])
        mujoco.mj_step(model, data)
    position, effort = np.transpose(
        rows + random.normal(0, [[1e-5], [0.05]], np.shape(rows)), (1, 2, 0)
    )
    log = {"time": time}
    for place, joint in enumerate(("j1", "j2")):
        own = {"position": position, "effort": effort, "target": target.T}
        log |= {f"{joint}.{name}": values[place] for name, values in own.items()}
        log |= {f"{joint}.kp": 30 + 0 * time, f"{joint}.kd": 2 + 0 * time}
    return log


def torques_only(*arguments, **keywords):
    return rigs.recording(rigs.without(arm_log(*arguments, **keywords), "target", "kp", "kd"))


def assert_true(fit, share=0.06):
    for kind, values in TRUTH.items():
        for joint, value in zip(("j1", "j2"), values, strict=True):
            assert fit.parameters[f"joint.{joint}.{kind}"].value == pytest.approx(value, rel=share)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return rigs.write(tmp_path_factory.mktemp("arm"), "arm.urdf", rigs.two_links())


@pytest.fixture(scope="module")
def loaded():
    return torques_only(0, payload=0.3)


@pytest.fixture(scope="module")
def fit(model, loaded):
    return gapmeter.fit(model, loaded, holdout=torques_only(1, payload=0.3))


def test_a_fit_on_torques_finds_the_payload_and_the_drives_and_nothing_else(fit):
    assert_true(fit)
    assert [trial.term for trial in fit.terms if trial.kept] == ["payload (forearm)"]
    mass = fit.parameters["link.forearm.mass"]
    assert mass.low < 0.8 < mass.high < mass.low + 0.02
    assert fit.holdout.after.effort.rmse < 0.05 < 0.5 < fit.holdout.before.effort.rmse
    assert fit.holdout.after.delta < fit.holdout.before.delta / 20
    assert not any("delay" in name for name in fit.parameters)
    assert fit.params.timestep is None


def test_the_base_parameters_of_two_links_are_the_textbooks(fit):
    base = {item.name: item for item in fit.base_parameters.parameters}
    # Each link's inertia and two first moments, one rotor, and three more for each joint.
    assert (fit.base_parameters.inertial, len(base)) == (6, 13)
    assert base["body.arm.yy"].excited
    moment = base["body.arm.mz"]
    assert moment.combination == pytest.approx({"body.arm.mz": 1, "body.forearm.m": -0.4})
    assert moment.start == pytest.approx(-1.0 * 0.2 - 0.5 * 0.4)
    assert abs(moment.value - (-1.0 * 0.2 - 0.8 * 0.4)) < moment.half_width < 0.01


def logged(position, effort):
    columns = {"time": np.arange(len(position)) / 200, "j1.position": position, "j1.effort": effort}
    noise = np.random.default_rng(0).normal(size=(2, len(position)))
    columns["j1.position"] = position + 1e-5 * noise[0]
    columns["j1.effort"] = effort + rigs.WEIGHT_TORQUE * np.sin(position) + 0.02 * noise[1]
    return rigs.recording(columns)


def test_long_rests_do_not_outvote_the_motion(tmp_path):
    model, time = rigs.write(tmp_path, "p.urdf", rigs.pendulum()), np.arange(14000) / 200
    position = 0.5 + np.sin(4 * time) * np.sin(np.pi * np.clip((time - 30) / 10, 0, 1)) ** 3
    speed = np.gradient(position, time)
    effort = (rigs.INERTIA + 0.02) * np.gradient(speed, time) + 0.3 * speed
    fit = gapmeter.fit(model, logged(position, effort + 0.2 * np.sign(speed.round(6))))
    for kind, value in {"armature": 0.02, "damping": 0.3, "friction": 0.2}.items():
        assert fit.params.values[f"joint.j1.{kind}"] == pytest.approx(value, rel=0.05)


def test_the_noise_of_a_joint_at_rest_excites_nothing(tmp_path):
    model = rigs.write(tmp_path, "p.urdf", rigs.pendulum())
    fit = gapmeter.fit(model, logged(np.full(2000, 0.5), 0.3))
    assert not [x.name for x in fit.base_parameters.parameters if x.excited]


def test_a_slow_motion_does_not_excite_the_inertias(model):
    slow = gapmeter.fit(model, torques_only(0, hertz=(0.02, 0.05)), model_choice=False)
    assert not any(x.excited for x in slow.base_parameters.parameters if x.name.endswith(".yy"))


@pytest.mark.slow
def test_a_joint_at_rest_does_not_bend_the_values(model):
    fit = gapmeter.fit(model, torques_only(2, holds=True, seconds=10))
    assert_true(fit, share=0.15)
    assert not any(trial.kept for trial in fit.terms)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"loss": "robust"}, {"window": 0.05}, {"horizon": 0.05}, {"start": 1, "end": 5}]
)
def test_with_no_holdout_a_part_is_set_aside(model, loaded, options):
    fit = gapmeter.fit(model, loaded, **options)
    assert_true(fit, share=0.1)
    assert fit.set_aside == "the last quarter of each run"
    assert fit.holdout.after.effort.rmse < 0.05


def test_a_torque_that_is_logged_late_is_named_and_bends_nothing(model):
    log = rigs.without(arm_log(0), "target", "kp", "kd")
    log = {name: own[:-15] if "effort" in name else own[15:] for name, own in log.items()}
    fit = gapmeter.fit(model, rigs.recording(log))
    assert_true(fit, share=0.1)
    assert [trial.term for trial in fit.terms if trial.kept] == ["delay of the logged torque"]
    assert fit.parameters["actuator.j1.effort_delay"].value == pytest.approx(0.015, abs=0.001)
    assert fit.holdout.after.effort.rmse < 0.05


def test_an_encoders_zero_can_be_freed(model):
    log = rigs.without(arm_log(0), "target", "kp", "kd")
    log["j1.position"] = log["j1.position"] + 0.05
    fit = gapmeter.fit(
        model,
        rigs.recording(log),
        free=["joint.*.damping", "joint.*.friction", "joint.*.armature", "*.encoder_offset"],
    )
    offsets = [fit.parameters[f"actuator.{joint}.encoder_offset"].value for joint in ("j1", "j2")]
    assert offsets == pytest.approx([0.05, 0], abs=0.004)


def test_the_torque_signal_ignores_the_commands(model, fit):
    log = arm_log(0, payload=0.3)
    log["j1.target"] = np.full(len(log["time"]), -5e235)
    other = gapmeter.fit(model, rigs.recording(log), holdout=torques_only(1), signal="torque")
    assert other.params.values == fit.params.values


@pytest.mark.slow
def test_both_signals_find_the_delay_too(model):
    runs = [rigs.recording(arm_log(seed, payload=0.3, delay=12)) for seed in (0, 1)]
    fit = gapmeter.fit(model, runs[0], holdout=runs[1], signal="both")
    assert_true(fit)
    assert fit.parameters["actuator.j1.delay"].value == pytest.approx(0.012, abs=0.001)
    assert fit.parameters["link.forearm.mass"].value == pytest.approx(0.8, abs=0.01)
    assert fit.holdout.after.effort.rmse < 0.05
    assert fit.holdout.after.rmse < 0.001


@pytest.mark.slow
def test_a_run_of_commands_and_a_run_of_torques_make_one_fit(model):
    commanded = rigs.recording(rigs.without(arm_log(1, delay=12), "effort"), "commanded")
    fit = gapmeter.fit(model, [commanded, torques_only(0)])
    assert_true(fit, share=0.1)
    assert fit.train.after.signal == "both"
    assert fit.parameters["actuator.j1.delay"].value == pytest.approx(0.012, abs=0.002)


@pytest.mark.parametrize("options", [{"loss": "delta"}, {"learn_residual": True}])
def test_what_needs_a_replay_is_refused(model, loaded, options):
    with pytest.raises(gapmeter.InputError, match="works on positions alone"):
        gapmeter.fit(model, loaded, **options)
