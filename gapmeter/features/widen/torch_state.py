"""Torch, with its global state left as the user's training loop has it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gapmeter.core.extras import require


def flow_library() -> Any:
    """Import zuko. That turns off the argument checks of all torch distributions, so undo it."""
    if "zuko" in sys.modules:
        return require("zuko", "flow", "the flow")
    with isolated_torch(gradients=False) as torch:
        try:  # Torch has no public getter for this setting, so try an invalid argument.
            torch.distributions.Bernoulli(probs=2.0)
            validates = False
        except ValueError:
            validates = True
    zuko = require("zuko", "flow", "the flow")
    torch.distributions.Distribution.set_default_validate_args(validates)
    return zuko


@contextmanager
def isolated_torch(*, gradients: bool) -> Iterator[Any]:
    """Torch on one CPU thread: the networks are small, and sums must not depend on the cores."""
    torch: Any = require("torch", "flow", "the flow")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            torch.inference_mode(False),
            torch.device("cpu"),
            torch.autocast("cpu", enabled=False),
            torch.set_grad_enabled(gradients),
        ):
            yield torch
    finally:
        torch.set_num_threads(threads)
