"""The model losses. Each is a pure function `loss(model, context) -> scalar`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dynaware.exact.gradients import Evaluation, Family, World, case_gradient, evaluate, gradient
from dynaware.exact.kernels import Dense, Factored, Scalar, Sparse, Table, Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Context:
    """What a model is fitted to, and where the planner stands."""

    kernel: Sparse  # The true kernel, or the observed frequencies.
    rewards: Table
    weights: Table  # nu(x, a), scaled to average 1 over the available pairs.
    family: Family
    policy: Table
    real: Evaluation  # Of `policy`, under `kernel`.
    values: Vector  # What the planner backs up: V^pi, or the iterate of value iteration.
    start: Vector
    discount: Scalar
    case: str = field(metadata={"static": True})
    value_features: Float[Array, "states features"] | None = None


Loss = Callable[[World, Context], Scalar]


def paml(model: World, context: Context) -> Scalar:
    """|g(pi; P*, P*) - g(pi; P1, P2)|^2: the square of eq. 8, for the case of eq. 10."""
    family, policy, real = context.family, context.policy, context.real
    modelled = evaluate(model, policy, context.start, context.discount)
    wanted = gradient(family, policy, real.visits, real.action_values)
    return jnp.sum((case_gradient(context.case, family, policy, real, modelled) - wanted) ** 2)


def kl(model: World, context: Context) -> Scalar:
    """sum nu(x, a) KL(P*(.|x, a) || P(.|x, a)). On counts this is maximum likelihood."""
    return _with_rewards(divergences(context.kernel, model.kernel), model, context)


def vaml(model: World, context: Context) -> Scalar:
    """sum nu(x, a) <P*(.|x, a) - P(.|x, a), V>^2, for the planner's current V. PAML, eq. 34."""
    errors = context.kernel.expect(context.values) - model.kernel.expect(context.values)
    return _with_rewards(errors**2, model, context)


def robust_vaml(model: World, context: Context) -> Scalar:
    """Eq. 35, over the values V = Phi w with |w| <= 1. Phi is the identity unless given.

    By Cauchy-Schwarz the supremum at each pair is |Phi^T (P*(.|x, a) - P(.|x, a))|^2.
    """
    if context.value_features is None:
        errors = (context.kernel.dense() - model.kernel.dense())[..., : len(context.values)]
    else:
        errors = jax.vmap(
            lambda values: context.kernel.expect(values) - model.kernel.expect(values), -1, -1
        )(context.value_features)
    return _with_rewards(jnp.sum(errors**2, axis=-1), model, context)


def divergences(truth: Sparse, model: Dense | Factored) -> Table:
    """KL(P*(.|x, a) || P(.|x, a)) at each pair."""
    # The floor keeps padding, and a probability that has underflowed, from giving NaN.
    floor = 1e-150
    ratio = jnp.maximum(truth.probability, floor) / jnp.maximum(model.at(truth), floor)
    terms = truth.probability * jnp.log(ratio)
    return jnp.zeros(truth.shape[:2]).at[truth.state, truth.action].add(terms)


def _with_rewards(by_pair: Table, model: World, context: Context) -> Scalar:
    """The weighted sum, with the squared error of the reward, which is 0 if that is known."""
    return jnp.sum(context.weights * (by_pair + (model.rewards - context.rewards) ** 2))


LOSSES: dict[str, Loss] = {
    "paml": paml,
    "kl": kl,
    "mle": kl,
    "vaml": vaml,
    "itervaml": vaml,
    "robust-vaml": robust_vaml,
}
