"""Learned models: a loss shapes the dynamics, and regression fits reward and termination."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from dynaware.deep.batch import Batch
from dynaware.deep.config import TrainConfig
from dynaware.deep.fusion import once
from dynaware.deep.networks import Network, Scalar, as_array, network
from dynaware.deep.policies import Action, Number, Obs
from dynaware.deep.scales import Moments, Scales
from dynaware.envs.spaces import Spaces
from dynaware.errors import InputError

LOG_STD_RANGE = (-6.0, 1.0)
RARE = -5.0
"""The logit of termination before any has been seen."""


class Prediction(eqx.Module):
    """What a model says of one step. A deterministic model of dynamics needs `next_obs` alone."""

    next_obs: Obs
    """A sample, where the model is stochastic."""
    reward: Number | None = None
    """None lets the real reward stand in; likewise for `terminated`."""
    terminated: Number | None = None
    mean: Obs | None = None
    std: Obs | None = None
    """A Gaussian model gives `mean` and `std`."""
    scale: Float[Array, "obs"] | float = 1.0
    """The unit in which errors of prediction are measured."""
    relevance: Float[Array, "obs"] | None = None
    """How much the decision depends on each dimension, where that is measured. Its mean is 1."""


Predict = Callable[[Obs, Action, Array], Prediction]
"""What losses take as a model: `model(obs, action, key)`, over any leading axes."""


class Residual(eqx.Module):
    """next = obs + change. What a loss ignores stays where it was, a state the critic knows."""

    network: Network

    def __call__(self, obs: Obs, action: Action, key: Array, scales: Scales) -> Prediction:
        output = self.network(jnp.concatenate([obs, action], -1))
        change, spread = jnp.split(output, [obs.shape[-1]], -1)
        mean = obs + scales.change * change
        if not spread.size:
            return Prediction(mean)
        low, high = LOG_STD_RANGE
        std = scales.change * jnp.exp(low + (high - low) * jax.nn.sigmoid(spread + 1))
        return Prediction(mean + std * once(jax.random.normal(key, mean.shape)), mean=mean, std=std)


class InUserUnits(eqx.Module):
    """Calls the user's function of one transition, in the environment's units, on a batch."""

    parameters: Any
    rest: Any = eqx.field(static=True)
    actions: tuple[tuple[float, ...], tuple[float, ...]] | int = eqx.field(static=True)
    """The bounds of a Box, or the first id of a Discrete space."""

    def __call__(self, scales: Scales, obs: Obs, action: Action, *next_obs: Obs) -> Array:
        def one(obs: Obs, action: Action, *next_obs: Obs) -> Array:
            if isinstance(self.actions, int):
                chosen = self.actions + jnp.argmax(action)
            else:
                low, high = jnp.array(self.actions)
                chosen = low + (action + 1) * (high - low) / 2
            function = eqx.combine(self.parameters, self.rest)
            result = function(scales.restore(obs), chosen, *map(scales.restore, next_obs))
            return jnp.asarray(result, obs.dtype)

        flat = jax.vmap(one)(*(x.reshape(-1, x.shape[-1]) for x in (obs, action, *next_obs)))
        return flat.reshape(*obs.shape[:-1], *flat.shape[1:])


class Supplied(eqx.Module):
    """The user's dynamics. Those floating-point arrays that it holds as a pytree are trained."""

    function: InUserUnits

    def __call__(self, obs: Obs, action: Action, key: Array, scales: Scales) -> Prediction:
        return Prediction(scales.normalize(self.function(scales, obs, action)))


class Model(eqx.Module):
    dynamics: Residual | Supplied
    """An ensemble's members are stacked along a first axis."""
    outcomes: Network
    """From observation and action to reward and the logit of termination."""
    scales: Scales
    reward_fn: InUserUnits | None = None
    terminated_fn: InUserUnits | None = None
    members: int = eqx.field(static=True, default=1)
    relevance: Float[Array, "obs"] | None = None

    def __call__(self, obs: Obs, action: Action, key: Array) -> Prediction:
        dynamics = self.dynamics
        if self.members > 1:
            key, choice = jax.random.split(key)
            member = jax.random.randint(choice, (), 0, self.members)
            dynamics = jax.tree.map(lambda stacked: stacked[member], dynamics)
        moved = dynamics(obs, action, key, self.scales)
        reward, logit = self.learned_outcomes(obs, action)
        terminated = jax.nn.sigmoid(logit)
        step = self.scales, obs, action, moved.next_obs
        if self.reward_fn is not None:
            reward = self.reward_fn(*step).reshape(reward.shape) / self.scales.reward
        if self.terminated_fn is not None:
            terminated = self.terminated_fn(*step).reshape(reward.shape)
        return replace(
            moved,
            reward=reward,
            terminated=terminated,
            scale=self.scales.change,
            relevance=self.relevance,
        )

    def learned_outcomes(self, obs: Obs, action: Action) -> tuple[Number, Number]:
        """The reward, and the logit of termination."""
        # Not from the predicted state: a decision-aware loss need not make that realistic.
        output = self.outcomes(jnp.concatenate([obs, action], -1))
        return output[..., 0], output[..., 1] + RARE

    def straying(self, batch: Batch, key: Array) -> Scalar:
        """Zero unless a predicted change is over twice the largest real one in the batch."""
        batch = batch.windows(slice(64))  # A guard needs no more, and costs a pass of the model.
        real = jnp.abs(batch.next_obs - batch.obs).max((0, 1)) / self.scales.change
        change = (self(batch.obs, batch.action, key).next_obs - batch.obs) / self.scales.change
        excess = jax.nn.relu(jnp.abs(change) - 2 * jnp.maximum(real, 1))
        return batch.mean(jnp.mean(excess**2, -1))

    def outcome_loss(self, batch: Batch) -> Scalar:
        """Squared error of the reward, plus cross-entropy of termination."""
        reward, logit = self.learned_outcomes(batch.obs, batch.action)
        entropy = optax.sigmoid_binary_cross_entropy(logit, batch.terminated)
        return batch.mean((reward - batch.reward) ** 2 + entropy)


def new_model(
    config: TrainConfig,
    spaces: Spaces,
    rng: np.random.Generator,
    model: Callable[..., Any] | None = None,
    reward_fn: Callable[..., Any] | None = None,
    terminated_fn: Callable[..., Any] | None = None,
) -> Model:
    size, inputs = spaces.obs_size, spaces.obs_size + spaces.action_size
    scales = jax.tree.map(np.float32, Moments.start(np.zeros(size)).scales())
    outcomes = network(rng, [inputs, config.planner_width, config.planner_width, 2], "silu")
    if model is None:
        hidden = [] if config.model_kind == "linear" else [config.model_width] * config.model_depth
        sizes = [inputs, *hidden, size * (2 if config.model_output == "gaussian" else 1)]
        activation = "silu" if config.model_kind == "mlp" else "identity"
        members = [Residual(network(rng, sizes, activation, 0.01)) for _ in range(config.ensemble)]
        stack = (lambda *x: np.stack(x)) if config.ensemble > 1 else (lambda x: x)
        dynamics = jax.tree.map(stack, *members)
    elif config.ensemble > 1 or config.model_output != "point":
        raise InputError(
            "A supplied model is one deterministic model. Drop ensemble and model_output."
        )
    else:
        dynamics = Supplied(_adopt("model", model, spaces, scales))
    return Model(
        dynamics,
        outcomes,
        scales,
        reward_fn and _adopt("reward_fn", reward_fn, spaces, scales),
        terminated_fn and _adopt("terminated_fn", terminated_fn, spaces, scales),
        config.ensemble,
        as_array(np.ones(size)) if config.focus == "on" else None,
    )


def _adopt(name: str, function: Callable[..., Any], spaces: Spaces, scales: Scales) -> InUserUnits:
    """Wrap the user's function, and trace it once so that a fault shows before any step is paid."""
    actions = (
        int(spaces.action.start)
        if spaces.discrete
        else (tuple(spaces.low.tolist()), tuple(spaces.high.tolist()))
    )
    adopted = InUserUnits(*eqx.partition(function, eqx.is_inexact_array), actions)
    obs, action = (np.zeros(n, np.float32) for n in (spaces.obs_size, spaces.action_size))
    is_dynamics = name == "model"
    form = f"{name}(obs, action{'' if is_dynamics else ', next_obs'})"
    try:
        result = jax.eval_shape(
            lambda *step: adopted(scales, *step), *[obs, action, obs][: 3 - is_dynamics]
        )
    except (TypeError, IndexError) as error:
        raise InputError(
            f"{form} failed on one flat transition: {str(error).splitlines()[0]} Write it with "
            "jax.numpy, and jnp.where in place of `if`."
        ) from error
    if result.shape != obs.shape if is_dynamics else result.size != 1:
        wanted = f"the next observation, of shape {obs.shape}" if is_dynamics else "one number"
        raise InputError(f"{form} returned shape {result.shape}. Return {wanted}.")
    return adopted
