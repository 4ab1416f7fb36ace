"""Maximum likelihood: the loss that knows nothing of the decision."""

import jax.numpy as jnp
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.models import Predict
from dynaware.deep.networks import Scalar
from dynaware.deep.planners.base import Planner
from dynaware.deep.rollouts import shadow


def mle(model: Predict, batch: Batch, planner: Planner | None, key: Array) -> Scalar:
    """Squared error of the predicted changes along a rollout with the real actions: PAML's (30).

    Each dimension is measured in the model's `scale`, and dimensions are averaged. A Gaussian model
    gets the negative log-likelihood of each real step, whose sum is that of the whole window.
    """
    predicted = model(batch.obs, batch.action, key)
    if predicted.mean is not None and predicted.std is not None:
        z = (batch.next_obs - predicted.mean) / predicted.std
        return batch.mean(jnp.mean(z**2 / 2 + jnp.log(predicted.std / predicted.scale), -1))
    path = shadow(model, None, batch, key)
    error = (path.next_obs - path.obs) - (batch.next_obs - batch.obs)
    return batch.mean(jnp.mean((error / predicted.scale) ** 2, -1))
