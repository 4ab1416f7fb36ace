"""The optimisation problems inside Theorem 3, over a box of parameters. PAML, section 4.2."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import linalg, optimize, sparse

from dynaware.errors import RunError
from dynaware.exact.gradients import Evaluation, evaluate
from dynaware.exact.problems import Problem, assess

_evaluate = jax.jit(evaluate)
_RESTARTS = 6


class Point(NamedTuple):
    """A policy of the class, as the true MDP sees it."""

    parameters: np.ndarray
    policy: np.ndarray
    true: Evaluation  # Visits are from mu.
    gradient: np.ndarray
    features: np.ndarray | None
    limit: float

    @property
    def room(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest w with theta + w in the box."""
        return -self.limit - self.parameters, self.limit - self.parameters

    @property
    def advantages(self) -> np.ndarray:
        values = np.asarray(self.true.action_values)
        return values - np.sum(self.policy * values, axis=1, keepdims=True)

    @property
    def local_gradients(self) -> np.ndarray:
        """f(x) = sum_a grad pi(a|x) Q(x, a). For a table, only the row of x, as the rest is 0."""
        by_logit = self.policy * self.advantages
        if self.features is None:
            return by_logit
        return np.einsum("sa,sad->sd", by_logit, self.features)

    @property
    def centred_features(self) -> np.ndarray:
        """grad log pi(a|x) = phi(a|x) - E phi(A|x). For a table, again only the row of x."""
        features = np.eye(self.policy.shape[1])[None] if self.features is None else self.features
        return features - self.policy[:, None] @ features


def visit(problem: Problem, parameters: np.ndarray, limit: float) -> Point:
    policy, true, gradient = jax.device_get(assess(problem, parameters, "gradient"))
    features = jax.device_get(problem.family.features)
    return Point(parameters, policy, true, gradient, features, limit)


def stationarity(point: Point) -> float:
    """epsilon = max delta . grad J_mu over |delta| <= 1 with theta + delta in the box. Eq. 21."""
    slope = point.gradient.reshape(1, -1)
    if point.limit == np.inf:
        return float(linalg.norm(slope[0]))
    low, high = (side.reshape(1, -1) for side in point.room)
    step = _stretch(slope, low, high, lambda step: np.sum(step**2, axis=1) <= 1)
    return float(np.sum(step * slope))


def best_policy(problem: Problem, point: Point) -> tuple[np.ndarray, Evaluation]:
    """The policy of the class with the highest J_rho, and its visits from rho. Eq. 22."""
    from_rho = problem._replace(mu=problem.rho)
    if point.features is None:
        return best_table(from_rho, point.limit)
    # Shared parameters make this non-convex. Every bound holds against whichever policy is found.
    scale = np.abs(point.true.action_values).max() or 1.0

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        here = visit(from_rho, parameters, point.limit)
        return -float(np.dot(problem.rho, here.true.values)) / scale, -here.gradient / scale

    size = len(point.parameters)
    starts = np.random.default_rng(0).uniform(-1, 1, (_RESTARTS, size)) * min(point.limit, 2)
    box = optimize.Bounds(-point.limit, point.limit)
    options: Any = {"ftol": 1e-12, "gtol": 1e-9, "maxfun": 200}
    ends = [
        optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=box, options=options)
        for start in (point.parameters, 0 * point.parameters, *starts)
    ]
    best = visit(from_rho, min(ends, key=lambda end: end.fun).x, point.limit)
    return best.policy, best.true


def best_table(problem: Problem, limit: float) -> tuple[np.ndarray, Evaluation]:
    """Policy iteration within the box.

    A state's value is a ratio of linear functions of exp(logits), so it peaks at a corner: the m
    best actions at the upper limit and the others at the lower, for some m.
    """
    available = np.asarray(problem.family.available)
    states, actions = available.shape
    policy = available / np.maximum(available.sum(axis=1, keepdims=True), 1)
    corners = np.where(np.tri(actions, dtype=bool), 1, np.exp(-2 * limit))
    while True:
        true = jax.device_get(_evaluate(problem.truth, policy, problem.rho, problem.discount))
        order = np.argsort(np.where(available, -true.action_values, np.inf), axis=1)
        values = np.take_along_axis(true.action_values, order, axis=1)
        live = np.take_along_axis(available, order, axis=1)
        totals = np.maximum(live @ corners.T, 1)
        means = (live * values) @ corners.T / totals
        choice = np.arange(states), means.argmax(axis=1)
        rounding = 1e-14 * np.abs(values).max() / (1 - float(problem.discount))
        better = means[choice] > true.values + rounding
        if not better.any():
            return policy, true
        improved = np.empty_like(policy)
        np.put_along_axis(improved, order, live * corners[choice[1]] / totals[choice][:, None], 1)
        policy = np.where(better[:, None], improved, policy)


class Approximation(NamedTuple):
    error: float  # L_PAE.
    length: float  # |w*|.
    gains: np.ndarray  # w* . f(x) at each state.


def approximation_error(point: Point, best: np.ndarray, weights: np.ndarray) -> Approximation:
    """L_PAE = min_w E|sum_a (best - pi - w . grad pi)(a|X) Q(X, a)|, at a shortest w. Eq. 23."""
    wanted = np.sum((best - point.policy) * point.advantages, axis=1)
    local = point.local_gradients
    if point.features is None:
        # Each state has parameters of its own, so each is a problem of its own.
        sign = np.sign(wanted) * (weights > 0)
        direction = sign[:, None] * local
        w = _stretch(
            direction, *point.room, lambda w: np.sum(w * direction, axis=1) <= np.abs(wanted)
        )
        gains = np.sum(w * local, axis=1)
    else:
        w = _least_deviations(sparse.csr_array(local), wanted, weights, point, shortest=True)
        gains = local @ w
    error = weights @ np.abs(wanted - gains)
    return Approximation(float(error), float(linalg.norm(w.ravel())), gains)


def bellman_policy_error(point: Point, available: np.ndarray, weights: np.ndarray) -> float:
    """L_BPE = min_w E sum_a |greedy - pi - w . grad pi|(a|X), with ties to the first action."""
    actions = available.shape[1]
    greedy = np.where(available, point.true.action_values, -np.inf).argmax(axis=1)
    wanted = (np.eye(actions)[greedy] * available - point.policy).ravel()
    blocks = point.policy[..., None] * point.centred_features
    if point.features is None:
        design = sparse.block_diag([sparse.coo_array(block) for block in blocks], format="csr")
    else:
        design = sparse.csr_array(blocks.reshape(len(wanted), -1))
    weights = np.repeat(weights, actions)
    w = _least_deviations(design, wanted, weights, point, shortest=False)
    return float(weights @ np.abs(wanted - design @ w))


def _stretch(
    direction: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    allowed: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """For each row, clip(t * direction) at the greatest t that is allowed, by bisection of log t.

    Points of this form go furthest along `direction` for their length, within the box.
    """
    longest = np.abs(direction).max(axis=1, keepdims=True)
    unit = direction / np.where(longest == 0, 1, longest)
    exponent, width = np.full(longest.shape, -300.0), 600.0
    for _ in range(60):
        width /= 2
        exponent += width * allowed(np.clip(np.exp(exponent + width) * unit, low, high))[:, None]
    return np.clip(np.exp(exponent) * unit, low, high)


def _least_deviations(
    design: sparse.csr_array, wanted: np.ndarray, weights: np.ndarray, point: Point, shortest: bool
) -> np.ndarray:
    """The w in the box that minimises sum weights |wanted - design w|, by a linear program.

    With `shortest`, a second program breaks ties toward the least sum of |w|.
    """
    rows, columns = design.shape
    low, high = (side.ravel() for side in point.room)
    # The solver drops tiny coefficients, and a nearly deterministic policy has no others.
    height = np.abs(wanted).max() or 1.0
    scale = np.maximum(abs(design).max(axis=0).toarray(), 1e-100 * height) / height
    scaled = design @ sparse.diags_array(1 / (scale * height))
    # w and the residual are each split into a positive and a negative part.
    identity = sparse.eye_array(rows)
    matrix = sparse.hstack([scaled, -scaled, identity, -identity])
    upper = np.concatenate([high * scale, -low * scale, np.full(2 * rows, np.inf)])
    misfit = np.concatenate([np.zeros(2 * columns), weights, weights])
    box = optimize.Bounds(0, upper)
    fits = [optimize.LinearConstraint(matrix, wanted / height, wanted / height)]
    solution = optimize.milp(misfit, constraints=fits, bounds=box)
    if not solution.success:
        raise RunError(f"The linear program for w* failed: {solution.message}")
    if shortest:
        length = np.concatenate(
            [np.tile(np.minimum(scale.max() / scale, 1e6), 2), np.zeros(2 * rows)]
        )
        fits.append(optimize.LinearConstraint(misfit, ub=solution.fun))
        shorter = optimize.milp(length, constraints=fits, bounds=box)
        solution = shorter if shorter.success else solution
    return np.clip((solution.x[:columns] - solution.x[columns : 2 * columns]) / scale, low, high)
