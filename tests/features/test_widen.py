"""The flow and the best box, against closed forms."""

import subprocess
import sys
import tomllib

import numpy as np
import pytest
import tomli_w
from scipy import optimize, stats

import gapmeter
from gapmeter import Flow, InputError
from gapmeter.core.files import Output
from gapmeter.features.randomize.range_files import check_flow_folder, check_range_folder
from gapmeter.features.widen.best_box import best_box
from gapmeter.features.widen.training import learn_flow_and_box, point_coverage
from gapmeter.rollout.box import as_box

import rigs

INNER, OUTER = 0.6, 0.9
RING_AREA = np.pi * (OUTER**2 - INNER**2)
BOX = {"a": (0.0, 0.04), "b": (-5.0, 20.0)}


def in_ring(values):
    radius = np.hypot(*values.T)
    return (radius > INNER) & (radius < OUTER)


def ring_area_in(left, right, bottom, top):
    def up_to(x, y, radius):
        """The disc's signed area in the rectangle from the origin to (x, y)."""
        width, height = np.minimum(np.abs([x, y]), radius)
        flat = np.minimum(width, np.sqrt(radius**2 - height**2))
        arc = [
            (at * np.sqrt(radius**2 - at**2 + 1e-15) + radius**2 * np.arcsin(at / radius)) / 2
            for at in (flat, width)
        ]
        return np.sign(x * y) * (flat * height + arc[1] - arc[0])

    corners = (right, top, 1), (left, top, -1), (right, bottom, -1), (left, bottom, 1)
    return sum(sign * (up_to(x, y, OUTER) - up_to(x, y, INNER)) for x, y, sign in corners)


def best_ring_coverage(success):
    def loss(box):
        left, width, bottom, height = box
        area = ring_area_in(left, left + width, bottom, bottom + height)
        return -area / RING_AREA + 100 * np.maximum(success - area / width / height, 0)

    bounds = [(-1, 1), (0.05, 2)] * 2
    options = {"popsize": 40, "vectorized": True, "updating": "deferred", "polish": False}
    return -optimize.differential_evolution(loss, bounds, seed=0, tol=1e-3, **options).fun


def grid(box, count=150):
    """Cell centres, and a cell's area."""
    axes = [low + (np.arange(count) + 0.5) / count * (high - low) for low, high in box.values()]
    cells = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(box))
    return cells, np.prod([high - low for low, high in box.values()]) / len(cells)


@pytest.fixture(scope="module")
def tilted():
    flow, (values, _) = Flow(BOX), grid(BOX, 20)
    flow.update(values, values[:, 0] * values[:, 1], steps=15)
    return flow


@pytest.mark.slow
def test_on_a_ring_the_flow_covers_more_than_any_box():
    square, numbers = {"x": (-1, 1), "y": (-1, 1)}, []

    def run_trials(values, first):
        numbers.append(range(first, first + len(values)))
        return in_ring(values)

    found = learn_flow_and_box(as_box(square, ""), run_trials, 1200, 0.9, 0, lambda _: None)
    assert all(own.start >= numbers[0].stop for own in numbers[1:])
    assert ring_area_in(-1, 1, -1, 1) == pytest.approx(RING_AREA)

    cells, area = grid(square)
    density = np.exp(found.flow.log_density(cells[in_ring(cells)]))
    success, coverage = density.sum() * area, np.minimum(density * RING_AREA / 0.9, 1).mean()
    assert success == pytest.approx(0.9, abs=0.03)
    assert coverage > 0.8 > 3 * best_ring_coverage(0.9)

    (left, right), (bottom, top) = found.best_box.values()
    held = ring_area_in(left, right, bottom, top)
    box_success = held / (right - left) / (top - bottom)
    assert box_success == pytest.approx(0.9, abs=0.04)
    assert held / RING_AREA > 0.9 * best_ring_coverage(box_success)

    exact = (found.by_flow, success, coverage), (found.by_box, box_success, held / RING_AREA)
    for own, rate, share in exact:
        assert own.success.rate == pytest.approx(rate, abs=0.05)
        assert own.coverage.value == pytest.approx(share, abs=own.coverage.high - own.coverage.low)
    assert found.gain.low > 0


@pytest.mark.slow
def test_a_rate_that_needs_no_narrowing_leaves_both_whole():
    def always(values, first):
        return np.ones(len(values), bool)

    found = learn_flow_and_box(as_box(BOX, ""), always, 50, 0.9, 0, lambda _: None)
    assert found.alpha is None and found.best_box == BOX
    assert found.by_flow.coverage.value == found.by_box.coverage.value == 1
    fewest = stats.binomtest(50, 50).proportion_ci(method="wilson").low
    assert (found.by_box.coverage.low, found.by_box.coverage.high) == pytest.approx((fewest, 1))
    assert found.gain.low < 0 < found.gain.high


def test_the_two_kinds_of_randomize_keep_to_their_own_folders(tmp_path):
    ranges = rigs.write(tmp_path, "ranges.toml", "[conditions]")
    check_flow_folder(tmp_path)  # Someone typed those.
    Output("randomize", overwrite=True).write_text(ranges, "# Found by gapmeter randomize\n")
    check_range_folder(tmp_path, Output("randomize"))
    with pytest.raises(InputError, match="found from logs"):
        check_flow_folder(tmp_path)
    rigs.write(tmp_path, "flow.toml", "")
    with pytest.raises(InputError, match=r"policy's flow\.toml"):
        check_range_folder(tmp_path, Output("randomize"))


def test_the_best_box_is_found_past_a_smaller_but_safer_region():
    def value(points):
        def slab(low, high):
            return stats.norm.cdf(np.minimum(points - low, high - points), scale=0.01).prod(axis=1)

        return slab(0.02, 0.3) + 0.97 * slab(np.array([0.4, 0.4, -1]), np.array([0.9, 2, 2]))

    low, high = best_box(value, 3, 0.9, np.random.default_rng(0))
    assert np.prod(high - low) == pytest.approx(0.5 * 0.6 * 0.97 / 0.9, rel=0.04)


def test_the_coverage_of_a_box_is_the_share_of_the_region_inside():
    # The region is 0.4 of the cube; a box of 0.11 holds a quarter of it, at 91% success.
    assert point_coverage(np.array([1 / 0.11, 0, 0, 0]), 0.4, 0.9).mean() == 0.25


@pytest.mark.slow
@pytest.mark.parametrize("is_uniform", [True, False])
def test_training_reaches_the_optimum_of_the_objective(is_uniform):
    """Returns of 1 and 0 at alpha = 0.5 have the weights 0.8808 and 0.1192."""
    flow, even = Flow({"x": (0, 2)}), (np.arange(400) + 0.5) / 400
    values = 2 * even if is_uniform else 2 * np.sqrt(even)
    drawn_at = None if is_uniform else np.log(values / 2)
    options = {"alpha": 0.5, "standardize": False, "drawn_at": drawn_at}
    flow.update(values, values < 1, steps=80, learning_rate=0.05, **options)
    assert (flow.sample(20_000) < 1).mean() == pytest.approx(0.8808, abs=0.015)


def test_beta_holds_the_flow_near_where_it_was_and_returns_are_standardized():
    def share(scale=1, **options):
        flow, values = Flow({"x": (0, 1)}), (np.arange(400) + 0.5) / 400
        flow.update(values, scale * (values < 0.5), steps=30, learning_rate=0.05, **options)
        return (flow.sample(5000) < 0.5).mean()

    assert share(beta=20) < 0.62 < 0.8 < share() == pytest.approx(share(1000), abs=0.01)


def test_a_new_flow_is_uniform():
    flow = Flow(BOX)
    assert flow.log_density([[0.01, 3], [0.05, 3]]) == pytest.approx([0, -np.inf], abs=1e-4)
    assert stats.kstest(flow.sample(2000)[:, 1], stats.uniform(-5, 25).cdf).pvalue > 0.01


def test_draws_follow_the_density_which_sums_to_one(tilted):
    cells, area = grid(BOX)
    mass, draws = np.exp(tilted.log_density(cells)) * area, tilted.sample(20_000)
    assert mass.sum() == pytest.approx(1, abs=0.01)
    assert draws.mean(axis=0) == pytest.approx(mass @ cells, rel=0.02)
    assert draws[:, 1].mean() > 8.5 and np.isfinite(tilted.log_density(draws)).all()


def test_torch_is_left_as_the_training_loop_had_it():
    import torch

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad(), torch.autocast("cpu"):
        flow = Flow(BOX)
        values = flow.sample(50)
        flow.update(torch.tensor(values), torch.tensor(values[:, :1]), steps=1)
        inside = flow.log_density(values)
    assert np.ptp(inside) > 1e-3 and inside.tolist() == flow.log_density(values).tolist()
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


@pytest.mark.slow
def test_the_libraries_first_imports_leave_torchs_checks_and_numpys_seed_alone():
    script = """if True:
        import gapmeter, numpy as np, pytest, torch
        np.random.seed(1)
        gapmeter.Flow({"latency": (0, 1)}).sample(2)
        gapmeter.Adapter({"z": (0, 1)}, method="nevergrad").ask()
        assert np.random.random() == np.random.RandomState(1).random()
        pytest.raises(ValueError, torch.distributions.Normal, 0.0, -1.0)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_saved_flow_is_the_same_and_samples_for_trials(tilted, tmp_path, pendulum):
    tilted.save(tmp_path / "kept")
    values = tilted.sample(50)
    assert (Flow.load(tmp_path / "kept").log_density(values) == tilted.log_density(values)).all()

    flow, task = Flow({"latency": (0.01, 0.02)}), rigs.write(tmp_path, "t.toml", "min_duration=0.1")
    policy = gapmeter.Policy(lambda senses: 0 * senses.position, kp=10, kd=0.5)
    first, again = (
        gapmeter.trials(pendulum, policy, task=task, conditions=flow, trials=5) for _ in range(2)
    )
    drawn = {trial.conditions["latency"] for trial in first.cases[0].trials}
    assert first == again and len(drawn) == 5 and 0.01 <= min(drawn) < max(drawn) <= 0.02


def first_format():
    """A flow as version 1 of the format holds it. Never change this to make a test pass."""
    sizes = [4, 2, 4, 2, 20, 10] * 2
    return {
        "format_version": 1,
        "ranges": {"a": [0, 0.04], "b": [-5, 20]},
        "shape": {"transforms": 2, "bins": 2, "width": 2},
        "weights": {str(n): np.cos(n + np.arange(size)).tolist() for n, size in enumerate(sizes)},
        "witness": {
            "points": (np.arange(1, 17) / 17).tolist(),
            "log_density": [-3.941, -7.08, -8.373, -9.239, -9.868, -10.324, -10.604, -10.535],
        },
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_the_first_format_still_opens(tmp_path, encoding):
    (tmp_path / "old.toml").write_text(tomli_w.dumps(first_format()), encoding, newline="\r\n")
    flow = Flow.load(tmp_path / "old.toml")
    assert flow.ranges == BOX
    flow.save(tmp_path)
    assert tomllib.loads((tmp_path / "flow.toml").read_text()).keys() == first_format().keys()


@pytest.mark.parametrize(
    ("table", "key", "value", "message"),
    [
        ("weights", "5", [1.0] * 10, "do not give the densities"),
        ("weights", "0", [1.0], "not a list of 4"),
        ("weights", "1", [1.0, "x"], "not a number"),
        ("shape", "width", 10**9, "from 1 to 256"),
        ("ranges", "a", [1, 0], "no range"),
        (None, "format_version", 2, "Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, table, key, value, message):
    entries = first_format()
    (entries[table] if table else entries)[key] = value
    with pytest.raises(InputError, match=message):
        Flow.load(rigs.write(tmp_path, "flow.toml", tomli_w.dumps(entries)))


@pytest.mark.parametrize(
    ("values", "returns", "message"),
    [
        ([[0, 0], [1, 0]], [0, 1], "outside the box"),
        ([[0, 0], [0, 1]], [0, np.nan], "finite"),
        ([[0, 0], [0, 1]], [0, 1, 2], "one for each row"),
        ([[0, 0, 0]] * 2, [0, 1], "a column for each of a, b"),
    ],
)
def test_bad_updates_are_refused(tilted, values, returns, message):
    with pytest.raises(InputError, match=message):
        tilted.update(values, returns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "latency=0.02"}, "no range"),
        ({"vary": "latency=0,01:0,04"}, "comma in a range"),
        ({"vary": "latency=0:40"}, "SI units"),
        ({"vary": "latenzy=0:0.1"}, "Did you mean 'latency'"),
        ({"vary": "latency*=0.5:2"}, "factors or offsets"),
        ({"vary": ["latency=0:1", "Latency=0:2"]}, "twice"),
        ({"vary": {"link.*.mass": (1, 2), "link.arm.mass": (1, 2)}}, "the same parameter"),
        ({"vary": "link.arm.mass=1:2", "conditions": "link.*.mass*=2"}, "the same parameter"),
        ({"vary": "link.arm.mass*=1:2", "conditions": "link.arm.mass=2"}, "the same parameter"),
        ({"success": 90}, "between 0 and 1"),
        ({"trials": 5}, "from 50"),
        ({"trials": 50}, "only 0 of 50 trials succeed"),
    ],
)
def test_bad_studies_are_refused(pendulum, tmp_path, options, message):
    never = 'min_duration = 0.1\n[[rule]]\nkind = "always"\nchannel = "j1.position"\nabove = 1'
    policy = gapmeter.Policy(lambda senses: 0 * senses.position, kp=10, kd=0.5)
    given = {"task": rigs.write(tmp_path, "t.toml", never), "vary": "latency=0:0.1"} | options
    with pytest.raises(InputError, match=message):
        gapmeter.widen(pendulum, policy, out=tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()
