"""Stretches of consecutive transitions, real or imagined."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Batch(eqx.Module):
    """`batch` windows of `steps` transitions each.

    In training, observations and rewards are normalised, and actions are in [-1, 1] or one-hot.
    A time limit is not a termination: it only ends the window.
    """

    obs: Float[Array, "steps batch obs"]
    action: Float[Array, "steps batch action"]
    reward: Float[Array, "steps batch"]
    next_obs: Float[Array, "steps batch obs"]
    terminated: Float[Array, "steps batch"]
    """1 or 0 in real data; a probability in a model's."""
    weight: Float[Array, "steps batch"]
    """How much the step counts: 0 past the window's end, or its probability under a model."""
    last: Float[Array, "steps batch"]
    """1 at the window's last step."""
    log_prob: Float[Array, "steps batch"] | None = None
    """The action's log density under the policy that chose it; None for the current policy."""
    imagined: Float[Array, "steps batch"] | None = None
    """1 at a model's steps, in a batch that sets them beside real ones to be checked against."""

    @staticmethod
    def of(
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any = 0.0,
        log_prob: Any = None,
    ) -> Batch:
        """A batch of full windows. Arrays with no steps axis are windows of one step."""
        shape = jnp.atleast_2d(jnp.asarray(reward)).shape

        def numbers(x: Any) -> Array:
            return jnp.broadcast_to(jnp.asarray(x, float), shape)

        def vectors(x: Any) -> Array:
            return jnp.asarray(x, float).reshape(*shape, -1)

        ended = numbers(terminated)
        return Batch(
            vectors(obs),
            vectors(action),
            numbers(reward),
            vectors(next_obs),
            ended,
            weight=survival(ended),
            last=jnp.zeros(shape).at[-1].set(1),
            log_prob=None if log_prob is None else numbers(log_prob),
        )

    @property
    def steps(self) -> int:
        return self.reward.shape[0]

    @property
    def size(self) -> int:
        return self.reward.shape[1]

    def windows(self, chosen: slice) -> Batch:
        return jax.tree.map(lambda x: x[:, chosen], self)

    def mean(self, values: Float[Array, "steps batch"]) -> Float[Array, ""]:
        """The average of a number for each transition, by weight."""
        return weighted_mean(values, self.weight)


def weighted_mean(values: Array, weights: Array) -> Float[Array, ""]:
    return jnp.sum(values * weights) / jnp.maximum(jnp.sum(weights), 1e-6)


def survival(terminated: Float[Array, "steps batch"]) -> Float[Array, "steps batch"]:
    """The probability of reaching each step."""
    reached = jnp.concatenate([jnp.ones_like(terminated[:1]), 1 - terminated[:-1]])
    return running_product(reached)


def running_product(factors: Float[Array, "steps batch"]) -> Float[Array, "steps batch"]:
    if len(factors) == 1:
        return factors
    return jax.lax.scan(lambda p, x: (p * x, p * x), jnp.ones_like(factors[0]), factors)[1]
