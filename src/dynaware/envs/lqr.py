"""The linear-quadratic regulator of the PAML paper (appendix C)."""

from typing import Any

import gymnasium as gym
import numpy as np

DRIFT = np.array([[0.9, 0.4], [-0.4, 0.9]])
CONTROL = 0.1 * np.eye(2)


class LQR(gym.Env):
    """x' = A x + B u + noise, with reward -(x.x + u.u) and starts uniform on [-1, 1]^2.

    Actions lie in [-1, 1], as the paper's tanh policy has them. Riccati's control passes that only
    from the very corners of the starts, so its cost is a tight lower bound.
    """

    def __init__(self, noise: float = 0.0) -> None:
        self.noise = noise
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (2,), np.float64)
        self.state = np.zeros(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 2)
        return self.state.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        cost = self.state @ self.state + action @ action
        self.state = DRIFT @ self.state + CONTROL @ action + self.np_random.normal(0, self.noise, 2)
        return self.state.copy(), -float(cost), False, False, {}
