"""What only DART needs: its stand-ins for armature and springs, and its sticking."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from test_contact_conformance import HALF, MASS, PLANE, TILE, UPRIGHT, Rig, free_body

import gapmeter
from gapmeter import Parameters
from gapmeter.simulators.engines.dart import sticking
from gapmeter.simulators.engines.restitution import spring_restitution

import rigs


@pytest.mark.parametrize("guesses", [12, 1], ids=["by guesses", "joint by joint"])
def test_sticking_solve_meets_the_conditions_of_the_optimum(monkeypatch, guesses):
    monkeypatch.setattr(sticking, "_MAX_GUESSES", guesses)
    random = np.random.default_rng(0)
    roots, free = random.normal(size=(200, 6, 6)), random.normal(size=(200, 6))
    mass, grip = roots @ roots.mT + np.eye(6), random.choice([0, 1.0, 5.0], free.shape)
    lowest = random.choice([-np.inf, -0.5, 0, 0.1], free.shape)
    highest = random.choice([np.inf, 0.5], free.shape)
    problem = mass, free, grip, lowest, highest
    held = sticking.constrained_velocity(*problem)
    assert ((lowest <= held) & (held <= highest)).all()
    impulse = (mass @ (held - free)[..., None])[..., 0]
    most = np.where(held == lowest, np.inf, np.where(held > 0, -grip, grip))
    least = np.where(held == highest, -np.inf, np.where(held < 0, grip, -grip))
    assert ((least - 1e-7 <= impulse) & (impulse <= most + 1e-7)).all()
    alone = [
        sticking.constrained_velocity(*(part[[lane]] for part in problem))[0] for lane in range(9)
    ]
    assert np.array_equal(alone, held[:9])


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["none", "floor"])
def test_armature_with_dry_friction_matches_plain_mujoco(tmp_path, scene):
    ball = '<collision><geometry><sphere radius="0.01"/></geometry></collision>'
    text = rigs.two_links().replace('<link name="forearm">', f'<link name="forearm">{ball}')
    lifted = f'<link name="stand"/>{rigs.joint("lift", "stand", "base", "fixed", 2)}</robot>'
    rigs.write(tmp_path, "arm.urdf", text.replace("</robot>", lifted))
    settings = f'format_version = 1\nmodel = "arm.urdf"\nbase = "fixed"\nscene = "{scene}"\n'
    robot = gapmeter.load_robot(rigs.write(tmp_path, "robot.toml", settings))
    log = rigs.recording(rigs.plain_log(text, armature=0.05, frictionloss=0.4))
    params = Parameters({"joint.*.armature": 0.05, "joint.*.friction": 0.4})
    gap = gapmeter.gap(robot, log, sim="dart", params=params, timestep=rigs.STEP)
    is_approximate = any("armature" in note for note in gap.notes)
    assert is_approximate == (scene == "floor")
    assert gap.delta < (5e-3 if is_approximate else 1e-4)


def test_rotor_passes_its_momentum_on_in_an_impact(tmp_path):
    ram = (
        f'<body name="ram" pos="-0.13 0 {HALF}"><joint name="ram" type="slide" axis="1 0 0" '
        'armature="1.5"/><geom type="sphere" size="0.02" mass="0.1"/></body>'
    )
    scene = Rig(tmp_path, "dart", PLANE + ram + free_body(TILE), base="fixed")
    motion = scene.run(0.1, [0, 0, HALF, *UPRIGHT], params={"contact.friction": 0}, speed=1)
    pusher, pushed = motion.velocity[-1, 0], motion.twist[-1, 0, 0]
    assert 1.6 * pusher + MASS * pushed == pytest.approx(1.6, rel=1e-4)
    assert 0 <= pushed - pusher < 0.05  # The rebound that docs/reference/engines.md states.


@pytest.mark.parametrize(("ratio", "stated"), [(10, 0.01), (100, 0.02), (1000, 0.09)])
def test_dry_friction_on_a_heavy_rotor_errs_as_the_manual_states(tmp_path, ratio, stated):
    link = 0.01 / ratio
    wheel = (
        '<body name="wheel" pos="0 0 1"><joint name="j" armature="0.01" frictionloss="0.1"/>'
        f'<inertial pos="0 0 0" mass="0.1" diaginertia="{link} {link} {link}"/>{TILE}</body>'
    )
    motion = Rig(tmp_path, "dart", PLANE + wheel, base="fixed").run(0.3, [], [], torque=0.2)
    exact = (0.2 - 0.1) / (0.01 + link) * 0.3**2 / 2
    assert abs(motion.position[-1, 0] / exact - 1) < stated + 0.005


@pytest.mark.parametrize("ratio", [0, 0.1, 0.6, 1, 3])
def test_spring_restitution_is_that_of_an_integrated_bounce(ratio):
    def push(_, state):
        return -state[0] - 2 * ratio * state[1]

    push.terminal, push.direction = True, -1
    bounce = solve_ivp(lambda t, x: [x[1], push(t, x)], (0, 9), [0, -1], events=push, rtol=1e-9)
    assert spring_restitution(ratio) == pytest.approx(bounce.y[1, -1], rel=1e-4)


@pytest.mark.parametrize("body", [free_body(), free_body(TILE)], ids=["sphere", "box"])
def test_stand_in_for_a_spring_rebounds_like_mujocos_spring(tmp_path, body):
    params = {"contact.stiffness": 2000, "contact.damping": 15}
    start = [0, 0, HALF + 0.001, *UPRIGHT], [0, 0, -1, 0, 0, 0]
    dart, mujoco = (
        Rig(tmp_path, sim, PLANE + body, gravity=(0, 0, 0)).run(0.08, *start, params, step=1e-4)
        for sim in ("dart", "mujoco")
    )
    assert dart.twist[-1, 0, 2] == pytest.approx(mujoco.twist[-1, 0, 2], abs=0.01)


def test_blow_up_with_contact_is_marked_and_does_not_reach_the_collision_detector(tmp_path):
    arm = '<body name="arm"><joint name="j1"/><geom size="0.02" pos="0.1 0 0"/></body>'
    scene = Rig(tmp_path, "dart", PLANE + free_body(TILE + arm))
    for torque in (1e300, np.nan):
        assert np.isnan(scene.run(0.01, [0, 0, HALF, *UPRIGHT], torque=torque).pose[-1]).all()
