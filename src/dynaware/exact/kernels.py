"""Three ways to hold a transition kernel, each with the linear algebra that suits it.

The last axis of a kernel lists outcomes: the next states and then, where episodes can end, one
more outcome for the end, whose value is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Scalar = Float[Array, ""]
Vector = Float[Array, "states"]
Table = Float[Array, "states actions"]

# Up to this size a LAPACK call costs more than the arithmetic, and keeps XLA from fusing the loop.
_UNROLLED_SIZE = 4


class Resolvent(NamedTuple):
    """Products with (I - gamma P^pi)^-1, from one factorisation."""

    values: Callable[[Vector], Vector]  # From the right: rewards to values.
    visits: Callable[[Vector], Vector]  # From the left: starts to discounted visit counts.


def _resolvent(discounted_chain: Float[Array, "n n"]) -> Resolvent:
    size = len(discounted_chain)
    matrix = jnp.eye(size) - discounted_chain
    # Derivatives come from the equation that is solved, not from the steps that solve it.
    fixed = jax.lax.stop_gradient(matrix)
    if size <= _UNROLLED_SIZE:
        inverse = _invert(fixed)

        def right(_: object, vector: Vector) -> Vector:
            return jnp.sum(inverse * vector, axis=1)

        def left(_: object, vector: Vector) -> Vector:
            return jnp.sum(inverse.T * vector, axis=1)
    else:
        # LAPACK stores by columns, so factoring the transpose saves a copy.
        factors = jax.scipy.linalg.lu_factor(fixed.T)

        def right(_: object, vector: Vector) -> Vector:
            return jax.scipy.linalg.lu_solve(factors, vector, trans=1)

        def left(_: object, vector: Vector) -> Vector:
            return jax.scipy.linalg.lu_solve(factors, vector)

    return Resolvent(
        lambda rewards: jax.lax.custom_linear_solve(lambda v: matrix @ v, rewards, right, left),
        lambda start: jax.lax.custom_linear_solve(lambda d: d @ matrix, start, left, right),
    )


def _invert(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """Gauss-Jordan elimination. I - gamma P is diagonally dominant, so it needs no pivoting."""
    size = len(matrix)
    identity = jnp.eye(size)
    both = jnp.concatenate([matrix, identity], axis=1)
    for i in range(size):
        both -= jnp.outer(both[:, i] - identity[i], both[i] / both[i, i])
    return both[:, size:]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sparse:
    """A list of transitions. Entries of probability 0 are padding."""

    state: Int[Array, "entries"]
    action: Int[Array, "entries"]
    outcome: Int[Array, "entries"]
    probability: Float[Array, "entries"]
    shape: tuple[int, int, int] = field(metadata={"static": True})

    def expect(self, values: Vector) -> Table:
        """E[V(x') | x, a]."""
        reached = values.at[self.outcome].get(mode="fill", fill_value=0)
        return jnp.zeros(self.shape[:2]).at[self.state, self.action].add(self.probability * reached)

    def resolvent(self, policy: Table, discount: Scalar) -> Resolvent:
        weights = discount * policy[self.state, self.action] * self.probability
        chain = jnp.zeros((len(policy), len(policy)))
        return _resolvent(chain.at[self.state, self.outcome].add(weights, mode="drop"))

    def dense(self) -> Float[Array, "states actions outcomes"]:
        return jnp.zeros(self.shape).at[self.state, self.action, self.outcome].add(self.probability)


class Dense(NamedTuple):
    """Every probability."""

    probability: Float[Array, "states actions outcomes"]

    def expect(self, values: Vector) -> Table:
        return self.probability[..., : len(values)] @ values

    def resolvent(self, policy: Table, discount: Scalar) -> Resolvent:
        chain = jnp.sum(policy[..., None] * self.probability[..., : len(policy)], axis=1)
        return _resolvent(discount * chain)

    def dense(self) -> Float[Array, "states actions outcomes"]:
        return self.probability

    def at(self, entries: Sparse) -> Float[Array, "entries"]:
        """The probabilities that this kernel gives to the transitions of another."""
        return self.probability[entries.state, entries.action, entries.outcome]


class Factored(NamedTuple):
    """P(x' | x, a) = sum_k mixture(k | x, a) components(x' | k). All work is linear in states."""

    mixture: Float[Array, "states actions rank"]
    components: Float[Array, "rank outcomes"]

    def expect(self, values: Vector) -> Table:
        return self.mixture @ (self.components[:, : len(values)] @ values)

    def resolvent(self, policy: Table, discount: Scalar) -> Resolvent:
        """Woodbury's identity: (I - UW)^-1 = I + U (I - WU)^-1 W, where WU is rank by rank."""
        into = discount * jnp.sum(policy[..., None] * self.mixture, axis=1)
        out = self.components[:, : len(policy)]
        small = _resolvent(out @ into)
        return Resolvent(
            lambda rewards: rewards + into @ small.values(out @ rewards),
            lambda start: start + small.visits(start @ into) @ out,
        )

    def dense(self) -> Float[Array, "states actions outcomes"]:
        return self.mixture @ self.components

    def at(self, entries: Sparse) -> Float[Array, "entries"]:
        states, actions, outcomes = entries.shape
        if len(entries.state) * len(self.components) > states * actions * outcomes:
            return Dense(self.dense()).at(entries)
        mixture = self.mixture[entries.state, entries.action]
        return jnp.sum(mixture * self.components.T[entries.outcome], axis=1)


Kernel = Sparse | Dense | Factored
