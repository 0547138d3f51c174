"""Torch, with its global state left as the user's training loop has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gapmeter.core.extras import require


def flow_library() -> Any:
    """Importing zuko turns off the argument checks of all of torch's distributions."""
    distribution = require("torch", "flow", "the flow").distributions.Distribution
    checks = distribution._validate_args
    zuko = require("zuko", "flow", "the flow")
    distribution.set_default_validate_args(checks)
    return zuko


@contextmanager
def borrowed_torch(*, gradients: bool) -> Iterator[Any]:
    """On one thread: the networks are small, and the sums must not depend on the cores."""
    torch: Any = require("torch", "flow", "the flow")
    threads, distribution = torch.get_num_threads(), torch.distributions.Distribution
    checks = distribution._validate_args
    torch.set_num_threads(1)
    distribution.set_default_validate_args(False)  # As zuko expects.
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
        distribution.set_default_validate_args(checks)
