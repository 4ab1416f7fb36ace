"""The smoothness constants of Theorem 4, and the derivatives that they bound."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dynaware.exact.approximation import Point
from dynaware.exact.gradients import Parameters, norm
from dynaware.exact.kernels import Scalar
from dynaware.exact.problems import Problem, assess

POWER_STEPS = 100


class Constants(NamedTuple):
    q_max: float  # R_max / (1 - gamma), which bounds Q for every policy.
    b_2: float  # max |phi(a|x)|_2.
    b_inf: float
    actions: int
    beta: float

    @property
    def beta_1(self) -> float:
        return 2 * self.b_2

    @property
    def beta_2(self) -> float:
        return 6 * self.b_2**2


def constants(problem: Problem) -> Constants:
    """beta_1 = 2B and beta_2 = 6B^2 (Proposition 9), and from them beta (eq. 26)."""
    available, features = jax.device_get(problem.family)
    discount, actions = float(problem.discount), int(available.sum(axis=1).max())
    q_max = float(np.abs(problem.truth.rewards).max()) / (1 - discount)
    b_2 = b_inf = 1.0
    if features is not None:
        b_2, b_inf = (np.linalg.norm(features[available], p, axis=1).max() for p in (2, np.inf))
    known = Constants(q_max, float(b_2), float(b_inf), actions, np.nan)
    first = 2 * discount * (known.beta_1 * actions / (1 - discount)) ** 2
    return known._replace(beta=q_max * (first + known.beta_2 * actions / (1 - discount)))


def policy_derivatives(point: Point) -> tuple[float, float]:
    """The largest |grad pi(a|x)| and |Hessian of pi(a|x)| over all pairs. Eqs. 31 and 32."""
    slope = curvature = 0.0
    for policy, centred in zip(point.policy, point.centred_features, strict=True):
        # A state's features span at most `actions` dimensions; a rotation keeps only those.
        centred = np.linalg.qr(centred.T).R.T
        outer = centred[:, :, None] * centred[:, None, :]
        hessians = policy[:, None, None] * (outer - np.tensordot(policy, outer, 1))
        slope = max(slope, np.max(policy * np.linalg.norm(centred, axis=1)))
        curvature = max(curvature, np.abs(np.linalg.eigvalsh(hessians)).max())
    return float(slope), float(curvature)


def return_curvature(problem: Problem, point: Point) -> float:
    """|Hessian of J_mu| by power iteration, which approaches it from below."""
    guess = np.random.default_rng(0).normal(size=point.parameters.shape)
    return float(_power_iteration(problem, point.parameters, guess))


@jax.jit
def _power_iteration(problem: Problem, parameters: Parameters, guess: Parameters) -> Scalar:
    _, hessian = jax.linearize(lambda at: assess(problem, at, "gradient")[2], parameters)

    def multiply(_: int, vector: Parameters) -> Parameters:
        return hessian(vector / jnp.maximum(norm(vector), 1e-150))

    return norm(jax.lax.fori_loop(0, POWER_STEPS, multiply, guess))
