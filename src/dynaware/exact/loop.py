"""One iteration of Algorithm 1 with exact gradients: fit the model, then plan in it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dynaware.exact import models
from dynaware.exact.gradients import (
    Parameters,
    World,
    backup,
    case_gradient,
    evaluate,
    norm,
)
from dynaware.exact.kernels import Scalar
from dynaware.exact.losses import Context, Loss, divergences
from dynaware.exact.problems import Problem, assess


class Method(NamedTuple):
    """The choices that shape the compiled program."""

    loss: Loss | None  # None plans in the truth, or in the data.
    case: str
    planner: str
    search: models.Search


class Limits(NamedTuple):
    """The numbers that can change with no new compilation."""

    model_step: Scalar
    policy_step: Scalar
    max_norm: Scalar
    policy_limit: Scalar


class State(NamedTuple):
    parameters: Parameters  # The policy's, or the Q of value iteration.
    fit: models.Fit | None


class Record(NamedTuple):
    """The policy that an iteration began with, and the model that was fitted for it."""

    true_return: Any
    loss: Any
    gradient_error: Any
    kl: Any


@partial(jax.jit, static_argnames="method", donate_argnames="state")
def iterate(problem: Problem, method: Method, limits: Limits, state: State) -> tuple[State, Array]:
    """The next state, and a `Record` as one array, which reaches the host in one transfer."""
    family, source, mu, discount = problem.family, problem.source, problem.mu, problem.discount
    by_gradient = method.planner == "gradient"
    policy, true, true_gradient = assess(problem, state.parameters, method.planner)
    real = true if problem.data is None else evaluate(source, policy, mu, discount)
    values = real.values if by_gradient else jnp.sum(policy * state.parameters, axis=1)
    record = Record(problem.rho @ true.values, jnp.nan, jnp.nan, jnp.nan)

    fit, model, loss = state.fit, source, method.loss
    if loss is not None and fit is not None:
        context = Context(
            kernel=source.kernel,
            rewards=source.rewards,
            weights=problem.weights,
            family=family,
            policy=policy,
            real=real,
            values=values,
            start=mu,
            discount=discount,
            case=method.case,
            value_features=problem.value_features,
        )

        def objective(weights: models.Weights) -> Scalar:
            return loss(models.build(weights, source.rewards), context)

        fit = models.improve(fit, objective, method.search, limits.model_step, limits.max_norm)
        model = learned = models.build(fit.weights, source.rewards)
        kl = jnp.mean(divergences(problem.truth.kernel, learned.kernel), where=family.available)
        record = record._replace(loss=loss(model, context), kl=kl)

    if by_gradient:
        modelled = real if model is source else evaluate(model, policy, mu, discount)
        planned = case_gradient(method.case, family, policy, real, modelled)
        record = record._replace(gradient_error=norm(planned - true_gradient))
        # Eq. 25, where Theta is a box.
        parameters = state.parameters + limits.policy_step * planned
        parameters = jnp.clip(parameters, -limits.policy_limit, limits.policy_limit)
    else:
        parameters = backup(model, values, discount)
    return State(parameters, fit), jnp.array(record)


def current_model(problem: Problem, state: State) -> World:
    """What the planner last planned in."""
    source = problem.source
    return source if state.fit is None else models.build(state.fit.weights, source.rewards)
