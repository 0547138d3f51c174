"""Height maps, against MuJoCo's rays and closed forms."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gapmeter
from gapmeter import InputError
from gapmeter.rollout.terrain import Terrain

import rigs

ROBOT = """<body pos="0 0 9" euler="0 20 0"><freejoint/><geom size="0.05" group="1"/>
<body><joint name="j1"/><geom size="0.02" group="1"/></body></body>"""
POLICY = """rate = 50\njoints = ["j1"]\ndefault_pose = 0.0\nkp = 0\nkd = 0
[[observation]]\nkind = "height_map"\n"""
STEP = '<geom name="step" type="box" size="1 0.5 0.1" pos="0 1.5 0.1"/>'
HOLE = '<geom name="hole1" type="box" size="0.1 0.1 0.001" pos="-0.2 0.5 0"/>'
FLOOR = '<geom type="plane" size="0 0 1"/>'


def model(folder, scene):
    return rigs.write(folder, "m.xml", f"<mujoco><worldbody>{scene}{ROBOT}</worldbody></mujoco>")


@pytest.mark.parametrize("seed", range(3))
def test_heights_are_where_mujocos_rays_meet_the_scene(tmp_path, seed):
    random = np.random.default_rng(seed)

    def words(values):
        return " ".join(map(str, values))

    turns = [Rotation.random(rng=random).as_quat(), [1, 0, 0, 0], [1, 0, 0, 0.3]]
    boxes = "".join(
        f'<geom type="box" size="{words(random.uniform(0.1, 0.6, 3))}" quat="{words(turn)}" '
        f'pos="{words(random.uniform(-0.6, 0.6, 3))}"/>'
        for turn in turns
    )
    path = model(tmp_path, f'<geom type="plane" size="0 0 1" euler="5 -3 0"/>{boxes}')
    points, plain = random.uniform(-1, 1, (400, 2)), mujoco.MjModel.from_xml_path(str(path))
    data, scene = mujoco.MjData(plain), np.eye(6, dtype=np.uint8)[0]
    mujoco.mj_forward(plain, data)
    rays = [mujoco.mj_ray(plain, data, [*xy, 5], [0, 0, -1], scene, 1, -1, None) for xy in points]
    terrain = Terrain(gapmeter.load_robot(path, base="free").mechanism)
    assert terrain.heights(points) == pytest.approx(5 - np.array(rays), abs=1e-8)


def first_map(folder, scene, keys):
    seen = []

    def network(observation):
        seen.append(observation[0])
        return observation[:, :1]

    policy = gapmeter.load_policy(rigs.write(folder, "p.toml", POLICY + keys), network=network)
    task = rigs.write(folder, "t.toml", "min_duration = 0.02")
    start = {"start.height": 0.5, "start.yaw": np.pi / 2}
    gapmeter.trials(model(folder, scene), policy, task=task, trials=1, conditions=start)
    return seen[0]


def test_the_map_turns_with_the_heading_stays_level_and_shows_pits(tmp_path):
    grid = "ahead = [0.5, 1.5, 3]\nleft = [-2, 0.2, 2]\n"
    level = [-0.5] * 3
    seen = first_map(tmp_path, FLOOR + STEP + HOLE, grid.replace("1.5", "1.02"))
    assert seen == pytest.approx([*level, -0.499, -0.5, -0.3])
    seen = first_map(tmp_path, FLOOR + STEP + HOLE, grid.replace("1.5", "1.02") + 'pits = "hole*"')
    assert seen == pytest.approx([*level, -1, -0.5, -0.3])
    assert first_map(tmp_path, STEP, grid)[[0, 3, 5]] == pytest.approx([-1, -1, -0.3])


@pytest.mark.parametrize("keys", ["", "ahead = [0, 1, 0.1]\nleft = [0, 0, 1]", "ahead = [0, 1]"])
def test_a_bad_grid_is_refused_by_its_key(tmp_path, keys):
    with pytest.raises(InputError, match="ahead"):
        first_map(tmp_path, FLOOR, keys)
