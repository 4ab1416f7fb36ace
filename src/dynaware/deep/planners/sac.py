"""Soft actor-critic (Haarnoja et al., 2018), for Box and Discrete actions."""

import math
from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np

from dynaware.deep.config import TrainConfig
from dynaware.deep.networks import Optimizer, Scalar, as_array
from dynaware.deep.planners.actor_critic import ActorCritic, shared_fields
from dynaware.deep.policies import Policy
from dynaware.envs.spaces import Spaces

FIRST_TEMPERATURE = 0.1
DISCRETE_ENTROPY = 0.5
"""The share of a uniform choice's entropy that exploration keeps."""


class SAC(ActorCritic):
    log_temperature: Scalar
    target_entropy: Scalar
    temperature_optimizer: Optimizer

    @property
    def temperature(self) -> Scalar:
        return jnp.exp(self.log_temperature)

    def after_actor_update(self, log_prob: Scalar) -> Self:
        excess_entropy = -log_prob - self.target_entropy
        moved, optimizer = self.temperature_optimizer.step(self.log_temperature, excess_entropy)
        # Where the target entropy is out of reach, the temperature would otherwise never stop.
        bounded = jnp.clip(moved, -15, 5)
        return replace(self, log_temperature=bounded, temperature_optimizer=optimizer)


def sac(config: TrainConfig, spaces: Spaces, rng: np.random.Generator, policy: Policy) -> SAC:
    size = spaces.action_size
    log_temperature = as_array(math.log(FIRST_TEMPERATURE))
    return SAC(
        **shared_fields(config, spaces, rng, policy, count=2),
        log_temperature=log_temperature,
        target_entropy=as_array(
            DISCRETE_ENTROPY * math.log(size) if spaces.discrete else -size / 2
        ),
        temperature_optimizer=Optimizer(as_array(config.actor_rate)).start(log_temperature),
    )
