"""What a planner offers a loss: its policy, its values and its policy gradient."""

from collections.abc import Callable
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from dynaware.deep.batch import Batch
from dynaware.deep.networks import Scalar
from dynaware.deep.policies import Action, Number, Obs, Policy

Steps = Float[Array, "steps batch"]
Gradient = Float[Array, "parameters"]


class Planner(eqx.Module):
    """A policy with no critic: all values are zero, so returns end with their window.

    `case` says what the model supplies (PAML, eq. 10): in `a` the states at which the gradient is
    taken, in `b` the returns, in `c` both.
    """

    policy: Policy
    discount: Scalar | float
    case: str = eqx.field(static=True)

    on_policy: ClassVar[bool] = False
    """Whether it learns from whole windows of the newest data, not from any single transitions."""
    rollouts_per_start: ClassVar[int] = 1
    noise_memory: ClassVar[float] = 0.0
    """The correlation of exploration noise from one step to the next."""

    def values(self, obs: Obs, key: Array) -> Float[Array, "critics *batch"]:
        """V(obs) by each critic, as a temporal-difference target reads it."""
        return jnp.zeros((1, *obs.shape[:-1]))

    def value(self, obs: Obs, key: Array) -> Number:
        return least(self.values(obs, key))

    def actor_objective(self, policy: Policy, obs: Obs, key: Array) -> Number:
        """E Q(obs, a) over a from `policy`. Its gradient is the f(x) of PAML's Theorem 2."""
        return jnp.zeros(obs.shape[:-1])

    def learn(
        self, real: Batch, imagined: Batch | None, key: Array, actor: bool | Array = True
    ) -> tuple[Self, dict[str, Scalar]]:
        """One update, and each network's loss. Without `actor`, only a critic learns."""
        raise NotImplementedError

    def learn_values(self, real: Batch, key: Array) -> tuple[Self, Scalar]:
        """One update of the critic alone."""
        raise NotImplementedError

    def discounts(self, path: Batch) -> Steps:
        """gamma^k times the weight of step k."""
        return self.discount ** jnp.arange(path.steps)[:, None] * path.weight

    def returns(self, path: Batch, key: Array) -> Steps:
        """Each step's return to go, discounted to the window's start, with V after its end."""
        onward = self.discount * (1 - path.terminated) * path.last
        earned = self.discounts(path) * (path.reward + onward * self.value(_final(path), key))
        return jnp.cumsum(earned[::-1], 0)[::-1]

    def ratios(self, path: Batch) -> Steps:
        """min(1, pi / the policy that acted), for each action."""
        if path.log_prob is None:
            return jnp.ones_like(path.weight)
        log_ratio = self.policy.log_prob(path.obs, path.action) - path.log_prob
        return jnp.exp(jnp.minimum(log_ratio, 0))

    def baseline(self, path: Batch, returns: Steps) -> Steps:
        """The batch's mean return from each step on."""
        total = jnp.maximum(self.discounts(path).sum(1, keepdims=True), 1e-20)
        return returns.sum(1, keepdims=True) / total

    def surrogate(self, policy: Policy, path: Batch, credit: Steps, key: Array) -> Scalar:
        """A function of `policy` whose gradient is the policy gradient along H-step windows.

            a:  sum over k = 1..H of gamma^k f(x_k)
            b:  grad log pi(a_0 | x_0) credit_0
            c:  sum over k < H of grad log pi(a_k | x_k) credit_k, plus gamma^H f(x_H)

        This is PAML's (9), with step k weighted so that it converges to (8). Case `a` leaves out
        f(x_0), which no model changes.
        """
        onward = self.discount * self.discounts(path) * (1 - path.terminated)
        if self.case == "a":
            return jnp.sum(onward * self.actor_objective(policy, path.next_obs, key)) / path.size
        used = slice(1 if self.case == "b" else None)
        total = jnp.sum(credit[used] * policy.log_prob(path.obs[used], path.action[used]))
        if self.case == "c":
            total += jnp.sum(onward * path.last * self.actor_objective(policy, _final(path), key))
        return total / path.size

    def policy_gradient(self, path: Batch, credit: Steps, key: Array) -> Gradient:
        """The gradient of `surrogate`, flat. `credit` is `returns`, less any baseline."""
        return ravel_pytree(eqx.filter_grad(self.surrogate)(self.policy, path, credit, key))[0]


class FixedPlanner(Planner):
    """Your own policy and critic, for calling the losses outside the training loop."""

    action_value: Callable[[Obs, Action], Number]
    """Q(obs, action). With a `Softmax` policy it must be linear in the action vector."""

    def values(self, obs: Obs, key: Array) -> Float[Array, "critics *batch"]:
        return self.actor_objective(self.policy, obs, key)[None]

    def actor_objective(self, policy: Policy, obs: Obs, key: Array) -> Number:
        return self.action_value(obs, policy.relaxed(obs, policy.noise(obs, key))[0])


def least(values: Float[Array, "critics *batch"]) -> Number:
    # Pairwise, because the gradient of a reduction has to count ties.
    result = values[0]
    for other in values[1:]:
        result = jax.lax.min(result, other)
    return result


def _final(path: Batch) -> Float[Array, "batch obs"]:
    return jnp.sum(path.last[..., None] * path.next_obs, 0)
