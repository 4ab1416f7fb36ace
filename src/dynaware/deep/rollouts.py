"""Trajectories in a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dynaware.deep.batch import Batch, running_product, survival
from dynaware.deep.fusion import once
from dynaware.deep.models import Predict, Prediction
from dynaware.deep.networks import Scalar
from dynaware.deep.policies import Action, Number, Obs, Policy

REACH = 100.0
"""In normalised units. A rollout that diverges is held here, so its numbers stay finite."""


def imagine(
    model: Predict,
    policy: Policy,
    starts: Float[Array, "batch obs"],
    steps: int,
    key: Array,
    random: Scalar | None = None,
) -> Batch:
    """Run the policy in the model. Steps after a termination get no weight.

    Each rollout has the chance `random` of ignoring the policy, and acting at random.
    """
    action_key, model_key = jax.random.split(key)
    noise = policy.noise(jnp.broadcast_to(starts, (steps, *starts.shape)), action_key)

    def choose(obs: Obs, draw: Action) -> tuple[Action, None]:
        action = policy.sample(obs, draw)
        if random is None:
            return action, None
        chance = once(jax.random.uniform(jax.random.fold_in(key, 3), (len(obs), 1)))
        return jnp.where(chance < random, policy.blind(draw), action), None

    obs, action, _, predicted = _unroll(model, choose, starts, noise, model_key)
    ended = 0.0 if predicted.terminated is None else predicted.terminated
    return Batch.of(obs, action, predicted.reward, predicted.next_obs, ended)


def shadow(model: Predict, policy: Policy | None, real: Batch, key: Array) -> Batch:
    """The model's version of real windows: the same starts, first actions and lengths.

    Later actions are what the real draws give at the model's states, or with no `policy` the real
    actions themselves.
    """

    def choose(obs: Obs, step: tuple[Obs, Action]) -> tuple[Action, Number]:
        if policy is None or real.steps == 1:
            return step[1], jnp.ones(real.size)
        return policy.follow(*step, obs)

    obs, action, ratio, predicted = _unroll(
        model, choose, real.obs[0], (real.obs, real.action), key
    )
    terminated = real.terminated if predicted.terminated is None else predicted.terminated
    return replace(
        real,
        obs=obs,
        action=action,
        reward=real.reward if predicted.reward is None else predicted.reward,
        next_obs=predicted.next_obs,
        terminated=terminated,
        weight=real.weight * survival(terminated) * running_product(ratio),
    )


def _unroll(
    model: Predict, choose: Callable[[Obs, Any], Any], starts: Obs, inputs: Any, key: Array
) -> tuple[Obs, Action, Any, Prediction]:
    def step(obs: Obs, given: tuple[Any, Array]) -> tuple[Obs, Any]:
        action, ratio = choose(obs, given[0])
        predicted = model(obs, action, given[1])
        kept = Prediction(predicted.next_obs, predicted.reward, predicted.terminated)
        reach = REACH * jnp.maximum(1, jnp.abs(starts))
        return jnp.clip(predicted.next_obs, -reach, reach), (obs, action, ratio, kept)

    keys = jax.random.split(key, len(jax.tree.leaves(inputs)[0]))
    if len(keys) == 1:
        # Outside a loop, the compiler can share this step's work with the caller's.
        only = step(starts, jax.tree.map(lambda x: x[0], (inputs, keys)))[1]
        return jax.tree.map(lambda x: jnp.asarray(x)[None], only)
    return jax.lax.scan(step, starts, (inputs, keys))[1]
