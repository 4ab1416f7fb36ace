"""Evaluation curves, measured in the same way for dynaware and its peers, and kept on disk."""

import json
import sys
from pathlib import Path

import numpy as np
from gymnasium.spaces import Dict
from gymnasium.wrappers import FlattenObservation

# The peers' environment has no dynaware, and needs only its Gymnasium wrappers.
sys.path.append(str(Path(__file__).parents[2] / "src"))
from dynaware.envs.making import make_env

PENDULUM, CLUTTERED = "Pendulum-v1", "Pendulum-v1+rotating:20"
SOLVED = -200
EPISODES = {
    "Pendulum-v1": 20,
    "Reacher-v5": 20,
    "CartPole-v1": 4,
    "Acrobot-v1": 4,
    "MountainCar-v0": 4,
}
"""In each evaluation. Tasks whose episodes have 1,000 steps get 3."""


def environment(task):
    name, _, distractors = task.partition("+")
    env = make_env(name, {"disable_env_checker": True}, distractors)
    return FlattenObservation(env) if isinstance(env.observation_space, Dict) else env


class Curve:
    """Plays the same episodes at steps about 15% apart, and in short runs every 20 up to 600."""

    def __init__(self, task, steps, goal=np.inf):
        self.envs = [environment(task) for _ in range(EPISODES.get(task.partition("+")[0], 3))]
        marks = np.geomspace(steps / 16, steps, 21)
        early = range(60, 601, 20) if steps <= 6000 else ()
        self.due = sorted({*early, *(int(mark) for mark in np.round(marks, -2))})
        self.steps, self.returns, self.goal = [], [], goal

    def watch(self, step, act):
        """`act` maps a batch of observations to actions, without exploration. True at the goal."""
        if self.due and step >= self.due[0]:
            self.steps.append(self.due.pop(0))
            self.returns.append(self.play(act))
        return max(self.returns, default=-np.inf) >= self.goal

    def play(self, act):
        obs = np.array([env.reset(seed=10_000 + i)[0] for i, env in enumerate(self.envs)])
        total, live = 0.0, set(range(len(obs)))
        while live:
            actions = act(obs)
            for i in sorted(live):
                obs[i], reward, terminated, truncated, _ = self.envs[i].step(actions[i])
                total += float(reward)
                live -= {i} if terminated or truncated else set()
        return total / len(obs)

    def record(self):
        return {"steps": self.steps, "returns": self.returns}


def steps_to(mark, curve):
    """The first evaluation at or above `mark`; infinite if there is none."""
    pairs = zip(curve["steps"], curve["returns"], strict=True)
    return next((step for step, value in pairs if value >= mark), np.inf)


def kept(path, measure):
    """What `measure()` returns, run only if `path` does not hold it yet."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())
