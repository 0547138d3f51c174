"""What stands for NumPy in an export's copy of the actuator law."""

import math
from typing import Any

import torch


class TorchArrays:
    """The NumPy functions that the law uses, on tensors. Most are torch's of the same name."""

    copy = staticmethod(torch.clone)
    maximum = staticmethod(torch.clamp_min)
    minimum = staticmethod(torch.clamp_max)

    @staticmethod
    def exp(value: Any) -> Any:
        return value.exp() if torch.is_tensor(value) else math.exp(value)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


xp = TorchArrays()
