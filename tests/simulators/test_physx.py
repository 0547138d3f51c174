"""What is particular to PhysX. The conformance tests cover the rest."""

import numpy as np
import pytest

import gapmeter
from gapmeter.core.extras import require
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.engines.registry import find_engine

import rigs

pytestmark = pytest.mark.slow
BALL = np.random.default_rng(0).normal(size=(400, 3))
BALL *= 0.05 / np.linalg.norm(BALL, axis=1, keepdims=True)


def rolling_mesh(folder, corners):
    text = (
        f'<mujoco><asset><mesh name="m" vertex="{" ".join(map(str, corners.ravel()))}"/></asset>'
        '<worldbody><geom type="plane" size="0 0 1"/><body name="b"><freejoint/>'
        '<geom type="mesh" mesh="m"/></body></worldbody></mujoco>'
    )
    return gapmeter.load_robot(rigs.write(folder, "m.xml", text), base="free")


def run(robot, steps, params=({},), position=0.0, torque=0.0, bodies=None, gravity=None):
    """One lane for each set of parameters."""
    engine, layout = find_engine("physx")(robot.mechanism), robot.layout
    values = layout.unpack(np.array([layout.resolve(gapmeter.Parameters(p)) for p in params]))
    rest = np.zeros((len(params), len(robot.mechanism.joints)))
    fields = {"feedforward": torque, "enabled": 1}
    held = np.array([rest + fields.get(name, 0) for name in Commands._fields])[:, None]
    engine.reset(values, rest + position, rest, Commands(*held), 0.001, bodies)
    if gravity is not None:
        engine.set_gravity(np.array(gravity, float))
    return engine, values, engine.advance(Commands(*held.repeat(steps, axis=1)))


def test_a_chain_of_stuck_joints_does_not_creep(two_links):
    *_, motion = run(gapmeter.load_robot(two_links), 1000, [{"joint.*.friction": 5}], 0.3)
    assert motion.position[-1] == pytest.approx(0.3, abs=1e-5)


def test_the_load_on_friction_follows_each_lanes_gravity(pendulum):
    """Level, the arm's weight is its whole load, and friction takes a quarter of it."""
    params = [{"joint.j1.load_friction": 0.25}] * 2
    gravity = [[0, 0, -9.81], [0, 0, -2 * 9.81]]
    *_, motion = run(gapmeter.load_robot(pendulum), 10, params, np.pi / 2, gravity=gravity)
    gained = motion.velocity[-1, :, 0] - motion.velocity[-2, :, 0]
    expected = -0.001 * 0.75 * rigs.WEIGHT_TORQUE / rigs.INERTIA * np.array([1, 2])
    assert gained == pytest.approx(expected, rel=1e-3)


def test_a_fine_mesh_rests_near_its_height_with_a_note_beside_a_lane_of_nans(tmp_path):
    pose = np.array([[[0, 0, 0.051, 1, 0, 0, 0]], [[np.nan] * 7]])
    bodies = Bodies(pose, np.zeros((2, 1, 6)))
    engine, values, motion = run(rolling_mesh(tmp_path, BALL), 200, [{}, {}], bodies=bodies)
    assert motion.pose[-1, 0, 0, 2] == pytest.approx(0.049, abs=1.5e-3)
    assert np.isnan(engine.diverged_at).tolist() == [True, False]
    assert engine.approximations(values) == ["PhysX keeps at most 255 faces of a mesh's hull"]


def test_a_users_own_settings_change_nothing_and_are_kept(pendulum):
    from gapmeter.simulators.engines.physx import physx

    robot = gapmeter.load_robot(pendulum)
    plain = run(robot, 50, position=0.3)[2].position
    try:
        physx.set_scene_config(gravity=np.array([1, 2, 3]), bounce_threshold=7)
        physx.set_body_config(solver_position_iterations=1, sleep_threshold=1e3)
        assert np.array_equal(run(robot, 50, position=0.3)[2].position, plain)
        assert physx.get_scene_config().gravity.tolist() == [1, 2, 3]
    finally:
        physx.set_scene_config()
        physx.set_body_config()


def test_a_package_that_lacks_a_system_library_is_not_called_missing(tmp_path, monkeypatch):
    rigs.write(tmp_path, "needy.py", "raise ImportError('libX11.so.6: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(gapmeter.InputError, match=r"cannot load the package needy: libX11\.so"):
        require("needy", "physx", "--sim physx")
