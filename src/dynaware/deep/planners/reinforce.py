"""REINFORCE (Williams, 1992), with the batch's mean return as its baseline."""

from dataclasses import replace
from typing import ClassVar, Self

import jax
import numpy as np
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.config import TrainConfig
from dynaware.deep.networks import Optimizer, Scalar, as_array
from dynaware.deep.planners.base import Planner
from dynaware.deep.policies import Policy
from dynaware.envs.spaces import Spaces


class Reinforce(Planner):
    optimizer: Optimizer

    on_policy: ClassVar[bool] = True

    def objective(self, policy: Policy, path: Batch, key: Array) -> Scalar:
        returns = self.returns(path, key)
        advantages = returns - self.discounts(path) * self.baseline(path, returns)
        return self.surrogate(policy, path, self.ratios(path) * advantages, key)

    def learn(
        self, real: Batch, imagined: Batch | None, key: Array
    ) -> tuple[Self, dict[str, Scalar]]:
        kept = real if imagined is None else real.windows(slice(imagined.size, None))
        # Every state of a real window is real, so every step has its say.
        sources = [(replace(self, case="c"), kept), (self, imagined)]

        def loss(policy: Policy) -> Scalar:
            terms = [
                planner.objective(policy, path, key) * path.size / real.size
                for planner, path in sources
                if path is not None and path.size
            ]
            return -sum(terms[1:], terms[0])

        value, gradient = jax.value_and_grad(loss)(self.policy)
        policy, optimizer = self.optimizer.step(self.policy, gradient)
        return replace(self, policy=policy, optimizer=optimizer), {"actor": value}


def reinforce(
    config: TrainConfig, spaces: Spaces, rng: np.random.Generator, policy: Policy
) -> Reinforce:
    optimizer = Optimizer(as_array(config.actor_rate)).start(policy)
    return Reinforce(policy, as_array(config.discount), config.case, optimizer)
