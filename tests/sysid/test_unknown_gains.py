"""Fits of logs that hold targets but no gains. All the logs are synthetic, from plain MuJoCo."""

import functools
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from export_rigs import two_link_mjcf

import gapmeter
from gapmeter.features.fit.report import report

import rigs

pytestmark = pytest.mark.slow

KP, KD, DAMPING = 30.0, 1.0, 0.2
STEP, EVERY = 0.001, 10
MOTORS = '<actuator><motor joint="j1"/><motor joint="j2"/></actuator>'
SERVOS = '<actuator><position joint="j1" {0}/><position joint="j2" {0}/></actuator>'
JOINT = f'armature="0.03" damping="{DAMPING}"'
TASK = 'name = "t"\nmin_duration = 1\n[[rule]]\nkind = "mean"\nchannel = "j1.position"\nbelow = 9'


@functools.cache
def columns(seed, joint=f'damping="{DAMPING}"', gravity=0, ki=0, on_error=0):
    model = mujoco.MjModel.from_xml_string(two_link_mjcf(j1=joint, j2=joint))
    data, still, random = mujoco.MjData(model), mujoco.MjData(model), np.random.default_rng(seed)
    time = np.arange(500) * EVERY * STEP
    waves = np.sin(2 * np.pi * random.uniform(0.2, 2.5, (4, 2)) * time[:, None, None]).sum(axis=1)
    targets = [0.5, -0.4] + 0.25 * waves * np.minimum(time, 1)[:, None]
    rates = np.diff(targets, axis=0, prepend=targets[:1]) / (EVERY * STEP)
    data.qpos[:], integral, rows = targets[0], 0, []
    for target, rate in zip(targets, rates, strict=True):
        rows.append(data.qpos + random.normal(0, 2e-4, 2))
        for _ in range(EVERY):
            still.qpos[:], error = data.qpos, target - data.qpos
            mujoco.mj_forward(model, still)
            integral = integral + ki * STEP * error
            servo = KP * error + KD * (on_error * rate - data.qvel) + integral
            data.qfrc_applied[:] = servo + gravity * still.qfrc_bias
            mujoco.mj_step(model, data)
    logged = {"position": np.array(rows), "target": targets}
    return {"time": time} | {f"j{n + 1}.{k}": v[:, n] for k, v in logged.items() for n in (0, 1)}


def fit(model, more=None, out=None, **truth):
    train, holdout = (rigs.recording(columns(n, **truth) | (more or {}), f"r{n}") for n in (0, 1))
    return gapmeter.fit(model, train, holdout=holdout, out=out, workers=1)


def assert_true_gains(result):
    for own in result.gains.values():
        assert own.kp.value == pytest.approx(KP, rel=0.02)
        assert own.total_damping.value == pytest.approx(KD + DAMPING, rel=0.03)
    assert len(result.gains) == 2
    assert not any(name.startswith("link.") for name in result.params.values)


@pytest.fixture(scope="module", params=["urdf", "motors"])
def fitted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    model = rigs.write(folder, "arm.urdf", rigs.two_links())
    if request.param == "motors":
        model = rigs.write(folder, "arm.xml", two_link_mjcf(MOTORS))
    return model, folder / "fit/params.toml", fit(model, out=folder / "fit")


def test_the_gains_are_found_and_shown_in_si(fitted):
    result = fitted[2]
    assert_true_gains(result)
    own = result.gains["j1"]
    assert own.kp.unit == "N·m/rad" and own.kp.low < own.kp.value < own.kp.high < 1.05 * KP
    assert own.kd.low is None and own.total_damping.high < 1.05 * (KD + DAMPING)
    assert "kd + damping" in (fitted[1].parent / "report.html").read_text()


def test_the_baseline_is_the_distance_from_the_target(fitted):
    log, result = columns(1), fitted[2]
    errors = [log[f"{joint}.position"] - log[f"{joint}.target"] for joint in ("j1", "j2")]
    baseline = result.holdout.baseline
    assert baseline.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=2e-3)
    assert baseline.after == pytest.approx(result.holdout.after.rmse, rel=2e-3)
    assert "does not beat" not in report(result).verdict
    beaten = replace(result.holdout, baseline=replace(baseline, rmse=baseline.after / 2))
    assert "does not beat" in report(replace(result, holdout=beaten)).verdict


def test_the_values_need_no_gains_wherever_they_are_used(fitted, tmp_path):
    model, params, _ = fitted
    assert gapmeter.gap(model, rigs.recording(columns(1)), params=params).rmse < 1e-3

    file = gapmeter.export(model, params=params, to="mjcf", out=tmp_path / "out.xml").file
    servos = mujoco.MjModel.from_xml_path(str(file)).actuator_biasprm[:, 1:3]
    assert -servos == pytest.approx(np.tile([KP, KD + DAMPING], (2, 1)), rel=0.03)

    own = mujoco.MjModel.from_xml_path(str(model))
    drive = gapmeter.apply_parameters(own, model, params, data=mujoco.MjData(own))
    assert drive.command(0.1) == pytest.approx([0.1 * KP] * 2, rel=0.02)

    def mean_angle(params, **gains):
        policy = gapmeter.Policy(lambda senses: 1 + 0 * senses.position, **gains)
        task = rigs.write(tmp_path, "task.toml", TASK)
        [case] = gapmeter.trials(model, policy, task=task, params=params, trials=1, workers=1).cases
        return next(iter(case.trials[0].measures.values()))

    true = mean_angle({"joint.*.damping": DAMPING}, kp=KP, kd=KD)
    assert mean_angle(params) == pytest.approx(true, abs=0.003)
    assert mean_angle(params, kp=KP, kd=KD) == pytest.approx(true, abs=0.003)


def test_gains_that_become_known_part_the_sum(fitted):
    model, params, _ = fitted
    assert gapmeter.gap(model, rigs.recording(columns(1)), params=params, kp=KP, kd=KD).rmse < 2e-3


@pytest.mark.parametrize(
    ("truth", "term"), [({"gravity": 1}, "gravity compensation"), ({"ki": 60}, "integral action")]
)
def test_firmware_that_hides_gravity_bends_neither_gains_nor_masses(two_links, truth, term):
    result = fit(two_links, **truth)
    assert_true_gains(result)
    assert [trial.term for trial in result.terms if trial.kept] == [term]


def test_a_log_with_only_kp_gives_kd(two_links):
    result = fit(two_links, {f"j{n}.kp": np.full(500, KP) for n in (1, 2)})
    own = result.gains["j2"]
    assert own.kp is None and own.kd.value == pytest.approx(KD + DAMPING, rel=0.03)
    told = gapmeter.gap(two_links, rigs.recording(columns(1)), params=result, kp=KP, kd=KD)
    assert told.rmse < 2e-3


def test_a_target_velocity_parts_kd_from_damping(two_links):
    log = rigs.plain_log(rigs.two_links(), kp=KP, kd=KD, damping=DAMPING, all_commands=True)
    run = rigs.recording(rigs.without(log, "kp", "kd"))
    result = gapmeter.fit(two_links, run, free="joint.*.damping", workers=1)
    assert result.gains["j1"].kd.value == pytest.approx(KD, rel=0.03)
    assert result.parameters["joint.j1.damping"].value == pytest.approx(DAMPING, abs=0.03)


def test_a_placeholder_servo_leaves_the_rest_of_the_model_in_place(tmp_path):
    """The firmware differentiates the error, which a plain PD law mimics by shedding armature."""
    text = two_link_mjcf(SERVOS.format('kp="100" kv="3"'), JOINT, JOINT)
    result = fit(rigs.write(tmp_path, "arm.xml", text), joint=JOINT, on_error=1)
    assert result.gains["j2"].kp.value == pytest.approx(KP, rel=0.05)
    assert result.parameters["joint.j2.armature"].value == pytest.approx(0.03, rel=0.15)
    assert result.parameters["actuator.j2.target_lead"].value == pytest.approx(KD / KP, rel=0.2)


def test_a_models_right_servos_stay_as_they_are(tmp_path):
    text = two_link_mjcf(SERVOS.format(f'kp="{KP}" kv="{KD}"'), JOINT, JOINT)
    result = fit(rigs.write(tmp_path, "arm.xml", text), joint=JOINT)
    assert all(own.value == own.start for own in result.parameters.values())


@pytest.mark.parametrize(("damping", "share"), [(8, 0.3), (DAMPING, 1.05)])
def test_an_export_makes_up_for_a_lead_unless_the_joint_would_ring(tmp_path, damping, share):
    joint = f'armature="0.3" damping="{damping}"'
    text = two_link_mjcf(SERVOS.format(f'kp="{KP}" kv="{KD}"'), joint, joint)
    model, params = rigs.write(tmp_path, "arm.xml", text), {"actuator.*.target_lead": KD / KP}
    file = gapmeter.export(model, params=params, to="mjcf", out=tmp_path / "out.xml").file
    run = rigs.recording(columns(0, joint, on_error=1))
    exported, without = (gapmeter.gap(own, run, allow="stuck").rmse for own in (file, model))
    assert exported < share * without
