"""An evolution strategy for the policy's weights, under any distribution of conditions."""

import numpy as np

import motion

# The part's distance from where the hand aims, and the friction.
RANGES = {
    "object.x": (-0.02, 0.02),
    "object.y": (-0.02, 0.02),
    "object.yaw": (-np.pi, np.pi),
    "contact.friction": (0.25, 1.0),
}
NOMINAL = {"object.x": 0, "object.y": 0, "object.yaw": 0, "contact.friction": 0.6}
ROUNDS, EPISODES = 40, 128
# The spread of the tried weights' logarithms, and the share of the estimated step that is taken.
SPREAD, GAIN = 0.45, 2.0
# As many successes again count as having stayed put, so that a lucky few do not lead far.
STILL = 8


class Learner:
    """Each episode tries other weights, and the weights move towards those that succeeded."""

    def __init__(self, seed):
        self.weights, self._random = dict(motion.UNTRAINED), np.random.default_rng([seed, 1])

    def train(self, conditions):
        tried = SPREAD * self._random.standard_normal((len(conditions), len(self.weights)))
        names = [*RANGES, *(f"policy.{name}" for name in self.weights)]
        columns = dict(zip(names, np.hstack([conditions, tried]).T, strict=True))
        seed = int(self._random.integers(2**31))
        success = motion.run_trials(motion.policy(self.weights), "insert", columns, seed=seed)
        step = GAIN * (tried - tried.mean(axis=0))[success].sum(axis=0) / (success.sum() + STILL)
        for name, factor in zip(self.weights, np.exp(step).tolist(), strict=True):
            self.weights[name] *= factor
        return success
