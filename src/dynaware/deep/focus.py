"""Finds the observation dimensions that a decision depends on, and fades out the others.

A dimension is relevant if the reward, termination or the value depends on it, or if the change of
a relevant dimension does. The fixed point of that rule is like PageRank on the model's Jacobian.
Dimensions that only predict each other receive nothing from outside, so their relevance dies away.
One that the action clearly moves is always kept: slopes at one moment underrate a robot's joints.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dynaware.deep.batch import Batch
from dynaware.deep.fusion import in_turn
from dynaware.deep.models import Model
from dynaware.deep.planners.base import Planner
from dynaware.deep.policies import Obs
from dynaware.deep.scales import Scales

ROWS = 128
"""Transitions in one stretch's measurement."""
THROUGH_DYNAMICS, THROUGH_VALUE = 0.7, 0.4
"""The weights of those two ways to be relevant, where reward and termination together have 1."""
STEERED = 2.0
"""The weight of being moved by the action."""
STEERED_FROM, STEERED_TO = 0.1, 0.3
"""Shares of a change's mean square. An overfitted model credits the action with up to the first."""
WELL_FED, LEAST_DOUBT = 4.0, 0.2
"""Past that many numbers in the data for each weight, both shares fall, to this part of them."""
FLAT = 1e-3
"""A sum of squared slopes below this is an untrained network's noise, and singles nothing out."""
LEAST_GATE = 0.05
"""Never zero, so that a dimension that comes to matter can still be learned, and return."""


def gates(relevance: Any) -> Any:
    """What each input is multiplied by: 1 from half the mean relevance up, and less below."""
    return ((2 * relevance) ** 0.5).clip(LEAST_GATE, 1)


def faded(scales: Scales, relevance: Any) -> Scales:
    """Scales that apply the gates, and so do it for the actor, the critics and the model alike."""
    gate = gates(relevance)
    return replace(scales, obs=scales.obs / gate, change=scales.change * gate)


def refocused(
    model: Model, planner: Planner, batch: Batch, age: Array, transitions: Array, key: Array
) -> Model:
    """One step of the model's `relevance` toward the fixed point. Steps shrink with `age`."""
    relevance, obs, action = model.relevance, batch.obs[0], batch.action[0]
    assert relevance is not None
    probe_key, key = jax.random.split(key)

    def dependence(function: Callable[[Obs], Array]) -> tuple[Float[Array, "obs"], Array]:
        """Mean squared slopes in the units before gating, scaled to mean 1; and their sum."""
        squares = jnp.mean((jax.grad(lambda x: function(x).sum())(obs) * gates(relevance)) ** 2, 0)
        return squares / (squares.mean() + 1e-20), squares.sum()

    def of_outcome(is_reward: Array) -> tuple[Float[Array, "obs"], Array]:
        def outcome(x: Obs) -> Array:
            reward, logit = model.learned_outcomes(x, action)
            return jnp.where(is_reward, reward, jax.nn.sigmoid(logit))

        return dependence(outcome)

    # Random signs give the weighted sum over the Jacobian's rows from one backward pass.
    probe = jax.random.rademacher(probe_key, obs.shape) * relevance**0.5 / model.scales.change
    onward, _ = dependence(lambda x: probe * (model(x, action, key).next_obs - x))
    valued, _ = dependence(lambda x: planner.value(x, key))
    (paid, paid_sum), (ended, ended_sum) = in_turn(of_outcome, (True,), (False,))
    pays, ends = (total**2 / (total**2 + FLAT**2) for total in (paid_sum, ended_sum))
    # Until some outcome is seen to depend on the observation, every dimension may be the one.
    known = 1 - (1 - pays) * (1 - ends)
    direct = (pays * paid + ends * ended) / (pays + ends + 1e-20)
    steered = _steered(model, obs, action, transitions, key)
    found = direct + THROUGH_DYNAMICS * onward + THROUGH_VALUE * valued + STEERED * steered
    target = known * found / (found.mean() + 1e-20) + 1 - known
    rate = jnp.clip(5 / age, 0.02, 0.5)
    return replace(model, relevance=relevance + rate * (target - relevance))


def _steered(model: Model, obs: Obs, action: Array, transitions: Array, key: Array) -> Array:
    """How surely the action moves each dimension, from 0 to 1.

    A small model finds only part of a real effect, but it has no room to invent one either.
    """
    effect = model(obs, action, key).next_obs - model(obs, jnp.roll(action, 1, 0), key).next_obs
    moved = jnp.mean((effect / model.scales.change) ** 2, 0) / 2
    weights = sum(leaf.size for leaf in jax.tree.leaves(model.dynamics)) / model.members
    doubt = jnp.clip(WELL_FED * weights / obs.shape[-1] / transitions, LEAST_DOUBT, 1)
    return jnp.clip((moved / doubt - STEERED_FROM) / (STEERED_TO - STEERED_FROM), 0, 1)
