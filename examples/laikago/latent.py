"""The networks: an encoder from the dynamics to a Gaussian latent, the actor, and the critic."""

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from imitation import LATENT
from laikago_model import Floats

_WIDTH = 128


def _layers(inputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU())


class Networks(nn.Module):
    """The critic sees the dynamics. The actor sees only their latent, or zeros in its place."""

    latent_dim_pi = latent_dim_vf = _WIDTH

    def __init__(self, size: int, dynamics: int, has_latent: bool) -> None:
        super().__init__()
        inputs, self._has_latent = size - dynamics - len(LATENT), has_latent
        self._sizes = [inputs, dynamics, len(LATENT)]
        self.encoder = nn.Sequential(
            nn.Linear(dynamics, 32), nn.Tanh(), nn.Linear(32, 2 * len(LATENT))
        )
        self.actor, self.critic = _layers(inputs + len(LATENT)), _layers(inputs + dynamics)

    def encode(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The latent's mean, and the logarithm of its spread, which starts narrow."""
        mean, spread = self.encoder(observation.split(self._sizes, dim=1)[1]).chunk(2, dim=1)
        return 0.5 * mean, 0.25 * spread - 1

    def divergence(self, observation: Tensor) -> Tensor:
        """KL(encoder ‖ N(0, I)), in nats: how much the latent can tell about the dynamics."""
        mean, spread = self.encode(observation)
        return ((mean**2 + (2 * spread).exp() - 1) / 2 - spread).sum(dim=1) * self._has_latent

    def forward_actor(self, observation: Tensor) -> Tensor:
        # The noise is in the observation, so that PPO's update meets the same draw again.
        inputs, _, noise = observation.split(self._sizes, dim=1)
        mean, spread = self.encode(observation)
        return self.given(inputs, mean + spread.exp() * noise)

    def given(self, inputs: Tensor, latent: Tensor) -> Tensor:
        return self.actor(torch.hstack([inputs, self._has_latent * latent]))

    def forward_critic(self, observation: Tensor) -> Tensor:
        return self.critic(observation[:, : -len(LATENT)])

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(observation), self.forward_critic(observation)


class BottleneckPolicy(ActorCriticPolicy):
    """PPO adds `ent_coef` times the entropy to its objective. Here that term is minus the KL."""

    def __init__(self, *arguments, dynamics: int, has_latent: bool, **options) -> None:
        self._shape = dynamics, has_latent
        super().__init__(*arguments, **options)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = Networks(self.features_dim, *self._shape)

    def evaluate_actions(self, obs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, likelihood, _ = super().evaluate_actions(obs, actions)
        return values, likelihood, -self.mlp_extractor.divergence(obs)

    @torch.no_grad()
    def act(self, inputs: Floats, latent: Floats) -> Floats:
        """The mean action, for a latent that is given."""
        both = (torch.tensor(own, dtype=torch.float32) for own in (inputs, latent))
        return self.action_net(self.mlp_extractor.given(*both)).numpy().astype(float)
