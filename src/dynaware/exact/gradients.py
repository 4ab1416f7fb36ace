"""Policies, their values and their gradients, in a true or a learned world."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dynaware.exact.kernels import Kernel, Scalar, Table, Vector

Parameters = Float[Array, "*parameters"]


class World[K: Kernel](NamedTuple):
    """An MDP or a model of one."""

    kernel: K
    rewards: Table


class Family(NamedTuple):
    """The policies pi(a|x) proportional to exp(phi(a|x) . theta). PAML, eq. 16.

    Without features phi is one-hot, and theta is a table of logits.
    """

    available: Bool[Array, "states actions"]
    features: Float[Array, "states actions features"] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.available.shape if self.features is None else self.features.shape[2:]

    def policy(self, parameters: Parameters) -> Table:
        logits = parameters if self.features is None else self.features @ parameters
        return jax.nn.softmax(logits, where=self.available)


class Evaluation(NamedTuple):
    """One policy in one world."""

    values: Vector
    action_values: Table
    visits: Vector  # sum_k gamma^k Pr(X_k = x): eq. 3 without its factor 1 - gamma.


def evaluate(world: World, policy: Table, start: Vector, discount: Scalar) -> Evaluation:
    resolvent = world.kernel.resolvent(policy, discount)
    values = resolvent.values(jnp.sum(policy * world.rewards, axis=1))
    return Evaluation(values, backup(world, values, discount), resolvent.visits(start))


def backup(world: World, values: Vector, discount: Scalar) -> Table:
    """Q = r + gamma P V: the Bellman operator before its maximum. PAML, eq. 2."""
    return world.rewards + discount * world.kernel.expect(values)


def gradient(family: Family, policy: Table, visits: Vector, action_values: Table) -> Parameters:
    """g = sum_x d(x) sum_a grad pi(a|x) Q(x, a), with d from P1 and Q from P2. PAML, eq. 6."""
    advantages = action_values - jnp.sum(policy * action_values, axis=1, keepdims=True)
    by_logit = visits[:, None] * policy * advantages
    return by_logit if family.features is None else jnp.tensordot(by_logit, family.features)


def case_gradient(
    case: str, family: Family, policy: Table, real: Evaluation, modelled: Evaluation
) -> Parameters:
    """The model supplies the visits (case a), the critic (b) or both (c). PAML, eq. 10."""
    visits = real.visits if case == "b" else modelled.visits
    action_values = real.action_values if case == "a" else modelled.action_values
    return gradient(family, policy, visits, action_values)


@jax.jit
def compare(
    truth: World, model: World, family: Family, policy: Table, start: Vector, discount: Scalar
) -> tuple[Evaluation, Evaluation, dict[str, Parameters]]:
    """A policy in both worlds, with the "true" gradient and that of each case."""
    real, modelled = (evaluate(world, policy, start, discount) for world in (truth, model))
    found = {case: case_gradient(case, family, policy, real, modelled) for case in "abc"}
    return (
        real,
        modelled,
        found | {"true": gradient(family, policy, real.visits, real.action_values)},
    )


def norm(array: Float[Array, "..."]) -> Scalar:
    """The Euclidean norm, with derivative 0 rather than NaN at 0."""
    squared = jnp.sum(array**2)
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))
