"""Uses a model as far as it predicts the policy gradient on transitions that it has not seen.

One transition's policy gradient is grad log pi(a|x) times the advantage r + gamma V(x') - V(x). The
model's version differs only in the advantage, so the two gradients agree as the advantages do.
"""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dynaware.deep.batch import Batch, weighted_mean
from dynaware.deep.models import Predict
from dynaware.deep.networks import Scalar
from dynaware.deep.policies import Obs, Policy
from dynaware.deep.rollouts import imagine

MEMORY = 0.9
"""How much of the running errors a stretch keeps, at most."""
PLENTY = 6000
"""Real transitions, beyond which a model must be better to be used as much."""
RANDOM_ACTIONS = 0.3
"""Their share in the rollouts of a perfect model. Exploring there costs no real step."""
FAMILIAR = 6.0
"""In standard deviations. A rollout that strays further starts again."""
SURPRISE = 2.0
"""In mean real errors. An imagined transition with a larger error teaches the critic no more."""


class Trust(eqx.Module):
    error: Scalar
    """The running mean square of the real advantage less the model's."""
    advantage: Scalar
    """That of the real advantage."""

    def updated(self, error: Scalar, advantage: Scalar, age: Scalar) -> Trust:
        """A young model changes quickly, so only about the last quarter of its `age` counts."""
        new, kept = Trust(error, advantage), jnp.clip(1 - 4 / age, 0, MEMORY)
        return jax.tree.map(lambda old, x: kept * old + (1 - kept) * x, self, new)

    @property
    def agreement(self) -> Scalar:
        """The share of the real advantage that the model explains: an R squared, cut at 0."""
        return jnp.maximum(self.advantage - self.error, 0) / (self.advantage + 1e-30)

    @property
    def daring(self) -> Scalar:
        """How far to leave the data. Errors compound out there, so this asks for more."""
        return self.agreement**2

    def share(self, most: float, transitions: Scalar) -> Scalar:
        """Real data's noise averages out as it grows, and a model's bias does not.

        So past `PLENTY` the odds of an imagined transition, R2 / (1 - R2), fall as 1 / transitions.
        """
        surplus = jnp.maximum(transitions / PLENTY - 1, 0)
        return most * self.agreement / (1 + (1 - self.agreement) * surplus)

    def outweighed(self, transitions: int) -> bool:
        """Whether the odds in `share` are against the model. For the host, between stretches."""
        error, advantage = float(self.error), float(self.advantage)
        return (advantage - error) * PLENTY < error * transitions

    def length(self, most: int) -> Scalar:
        return 1 + (most - 1) * self.daring


class Walkers(eqx.Module):
    """Rollouts under way. Each moves one step for each update, so long ones cost no more."""

    obs: Obs
    going: Bool[Array, "batch"]
    """Where this is false, the next step begins a new rollout."""

    def step(
        self,
        model: Predict,
        policy: Policy,
        starts: Obs,
        length: Scalar,
        key: Array,
        daring: Scalar,
    ) -> tuple[Walkers, Batch]:
        """Rollouts end at random, after `length` steps on average, or where the model ends them."""
        key, end_key = jax.random.split(key)
        obs = jnp.where(self.going[:, None], self.obs, starts)
        steps = imagine(model, policy, obs, 1, key, RANDOM_ACTIONS * daring)
        obs, chance = steps.next_obs[0], (1 - 1 / length) * (1 - steps.terminated[0])
        going = jax.random.uniform(end_key, chance.shape) < chance
        return Walkers(obs, going & (jnp.abs(obs).max(-1) < FAMILIAR)), steps


def blend(real: Batch, imagined: Batch, share: Scalar) -> Batch:
    """The first `share` of the imagined transitions, and real ones for the rest."""
    chosen = jnp.arange(imagined.size) + 0.5 < share * real.size

    def pick(own: Array, other: Array) -> Array:
        front, back = jnp.split(other, [imagined.size], 1)
        picked = jnp.where(chosen.reshape(1, -1, *[1] * (own.ndim - 2)), own, front)
        return jnp.concatenate([picked, back], 1)

    marked = replace(imagined, imagined=jnp.ones_like(imagined.reward))
    return jax.tree.map(pick, marked, unblended(real))


def unblended(real: Batch) -> Batch:
    """The `blend` with no imagined transition."""
    return replace(real, log_prob=None, imagined=jnp.zeros_like(real.reward))


def credence(batch: Batch, errors: Float[Array, "critics steps batch"]) -> Array | float:
    """Weights for a critic's squared errors, so that no imagined one pulls harder than a limit.

    A few rollouts always reach states where model or critic is far off, and their squares would
    drown the rest. Real errors count in full, since a rare real outcome belongs in the mean.
    """
    if batch.imagined is None:
        return 1.0
    sizes = jnp.abs(jax.lax.stop_gradient(errors))
    # The imagined errors set the scale only where the batch has no real one.
    limit = SURPRISE * weighted_mean(sizes.mean(0), 1 - batch.imagined + 1e-4)
    return jnp.where((batch.imagined > 0) & (sizes > limit), limit / sizes, 1)
