"""Deep deterministic policy gradient (Lillicrap et al., 2015)."""

import math
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import optax

from dynaware.deep.config import TrainConfig
from dynaware.deep.networks import Scalar
from dynaware.deep.planners.actor_critic import ActorCritic, shared_fields
from dynaware.deep.policies import Policy
from dynaware.envs.spaces import Spaces

# The Ornstein-Uhlenbeck process n' = (1 - theta) n + sigma N(0, 1), started in its steady state.
THETA, SIGMA = 0.15, 0.3
NOISE_STD = SIGMA / math.sqrt(1 - (1 - THETA) ** 2)


class DDPG(ActorCritic):
    trailing_policy: Policy

    noise_memory: ClassVar[float] = 1 - THETA

    @property
    def target_policy(self) -> Policy:
        return self.trailing_policy

    def after_actor_update(self, log_prob: Scalar) -> Self:
        trailing = optax.incremental_update(self.policy, self.trailing_policy, self.target_rate)
        return replace(self, trailing_policy=trailing)


def ddpg(config: TrainConfig, spaces: Spaces, rng: np.random.Generator, policy: Policy) -> DDPG:
    return DDPG(**shared_fields(config, spaces, rng, policy, count=1), trailing_policy=policy)
