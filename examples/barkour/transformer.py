"""The Locomotion-Transformer: causal attention over the last steps, with no word of a skill."""

import torch
from torch import nn

STEPS, SENSES, GRID = 15, 48, (2, 27)
INPUTS = SENSES + GRID[0] * GRID[1]
_WIDTH, _FEATURES = 112, 8


class LocomotionTransformer(nn.Module):
    """A step's token holds the senses, the command, the action before, and the height map."""

    def __init__(self) -> None:
        super().__init__()
        self.terrain = nn.Sequential(
            nn.Conv1d(GRID[0], _FEATURES, 3, stride=2),
            nn.ELU(),
            nn.Flatten(),
            nn.Linear(_FEATURES * (GRID[1] // 2), _WIDTH),
        )
        self.senses = nn.Linear(SENSES, _WIDTH)
        self.places = nn.Parameter(0.02 * torch.randn(STEPS, _WIDTH))
        options = {"dropout": 0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(_WIDTH, 4, 2 * _WIDTH, **options) for _ in range(2)
        )
        self.action = nn.Linear(_WIDTH, 12)
        self.register_buffer("future", nn.Transformer.generate_square_subsequent_mask(STEPS))

    def every_action(self, window: torch.Tensor) -> torch.Tensor:
        """(windows, STEPS, INPUTS) to the action at each step, from that step and those before."""
        ground = self.terrain(window[..., SENSES:].reshape(-1, *GRID)).reshape(-1, STEPS, _WIDTH)
        tokens = self.senses(window[..., :SENSES]) + ground + self.places
        for layer in self.layers:
            tokens = layer(tokens, self.future)
        return self.action(tokens)

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        return self.every_action(observation.reshape(-1, STEPS, INPUTS))[:, -1]


# Its fused kernel has no form in ONNX.
torch.backends.mha.set_fastpath_enabled(False)
