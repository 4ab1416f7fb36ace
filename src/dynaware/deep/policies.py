"""Distributions over actions, each around any function from observations to its parameters.

Randomness enters as standard normal `noise` of the action's shape, so exploration can correlate it.
"""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dynaware.deep.fusion import once

Obs = Float[Array, "*batch obs"]
Action = Float[Array, "*batch action"]
Number = Float[Array, "*batch"]

FIRST_STD, MOST_STD = 0.7, 2.7
EDGE = 1 - 1e-6


class Policy(eqx.Module):
    network: Callable[[Obs], Array]

    def mode(self, obs: Obs) -> Action:
        """The action without exploration."""
        raise NotImplementedError

    def sample(self, obs: Obs, noise: Action) -> Action:
        raise NotImplementedError

    def log_prob(self, obs: Obs, action: Action) -> Number:
        raise NotImplementedError

    def relaxed(self, obs: Obs, noise: Action) -> tuple[Action, Number]:
        """A differentiable action for a critic to judge, and an estimate of minus the entropy."""
        raise NotImplementedError

    def follow(self, obs: Obs, action: Action, other: Obs) -> tuple[Action, Number]:
        """What the draw that gave `action` at `obs` gives at `other`, and its importance weight.

        A model's rollout then shares its randomness with the real one, and equals it if the model
        is right.
        """
        raise NotImplementedError

    def blind(self, noise: Action) -> Action:
        """An action from anywhere in the range, whatever the observation."""
        return jnp.tanh(1.5 * noise)

    def strain(self, obs: Obs) -> Number | float:
        """A penalty that keeps the network where it can still learn."""
        return 0.0

    def noise(self, obs: Obs, key: Array) -> Action:
        return once(jax.random.normal(once(key), jax.eval_shape(self.mode, obs).shape))


def _normal_log_prob(noise: Array, log_std: Array | float) -> Array:
    return -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)


class Gaussian(Policy):
    """tanh of a normal variable. The network gives the means, then the spreads."""

    least_std: float = eqx.field(static=True, default=0.007)

    def _parameters(self, obs: Obs) -> tuple[Action, Action]:
        mean, spread = jnp.split(self.network(obs), 2, -1)
        low, first, high = map(math.log, (self.least_std, FIRST_STD, MOST_STD))
        shift = math.log((first - low) / (high - first))  # An output of zero gives FIRST_STD.
        return mean, low + (high - low) * jax.nn.sigmoid(spread + shift)

    def _noise(self, obs: Obs, action: Action) -> tuple[Action, Action]:
        mean, log_std = self._parameters(obs)
        return (jnp.arctanh(jnp.clip(action, -EDGE, EDGE)) - mean) * jnp.exp(-log_std), log_std

    @staticmethod
    def _log_prob(action: Action, noise: Action, log_std: Action) -> Number:
        return jnp.sum(_normal_log_prob(noise, log_std) - jnp.log(1 - EDGE * action**2), -1)

    def mode(self, obs: Obs) -> Action:
        return jnp.tanh(self._parameters(obs)[0])

    def sample(self, obs: Obs, noise: Action) -> Action:
        return self.relaxed(obs, noise)[0]

    def log_prob(self, obs: Obs, action: Action) -> Number:
        return self._log_prob(action, *self._noise(obs, action))

    def relaxed(self, obs: Obs, noise: Action) -> tuple[Action, Number]:
        mean, log_std = self._parameters(obs)
        action = jnp.tanh(mean + jnp.exp(log_std) * noise)
        return action, self._log_prob(action, noise, log_std)

    def follow(self, obs: Obs, action: Action, other: Obs) -> tuple[Action, Number]:
        return self.sample(other, self._noise(obs, action)[0]), jnp.ones(obs.shape[:-1])


class Softmax(Policy):
    """One-hot actions. The network gives their logits."""

    MAX_RATIO = 10.0

    def mode(self, obs: Obs) -> Action:
        return _one_hot_argmax(self.network(obs))

    def sample(self, obs: Obs, noise: Action) -> Action:
        gumbel = -jnp.log(-jnp.log(jnp.clip(jax.scipy.special.ndtr(noise), 1e-30, EDGE)))
        return _one_hot_argmax(self.network(obs) + gumbel)

    def blind(self, noise: Action) -> Action:
        return _one_hot_argmax(noise)

    def log_prob(self, obs: Obs, action: Action) -> Number:
        return jnp.sum(jax.nn.log_softmax(self.network(obs)) * action, -1)

    def relaxed(self, obs: Obs, noise: Action) -> tuple[Action, Number]:
        """The probabilities themselves: a critic is linear in a one-hot action."""
        log_probs = jax.nn.log_softmax(self.network(obs))
        return jnp.exp(log_probs), jnp.sum(jnp.exp(log_probs) * log_probs, -1)

    def follow(self, obs: Obs, action: Action, other: Obs) -> tuple[Action, Number]:
        """The same action, reweighted: a changed choice would have no gradient."""
        log_ratio = self.log_prob(other, action) - self.log_prob(obs, action)
        return action, jnp.exp(jnp.minimum(log_ratio, math.log(self.MAX_RATIO)))


def _one_hot_argmax(scores: Action) -> Action:
    return jax.nn.one_hot(jnp.argmax(scores, -1), scores.shape[-1])


class Deterministic(Policy):
    """tanh of the network. Exploration adds normal noise, which gives the density."""

    std: float = eqx.field(static=True, default=0.3)

    def mode(self, obs: Obs) -> Action:
        return jnp.tanh(self.network(obs))

    def sample(self, obs: Obs, noise: Action) -> Action:
        return jnp.clip(self.mode(obs) + self.std * noise, -1, 1)

    def log_prob(self, obs: Obs, action: Action) -> Number:
        noise = (action - self.mode(obs)) / self.std
        # An action on a bound stands for the whole tail that was clipped to it.
        tail = jax.scipy.special.log_ndtr(-noise * jnp.sign(action))
        inside = _normal_log_prob(noise, math.log(self.std))
        return jnp.sum(jnp.where(jnp.abs(action) < 1, inside, tail), -1)

    def relaxed(self, obs: Obs, noise: Action) -> tuple[Action, Number]:
        return self.mode(obs), jnp.zeros(obs.shape[:-1])

    def strain(self, obs: Obs) -> Number:
        """Far out on the tanh no gradient comes back, so an early mistake would last for ever."""
        return 0.1 * jnp.sum(jax.nn.relu(jnp.abs(self.network(obs)) - 2) ** 2, -1)

    def follow(self, obs: Obs, action: Action, other: Obs) -> tuple[Action, Number]:
        return self.sample(other, (action - self.mode(obs)) / self.std), jnp.ones(obs.shape[:-1])
