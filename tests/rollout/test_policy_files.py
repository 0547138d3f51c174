"""ONNX policies and their descriptions."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import gapmeter
from gapmeter import InputError
from gapmeter.rollout.onnx_network import OnnxNetwork

import rigs

HEAD = 'network = "n.onnx"\nrate = 50\njoints = ["j2", "j1"]\ndefault_pose = [0.2, -0.1]\nkp = 10\n'
POSITION = '[[observation]]\nkind = "position"\n'
WEIGHTS = np.array([[1, 2], [3, 4]], np.float32)


def save(path, nodes, inputs=("x",), outputs=("y",), **constants):
    def ports(names):
        return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 2]) for n in names]

    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    nodes = [helper.make_node(kind, reads.split(), [writes]) for kind, reads, writes in nodes]
    graph = helper.make_graph(nodes, "net", ports(inputs), ports(outputs), weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return path


def run(two_links, tmp_path, text, network=None, **options):
    policy = gapmeter.load_policy(rigs.write(tmp_path, "policy.toml", text), network=network)
    task = rigs.write(tmp_path, "task.toml", "min_duration = 0.1")
    result = gapmeter.trials(two_links, policy, task=task, trials=1, keep=True, **options)
    return {name: own.values for name, own in result.cases[0].trials[0].recording.channels.items()}


def test_a_fixed_batch_is_freed_only_where_rows_stay_apart(tmp_path):
    rows = np.random.default_rng(0).normal(size=(5, 2))
    plain = OnnxNetwork(save(tmp_path / "a.onnx", [("MatMul", "x w", "y")], w=WEIGHTS))
    assert plain(rows, {}) == pytest.approx(rows @ WEIGHTS, abs=1e-5)
    mixing = OnnxNetwork(save(tmp_path / "b.onnx", [("ReduceMax", "x", "m"), ("Sub", "x m", "y")]))
    assert mixing(rows, {}) == pytest.approx(rows - rows.max(axis=1, keepdims=True), abs=1e-6)


def test_each_trial_has_its_own_recurrent_state(tmp_path):
    nodes = [("Add", "x h", "y"), ("Identity", "y", "g")]
    network, memory = OnnxNetwork(save(tmp_path / "n.onnx", nodes, ("x", "h"), ("y", "g"))), {}
    rows = np.array([[1.0, 2], [3, 4]])
    assert [network(rows, memory).tolist() for _ in range(3)][-1] == (3 * rows).tolist()


def test_observations_and_actions_are_laid_out_as_described(two_links, tmp_path):
    seen = []

    def network(observation):
        seen.append(observation[0])
        return [[3.0, 0.1 * len(seen)]]

    text = HEAD + POSITION + "scale = [2, 1]\nhistory = 2\n"
    text += '[[observation]]\nkind = "previous_action"\n'
    text += '[[observation]]\nkind = "clock"\nperiod = 0.16\n'
    text += '[[observation]]\nkind = "setting"\nname = "z"\n[action]\nscale = 0.5\nclip = 1\n'
    channels = run(two_links, tmp_path, text, network, conditions={"policy.z": 7})
    position = np.c_[channels["j2.position"] - 0.2, channels["j1.position"] + 0.1] * [2, 1]
    assert seen[0] == pytest.approx([0, 0, 0, 0, 0, 0, 0, 1, 7])
    assert seen[2] == pytest.approx([*position[1], *position[2], 1, 0.2, 1, 0, 7])
    assert (channels["j2.target"][2], channels["j1.target"][2]) == pytest.approx((0.7, 0.05))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEAD + POSITION * 2, {}, "adds up to 4 values, and the network takes 2"),
        (HEAD + POSITION.replace("position", "positon"), {}, "Did you mean 'position'"),
        (HEAD + POSITION + "scale = [1, 2, 3]", {}, "not a list of 2"),
        (HEAD + POSITION + "history = 1e9", {}, "1 to 1000"),
        (HEAD.replace("rate = 50", "rate = 0.02") + POSITION, {}, "Hz"),
        (HEAD.replace("n.onnx", "policy.toml") + POSITION, {}, "no usable ONNX file"),
        (HEAD.replace("n.onnx", "gone.onnx") + POSITION, {}, "there is no file"),
        (HEAD + POSITION, {"conditions": "policy.kp_scal=2"}, "Did you mean 'policy.kp_scale'"),
    ],
)
def test_a_wrong_description_is_named(two_links, tmp_path, text, options, message):
    save(tmp_path / "n.onnx", [("MatMul", "x w", "y")], w=WEIGHTS)
    with pytest.raises(InputError, match=message):
        run(two_links, tmp_path, text, **options)


def test_weights_in_another_file_are_read_only_from_beside_the_model(tmp_path):
    (tmp_path / "in").mkdir()
    path, data, nodes = (
        tmp_path / "in/n.onnx",
        tmp_path / "in/n.onnx.data",
        [("MatMul", "x w", "y")],
    )
    model = onnx.load(save(path, nodes, v=-WEIGHTS, w=WEIGHTS))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location=data.name)
    assert OnnxNetwork(path)(np.eye(2), {}).tolist() == WEIGHTS.tolist()
    outside = data.rename(tmp_path / "outside")
    data.write_bytes(outside.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        OnnxNetwork(path)
    data.unlink()
    data.symlink_to(outside)
    for location in (data.name, "../outside", str(outside)):
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(InputError, match="not beside it"):
            OnnxNetwork(path)


def test_the_go1_network_gives_its_published_values_in_any_batch(sets):
    path, rows = sets / "go1-policy/go1_policy.onnx", np.random.default_rng(0).normal(size=(9, 48))
    rows[0], rows[0, 8], rows[0, 45] = 0, -1, 1
    actions = OnnxNetwork(path)(rows, {})
    assert actions[0, :4] == pytest.approx([0.0078, -0.2408, -0.0429, -0.0140], abs=1e-4)
    session = onnxruntime.InferenceSession(path)
    singly = [session.run(None, {"obs": row[None].astype(np.float32)})[0][0] for row in rows]
    assert actions == pytest.approx(np.array(singly), abs=1e-5)
    assert OnnxNetwork(path)(rows[4:5], {}).tolist() == actions[4:5].tolist()


@pytest.mark.parametrize("place", ["constant", "branch", "function", "sparse"])
def test_no_tensor_anywhere_may_name_another_file(tmp_path, place):
    model = onnx.load(save(tmp_path / "n.onnx", [("MatMul", "x w", "y")], w=WEIGHTS))
    tensor = numpy_helper.from_array(WEIGHTS, "v")
    onnx.external_data_helper.set_external_data(tensor, "other.bin")
    tensor.ClearField("raw_data")
    constant = helper.make_node("Constant", [], ["v"], value=tensor)
    if place == "function":
        model.functions.add().node.append(constant)
    elif place == "sparse":
        model.graph.sparse_initializer.add().values.CopyFrom(tensor)
    else:
        branch = helper.make_graph([], "branch", [], [], [tensor])
        choice = helper.make_node("If", ["c"], ["v"], then_branch=branch, else_branch=branch)
        model.graph.node.append(constant if place == "constant" else choice)
    (tmp_path / "n.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="another file"):
        OnnxNetwork(tmp_path / "n.onnx")


def test_a_random_network_and_a_state_of_another_shape_are_refused(tmp_path):
    nodes = [("RandomNormalLike", "x", "r"), ("Add", "x r", "y")]
    with pytest.raises(InputError, match="at random"):
        OnnxNetwork(save(tmp_path / "a.onnx", nodes))
    nodes = [("RandomUniformLike", "x", "r"), ("Mul", "x r", "y")]  # Steady on a blank observation.
    with pytest.raises(InputError, match="at random"):
        OnnxNetwork(save(tmp_path / "a.onnx", nodes))
    nodes = [("Add", "x h", "y"), ("ReduceMax", "y", "value")]
    with pytest.raises(InputError, match="in that order"):
        OnnxNetwork(save(tmp_path / "b.onnx", nodes, ("x", "h"), ("y", "value")))


def test_a_loop_is_refused_wherever_it_lies(tmp_path):
    model = onnx.load(save(tmp_path / "n.onnx", [("Identity", "x", "y")]))
    body = helper.make_graph([helper.make_node("Loop", ["", ""], ["z"])], "inner", [], [])
    model.graph.node.append(helper.make_node("If", ["x"], ["z"], then_branch=body))
    onnx.save(model, tmp_path / "n.onnx")
    with pytest.raises(InputError, match="has a Loop"):
        OnnxNetwork(tmp_path / "n.onnx")


def test_a_network_that_fails_later_is_named_and_telemetry_is_off(tmp_path):
    nodes = [("Abs", "x", "a"), ("Identity", "a", "i"), ("Gather", "w i", "y")]
    model = onnx.load(save(tmp_path / "n.onnx", nodes, w=np.ones(9, np.float32)))
    model.graph.node[1].CopyFrom(helper.make_node("Cast", ["a"], ["i"], to=onnx.TensorProto.INT64))
    onnx.save(model, tmp_path / "n.onnx")
    network = OnnxNetwork(tmp_path / "n.onnx")
    with pytest.raises(InputError, match=r"n\.onnx: fails on an observation"):
        network(np.array([[0.0, 99]]), {})
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_one_output_is_not_spread_over_two_joints(two_links, tmp_path):
    with pytest.raises(InputError, match=r"shape \(1, 1\)"):
        run(two_links, tmp_path, HEAD + POSITION, lambda rows: rows[:, :1])


def test_histories_of_histories_have_a_limit(two_links, tmp_path):
    with pytest.raises(InputError, match="Shorten the history"):
        run(two_links, tmp_path, f"history = 1000\n{HEAD}{POSITION}history = 1000", abs)


def test_an_offset_on_the_action_scale_starts_from_one(two_links, tmp_path):
    options = {"network": np.ones_like, "conditions": "policy.action_scale+=0.1"}
    assert run(two_links, tmp_path, HEAD + POSITION, **options)["j2.target"] == pytest.approx(1.3)


def test_a_command_that_is_never_set_gets_a_note(two_links, tmp_path):
    file = rigs.write(tmp_path, "p.toml", HEAD + POSITION.replace("position", "command"))
    policy = gapmeter.load_policy(file, network=lambda rows: rows[:, :2])
    options = {"task": rigs.write(tmp_path, "task.toml", "min_duration = 0.1"), "trials": 1}
    assert "told to stand" in gapmeter.trials(two_links, policy, **options).notes[-1]
    assert not gapmeter.trials(two_links, policy, conditions="command.yaw=0", **options).notes


def test_a_policy_that_senses_its_base_is_not_run_on_one_held_by_default(two_links, tmp_path):
    text, still = HEAD + '[[observation]]\nkind = "angular_velocity"\n', lambda seen: seen[:, :2]
    with pytest.raises(InputError, match='base="free"'):
        run(two_links, tmp_path, text, still)
    assert run(two_links, tmp_path, text, still, base="fixed")


def test_a_part_is_clipped_after_its_offset_and_before_its_scale(two_links, tmp_path):
    text = HEAD + POSITION + "offset = [-1, 0]\nclip = 0.5\nscale = 3\n[action]\noffset = 0"
    channels = run(two_links, tmp_path, text, lambda seen: seen)
    assert (channels["j2.target"][0], channels["j1.target"][0]) == pytest.approx((1.5, -0.3))
