"""A policy and a model that take and give the environment's own observations and actions."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from dynaware.deep.models import Model, Prediction
from dynaware.deep.policies import Policy
from dynaware.deep.scales import Scales
from dynaware.envs.spaces import Spaces
from dynaware.errors import InputError, RunError


@jax.jit
def _mode(policy: Policy, obs: Array) -> Array:
    return policy.mode(obs)


@jax.jit
def _explore(policy: Policy, obs_and_noise: Array) -> Array:
    # One array each way, because each transfer costs as much as the network.
    size = policy.network.weights[0].shape[0]  # type: ignore[attr-defined]
    obs, noise = obs_and_noise[:size], obs_and_noise[size:]
    action = policy.sample(obs, noise)
    return jax.numpy.append(action, policy.log_prob(obs, action))


@jax.jit
def _predict(model: Model, obs: Array, action: Array, seed: Array) -> Prediction:
    return model(obs, action, jax.random.key(seed))


@dataclass(frozen=True, eq=False, repr=False)
class Actor:
    """Call it with one observation, as the environment gives it."""

    policy: Policy
    scales: Scales
    spaces: Spaces

    def __call__(self, observation: Any) -> Any:
        flat = self.spaces.flatten(observation)
        if not np.isfinite(flat).all():
            raise InputError(f"The observation {observation!r:.200} is not finite. Give numbers.")
        return self.act(flat)

    def act(self, flat: np.ndarray) -> Any:
        """The action without exploration, for a flat observation."""
        return self.spaces.to_env(np.asarray(_mode(self.policy, self.scales.policy_input(flat))))

    def explore(self, flat: np.ndarray, noise: np.ndarray) -> tuple[Any, float]:
        """A sampled action, and its log density."""
        inputs = np.concatenate([self.scales.policy_input(flat), noise], dtype=np.float32)
        drawn = np.asarray(_explore(self.policy, inputs))
        if not math.isfinite(log_prob := float(drawn[-1])):
            raise RunError("The actor's output is no longer finite. Lower --actor-rate.")
        return self.spaces.to_env(drawn[:-1]), log_prob

    def __repr__(self) -> str:
        return f"<policy from {self.spaces.observation} to {self.spaces.action}>"


@dataclass(frozen=True, eq=False, repr=False)
class LearnedModel:
    """A run's model, in the environment's own units."""

    model: Model
    scales: Scales
    spaces: Spaces

    def step(
        self, observation: Any, action: Any, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, float, float]:
        """The next observation (flat), the reward, and the probability of termination.

        `observation` is the environment's own or a flat one. A Gaussian model or an ensemble draws
        its sample with `rng`.
        """
        flat = isinstance(observation, np.ndarray) and observation.shape == self.scales.obs.shape
        obs = observation if flat else self.spaces.flatten(observation)
        record = np.array(action, np.float64).ravel()
        if len(record) != self.spaces.record_size:
            raise InputError(f"The action {action!r} does not fit {self.spaces.action}.")
        inputs = self.scales.normalize(obs), self.spaces.to_unit(record)
        seed = np.random.default_rng(rng).integers(2**32, dtype=np.uint32)
        predicted = _predict(self.model, *(x.astype(np.float32) for x in inputs), seed)
        next_obs = self.scales.restore(np.asarray(predicted.next_obs, np.float64))
        reward = float(predicted.reward) * float(self.scales.reward)
        return next_obs, reward, float(predicted.terminated)

    def __repr__(self) -> str:
        return f"<model of {self.spaces.obs_size} observation dimensions>"


def random_action(spaces: Spaces, noise: np.ndarray) -> tuple[Any, float]:
    """A uniformly drawn action from standard normal noise, and its log density."""
    unit = np.array([math.erf(x / math.sqrt(2)) for x in noise])
    return spaces.to_env(unit), uniform_log_prob(spaces)


def uniform_log_prob(spaces: Spaces) -> float:
    size = spaces.action_size
    return -math.log(size) if spaces.discrete else -size * math.log(2)


def episode_seed(seed: int, episode: int, *, evaluation: bool = False) -> int:
    """Every episode has its own seed, so none depends on how earlier ones went."""
    return int(np.random.SeedSequence([seed, episode, 1 + evaluation]).generate_state(1)[0] >> 1)
