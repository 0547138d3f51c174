"""What ONNX and TorchScript networks share."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from gapmeter.core.arrays import Floats
from gapmeter.core.files import MEGABYTE

MAX_BYTES = 1000 * MEGABYTE
MAX_INPUTS = 1_000_000
# Their draws would follow neither the seed nor the trial.
AT_RANDOM = "draws its actions at random", "Export the mean action"


class NetworkFile(ABC):
    """A function of a batch of observations, which keeps each row's recurrent state in `memory`.

    Attributes:
        inputs: The number of values in one observation. Likewise `outputs`, in one action.
        is_frozen: Whether it has recurrent layers that take one step from a constant state.
    """

    path: Path
    inputs: int
    outputs: int
    is_frozen: bool

    @abstractmethod
    def __call__(self, observation: Floats, memory: dict[str, Any]) -> Floats: ...
