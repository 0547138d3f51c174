"""The compiled engine against plain MuJoCo, NumPy and the law as NumPy runs it.

It also takes the conformance and actuator tests, in double precision.
"""

import subprocess
import sys
from functools import partial

import numba
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError, MotorModel, Parameters
from gapmeter.playback.losses import Loss
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.engines.compiled import compiling
from gapmeter.simulators.engines.compiled.engine import CompiledEngine, SingleEngine
from gapmeter.simulators.engines.compiled.tables import new_table, row_type, rows
from gapmeter.sysid import surrogate

import rigs

pytestmark = pytest.mark.slow

both_precisions = pytest.mark.parametrize("engine", [SingleEngine, CompiledEngine])
EVERY_STAGE = {
    **{"armature": 0.02, "friction": 0.05, "delay": 0.0043, "torque_bias": 0.1, "strength": 0.9},
    **{"backlash": 0.01, "load_friction": 0.1, "sensor_delay": 0.0027, "encoder_offset": 0.02},
    **{"velocity_filter": 0.002, "target_rate_limit": 3, "kd_step": 0.07, "kp_scale": 1.2},
    "target_lead": 0.01,
    **{"stall_torque": 3, "no_load_speed": 9, "stribeck_friction": 0.1, "motor_quadratic": 0.01},
}


def errors(path, log, engine, values=None, **options):
    """(joints, rows) from the log, by way of the fit's own path. None is MuJoCo."""
    robot = path if isinstance(path, gapmeter.Robot) else gapmeter.load_robot(path)
    with Replayer(robot, [rigs.recording(log)], ReplayOptions(**options)) as replayer:
        vector = replayer.layout.resolve(Parameters(values or {}))
        replayer = replayer.in_engine(engine or replayer.engine)
        return replayer.errors(vector[None], replayer.segments, rigs.STEP)[0]


@both_precisions
@pytest.mark.parametrize("seed", range(10))
def test_random_trees_follow_plain_mujoco(tmp_path, engine, seed):
    text = rigs.random_tree(seed)
    path, log = rigs.write(tmp_path, "tree.xml", text), partial(rigs.plain_log, text, kp=30)
    most = 1e-4 if engine is SingleEngine else 1e-9
    assert np.abs(errors(path, log(), engine)).max() < most
    sticking = errors(path, log(frictionloss=0.3), engine, {"joint.*.friction": 0.3})
    assert np.sqrt(np.mean(sticking**2)) < 1e-3
    assert np.abs(errors(path, log(frictionloss=0.3), engine)).max() > 1e-2


@both_precisions
def test_a_limit_is_met_as_mujoco_meets_it(tmp_path, engine):
    limit = '<limit lower="-0.15" upper="0.2" effort="100" velocity="1"/>'
    text = rigs.pendulum(extra=limit, kind="revolute")
    log = rigs.plain_log(text)
    assert 0.2 < log["j1.position"].max() < 0.25
    assert np.abs(errors(rigs.write(tmp_path, "p.urdf", text), log, engine)).max() < 2e-3


@pytest.mark.parametrize("kinds", [*([kind] for kind in EVERY_STAGE), list(EVERY_STAGE)])
def test_each_stage_of_the_law_acts_as_in_numpy(two_links, kinds):
    log = rigs.plain_log(rigs.two_links(), seconds=1, all_commands=True)
    base = {"*.armature": 0.01, "*.torque_limit": 20}
    values = base | {f"*.{kind}": EVERY_STAGE[kind] for kind in kinds}
    replay = partial(errors, two_links, log, window=0.35)
    expected = replay(None, values)
    effect = np.abs(expected - replay(None, base)).max()
    assert np.abs(replay(CompiledEngine, values) - expected).max() < 0.01 * effect
    assert np.abs(replay(SingleEngine, values) - expected).max() < 0.01 * effect + 1e-5


@both_precisions
@pytest.mark.parametrize("loss", [Loss(), Loss("robust", 0.01), Loss("delta")])
def test_losses_match_mujocos_with_holes_in_the_log(two_links, engine, loss):
    log = rigs.recording(
        rigs.plain_log(rigs.two_links(), time=np.cumsum([0, *[0.003, 0.01] * 400]))
    )
    kept = np.arange(801) % 7 != 3
    whole = log.channels["j2.position"]
    log.channels["j2.position"] = gapmeter.Channel(whole.time[kept], whole.values[kept])
    with Replayer(gapmeter.load_robot(two_links), [log], ReplayOptions()) as replayer:
        vectors = np.tile(replayer.layout.stock, (11, 1))
        vectors[:, replayer.layout.index["joint.j1.damping"]] = np.linspace(0.1, 1, 11)
        expected, found = (
            rigs.losses(each, vectors, replayer.segments, 0.0007, loss)
            for each in (replayer, replayer.in_engine(engine))
        )
    assert found == pytest.approx(expected, rel=1e-3 if engine is SingleEngine else 1e-9)


def test_a_lanes_loss_is_the_same_in_any_pack_and_on_any_number_of_threads(two_links):
    log = rigs.recording(rigs.plain_log(rigs.two_links(), seconds=4))
    robot, random, results = gapmeter.load_robot(two_links), np.random.default_rng(0), []
    chosen = [
        [k for k in EVERY_STAGE if k in ("armature", "stall_torque") or random.random() < 0.3]
        for _ in range(60)
    ]
    values = [{f"*.{kind}": EVERY_STAGE[kind] for kind in kinds} for kinds in chosen]
    vectors = np.array([robot.layout.resolve(Parameters(each)) for each in values])
    for workers in (1, 3):
        with Replayer(robot, [log], ReplayOptions(window=1.5, workers=workers)) as named:
            losses = partial(rigs.losses, named.in_engine(SingleEngine), segments=named.segments)
            results.append(losses(vectors, timestep=1e-4).tolist())
            results.append([losses(vector[None], timestep=1e-4)[0] for vector in vectors])
    assert results[1:] == results[:-1]


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_functions_of_a_pack_match_numpys(precision):
    def formulas(x):
        size = np.abs(x) + 1e-3
        series = np.sin(x), np.cos(x), np.exp(x), np.log(size), np.tanh(x), size ** (x / 8)
        return (*series, x**3, x**-2, (-size) ** 3.0, np.sign(x) * np.clip(np.square(x), 1, 9))

    compiled = numba.njit(formulas)

    @numba.njit
    def fill(table):
        for index in range(len(table)):
            for place, value in enumerate(compiled(rows(table[index])[0].x)):
                rows(table[index])[place].y = value

    table = new_table((200, 10), row_type(precision, ("x", "y"), ()), zeroed=True)
    table["x"][:, 0] = np.random.default_rng(0).uniform(-20, 20, table["x"][:, 0].shape)
    fill(table)
    tolerance = 60 * float(np.finfo(precision).eps)
    expected = np.stack(formulas(table["x"][:, 0].astype(float)), axis=1)
    assert table["y"] == pytest.approx(expected, rel=tolerance, abs=tolerance)


def test_a_second_process_loads_the_kernel_from_disk(pendulum):
    SingleEngine(gapmeter.load_robot(pendulum).mechanism)
    script = (
        "import gapmeter, sys\n"
        "from gapmeter.simulators.engines.compiled.engine import PD, SingleEngine\n"
        "from gapmeter.simulators.engines.compiled.compiling import kernel_for\n"
        "SingleEngine(gapmeter.load_robot(sys.argv[1]).mechanism)\n"
        "stats = kernel_for(PD.torque).stats\n"
        "assert stats.cache_hits and not stats.cache_misses"
    )
    subprocess.run([sys.executable, "-c", script, pendulum], check=True)


def test_the_cache_is_keyed_on_the_laws_source(monkeypatch):
    def key():
        kernel = compiling.kernel_for.__wrapped__(PD.torque)
        return kernel._cache._index_key((), kernel.targetctx.codegen())

    before, read = key(), compiling.Path.read_bytes
    assert key() == before
    monkeypatch.setattr(
        compiling.Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "law.py")
    )
    assert key() != before


def noisy_log(model, **truth):
    log = rigs.plain_log(model, seconds=8, **truth)
    log["j1.position"][1:] += np.random.default_rng(0).normal(0, 1e-3, 800)
    return rigs.recording(log)


def test_a_fit_searches_in_it_and_reports_from_the_named_engine(two_links):
    log = noisy_log(rigs.two_links(), damping=[0.2, 0.05], frictionloss=0.1)
    options = {"free": ["joint.*.damping", "joint.*.friction"], "search": False}
    fit = gapmeter.fit(two_links, log, **options)
    assert (fit.searched_in, fit.train.after.simulator) == (("compiled",), "mujoco")
    assert fit.train.after.rmse == gapmeter.gap(two_links, log, params=fit).rmse
    plain = gapmeter.fit(two_links, log, compiled=False, **options)
    assert plain.searched_in == ("mujoco",)
    for (name, found), truth in zip(fit.parameters.items(), [0.2, 0.05, 0.1, 0.1], strict=True):
        other = plain.parameters[name]
        assert found.value == pytest.approx(truth, rel=0.02)
        assert found.high - found.low == pytest.approx(other.high - other.low, rel=0.25)


def test_the_named_engine_has_the_last_word_where_the_two_disagree(tmp_path):
    """The file's own soft friction creeps, and the compiled engine's sticks."""
    text = (
        '<mujoco><option timestep="0.001"/><worldbody><body>'
        '<joint name="j1" axis="0 1 0" frictionloss="1.5" solimpfriction="0.3 0.3 0.001"/>'
        '<inertial pos="0 0 -0.2" mass="1" diaginertia=".01 .01 .01"/></body></worldbody></mujoco>'
    )

    def soften(model):
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.3, 0.02

    log = noisy_log(text, damping=0.2, edit=soften)
    fit = gapmeter.fit(rigs.write(tmp_path, "m.xml", text), log, free="*.j1.damping", search=False)
    assert fit.searched_in == ("compiled", "mujoco")
    assert fit.parameters["joint.j1.damping"].value == pytest.approx(0.2, rel=0.01)


def test_a_motor_model_that_does_not_compile_is_refused_by_name_or_passed_over(
    pendulum, monkeypatch
):
    def looked_up(table, command, position, velocity, parameters):
        return np.interp(command.target - position, *table) - command.kd * velocity

    motor = MotorModel("table", partial(looked_up, ([-9, 9], [-90, 90])))
    robot = gapmeter.load_robot(pendulum, motor=motor)
    log = rigs.recording(rigs.plain_log(rigs.pendulum(), seconds=1, damping=0.2))
    with pytest.raises(InputError, match="table: cannot be compiled"):
        gapmeter.gap(robot, log, sim="compiled")
    monkeypatch.setattr(surrogate, "_PAYS_UNCACHED_SECONDS", 0)
    fit = gapmeter.fit(robot, log, free="*.j1.damping", search=False)
    assert fit.searched_in == ("mujoco",)
    assert fit.parameters["joint.j1.damping"].value == pytest.approx(0.2, rel=0.01)


def test_a_floating_base_is_refused_by_name(tmp_path):
    text = rigs.pendulum().replace('"base"/>', f'"base">{rigs.inertial()}</link>', 1)
    pendulum = rigs.write(tmp_path, "p.urdf", text)
    with pytest.raises(InputError, match=r"free bodies .* compiled cannot"):
        CompiledEngine(gapmeter.load_robot(pendulum, base="free").mechanism)
