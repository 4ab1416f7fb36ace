"""The update that SAC and DDPG share."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from dynaware.deep.batch import Batch, weighted_mean
from dynaware.deep.config import TrainConfig
from dynaware.deep.networks import Network, Optimizer, Scalar, as_array, network
from dynaware.deep.planners.base import Planner, least
from dynaware.deep.policies import Action, Number, Obs, Policy
from dynaware.deep.trust import credence
from dynaware.envs.spaces import Spaces


class Critics(eqx.Module):
    networks: list[Network]
    discrete: bool = eqx.field(static=True)

    def __call__(self, obs: Obs, action: Action) -> Float[Array, "critics *batch"]:
        if self.discrete:
            return jnp.stack([jnp.sum(net(obs) * action, -1) for net in self.networks])
        inputs = jnp.concatenate([obs, action], -1)
        return jnp.stack([net(inputs)[..., 0] for net in self.networks])


class ActorCritic(Planner):
    critics: Critics
    target: Critics
    target_rate: Scalar
    actor_optimizer: Optimizer
    critic_optimizer: Optimizer

    @property
    def temperature(self) -> Scalar | float:
        """The worth of a unit of entropy."""
        return 0.0

    @property
    def target_policy(self) -> Policy:
        return self.policy

    def after_actor_update(self, log_prob: Scalar) -> Self:
        """Whatever else moves with the actor."""
        return self

    def _judge(
        self, critics: Critics, policy: Policy, obs: Obs, key: Array
    ) -> tuple[Array, Number]:
        action, log_prob = policy.relaxed(obs, policy.noise(obs, key))
        return critics(obs, action) - self.temperature * log_prob, log_prob

    def values(self, obs: Obs, key: Array) -> Float[Array, "critics *batch"]:
        return self._judge(self.target, self.target_policy, obs, key)[0]

    def actor_objective(self, policy: Policy, obs: Obs, key: Array) -> Number:
        return least(self._judge(self.critics, policy, obs, key)[0])

    def td_target(self, batch: Batch, key: Array) -> Number:
        """r + gamma V(x'). Time limits are not terminal, so the target still bootstraps."""
        onward = self.discount * (1 - batch.terminated)
        return batch.reward + onward * self.value(batch.next_obs, key)

    def learn(
        self, real: Batch, imagined: Batch | None, key: Array, actor: bool | Array = True
    ) -> tuple[Self, dict[str, Scalar]]:
        transitions, states, weights = real, real.obs[0], real.weight[0]
        if imagined is not None:
            steps = jax.tree.map(lambda x: x.reshape(1, -1, *x.shape[2:]), imagined)
            kept = replace(real.windows(slice(steps.size, None)), log_prob=None)
            if self.case != "a":
                parts = (kept, steps) if kept.size else (steps,)
                transitions = jax.tree.map(lambda *x: jnp.concatenate(x, 1), *parts)
            if self.case != "b":
                reached = steps.weight * (1 - steps.terminated)
                states = jnp.concatenate([kept.obs[0], imagined.obs[0], steps.next_obs[0]])
                weights = jnp.concatenate([kept.weight[0], imagined.weight[0], reached[0]])
        critic_key, actor_key = jax.random.split(key)
        planner, critic_loss = self.learn_values(transitions, critic_key)
        turn = partial(planner._learn_policy, states, weights, actor_key)
        planner, actor_loss = (
            turn() if actor is True else jax.lax.cond(actor, turn, lambda: (planner, 0.0))
        )
        return planner, {"critic": critic_loss, "actor": actor_loss}

    def learn_values(self, real: Batch, key: Array) -> tuple[Self, Scalar]:
        target = self.td_target(real, key)

        def loss(critics: Critics) -> Scalar:
            errors = critics(real.obs, real.action) - target
            return real.mean(jnp.mean(credence(real, errors) * errors**2, 0))

        value, gradient = jax.value_and_grad(loss)(self.critics)
        critics, optimizer = self.critic_optimizer.step(self.critics, gradient)
        trailing = optax.incremental_update(critics, self.target, self.target_rate)
        return replace(self, critics=critics, target=trailing, critic_optimizer=optimizer), value

    def _learn_policy(self, states: Obs, weights: Number, key: Array) -> tuple[Self, Scalar]:
        def loss(policy: Policy) -> tuple[Scalar, Scalar]:
            values, log_prob = self._judge(self.critics, policy, states, key)
            cost = policy.strain(states) - least(values)
            return weighted_mean(cost, weights), weighted_mean(log_prob, weights)

        (value, log_prob), gradient = jax.value_and_grad(loss, has_aux=True)(self.policy)
        policy, optimizer = self.actor_optimizer.step(self.policy, gradient)
        moved = replace(self, policy=policy, actor_optimizer=optimizer)
        return moved.after_actor_update(log_prob), value


def shared_fields(
    config: TrainConfig, spaces: Spaces, rng: np.random.Generator, policy: Policy, count: int
) -> dict[str, Any]:
    """The fields of a new `ActorCritic` with `count` critics."""
    inputs = spaces.obs_size + (0 if spaces.discrete else spaces.action_size)
    outputs = spaces.action_size if spaces.discrete else 1
    sizes = [inputs, *[config.planner_width] * config.planner_depth, outputs]
    activation = "normalized-relu" if config.critic_norm == "rms" else "relu"
    critics = Critics([network(rng, sizes, activation) for _ in range(count)], spaces.discrete)
    return {
        "policy": policy,
        "discount": as_array(config.discount),
        "case": config.case,
        "critics": critics,
        "target": critics,
        "target_rate": as_array(config.target_rate),
        "actor_optimizer": Optimizer(as_array(config.actor_rate)).start(policy),
        "critic_optimizer": Optimizer(as_array(config.critic_rate)).start(critics),
    }
