"""Policy-aware model learning (Abachi, Ghavamzadeh and Farahmand, 2020)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.losses.calibration import is_stochastic, square
from dynaware.deep.models import Predict
from dynaware.deep.networks import Scalar
from dynaware.deep.planners.base import Gradient, Planner, Steps
from dynaware.deep.rollouts import shadow


def gradient_error(
    real: Batch, imagined: Batch, planner: Planner, baseline: Steps, key: Array
) -> Gradient:
    """The policy gradient along real windows, less that along the model's version of them."""
    ratios = planner.ratios(real)

    def credit(path: Batch) -> Steps:
        return ratios * (planner.returns(path, key) - planner.discounts(path) * baseline)

    if planner.case == "b":
        # Both gradients are taken at the same states and actions, so one backward pass serves.
        return planner.policy_gradient(real, credit(real) - credit(imagined), key)
    true = planner.policy_gradient(real, credit(real), key)
    return true - planner.policy_gradient(imagined, credit(imagined), key)


def paml(
    model: Predict, batch: Batch, planner: Planner, key: Array, *, calibrated: bool = True
) -> Scalar:
    """L = || g - g_model ||, with both gradients averaged over the batch: PAML's (9) and (10).

    In case `b`, with one step,

        g - g_model = mean of w grad log pi(a|x) (r - r_model + gamma V(x') - gamma V(x'_model))

    where w is the ratio of the current policy to the one that acted, cut at 1. For a stochastic
    model the loss is a calibrated estimate of the squared norm, which can be negative.
    """
    return _loss(gradient_error, model, batch, planner, key, calibrated)


def paml_per_start(
    model: Predict, batch: Batch, planner: Planner, key: Array, *, calibrated: bool = True
) -> Scalar:
    """The root mean square over windows of each window's own gradient error (PAML, section 5)."""

    def errors(real: Batch, imagined: Batch, *shared: Any) -> Array:
        paths = jax.tree.map(lambda x: x[:, :, None], (real, imagined))
        each = jax.vmap(lambda pair: gradient_error(*pair, *shared), 1)(paths)
        return each / jnp.sqrt(real.size)

    return _loss(errors, model, batch, planner, key, calibrated)


def _loss(
    error: Callable[..., Array],
    model: Predict,
    batch: Batch,
    planner: Planner,
    key: Array,
    calibrated: bool,
) -> Scalar:
    # One key for both paths' values, so that the policy's own noise cancels.
    value_key, model_key = jax.random.split(key)
    baseline = planner.baseline(batch, planner.returns(batch, value_key))

    def draw(key: Array) -> Array:
        return error(batch, shadow(model, planner.policy, batch, key), planner, baseline, value_key)

    stochastic = is_stochastic(model, batch, key)
    total = jnp.sum(square(draw, model_key, calibrated and stochastic))
    if stochastic:
        return total
    # The root has no derivative at zero, which is where a perfect model stands.
    return jnp.where(total == 0, 0, jnp.sqrt(jnp.where(total == 0, 1, total)))
