"""Losses that ask a model for the right values (PAML, appendix B)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.losses.calibration import is_stochastic, square
from dynaware.deep.models import Predict
from dynaware.deep.networks import Scalar
from dynaware.deep.planners.base import Planner
from dynaware.deep.rollouts import shadow


def _squared_errors(
    measure: Callable[[Array], Array], model: Predict, batch: Batch, key: Array, calibrated: bool
) -> Array:
    """(measure(real successor) - measure(predicted))^2, along the real actions."""
    real = measure(batch.next_obs)

    def draw(key: Array) -> Array:
        return real - measure(shadow(model, None, batch, key).next_obs)

    # Nothing reads the state after a termination.
    squares = square(draw, key, calibrated and is_stochastic(model, batch, key))
    return squares * (1 - batch.terminated)


def vaml(
    model: Predict, batch: Batch, planner: Planner, key: Array, *, calibrated: bool = True
) -> Scalar:
    """L = mean of (V(x') - V(predicted))^2 with the current V: IterVAML, PAML's (34)."""
    value_key, key = jax.random.split(key)
    return batch.mean(
        _squared_errors(lambda x: planner.value(x, value_key), model, batch, key, calibrated)
    )


def robust_vaml(
    model: Predict, batch: Batch, planner: Planner, key: Array, *, calibrated: bool = True
) -> Scalar:
    """L = mean of max over V of (V(x') - V(predicted))^2, over the planner's critics: (35)."""
    value_key, key = jax.random.split(key)
    errors = _squared_errors(lambda x: planner.values(x, value_key), model, batch, key, calibrated)
    return batch.mean(errors.max(0))


def robust_vaml_linear(model: Predict, batch: Batch, planner: Planner, key: Array) -> Scalar:
    """(35) over all V(x) = w . x with ||w|| <= 1, whose supremum is ||x' - predicted||^2."""
    errors = _squared_errors(lambda x: jnp.moveaxis(x, -1, 0), model, batch, key, True)
    return batch.mean(errors.sum(0))


def vagram(model: Predict, batch: Batch, planner: Planner, key: Array) -> Scalar:
    """L = mean of sum over i of (dV/dx_i (x') * (x'_i - predicted_i))^2 (arXiv 2204.01464)."""
    value_key, key = jax.random.split(key)
    slopes = jax.grad(lambda x: planner.value(x, value_key).sum())(batch.next_obs)
    # Squaring before summing keeps errors on different axes from cancelling.
    errors = _squared_errors(lambda x: jnp.moveaxis(slopes * x, -1, 0), model, batch, key, True)
    return batch.mean(errors.sum(0))
