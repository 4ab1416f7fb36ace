"""REINFORCE (Williams, 1992), with the mean return as its baseline."""

from dataclasses import replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.config import TrainConfig
from dynaware.deep.networks import Optimizer, Scalar, as_array
from dynaware.deep.planners.base import Planner
from dynaware.deep.policies import Policy
from dynaware.envs.spaces import Spaces

LEAST_STD = 0.3
"""Nothing else keeps a Gaussian policy exploring, and a score's variance grows as 1/std^2."""


class Reinforce(Planner):
    optimizer: Optimizer

    on_policy: ClassVar[bool] = True
    rollouts_per_start: ClassVar[int] = 4
    """A model can repeat a start, so the baseline can be that start's own mean return."""

    def objective(self, policy: Policy, path: Batch, group: int, key: Array) -> Scalar:
        """A window's baseline is the mean return of the others in its `group` of neighbours."""
        returns, discounts = self.returns(path, key), self.discounts(path)

        def others(x: Array) -> Array:
            return jnp.repeat(x.reshape(path.steps, -1, group).sum(-1), group, 1) - x

        # Where the others have all ended, rounding is all that is left of their sums.
        baseline = others(returns) / jnp.maximum(others(discounts), 1e-3 * discounts + 1e-20)
        credit = self.ratios(path) * (returns - discounts * baseline)
        return self.surrogate(policy, path, credit, key)

    def learn(
        self, real: Batch, imagined: Batch | None, key: Array, actor: bool | Array = True
    ) -> tuple[Self, dict[str, Scalar]]:
        kept = real if imagined is None else real.windows(slice(imagined.size, None))

        def loss(policy: Policy) -> Scalar:
            total = jnp.zeros(())
            if kept.size:
                # Every state of a real window is real, so every step has its say.
                total += kept.size * replace(self, case="c").objective(policy, kept, kept.size, key)
            if imagined is not None:
                total += imagined.size * self.objective(
                    policy, imagined, self.rollouts_per_start, key
                )
            return -total / real.size

        value, gradient = jax.value_and_grad(loss)(self.policy)
        policy, optimizer = self.optimizer.step(self.policy, gradient)
        return replace(self, policy=policy, optimizer=optimizer), {"actor": value}


def reinforce(
    config: TrainConfig, spaces: Spaces, rng: np.random.Generator, policy: Policy
) -> Reinforce:
    optimizer = Optimizer(as_array(config.actor_rate)).start(policy)
    return Reinforce(policy, as_array(config.discount), config.case, optimizer)
