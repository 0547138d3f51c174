"""Inverse dynamics and base parameters, against Pinocchio on random trees."""

import numpy as np
import pinocchio
import pytest

import gapmeter
from gapmeter.simulators.dynamics.base_parameters import base_parameters
from gapmeter.simulators.dynamics.torque_model import TorqueModel, linear_parameters, plain_motion

import rigs


def numbers(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def random_tree(random, is_aligned=False):
    """Hinges, sliders and welds. Aligned ones meet at right angles, as most real robots' do."""
    parts = ['<link name="l0"/>']
    for number in range(1, random.integers(3, 10)):
        cloud = random.normal(0, 0.1, (8, 3))
        inertia = np.sum(cloud**2) * np.eye(3) - cloud.T @ cloud
        moments = " ".join(
            f'i{"xyz"[a]}{"xyz"[b]}="{numbers(inertia[a, b])}"'
            for a in range(3)
            for b in range(a, 3)
        )
        kind = random.choice(["revolute", "prismatic", "fixed"], p=[0.7, 0.15, 0.15])
        axis, turn, shift = random.normal(size=3), *random.uniform(-1, 1, (2, 3))
        if is_aligned:
            axis, turn, shift = np.eye(3)[random.integers(3)], 0 * turn, shift.round()
        center, tilt = random.normal(0, 0.1, 3), random.normal(size=3)
        parent = max(number - 1 - random.integers(3) // 2, 0)
        parts.append(
            f'<link name="l{number}"><inertial><mass value="{random.uniform(0.2, 5)}"/>'
            f'<origin xyz="{numbers(center)}" rpy="{numbers(tilt)}"/>'
            f"<inertia {moments}/></inertial></link>"
            f'<joint name="j{number}" type="{kind if number > 1 else "revolute"}">'
            f'<parent link="l{parent}"/><child link="l{number}"/>'
            f'<origin xyz="{numbers(0.4 * shift)}" rpy="{numbers(3 * turn)}"/>'
            f'<axis xyz="{numbers(axis / np.linalg.norm(axis))}"/>'
            '<limit lower="-3" upper="3" effort="100" velocity="10"/></joint>'
        )
    return f'<robot name="tree">{"".join(parts)}</robot>'


def both_models(folder, text):
    """And for each of our joints, its place in Pinocchio's order."""
    robot = gapmeter.load_robot(rigs.write(folder, "tree.urdf", text))
    model = pinocchio.buildModelFromXML(text)
    places = [model.joints[model.getJointId(name)].idx_v for name in robot.mechanism.joint_names]
    return robot, model, np.array(places)


@pytest.mark.parametrize("seed", range(25))
def test_torques_match_pinocchio(tmp_path, seed):
    random = np.random.default_rng(seed)
    robot, model, places = both_models(tmp_path, random_tree(random))
    states, data = random.uniform(-2, 2, (3, 10, model.nv)), model.createData()
    expected = np.array([pinocchio.rnea(model, data, *row).copy() for row in states.swapaxes(0, 1)])
    ours = TorqueModel(robot.mechanism, plain_motion(robot.mechanism, *states[..., places]))
    torques = ours.torques(robot.layout.unpack(robot.layout.stock[None]))[0].T
    np.testing.assert_allclose(torques, expected[:, places], rtol=0, atol=1e-9)


@pytest.mark.parametrize("is_aligned", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_there_are_as_many_inertial_base_parameters_as_pinocchios_rank(tmp_path, seed, is_aligned):
    random = np.random.default_rng(seed)
    robot, model, _ = both_models(tmp_path, random_tree(random, is_aligned))
    data, every = model.createData(), np.ones(model.nv, bool)
    rows = [
        pinocchio.computeJointTorqueRegressor(model, data, *state).reshape(model.nv, -1).copy()
        for state in random.uniform(-2, 2, (200, 3, model.nv))
    ]
    leading = base_parameters(robot.mechanism, every, every).leading
    assert (leading < 10 * model.nv).sum() == np.linalg.matrix_rank(np.vstack(rows), rtol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_the_base_parameters_alone_give_every_torque(tmp_path, seed):
    random = np.random.default_rng(seed)
    robot = both_models(tmp_path, random_tree(random, is_aligned=True))[0]
    mechanism, every = robot.mechanism, np.ones(len(robot.mechanism.joints), bool)
    stated = gapmeter.Parameters({f"joint.*.{kind}": 0.3 for kind in ("armature", "friction")})
    values = robot.layout.unpack(robot.layout.resolve(stated)[None])
    model = TorqueModel(mechanism, plain_motion(mechanism, *random.normal(size=(3, 9, len(every)))))
    leading, mix = base_parameters(mechanism, every, every)
    torques = model.regressor()[..., leading] @ mix @ linear_parameters(mechanism, values)[0]
    np.testing.assert_allclose(torques, model.torques(values)[0].T, atol=1e-8)
