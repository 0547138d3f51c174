"""Drafts of policy.toml, from small synthetic files in the layouts that trainers write."""

import tomllib
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import gapmeter
from gapmeter import InputError

import rigs

LEG = """<body name="{0}"><joint name="{0}_hip"/><geom size=".1"/>
<body pos="0 0 -1"><joint name="{0}_knee"/><geom size=".1"/></body></body>"""
MODEL = f"""<mujoco><worldbody><body name="trunk"><geom size=".1"/><site name="imu_site"/>
{LEG.format("R")}{LEG.format("L")}</body></worldbody></mujoco>"""
DEPLOYMENT = """policy_path: "{ROOT}/other.pt"
simulation_dt: 0.002
control_decimation: 5
kps: [10, 20, 30, 40]
kds: [1, 2, 3, 4]
default_angles: [0.1, 0.2,
                 0.3, 0.4]
ang_vel_scale: 0.25
dof_pos_scale: 1.0
dof_vel_scale: 5e-2
action_scale: 0.5
cmd_scale: [2.0, 2.0, 0.25]
num_actions: 4
num_obs: 23
"""
ENV = """seed: !!python/object/apply:pathlib.Path.touch
- !!python/object/apply:pathlib.Path [MARKER]
sim: {dt: 0.005, gravity: !!python/tuple [0.0, 0.0, -9.81]}
decimation: 4
scene:
  robot:
    init_state:
      joint_pos: {L_hip: 0.1, .*_knee: -1.5}
    actuators:
      legs:
        joint_names_expr: [.*_hip, .*_knee]
        stiffness: {.*_hip: 25.0, .*_knee: 30.0}
        damping: 0.5
commands:
  go: {class_type: "isaaclab.envs.mdp.commands.velocity_command:UniformVelocityCommand"}
observations:
  policy:
    concatenate_terms: true
    history_length: null
    command:
      func: isaaclab.envs.mdp.observations:generated_commands
      params: {command_name: go}
      scale: !!python/tuple [2.0, 2.0, 0.25]
      history_length: 0
    angles:
      func: isaaclab.envs.mdp.observations:joint_pos_rel
      params:
        asset_cfg:
          joint_names: null
          joint_ids: !!python/object/apply:builtins.slice [null, null, null]
      clip: !!python/tuple [-0.5, 0.5]
      history_length: 2
    height_scan: null
actions:
  joint_pos:
    class_type: isaaclab.envs.mdp.actions.joint_actions:JointPositionAction
    joint_names: [.*]
    scale: 0.25
    offset: 0.0
    use_default_offset: true
"""
DESCRIPTORS = """actions:
- full_path: isaaclab.envs.mdp.actions.joint_actions.JointPositionAction
  joint_names: &names [R_hip, L_hip, R_knee, L_knee]
  offset: &pose [0.0, 0.1, -1.5, -1.5]
  scale: 0.25
articulations:
  robot:
    joint_names: *names
    default_joint_pos: *pose
    default_joint_stiffness: [0.0, 0.0, 0.0, 0.0]
    default_joint_damping: [0.0, 0.0, 0.0, 0.0]
observations:
  policy:
  - full_path: isaaclab.envs.mdp.observations.joint_pos
    joint_names: *names
    extras: {modifiers: null}
    overloads: {clip: null, flatten_history_dim: true, history_length: 0, scale: 2.0}
scene: {decimation: 4, dt: 0.02}
"""
METADATA = {
    "joint_names": "R_hip,R_knee,L_hip,L_knee",
    "joint_stiffness": "15.000,35.000,15.000,35.000",
    "joint_damping": "1.000,2.000,1.000,2.000",
    "default_joint_pos": "0.100,-1.800,-0.100,-1.800",
    "command_names": "twist",
    "observation_names": "joint_vel,command",
    "observation_terms_scale": "0.050,2.000;2.000;0.250",
    "observation_terms_flatten_history_dim": "1.000,1.000",
    "observation_terms_history_length": "2.000,0.000",
    "observation_terms_clip": "-5.000;5.000,-inf;inf",
    "action_scale": "0.25",
}


@pytest.fixture
def draft(tmp_path):
    """With no metadata, the network is an archive that torch would fail to load."""

    def drafted(*texts, metadata=None):
        network = tmp_path / ("n.pt" if metadata is None else "n.onnx")
        with zipfile.ZipFile(network, "w") as archive:
            archive.writestr("n/constants.pkl", "")
        if metadata is not None:
            x, y = (helper.make_tensor_value_info(n, 1, [1, s]) for n, s in (("x", 11), ("y", 4)))
            weights = [numpy_helper.from_array(np.ones((11, 4), np.float32), "w")]
            nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
            model = helper.make_model(
                helper.make_graph(nodes, "n", [x], [y], weights), ir_version=8
            )
            model.opset_import[0].version = 13
            helper.set_model_props(model, metadata)
            onnx.save(model, network)
        texts = [text.replace("MARKER", str(tmp_path / "ran")) for text in texts]
        files = [rigs.write(tmp_path, f"{n}.yaml", text) for n, text in enumerate(texts)]
        robot = rigs.write(tmp_path, "m.xml", MODEL)
        result = gapmeter.init_policy(robot, [*files, network], out=tmp_path / "policy.toml")
        return tomllib.loads(result.text), result

    return drafted


def kinds(file):
    return " ".join(part["kind"] for part in file["observation"])


def test_a_deployment_yaml_gives_its_numbers_and_the_rest_are_guesses(draft):
    file, result = draft(DEPLOYMENT)
    assert (file["network"], file["rate"], file["kd"]) == ("n.pt", 100, [1, 2, 3, 4])
    assert file["joints"] == ["R_hip", "R_knee", "L_hip", "L_knee"]
    assert file["observation"][4] == {"kind": "velocity", "scale": 0.05}
    assert file["observation"][6] == {"kind": "clock", "period": 0.8}
    assert len(result.guesses) == 3 and "0.8 s" in result.guesses[2] and not result.notes
    real = DEPLOYMENT.replace("simulation_dt: 0.002\ncontrol_decimation: 5", "control_dt: 0.01")
    assert draft(real + "max_cmd: [0.8, 0.5, 1.57]")[0] == file


def test_the_number_of_observations_chooses_their_layout(draft):
    usual = "angular_velocity gravity command position velocity previous_action"
    assert kinds(draft(DEPLOYMENT.replace("obs: 23", "obs: 21"))[0]) == usual
    assert kinds(draft(DEPLOYMENT.replace("obs: 23", "obs: 24"))[0]) == f"linear_velocity {usual}"
    assert kinds(draft(DEPLOYMENT.replace("obs: 23", "obs: 25"))[0]) == f"{usual} unknown"


def test_isaac_labs_settings_are_read_without_running_their_tags(draft, tmp_path):
    file, result = draft(ENV, "num_steps_per_env: 24\nclip_actions: 6")
    assert not (tmp_path / "ran").exists() and not result.notes
    assert file["joints"] == ["L_hip", "R_hip", "L_knee", "R_knee"]
    assert "breadth first" in result.guesses[0]
    assert (file["rate"], file["default_pose"]) == (50, [0.1, 0, -1.5, -1.5])
    assert (file["kp"], file["kd"]) == ([25, 25, 30, 30], [0.5] * 4)
    assert file["observation"] == [
        {"kind": "command", "scale": [2, 2, 0.25]},
        {"kind": "position", "clip": 0.5, "history": 2},
    ]
    assert file["action"] == {"scale": 0.25, "clip": 6}


def test_descriptors_state_the_order_and_lack_the_gains_of_explicit_actuators(draft):
    file, result = draft(DESCRIPTORS)
    assert file["observation"] == [{"kind": "position", "scale": 2, "offset": 0}]
    assert "kp" not in file and "has no kp" in result.notes[0]
    file, result = draft(DESCRIPTORS, ENV)
    assert file["joints"] == ["R_hip", "L_hip", "R_knee", "L_knee"]
    assert (file["default_pose"][:2], file["kp"][1:3]) == ([0, 0.1], [25, 30])
    assert not result.guesses


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("isaaclab.envs.mdp.observations:joint_pos_rel", "mine.mdp:joint_pos_rel"),
        ("joint_pos_rel", "height_scan"),
        ("joint_names: null", "joint_names: [.*_knee]"),
        ("!!python/object/apply:builtins.slice [null, null, null]", "[1, 0, 2, 3]"),
        ("[-0.5, 0.5]", "[0.0, 0.5]"),
        ("history_length: 2", "modifiers: [{func: bias}]"),
        ("UniformVelocityCommand", "UniformPoseCommand"),
    ],
)
def test_an_observation_that_is_not_known_keeps_the_draft_from_running(draft, old, new):
    file, result = draft(ENV.replace(old, new))
    assert "unknown" in kinds(file) and "cannot run yet" in result.notes[0]
    with pytest.raises(InputError, match="the draft could not describe"):
        gapmeter.load_policy(result.file)


def test_mjlabs_metadata_is_enough(draft):
    file, result = draft(metadata=METADATA)
    assert (file["imu"], file["kp"], file["action"]) == ("imu_site", [15, 35] * 2, {"scale": 0.25})
    assert file["observation"] == [
        {"kind": "velocity", "scale": 0.05, "clip": 5, "history": 2},
        {"kind": "command", "scale": [2, 2, 0.25]},
    ]
    assert "rate" in result.guesses[0] and not result.notes
    assert (
        draft("decimation: 2\nsim: {mujoco: {timestep: 0.005}}", metadata=METADATA)[0]["rate"]
        == 100
    )
    motors = {"joint_stiffness": "1,1,1,1", "joint_damping": "-0.000,-0.000,-0.000,-0.000"}
    assert "kp" not in draft(metadata=METADATA | motors)[0]


def test_metadata_that_is_not_whole_is_refused(draft):
    with pytest.raises(InputError, match=r"'action_scale' is missing. Name the ONNX file"):
        draft(metadata={key: own for key, own in METADATA.items() if key != "action_scale"})


def test_names_stay_text(draft):
    name = 'x"\nnetwork = "other.pt'
    file, _ = draft(metadata=METADATA | {"observation_names": f"{name},command"})
    assert (file["network"], file["observation"][0]["name"]) == ("n.onnx", name)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([], "nothing says what it observes"),
        ([DEPLOYMENT.replace("[1, 2, 3, 4]", "[1, 2")], r"0.yaml, line \d+: not valid YAML"),
        ([DEPLOYMENT.replace("[1, 2, 3, 4]", "[1, 2]")], "kds: .* is not a list of 4"),
        ([DEPLOYMENT.replace("kds", "kd")], r"'kds' is missing. Add `kds: \.\.\.`"),
        ([DEPLOYMENT.replace("actions: 4", "actions: 12")], "has 4 joints"),
        ([ENV.replace("JointPosition", "JointEffort")], "only one JointPositionAction"),
        ([ENV.replace("[.*]", "[FL.*]")], "matches no joint"),
        ([ENV, ENV], "of the same kind"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(draft, tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        draft(*texts)
    assert not (tmp_path / "policy.toml").exists()
