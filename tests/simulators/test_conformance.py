"""What every engine must do. The answers are closed forms or come from plain MuJoCo."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import ellipk

import gapmeter
from gapmeter import Parameters
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.parameters.layout import ParameterLayout

import rigs

# A wheel on its axis: no gravity torque, and an inertia of 0.01.
WHEEL = rigs.pendulum(rigs.inertial(z=0))


@pytest.fixture
def swing(tmp_path, sim):
    """Replay constant commands on a model, and return the time and one of j1's channels."""

    def run(model, seconds, params=None, quantity="position", **commands):
        path = rigs.write(tmp_path, "model.urdf" if "<robot" in model else "model.xml", model)
        log = rigs.recording(rigs.constant_log(seconds, **({"position": 0} | commands)))
        replayed = gapmeter.replay(path, log, sim=sim, params=Parameters(params or {}))[0]
        channel = replayed.channels[f"j1.{quantity}"]
        return channel.time, channel.values

    return run


def period_of(time, angle):
    down = np.flatnonzero((angle[:-1] > 0) & (angle[1:] <= 0))
    crossings = time[down] + 0.01 * angle[down] / (angle[down] - angle[down + 1])
    return np.diff(crossings).mean()


def exact_period(inertia, weight_torque, amplitude=0.3):
    return 4 * np.sqrt(inertia / weight_torque) * ellipk(np.sin(amplitude / 2) ** 2)


def test_free_swing_keeps_its_amplitude_and_has_the_exact_period(swing):
    time, angle = swing(rigs.pendulum(), 10, position=0.3)
    assert angle[-150:].max() == pytest.approx(0.3, abs=3e-4)
    expected = exact_period(rigs.INERTIA, rigs.WEIGHT_TORQUE)
    assert period_of(time, angle) == pytest.approx(expected, rel=1e-4)


BOX = '<collision><geometry><box size=".05 .05 .05"/></geometry></collision>'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "params", "inertia", "weight_torque"),
    [
        (rigs.pendulum(rigs.inertial() + BOX), {}, 0.05, 1.962),
        (rigs.with_tool(), {}, 0.05, 1.962),
        (rigs.with_tool(BOX), {}, 0.05, 1.962),
        (rigs.with_tool(rigs.inertial(0.5, 0)), {}, 0.14, 3.924),
        (rigs.with_tool(), {"link.tool.mass": 0.5}, 0.13, 3.924),
        (rigs.with_tool(rigs.inertial(0.5, 0)), {"link.tool.mass": 1.0}, 0.22, 5.886),
        (rigs.pendulum(), {"joint.j1.armature": 0.03}, 0.08, 1.962),
    ],
    ids=["shape", "bare link", "bare link with shape", "tool", "payload", "tool mass", "armature"],
)
def test_engine_runs_the_stated_mass_and_inertia(swing, model, params, inertia, weight_torque):
    time, angle = swing(model, 4, params, position=0.3)
    assert period_of(time, angle) == pytest.approx(exact_period(inertia, weight_torque), rel=1e-4)


def test_mass_applied_twice_equals_an_edited_file(tmp_path, pendulum, sim):
    log = rigs.recording(rigs.plain_log(rigs.pendulum(rigs.inertial(2.0))))
    robot, doubled = gapmeter.load_robot(pendulum), Parameters({"link.arm.mass": 2.0})
    exact = rigs.rounding(sim, 1e-6)
    with Replayer(robot, [log], ReplayOptions(sim=sim)) as replayer:
        vector = replayer.layout.resolve(doubled)[None]
        for _ in range(2):
            assert rigs.losses(replayer, vector, replayer.segments, rigs.STEP)[0] < exact**2
    assert gapmeter.gap(pendulum, log, sim=sim).delta > 0.05
    rigs.write(tmp_path, pendulum.name, rigs.pendulum(rigs.inertial(2.0)))
    assert gapmeter.gap(pendulum, log, sim=sim).delta < rigs.rounding(sim, 1e-7)


def test_damping_gives_the_terminal_speed(swing):
    _, speed = swing(WHEEL, 1, {"joint.j1.damping": 0.5}, "velocity", feedforward=1)
    assert speed[-1] == pytest.approx(2.0, rel=1e-4)


@pytest.mark.parametrize("armature", [0, 0.002, 5.0])
def test_dry_friction_sticks_under_half_its_load(swing, armature):
    params = {"joint.j1.friction": 0.2, "joint.j1.armature": armature}
    assert np.abs(swing(WHEEL, 5, params, feedforward=0.1)[1]).max() < 1e-4


def test_dry_friction_stops_a_wheel_and_never_reverses_it(swing):
    _, angle = swing(WHEEL, 1, {"joint.j1.friction": 0.05}, velocity=2)
    assert angle[-1] == pytest.approx(0.01 * 2**2 / (2 * 0.05), rel=5e-3)
    assert np.diff(angle).min() > -1e-7


def test_torque_limit_bias_and_enabled(swing, sim):
    limited = rigs.pendulum(rigs.inertial(z=0), extra='<limit effort="0.02" velocity="1"/>')

    def final_speed(params=None, **commands):
        return swing(limited, 1, params, "velocity", **commands)[1][-1]

    speeds = [
        final_speed(feedforward=-5),
        final_speed({"actuator.j1.torque_limit": 0.01}, feedforward=5),
        final_speed({"actuator.j1.torque_bias": 0.005}, feedforward=0.01),
    ]
    assert speeds == pytest.approx([-2, 1, 1.5], rel=rigs.rounding(sim, 1e-6))
    assert final_speed(feedforward=5, enabled=0) == 0


@pytest.mark.slow
@pytest.mark.parametrize("moments", rigs.FLAT.values(), ids=rigs.FLAT)
def test_flat_link_keeps_its_inertia_however_it_is_turned(swing, sim, moments):
    for rpy in rigs.TURNS:
        about_hinge = Rotation.from_euler("xyz", rpy).as_matrix()[1] ** 2 @ moments
        model = rigs.pendulum(rigs.inertial(z=0, moments=moments, rpy=rpy))
        _, speed = swing(model, 0.1, {}, "velocity", feedforward=0.01)
        assert speed[-1] == pytest.approx(0.01 * 0.1 / about_hinge, rel=rigs.rounding(sim, 1e-6))


def test_speed_is_not_clamped(swing):
    assert swing(WHEEL, 1, {}, "velocity", feedforward=3)[1][-1] == pytest.approx(300)


def test_joint_limit_holds(swing):
    limit = '<limit lower="-0.2" upper="0.5" effort="10" velocity="1"/>'
    model = rigs.pendulum(rigs.inertial(z=0), extra=limit, kind="revolute")
    _, angle = swing(model, 2, {"joint.j1.damping": 0.1}, feedforward=0.1)
    assert angle[-1] == pytest.approx(0.5, abs=5e-3)


def test_encoder_offset_moves_the_zero_of_gravity(swing):
    _, reading = swing(rigs.pendulum(), 2, {"actuator.j1.encoder_offset": 0.1}, position=0.1)
    assert reading == pytest.approx(0.1, abs=1e-9)


def test_gain_scales_multiply_the_logged_gains(pendulum, sim):
    columns = rigs.plain_log(rigs.pendulum(), kp=8, kd=0.6)
    columns["j1.kp"][:], columns["j1.kd"][:] = 10, 0.3
    scales = Parameters({"actuator.j1.kp_scale": 0.8, "actuator.j1.kd_scale": 2})
    assert gapmeter.gap(
        pendulum, rigs.recording(columns), sim=sim, params=scales
    ).delta < rigs.rounding(sim, 1e-7)


def test_delay_applies_to_every_command(two_links, sim):
    log = rigs.recording(rigs.plain_log(rigs.two_links(), delay=0.023, all_commands=True))
    delay = Parameters({"actuator.*.delay": 0.023})
    assert gapmeter.gap(two_links, log, sim=sim, params=delay).delta < rigs.rounding(sim, 1e-7)
    assert gapmeter.gap(two_links, log, sim=sim, params=delay, window=0.3).delta < rigs.rounding(
        sim, 1e-7
    )
    assert gapmeter.gap(two_links, log, sim=sim).delta > 0.05


@pytest.mark.parametrize("delay", [0.0, 0.0003, 0.0057, 0.25])
def test_delay_between_steps_is_exact_for_an_impulse(tmp_path, sim, delay):
    columns = rigs.constant_log(1, position=0, feedforward=0)
    columns["j1.feedforward"][20:] = 0.01
    late = Parameters({"actuator.j1.delay": delay})
    wheel = rigs.write(tmp_path, "wheel.urdf", WHEEL)
    replayed = gapmeter.replay(wheel, rigs.recording(columns), sim=sim, params=late)[0]
    assert replayed.channels["j1.velocity"].values[-1] == pytest.approx(
        0.8 - delay, abs=rigs.rounding(sim, 1e-9)
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_random_trees_match_plain_mujoco(tmp_path, sim, seed):
    text = rigs.random_tree(seed)
    robot = gapmeter.load_robot(rigs.write(tmp_path, "tree.xml", text))
    link = robot.mechanism.links[1].name

    def heavier(model):
        model.body(link).mass = 0.4

    log = rigs.plain_log(text, seconds=0.6, kp=30, frictionloss=0.05, edit=heavier)
    params = Parameters({"joint.*.friction": 0.05, f"link.{link}.mass": 0.4})
    gap = gapmeter.gap(robot, rigs.recording(log), sim=sim, params=params, timestep=rigs.STEP)
    assert max(joint.max for joint in gap.joints.values()) < 5e-4


def test_blow_up_is_reported_with_its_time_and_no_figure(pendulum, sim):
    log = rigs.recording(rigs.constant_log(2, position=0.3, target=0, kp=50, kd=20))
    gap = gapmeter.gap(pendulum, log, sim=sim, timestep=0.01)
    assert 0 < gap.diverged_at <= 0.16
    assert gap.delta is gap.rmse is gap.runs[0].delta is gap.joints["j1"].rmse is None
    assert gap.curve.delta[-1] is None
    assert gapmeter.gap(pendulum, log, sim=sim).delta == pytest.approx(0.3, abs=0.01)


def test_blow_up_within_one_step_is_not_hidden_by_a_reset(pendulum, sim):
    columns = rigs.constant_log(1, position=0, feedforward=0)
    columns["j1.feedforward"][50] = 1e12
    gap = gapmeter.gap(pendulum, rigs.recording(columns), sim=sim, allow="command")
    assert gap.diverged_at <= 0.51


def test_lanes_are_independent_and_a_reset_forgets_everything(two_links, sim):
    log = rigs.recording(rigs.plain_log(rigs.two_links(), seconds=0.5))
    with Replayer(gapmeter.load_robot(two_links), [log], ReplayOptions(sim=sim)) as replayer:
        a, b, unstable = (
            replayer.layout.resolve(Parameters(values))
            for values in (
                {"joint.*.friction": 0.3, "joint.*.armature": 0.02, "actuator.*.delay": 0.0033},
                {"link.forearm.mass": 3, "actuator.*.delay": 0.2},
                {"actuator.*.kd_scale": 1e4},
            )
        )

        def errors(*vectors):
            return rigs.losses(replayer, np.array(vectors), replayer.segments, 0.001).tolist()

        (alone_a,), (alone_b,) = errors(a), errors(b)
        assert alone_a != alone_b
        assert errors(a) == [alone_a]
        assert errors(b, unstable, a, a) == [alone_b, np.inf, alone_a, alone_a]


def test_state_carries_over_between_advances(pendulum, sim):
    mechanism = gapmeter.load_robot(pendulum).mechanism
    layout, simulator = ParameterLayout(mechanism), find_engine(sim)(mechanism)
    values = layout.unpack(layout.resolve(Parameters({"actuator.*.delay": 0.0125}))[None])
    fields = np.random.default_rng(0).uniform(0, 1, (len(Commands._fields), 60, 1, 1))

    def positions(chunks):
        rest = np.zeros((1, 1))
        simulator.reset(values, rest, rest, Commands(*fields[:, :1]), 0.001)
        parts = np.array_split(fields, chunks, axis=1)
        return np.concatenate([simulator.advance(Commands(*part)).position for part in parts])

    assert np.array_equal(positions(1), positions(20))
    assert positions(1)[-1] != 0
    simulator.close()
