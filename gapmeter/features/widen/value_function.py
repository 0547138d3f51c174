"""The chance of success at each point of the unit cube, learnt from trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.features.widen.torch_state import isolated_torch

_FOLDS, _WIDTH, _STEPS, _LEARNING_RATE = 5, 24, 600, 0.02
# The prior's pull on each squared weight, against the summed log loss.
_DECAY = 0.05
_BATCH_SIZE, _STEPS_PER_CHECK = 2000, 10


@dataclass(frozen=True, eq=False)
class ValueFunction:
    """An ensemble of small networks. The first axis of each array runs over its members."""

    arrays: tuple[Floats, ...]

    def __call__(self, points: Floats) -> Floats:
        chance: Floats = (1 + np.tanh(_logits(self.arrays, points, np.tanh) / 2)).mean(axis=0) / 2
        return chance


def array_shapes(size: int, members: int, width: int) -> list[tuple[int, ...]]:
    """Each layer's weights, then its bias."""
    layers = (size, width), (width, width), (width, 1)
    return [(members, rows, out) for into, out in layers for rows in (into, 1)]


def learn_value(points: Floats, success: Flags, random: np.random.Generator) -> ValueFunction:
    """Each network leaves out one fold, and is kept as it was when it predicted that fold best."""
    count, size = points.shape
    is_left_out = random.permutation(count) % _FOLDS == np.arange(_FOLDS)[:, None]
    best = [
        random.standard_normal(shape) / np.sqrt(2 * shape[1])
        for shape in array_shapes(size, _FOLDS, _WIDTH)
    ]
    with isolated_torch(gradients=True) as torch:
        arrays = [torch.tensor(array).float().requires_grad_() for array in best]
        inputs, signs, left_out = (
            torch.tensor(array).float() for array in (points, 1.0 - 2 * success, is_left_out)
        )

        def losses(rows: Any) -> Any:
            logits = _logits(arrays, inputs[rows], torch.tanh)
            return torch.nn.functional.softplus(signs[rows] * logits)

        optimiser, least = torch.optim.Adam(arrays, _LEARNING_RATE), np.full(_FOLDS, np.inf)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
        for step in range(1, _STEPS + 1):
            rows = torch.tensor(random.permutation(count)[:_BATCH_SIZE])
            misfit = (losses(rows) * (1 - left_out[:, rows])).sum() * count / len(rows)
            optimiser.zero_grad()
            (misfit + _DECAY * sum((weights**2).sum() for weights in arrays[::2])).backward()
            optimiser.step()
            schedule.step()
            if step % _STEPS_PER_CHECK == 0:
                scores = (losses(slice(None)) * left_out).sum(1).detach().numpy()
                for kept, array in zip(best, arrays, strict=True):
                    kept[scores < least] = array.detach().numpy()[scores < least]
                least = np.fmin(least, scores)
    return ValueFunction(tuple(best))


def _logits(arrays: Any, points: Any, tanh: Any) -> Any:
    """(networks, points), in NumPy or in torch."""
    first, first_bias, second, second_bias, last, last_bias = arrays
    hidden = tanh((4 * points - 2) @ first + first_bias)
    return (tanh(hidden @ second + second_bias) @ last + last_bias)[..., 0]
