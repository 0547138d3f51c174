"""An MJCF's own actuators, integrator and step, against logs of the same file in plain MuJoCo."""

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import own_logs
import rigs

JOINTS = ("shoulder", "elbow")
TENDON = (
    '<tendon><fixed name="both"><joint joint="shoulder" coef="0.6"/>'
    '<joint joint="elbow" coef="0.4"/></fixed></tendon>'
)
SPRUNG = 'armature="0.02" damping="0.3" stiffness="3"'
IMPLICIT = 'integrator="implicitfast"'


def arm(actuators, option="", joint='armature="0.02" damping="0.1"', more="", base="", body=""):
    mass = '<inertial pos="0 0 -0.12" mass="{}" diaginertia="0.01 0.01 0.003"/>'.format
    return f"""<mujoco><compiler angle="radian"/><option {option}/><worldbody>
    <body name="trunk">{base}{mass(0.6)}
    <body name="upper" {body}>{mass(1.2)}<joint name="shoulder" axis="0 1 0" {joint}/>
    <body name="lower" pos="0 0 -0.25" {body}>{mass(0.7)}<joint name="elbow" axis="0 1 0" {joint}/>
    </body></body></body></worldbody>{more}<actuator>{actuators}</actuator></mujoco>"""


def servos(settings, tag="position"):
    return "".join(f'<{tag} name="{name}_servo" joint="{name}" {settings}/>' for name in JOINTS)


def own_gap(folder, text, seed=0, edit=None, log=lambda columns: columns, **options):
    path = rigs.write(folder, "arm.xml", text)
    model = own_logs.held_model(path)
    if edit:
        edit(model)
    columns = log(own_logs.own_log(model, seed, reach=0.8, top=1.5))
    return gapmeter.gap(path, rigs.recording(columns), base="fixed", **options)


PLAIN = {
    "range": arm(servos('kp="40" kv="1" ctrlrange="-0.3 0.2"')),
    "filter": arm(servos('kp="40" kv="1" timeconst="0.06"')),
    "force limit": arm(servos('kp="40" kv="1" forcerange="-1.5 2.5"')),
    "stiff": arm(servos('kp="3000" kv="1500"'), IMPLICIT, joint=""),
    "implicit at its limit": arm(servos('kp="300" kv="15" forcerange="-6 6"'), IMPLICIT),
    "damping ratio": arm(servos('kp="60" dampratio="1"'), IMPLICIT, base="<freejoint/>"),
    "bias within its limit": arm(
        servos('biastype="affine" gainprm="40" biasprm="1 -40 -1" forcerange="-2 2"', "general")
    ),
    "long step": arm(servos('kp="40" kv="2.5"'), 'timestep="0.01"'),
    "delay": arm(servos('kp="40" kv="1" delay="0.013" nsample="10"')),
}
MUJOCO_ALONE = {
    "rk4": arm(servos('kp="40" kv="1"'), 'integrator="RK4" timestep="0.01"'),
    "implicit": arm(servos('kp="300" kv="30"'), 'integrator="implicit" timestep="0.005"'),
    "creeping friction": arm(servos('kp="5" kv="0.2"'), joint='frictionloss="0.8"'),
    "explicit damping": arm(
        servos('kp="40"'), 'timestep="0.005"', more='<option><flag eulerdamp="disable"/></option>'
    ),
    "gravity compensation within the joint's limit": arm(
        servos('kp="40" kv="1" forcerange="-9 9"'),
        joint='armature="0.02" actuatorfrcrange="-3 3" actuatorgravcomp="true"',
        body='gravcomp="1"',
    ),
}
NATIVE = {
    "tendon": arm(
        '<position name="pull" tendon="both" kp="30" kv="1" forcerange="-4 4"/>',
        IMPLICIT,
        SPRUNG,
        TENDON,
    ),
    "filtered tendon": arm(
        '<position name="pull" tendon="both" kp="30" timeconst="0.08" ctrlrange="-0.3 0.3"/>',
        joint=SPRUNG,
        more=TENDON,
    ),
    "tendon beside a servo": arm(
        '<motor name="pull" tendon="both" gear="3" delay="0.02" nsample="10"/>'
        '<position joint="elbow" kp="20"/>',
        joint=SPRUNG,
        more=TENDON,
    ),
    "site with no lever arm at the start": arm(
        '<position name="lift" site="tip" refsite="hub" gear="0 0 1 0 0 0" kp="300"/>', joint=SPRUNG
    )
    .replace(
        "</body></body>",
        '<site name="tip" pos="0 0 -0.2"/></body></body><site name="hub" pos="0 0 -0.45"/>',
    )
    .replace('stiffness="3"', 'stiffness="3" springref="0.5"'),
    "muscle": arm(
        servos('force="30" lengthrange="-1.5 1.5"', "muscle"), joint=f'range="-1.5 1.5" {SPRUNG}'
    ),
    "early filter": arm(
        servos(
            'dyntype="filter" dynprm="0.05" actearly="true" biastype="affine" gainprm="30" '
            'biasprm="0 -30 -1"',
            "general",
        )
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [*PLAIN, *MUJOCO_ALONE, *NATIVE])
def test_a_file_replays_its_own_log(tmp_path, name, seed):
    text = (PLAIN | MUJOCO_ALONE | NATIVE)[name]
    assert own_gap(tmp_path, text, seed).delta < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["filter", "delay", "filtered tendon", "early filter", "muscle"])
def test_a_window_starts_with_the_filter_in_mid_motion(tmp_path, name):
    assert own_gap(tmp_path, (PLAIN | NATIVE)[name], window=0.3).delta < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", PLAIN)
def test_every_engine_runs_a_plain_servo_alike(tmp_path, sim, name):
    assert own_gap(tmp_path, PLAIN[name], sim=sim).delta < 5e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["filter", "stiff", "implicit at its limit", *NATIVE])
def test_the_law_in_python_runs_them_as_a_rollout_does(tmp_path, name):
    too_little_to_feel = {"joint.*.stribeck_friction": 1e-12}
    assert own_gap(tmp_path, (PLAIN | NATIVE)[name], params=too_little_to_feel).delta < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize("other", ["pybullet", "dart", "compiled"])
def test_other_engines_refuse_a_native_actuator_by_name_but_only_while_it_runs(tmp_path, other):
    with pytest.raises(InputError, match=rf"no plain motor.*shoulder_servo.*{other} cannot"):
        own_gap(tmp_path, NATIVE["early filter"], sim=other)
    given = {"kp": 30, "kd": 1, "allow": "all"}
    gaps = [own_gap(tmp_path, NATIVE["early filter"], sim=s, **given) for s in (other, "mujoco")]
    assert gaps[0].delta == pytest.approx(gaps[1].delta, abs=1e-4)


def test_given_gains_replace_the_range_and_the_filter_too(tmp_path):
    path = rigs.write(tmp_path, "a.xml", arm(servos('kp="9" ctrlrange="-.1 .1" timeconst="0.1"')))
    columns = rigs.plain_log(path.read_text(), step=0.002)
    assert gapmeter.gap(path, rigs.recording(columns)).delta < 1e-9


def test_runs_with_and_without_gains_each_get_their_own_controller(tmp_path):
    path = rigs.write(tmp_path, "a.xml", PLAIN["filter"])
    own = own_logs.own_log(own_logs.held_model(path))
    runs = [rigs.recording(own), rigs.recording(rigs.plain_log(PLAIN["filter"], step=0.002), "pd")]
    assert gapmeter.gap(path, runs).delta < 1e-4


def test_a_geared_servo_takes_its_own_control_by_its_own_name(tmp_path):
    def renamed(columns):
        return {name.replace(".target", "_servo.target"): v for name, v in columns.items()}

    text = arm(servos('kp="10" kv="0.3" gear="2" ctrlrange="-0.5 0.3"'))
    assert own_gap(tmp_path, text, log=renamed).delta < 1e-6


def test_a_held_base_keeps_the_damping_that_mujoco_derives_for_the_floating_one(tmp_path):
    text = PLAIN["damping ratio"]
    joints = gapmeter.load_robot(rigs.write(tmp_path, "a.xml", text), base="fixed").mechanism.joints
    expected = -mujoco.MjModel.from_xml_string(text).actuator_biasprm[:, 2]
    assert [joint.drive.kd for joint in joints] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["filter", "stiff", "tendon"])
def test_parameters_act_around_them(tmp_path, name):
    def edit(model):
        model.dof_damping[:] = 0.5
        model.actuator_gainprm[:, 0] *= 0.7
        model.actuator_biasprm[:, 1] *= 0.7

    def late(columns):
        early = {n: np.r_[v[1:], v[-1]] for n, v in columns.items() if n.endswith(".target")}
        return columns | early

    values = {"joint.*.damping": 0.5, "actuator.*.kp_scale": 0.7, "actuator.*.delay": 0.02}
    text, later = (PLAIN | NATIVE)[name], {"start": 1.0, "allow": "all"}
    assert own_gap(tmp_path, text, edit=edit, log=late, **later).delta > 0.01
    assert own_gap(tmp_path, text, edit=edit, log=late, params=values, **later).delta < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["filter", "tendon"])
def test_a_fit_finds_the_damping_behind_them(tmp_path, name):
    path = rigs.write(tmp_path, "a.xml", (PLAIN | NATIVE)[name])
    model = own_logs.held_model(path)
    model.dof_damping[:] = 0.6, 0.25
    run = rigs.recording(own_logs.own_log(model, reach=0.8, top=1.5))
    fit = gapmeter.fit(path, run, free="joint.*.damping", workers=1)
    found = [fit.parameters[f"joint.{joint}.damping"].value for joint in JOINTS]
    assert found == pytest.approx([0.6, 0.25], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("sticks", [False, True])
def test_a_fit_keeps_the_friction_law_that_the_log_follows(tmp_path, sticks):
    text = arm(servos('kp="8" kv="0.4"'), joint='armature="0.02" frictionloss="0.1"')
    path = rigs.write(tmp_path, "a.xml", text)
    model = own_logs.held_model(path)
    model.dof_frictionloss[:] = 0.5
    if sticks:
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 0.004
    run = rigs.recording(own_logs.own_log(model, seconds=6))
    fit = gapmeter.fit(path, run, free="joint.*.friction", workers=1, allow="all")
    assert fit.params.values.get("engine.mujoco.sticking_friction", 0) == sticks
    assert fit.parameters["joint.elbow.friction"].value == pytest.approx(0.5, rel=0.01)
    assert fit.train.after.delta < 1e-3


def test_an_actuator_with_no_command_runs_on_zero_beside_the_files_other_ones(tmp_path):
    idle = '<position name="idle" tendon="both" kp="9" ctrlrange="-1e-9 1e-9"/>'

    def unlogged(columns):
        return {name: values for name, values in columns.items() if name != "idle.target"}

    assert (
        own_gap(tmp_path, arm(servos('kp="40" kv="1"') + idle, more=TENDON), log=unlogged).delta
        < 1e-6
    )


def test_a_parameter_that_a_native_actuator_cannot_feel_is_named(tmp_path):
    gap = own_gap(tmp_path, NATIVE["tendon"], params={"actuator.*.target_rate_limit": 1})
    assert any(note.endswith("do not feel target_rate_limit") for note in gap.notes)


def test_a_target_for_a_joint_that_only_a_tendon_moves_names_the_actuator(tmp_path):
    def misnamed(columns):
        return {name.replace("pull", "elbow"): values for name, values in columns.items()}

    with pytest.raises(InputError, match=r"elbow has a target but no kp.*pull\.target"):
        own_gap(tmp_path, NATIVE["tendon"], log=misnamed, allow="all")


@pytest.mark.parametrize("effort", [0, 30])
def test_a_given_kd_that_no_explicit_step_can_carry_is_implicit(tmp_path, sim, effort):
    """With a negligible inertia the joint follows kd·v = kp·(target − position)."""
    light = rigs.inertial(0.01, 0, (1e-3, 1e-3, 1e-3))
    limit = f'<limit lower="-3" upper="3" effort="{effort}" velocity="9"/>'
    path = rigs.write(tmp_path, "p.urdf", rigs.pendulum(light, extra=limit, kind="revolute"))
    columns = rigs.constant_log(1.0, target=0.02, kp=1000, kd=500)
    columns["j1.position"] = 0.02 * (1 - np.exp(-2 * columns["time"]))
    gap = gapmeter.gap(path, rigs.recording(columns), sim=sim)
    assert gap.timestep == 0.001
    assert gap.delta < 2e-5


def test_a_policy_with_no_gains_drives_the_files_own_servos(tmp_path):
    text = arm(servos('kp="900" kv="400" ctrlrange="-0.2 0.2" timeconst="0.05"'), IMPLICIT)
    path = rigs.write(tmp_path, "a.xml", text)
    policy = gapmeter.Policy(lambda senses: 0 * senses.position + 0.5, rate=50)
    rule = '[[rule]]\nkind = "always"\nchannel = "elbow.position"\nbelow = 9'
    task = rigs.write(tmp_path, "t.toml", rule)
    result = gapmeter.trials(path, policy, task=task, trials=1, seconds=1, keep=True)
    model = own_logs.held_model(path)
    data = mujoco.MjData(model)
    data.ctrl[:] = 0.5
    mujoco.mj_step(model, data, 500)
    kept = result.cases[0].trials[0].recording
    assert kept.channels["elbow.position"].values[-1] == pytest.approx(data.qpos[1], abs=1e-9)
    assert gapmeter.gap(path, kept, start=0.6).delta < 1e-3


@pytest.mark.parametrize(("head", "sticks"), [("timestep = 0.002", True), ("", False)])
def test_a_fit_of_format_1_keeps_the_sticking_friction_that_it_was_made_under(
    tmp_path, head, sticks
):
    text = arm("", joint='armature="0.02" frictionloss="0.1"')
    path = rigs.write(tmp_path, "a.xml", text)
    run = rigs.recording(rigs.plain_log(text, step=0.002, frictionloss=0.8))  # That one sticks.
    file = f'format_version = 1\n{head}\n[parameters]\n"joint.*.friction" = 0.8'
    gap = gapmeter.gap(path, run, params=rigs.write(tmp_path, "params.toml", file))
    assert (gap.delta < 1e-9) == sticks
