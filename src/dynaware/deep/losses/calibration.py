"""Squared errors that do not reward a stochastic model for collapsing (arXiv 2505.22772)."""

from collections.abc import Callable

import jax
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.models import Predict


def is_stochastic(model: Predict, batch: Batch, key: Array) -> bool:
    return jax.eval_shape(lambda: model(batch.obs, batch.action, key)).std is not None


def square(error: Callable[[Array], Array], key: Array, calibrated: bool) -> Array:
    """An estimate of (E error)^2, where `error(key)` draws from the model.

    The square of one draw adds the model's variance, which a model can shrink by collapsing. The
    product of two independent draws does not: it equals the square of their mean less their
    variance over two.
    """
    if not calibrated:
        return error(key) ** 2
    first, second = jax.random.split(key)
    return error(first) * error(second)
