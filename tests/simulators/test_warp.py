"""What only MuJoCo Warp needs: its groups of worlds, and room for their contacts."""

import runpy
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from test_contact_conformance import HALF, PLANE, STILL, TILE, UPRIGHT, G, Rig, free_body, mjcf
from test_ground import LEG, LOAD_FRICTION, squat_acceleration

import gapmeter
from gapmeter import InputError, Parameters
from gapmeter.playback import replayer
from gapmeter.playback.options import ReplayOptions
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Bodies

import rigs

pytestmark = pytest.mark.slow
RESTING, SLIDING = [0, 0, HALF, *UPRIGHT], [0.8, 0.6, 0, 0, 0, 0]


def slides(rig, *lanes, twists=None, prepare=lambda simulator: None):
    """Where a tile is after 0.5 s, in a batch with a lane for each set of parameters."""
    layout, count = rig.robot.layout, len(lanes)
    values = layout.unpack(np.array([layout.resolve(Parameters(own)) for own in lanes]))
    bodies = Bodies(np.tile(RESTING, (count, 1, 1)), np.array(twists or [SLIDING] * count)[:, None])
    none = np.zeros((500, count, 0))
    commands = Commands(*[none] * len(Commands._fields))
    with closing(rig.engine(rig.mechanism)) as simulator:
        prepare(simulator)
        simulator.reset(values, none[0], none[0], commands, 0.001, bodies)
        return simulator.advance(commands).pose[-1, :, 0, :2]


def test_lanes_that_cannot_share_a_model_each_move_as_in_mujoco(tmp_path):
    low, high = {"contact.friction": 0.25}, {"contact.friction": 0.5}
    pyramid, slippery = {"engine.mujoco.elliptic_cone": 0}, {"engine.mujoco.impratio": 1e-3}
    lanes = low, low | pyramid, high, high | slippery
    ours, plain = (
        slides(Rig(tmp_path, sim, PLANE + free_body(TILE)), *lanes) for sim in ("warp", "mujoco")
    )
    assert (abs(ours - plain).max(axis=1) < [1e-3, 6e-3, 1e-3, 1e-3]).all()  # The second hops.
    assert pdist(plain).min() > 6e-3


def test_contacts_that_overflow_get_more_room_and_none_is_dropped(tmp_path):
    def cramp(simulator):
        simulator._store.room = simulator._store.room._replace(contacts=3)

    rig = Rig(tmp_path, "warp", PLANE + free_body(TILE))
    [end] = slides(rig, {"contact.friction": 0.25}, prepare=cramp)
    assert end == pytest.approx(np.array(SLIDING[:2]) / (2 * 0.25 * G), abs=4e-3)


def test_a_lane_that_blows_up_in_contact_leaves_the_others_alone(tmp_path):
    rig = Rig(tmp_path, "warp", PLANE + free_body(TILE))
    sound, lost = slides(rig, {}, {}, twists=[SLIDING, [1e30] * 6])
    assert np.isnan(lost).all()
    assert sound.tolist() == slides(rig, {}, {}, twists=[SLIDING, STILL])[0].tolist()


def test_friction_feels_the_load_of_the_ground(tmp_path):
    motion = Rig(tmp_path, "warp", PLANE + LEG).run(0.2, RESTING, STILL, LOAD_FRICTION, 2.0)
    assert motion.velocity[-1, 0] == pytest.approx(0.2 * squat_acceleration(2.0), rel=0.02)


def test_what_warp_lacks_is_refused_by_name(tmp_path):
    text = mjcf(PLANE + free_body(TILE), '<option solver="PGS"/>')
    with pytest.raises(InputError, match=r"MuJoCo Warp lacks \(mjSOL_PGS"):
        Rig(tmp_path, "warp", text).run(0.01, RESTING)


def test_without_a_graph_as_on_an_old_driver_it_moves_alike(tmp_path, monkeypatch):
    rig = Rig(tmp_path, "warp", PLANE + free_body(TILE))
    captured = rig.run(0.01, RESTING, SLIDING).pose
    monkeypatch.setattr("gapmeter.simulators.engines.warp.worlds._can_capture", lambda: False)
    monkeypatch.delattr("warp.capture_launch")
    assert rig.run(0.01, RESTING, SLIDING).pose.tolist() == captured.tolist()


def test_told_of_a_gpu_it_still_has_a_cost_and_starts_no_workers(pendulum, monkeypatch):
    """Trials and fits divide their budgets by that cost."""
    with monkeypatch.context() as patch:
        patch.setattr("gapmeter.simulators.engines.warp.worlds.is_on_gpu", lambda: True)
        engine = runpy.run_path(find_spec("gapmeter.simulators.engines.warp.engine").origin)
    monkeypatch.setattr(replayer, "find_engine", lambda _: engine["WarpSimulator"])
    robot, run = gapmeter.load_robot(pendulum), rigs.recording(rigs.plain_log(rigs.pendulum()))
    with replayer.Replayer(robot, [run], ReplayOptions(workers=2)) as own:
        assert own.cost(1) > 0
        assert own._useful_workers(1e3, 64, in_threads=False) == 1
