"""How good the model is, measured on each stretch's transitions before anything trains on them."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.fusion import in_turn
from dynaware.deep.models import Model, Prediction
from dynaware.deep.planners.base import Planner
from dynaware.deep.policies import Action, Obs
from dynaware.deep.rollouts import shadow


def measure(model: Model, held_out: Batch, planner: Planner, key: Array) -> dict[str, Array]:
    """Batch means, to be averaged over stretches and then given to `summarize`."""
    value_key, model_key = jax.random.split(key)

    def model_return(nudge: Obs) -> tuple[Array, tuple[Batch, Array]]:
        def nudged(obs: Obs, action: Action, key: Array) -> Prediction:
            predicted = model(obs, action, key)
            return replace(predicted, next_obs=predicted.next_obs + nudge)

        path = shadow(nudged, planner.policy, held_out, model_key)
        returns = planner.returns(path, value_key)
        return returns[0].sum(), (path, returns)

    slopes, (imagined, predicted) = jax.grad(model_return, has_aux=True)(0 * held_out.obs[0])
    real = planner.returns(held_out, value_key)
    # Without a baseline both gradients are mostly the same noise, and their cosine is always 1.
    value = planner.value(held_out.obs, value_key)
    baseline = value + planner.baseline(held_out, real - planner.discounts(held_out) * value)

    ratios = planner.ratios(held_out)

    def gradient(path: Batch, returns: Array) -> Array:
        credit = ratios * (returns - planner.discounts(path) * baseline)
        return planner.policy_gradient(path, credit, value_key)

    real_gradient, model_gradient = in_turn(gradient, (held_out, real), (imagined, predicted))
    error = (imagined.next_obs[0] - held_out.next_obs[0]) / model.scales.change
    return {
        "real_gradient": real_gradient,
        "model_gradient": model_gradient,
        "advantage": jnp.mean((real[0] - value[0]) ** 2),
        "advantage_error": jnp.mean((real[0] - predicted[0]) ** 2),
        "squared_error": jnp.mean(error**2, 0),
        "squared_slope": jnp.mean((slopes * model.scales.change) ** 2, 0),
    }


def summarize(means: dict[str, np.ndarray]) -> dict[str, float]:
    """The error is 0 for a perfect model, and about 1 for one that predicts no change."""
    real, model = means["real_gradient"], means["model_gradient"]
    norms = np.linalg.norm(real) * np.linalg.norm(model)
    return {
        "prediction_error": float(np.sqrt(means["squared_error"].mean())),
        "gradient_cosine": float(real @ model / norms) if norms else float("nan"),
    } | {name: float(means[name]) for name in ("model_share", "rollout_length") if name in means}


def by_dimension(means: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """Each dimension's error, and its share in how a typical change moves the model's returns."""
    slope = np.sqrt(means["squared_slope"])
    return {
        "dimension_error": np.sqrt(means["squared_error"]).tolist(),
        "dimension_weight": (slope / (slope.sum() or 1)).tolist(),
    }
