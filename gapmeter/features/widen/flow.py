"""A spline flow on a box, trained by entropy-regularized reward (GoFlow, arXiv 2502.01800)."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomli_w
from numpy.typing import ArrayLike

from gapmeter.core.arguments import check_count, check_positive, finite_numbers
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix, write_text
from gapmeter.core.settings import FORMAT_VERSION, Section, read_settings
from gapmeter.core.spelling import command, option
from gapmeter.features.widen.torch_state import flow_library, isolated_torch
from gapmeter.rollout.box import Ranges, as_box, read_box

FLOW_FILE = "flow.toml"
_SHAPE = {"transforms": 3, "bins": 8, "width": 64}
_LARGEST_SHAPE = {"transforms": 8, "bins": 32, "width": 256}
# The splines end at five standard deviations, and so must the box's faces.
_MARGIN = 1e-6
_ROWS_AT_ONCE, _MAX_HELD_DRAWS, _CHECK_POINTS = 8192, 1024, 8


class Flow:
    """A distribution on a box of conditions. It starts uniform, and never leaves the box.

    Arrays have a row a draw and a column a name, in the box's order. Called with a NumPy Generator
    it gives one draw as a dict, so `trials` takes it as `conditions`.

    Args:
        ranges: Each name's low and high end.
        seed: Of its weights, and of the draws for which `sample` is given no Generator.
    """

    def __init__(self, ranges: Ranges, *, seed: int = 0) -> None:
        self._box = as_box(ranges, "the flow's ranges")
        self._random = np.random.default_rng(abs(seed))
        self._optimiser: Any = None
        self._build(_SHAPE)

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return self._box.ranges

    def __call__(self, random: np.random.Generator) -> dict[str, float]:
        return dict(zip(self._box.names, self.sample(1, random)[0].tolist(), strict=True))

    def sample(self, count: int, random: np.random.Generator | None = None) -> Floats:
        from scipy.special import ndtr

        check_count("count", count)
        noise = (random or self._random).standard_normal((count, len(self._box.names)))
        return self._box.values_at(ndtr(self._mapped(self._network.transform().inv, noise)))

    def log_density(self, values: ArrayLike) -> Floats:
        """The log density of each row in the box's units; minus infinity outside the box."""
        points = self._points(values)
        inside, logs = ((points >= 0) & (points <= 1)).all(axis=1), np.full(len(points), -np.inf)
        if inside.any():
            logs[inside] = self._mapped(self._log_ratio, _as_normal(points[inside]))
        return np.asarray(logs - self._box.log_volume)

    def update(
        self,
        values: ArrayLike,
        returns: ArrayLike,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
        steps: int = 10,
        learning_rate: float = 1e-3,
        standardize: bool = True,
        drawn_at: ArrayLike | None = None,
    ) -> None:
        """Take Adam steps up E[return] + alpha · entropy − beta · KL(before ‖ after).

        Args:
            values: Uniform draws on the box, unless `drawn_at` is given.
            returns: The policy's return under each.
            standardize: First scale the returns to a mean of 0 and a deviation of 1.
            drawn_at: The log density with which each row was drawn, if not uniformly.
        """
        check_positive("alpha", alpha)
        check_positive("beta", beta, or_zero=True)
        check_positive("learning_rate", learning_rate)
        check_count("steps", steps)
        points = self._points(values)
        if len(points) < 2 or not (np.abs(points - 0.5) <= 0.5 + _MARGIN).all():
            raise InputError("values", "are too few, or outside the box", "Draw many, within it")
        reward = _per_row("returns", returns, len(points))
        if standardize:
            reward = (reward - reward.mean()) / reward.std() if np.ptp(reward) else 0 * reward
        source = np.zeros(len(points))
        if drawn_at is not None:
            source = _per_row("drawn_at", drawn_at, len(points)) + self._box.log_volume
        held = self._points(self.sample(min(len(points), _MAX_HELD_DRAWS))) if beta else points[:0]
        with isolated_torch(gradients=True) as torch:
            inputs = torch.tensor(_as_normal(np.vstack([points, held]))).float()
            gain, log_source = torch.tensor(reward), torch.tensor(source)
            for _ in range(steps):
                own, earlier = self._log_ratio(inputs).split([len(points), len(held)])
                # The slope is E[(J − alpha log p) ∇log p]. A baseline quietens its estimate.
                share = (own.detach() - log_source).softmax(0)
                advantage = gain - alpha * own.detach()
                loss = -(share * (advantage - (share * advantage).sum()) * own).sum()
                self._descend(torch, loss - beta * earlier.mean() if beta else loss, learning_rate)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save the flow as plain numbers, in a .toml file or in a folder's flow.toml."""
        points = np.random.default_rng(0).random((_CHECK_POINTS, len(self._box.names))).round(3)
        witness = {
            "points": points.ravel().tolist(),
            "log_density": self.log_density(self._box.values_at(points)).tolist(),
        }
        entries = {"ranges": self.ranges, "shape": self._shape, "witness": witness}
        weights = (own.detach().numpy() for own in self._network.parameters())
        with Output("Flow save", overwrite).file(_file_of(path)) as scratch:
            write_plain(scratch, entries, weights)

    @classmethod
    def load(cls, path: PathLike, *, seed: int = 0) -> Self:
        """Read what `save` or `widen` wrote. No code is run."""
        file = read_plain(_file_of(path), "ranges", "shape", "weights", "witness")
        box, table = read_box(file), file.section("shape")
        shape = {key: read_count(table, key, n) for key, n in _LARGEST_SHAPE.items()}
        flow = cls(box.ranges, seed=seed)
        flow._build(shape)
        with isolated_torch(gradients=False) as torch:
            for place, own in enumerate(flow._network.parameters()):
                saved = read_array(file.section("weights"), str(place), own.shape)
                own.copy_(torch.tensor(saved))
        # The weights mean what zuko takes them to mean, so prove that it still reads them alike.
        witness = file.section("witness")
        points = read_array(witness, "points", (_CHECK_POINTS, len(box.names)))
        expected = read_array(witness, "log_density", (_CHECK_POINTS,))
        if not np.allclose(flow.log_density(box.values_at(points)), expected, rtol=0, atol=0.02):
            problem = "its weights do not give the densities that were saved with them"
            raise InputError(file.source, problem, how_to_regenerate())
        return flow

    def _imitate(self, values: Floats, learning_rate: float) -> None:
        """Take one step up the likelihood of some draws."""
        with isolated_torch(gradients=True) as torch:
            inputs = torch.tensor(_as_normal(self._points(values))).float()
            self._descend(torch, -self._log_ratio(inputs).mean(), learning_rate)

    def _descend(self, torch: Any, loss: Any, learning_rate: float) -> None:
        weights = list(self._network.parameters())
        self._optimiser = self._optimiser or torch.optim.Adam(weights)
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        self._optimiser.step()

    def _build(self, shape: dict[str, int]) -> None:
        zuko, size = flow_library(), len(self._box.names)
        with isolated_torch(gradients=False) as torch, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._random.integers(2**62)))
            self._network = zuko.flows.NSF(
                size,
                transforms=shape["transforms"],
                bins=shape["bins"],
                hidden_features=(shape["width"],) * 2,
            ).float()
            for transform in self._network.transform.transforms:  # Each starts as the identity.
                for own in (transform.hyper[-1] if size > 1 else transform).parameters():
                    own.zero_()
        self._shape = shape

    def _log_ratio(self, normal: Any) -> Any:
        """The log of the density over the uniform one."""
        latent, log_slope = self._network.transform().call_and_ladj(normal)
        return (normal**2 - latent**2).sum(-1) / 2 + log_slope

    def _mapped(self, function: Any, rows: Floats) -> Floats:
        with isolated_torch(gradients=False) as torch:
            parts = torch.tensor(rows).float().split(_ROWS_AT_ONCE)
            return np.concatenate([function(part).numpy() for part in parts], dtype=float)

    def _points(self, values: ArrayLike) -> Floats:
        size = len(self._box.names)
        rows = finite_numbers("values", values)
        rows = rows.reshape(-1, size) if rows.ndim == 1 and size in (1, len(rows)) else rows
        if rows.ndim != 2 or rows.shape[1] != size or not len(rows):
            cure = f"Give a row a draw, and a column for each of {', '.join(self._box.names)}"
            raise InputError("values", f"have the shape {rows.shape}", cure)
        return self._box.points_of(rows)


def _as_normal(points: Floats) -> Floats:
    """Map uniform points of the unit cube to standard normal ones."""
    from scipy.special import ndtri

    return np.asarray(ndtri(np.clip(points, _MARGIN, 1 - _MARGIN)))


def _per_row(name: str, given: ArrayLike, rows: int) -> Floats:
    array = finite_numbers(name, given)
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(name, f"have the shape {array.shape}", f"Give {rows}, one for each row")
    return array.ravel()


def _file_of(path: PathLike) -> Path:
    given = Path(path)
    is_folder = given.is_dir() or not (given.suffix or given.exists())
    return given / FLOW_FILE if is_folder else check_suffix(given, (".toml",))


def widen_command() -> str:
    return f"{command('randomize', function='widen')} with {option('policy')}"


def how_to_regenerate() -> str:
    return f"Copy it again, or make it with {widen_command()}"


def read_plain(path: Path, *keys: str) -> Section:
    """Read a TOML file that must have all of `keys`."""
    if not path.exists():
        raise InputError(path, "no such file", f"Name a folder from {widen_command()}")
    file = read_settings(path)
    for key in (key for key in keys if key not in file):
        raise InputError(
            path, f"has no {key!r}, so it is another file, or cut short", how_to_regenerate()
        )
    return file


def write_plain(path: Path, entries: Mapping[str, Any], weights: Iterable[Floats]) -> None:
    """The weights get the fewest digits that keep single precision."""
    digits = (array.astype(np.float32).ravel().astype(str) for array in weights)
    table = {str(place): list(map(float, own)) for place, own in enumerate(digits)}
    document = {"format_version": FORMAT_VERSION, **entries, "weights": table}
    write_text(path, tomli_w.dumps(document, indent=0))


def read_array(table: Section, key: str, shape: tuple[int, ...]) -> Floats:
    values, size = table.entries.get(key), math.prod(shape)
    if not isinstance(values, list) or len(values) != size:
        raise table.error(key, f"is not a list of {size} numbers", how_to_regenerate())
    return np.reshape(table.numbers(key, size, ()), shape)


def read_count(table: Section, key: str, most: int) -> int:
    value = table.number(key)
    if not (value.is_integer() and 1 <= value <= most):
        raise table.error(key, f"is not a whole number from 1 to {most}", how_to_regenerate())
    return int(value)
