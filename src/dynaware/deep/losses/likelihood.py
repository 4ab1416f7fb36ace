"""Maximum likelihood, over all dimensions alike or by their relevance to the decision."""

import jax.numpy as jnp
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.models import Predict, Prediction
from dynaware.deep.networks import Scalar
from dynaware.deep.planners.base import Planner
from dynaware.deep.rollouts import shadow


def mle(model: Predict, batch: Batch, planner: Planner | None, key: Array) -> Scalar:
    """Squared error of the predicted changes along a rollout with the real actions: PAML's (30).

    Each dimension is measured in the model's `scale`, and dimensions are averaged. A Gaussian model
    gets the negative log-likelihood of each real step, whose sum is that of the whole window.
    """
    return batch.mean(jnp.mean(_errors(model, batch, key)[0], -1))


def focused(model: Predict, batch: Batch, planner: Planner | None, key: Array) -> Scalar:
    """`mle`, with each dimension weighted by its relevance: L = mean of w_i error_i^2.

    w is the root of the prediction's `relevance`, which `deep.focus` measures, or else 1.
    """
    errors, predicted = _errors(model, batch, key)
    weights = 1 if predicted.relevance is None else jnp.sqrt(predicted.relevance)
    return batch.mean(jnp.mean(weights * errors, -1))


def _errors(model: Predict, batch: Batch, key: Array) -> tuple[Array, Prediction]:
    predicted = model(batch.obs, batch.action, key)
    if predicted.mean is not None and predicted.std is not None:
        z = (batch.next_obs - predicted.mean) / predicted.std
        return z**2 / 2 + jnp.log(predicted.std / predicted.scale), predicted
    path = shadow(model, None, batch, key)
    error = (path.next_obs - path.obs) - (batch.next_obs - batch.obs)
    return (error / predicted.scale) ** 2, predicted
