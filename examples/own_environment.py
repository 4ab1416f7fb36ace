"""Your own Gymnasium environment, and a comparison of model losses on it.

python examples/own_environment.py
"""

import gymnasium as gym
import numpy as np

import dynaware as dw


class Tank(gym.Env):
    """Hold a leaking tank's level at 1 with a valve. Four gauges on the panel show only noise."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (5,))
    action_space = gym.spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.time = self.np_random.uniform(0, 2), 0
        return self.panel(), {}

    def panel(self):
        return np.float32([self.level, *self.np_random.normal(size=4)])

    def step(self, action):
        reward = -((self.level - 1) ** 2)
        self.level = max(self.level + 0.5 * action[0] - 0.15 * np.sqrt(self.level), 0)
        self.time += 1
        return self.panel(), reward, False, self.time == 30, {}


def main(losses=("paml", "mle", "none"), seeds=5, workers=None):
    return dw.compare(Tank, loss=list(losses), steps=900, seeds=seeds, workers=workers)


if __name__ == "__main__":
    print(main())
