"""Runs a policy without exploration, and counts what that costs."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from dynaware.deep.acting import Actor, episode_seed
from dynaware.deep.history import History
from dynaware.envs.stepping import Stepper

FULL_EPISODES = 50
CHEAP_SECONDS = 10.0
"""The environment's time for a full evaluation, below which it is taken."""
SLOW_SHARE = 0.1
"""Otherwise evaluation may take this share of the training steps, or one episode."""
UNLIMITED_EPISODE = 1000


def episode_limit(env: gym.Env, longest_seen: int) -> int:
    """Where an episode is cut, so that an environment with no time limit cannot hang."""
    own_limit = env.spec.max_episode_steps if env.spec else None
    return own_limit or max(UNLIMITED_EPISODE, 2 * longest_seen)


def affordable(history: History, limit: int) -> int | None:
    """The steps that the final evaluation may take, or None where they are cheap."""
    recent = [episode["length"] for episode in history.episodes[-10:]]
    step_seconds = np.median(history.records["step_seconds"][history.brought :])
    if FULL_EPISODES * max(recent, default=limit) * step_seconds <= CHEAP_SECONDS:
        return None
    return int(SLOW_SHARE * history.steps)


def evaluate(
    actor: Actor,
    stepper: Stepper,
    seed: int,
    episodes: int,
    limit: int,
    budget: int | None = None,
    watch: Callable[[], None] | None = None,
) -> tuple[list[float], int, int]:
    """Each episode's return, the steps taken, and how many episodes were cut at `limit`."""
    returns: list[float] = []
    steps = cut = 0
    for episode in range(episodes):
        if episode and budget is not None and steps + steps / episode > budget:
            break
        place = f"evaluation episode {episode + 1}"
        obs, total = stepper.reset(episode_seed(seed, episode, evaluation=True), place), 0.0
        for _ in range(limit):
            obs, reward, terminated, truncated, _ = stepper.step(actor.act(obs), place)
            total, steps = total + reward, steps + 1
            if watch:
                watch()
            if terminated or truncated:
                break
        else:
            cut += 1
        returns.append(total)
    return returns, steps, cut
