"""Small environments with known answers."""

import os
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Delayed(gym.Env):
    """Move once from x in {0, 1}; a step later, be paid -4 (x - 0.5)^2. The best return is 0.

    Moving at random earns -2 or less, and moving the wrong way -4 or less.
    """

    def __init__(self, discrete=False):
        self.observation_space = Box(-3, 3, (2,))
        self.action_space = Discrete(2) if discrete else Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.moved = float(self.np_random.integers(2)), False
        return np.array([0, self.x], np.float32), {}

    def step(self, action):
        if self.moved:
            return np.array([2, self.x], np.float32), -4 * (self.x - 0.5) ** 2, True, False, {}
        self.x += action - 0.5 if isinstance(self.action_space, Discrete) else action[0]
        self.moved = True
        return np.array([1, self.x], np.float32), 0.0, False, False, {}


class PendulumShaped(gym.Env):
    """Pendulum's spaces, so that tests share one compiled program. The reward is -(u - 1)^2."""

    observation_space = Box(-np.inf, np.inf, (3,))
    action_space = Box(-2, 2, (1,))

    def __init__(self, length=50, terminates=False):
        self.length, self.terminates, self.calls = length, terminates, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.time, *self.np_random.normal(size=2)], np.float32)

    def step(self, action):
        self.time += 1
        self.calls += 1
        over = self.time == self.length
        reward = -float((action[0] - 1) ** 2)
        return self.observe(), reward, over and self.terminates, over and not self.terminates, {}


class Costly(PendulumShaped):
    """Sleeps, cannot be pickled, bills each finished step in a file, and may crash once."""

    def __init__(self, bill, seconds=0.001, crash_at=None):
        super().__init__()
        self.bill, self.seconds, self.crash_at = Path(bill), seconds, crash_at
        self.lock = threading.Lock()

    def step(self, action):
        time.sleep(self.seconds)
        crashed = self.bill.with_suffix(".crashed")
        if self.calls == self.crash_at and not crashed.exists():
            crashed.touch()
            raise ConnectionError("the rig is offline")
        result = super().step(action)
        with self.bill.open("a") as file:
            file.write(f"{os.getpid()} {result[0][1]}\n")
        return result
