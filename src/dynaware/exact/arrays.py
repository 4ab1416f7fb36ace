"""The paper's gradients, losses and bounds at one policy, from NumPy arrays to NumPy arrays.

A kernel has shape (states, actions, states), and what a row lacks of 1 ends the episode.
`parameters` is a table of logits, or a vector of length d with `features` of shape
(states, actions, d). `available` marks the actions that each state offers. All work is in float64.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from dynaware.checks import MOST_ENTRIES, whole
from dynaware.compiling import use_compilation_cache
from dynaware.errors import InputError, unknown
from dynaware.exact.approximation import visit
from dynaware.exact.config import Case, check_discount, check_not_negative
from dynaware.exact.gradients import Evaluation, Family, World, compare
from dynaware.exact.inequalities import Setting, Theory, at_point
from dynaware.exact.kernels import Dense
from dynaware.exact.problems import (
    check_entries,
    check_theory_size,
    checked,
    checked_parameters,
    distribution,
    float64,
    pose,
)
from dynaware.tabular.mdp import MDP, start_distribution

_ROW_TOLERANCE = 1e-5  # Wide enough for a kernel computed in float32.


def to_arrays(mdp: MDP) -> tuple[np.ndarray, np.ndarray]:
    """An MDP's kernel and rewards. Both are 0 for an action that is not available."""
    shape = mdp.num_states, mdp.num_actions, mdp.num_states
    check_entries(shape, "The dense kernel", "Use mdp.transitions, which is sparse.")
    kernel = np.zeros(shape)
    kernel[mdp.pair_state, mdp.pair_action] = mdp.transitions.toarray()
    return kernel, mdp.by_action(mdp.rewards, 0)


def policy_gradient(
    parameters: Any,
    visit_kernel: Any,
    critic_kernel: Any,
    rewards: Any,
    start: Any,
    discount: float,
    *,
    features: Any = None,
    available: Any = None,
) -> np.ndarray:
    """g(pi; P1, P2) = sum_k gamma^k E[sum_a grad pi(a|X_k) Q(X_k, a)]. PAML, eq. 6.

    The states X_k follow `visit_kernel` from `start`, and Q is the value under `critic_kernel`.
    With one kernel for both, this is the gradient of the return. It has the shape of `parameters`.
    """
    kernels = {"visit_kernel": visit_kernel, "critic_kernel": critic_kernel}
    return _compare(parameters, kernels, rewards, start, discount, features, available).gradients[
        "b"
    ]


def gradient_error(
    parameters: Any,
    kernel: Any,
    model: Any,
    rewards: Any,
    start: Any,
    discount: float,
    *,
    case: Case = "c",
    features: Any = None,
    available: Any = None,
) -> float:
    """The population loss |g(pi; P*, P*) - g(pi; P1, P2)|. PAML, eqs. 8 and 10.

    `model` is P1 in case a, P2 in case b, and both in case c.
    """
    _check_case(case)
    kernels = {"kernel": kernel, "model": model}
    found = _compare(parameters, kernels, rewards, start, discount, features, available).gradients
    return float(np.linalg.norm(found["true"] - found[case]))


def sampled_gradient_error(
    parameters: Any,
    kernel: Any,
    model: Any,
    rewards: Any,
    start: Any,
    discount: float,
    *,
    episodes: int,
    length: int,
    rollouts: int = 1,
    case: Case = "c",
    features: Any = None,
    available: Any = None,
    seed: int = 0,
) -> float:
    """`gradient_error` estimated from episodes, with exact critics. PAML, eq. 9.

    Each real episode of `length` steps is matched by `rollouts` episodes of the model from the
    same first state. Two departures from the printed formula make it converge to eq. 8: step k
    has weight gamma^(k-1), not gamma^k, and the model's terms are taken at the model's states.
    """
    _check_case(case)
    counts = {"episodes": episodes, "length": length, "rollouts": rollouts}
    episodes, length, rollouts = (whole(n, name, 1, MOST_ENTRIES) for name, n in counts.items())
    seed = whole(seed, "seed", 0)
    kernels = {"kernel": kernel, "model": model}
    both = _compare(parameters, kernels, rewards, start, discount, features, available)
    rng, policy = np.random.default_rng(seed), both.policy
    first = rng.multinomial(episodes, both.start)
    real = _played(rng, first, policy, both.kernels[0], discount, length)
    modelled = real
    if case != "b":
        modelled = (
            _played(rng, first * rollouts, policy, both.kernels[1], discount, length) / rollouts
        )
    critic = both.real if case == "a" else both.modelled
    returns = (real * both.real.action_values - modelled * critic.action_values) / episodes
    # For a softmax, grad log pi(a|x) is the indicator of a less pi(.|x).
    by_logit = returns - policy * returns.sum(axis=1, keepdims=True)
    return float(np.linalg.norm(by_logit if features is None else np.tensordot(by_logit, features)))


def bounds(
    mdp: MDP,
    model: Any,
    parameters: Any = None,
    *,
    discount: float | None = None,
    features: Any = None,
    policy_limit: float | None = None,
    rho: Any = None,
    mu: Any = None,
    nu: Any = None,
) -> Theory:
    """Every bound of the paper that concerns one policy and one model of `mdp`.

    `model` is a kernel, and its reward is taken as known. The other arguments are as in `train`,
    whose `theory=True` adds Theorems 4 and 5.
    """
    if policy_limit is not None:
        check_not_negative("policy_limit", policy_limit)
    limit = np.inf if policy_limit is None else float(policy_limit)
    use_compilation_cache()
    with float64():
        problem = pose(mdp, discount=discount, features=features, rho=rho, mu=mu, may_end=True)
        check_theory_size(problem)
        kernel = _checked_kernel("model", model, problem.shape[:2])
        point = visit(problem, checked_parameters(parameters, problem.family, limit), limit)
        setting = Setting(problem, distribution("nu", nu, mdp), point)
        return at_point(setting, point, World(Dense(jax.device_put(kernel)), problem.truth.rewards))


class _Comparison(NamedTuple):
    """One policy under two kernels, in NumPy."""

    kernels: list[np.ndarray]
    start: np.ndarray
    policy: np.ndarray
    real: Evaluation
    modelled: Evaluation
    gradients: dict[str, np.ndarray]


def _compare(
    parameters: Any,
    named_kernels: dict[str, Any],
    rewards: Any,
    start: Any,
    discount: float,
    features: Any,
    available: Any,
) -> _Comparison:
    check_discount(discount)
    rewards = checked("rewards", rewards, (None, None))
    pairs = rewards.shape
    kernels = [_checked_kernel(name, kernel, pairs) for name, kernel in named_kernels.items()]
    start = start_distribution(start, np.arange(len(rewards)))
    offered = checked("available", np.ones(pairs) if available is None else available, pairs) != 0
    if features is not None:
        features = checked("features", features, (*pairs, None))
    family = Family(offered, features)
    parameters = checked_parameters(parameters, family)
    with float64():
        worlds = (World(Dense(jax.device_put(kernel)), rewards) for kernel in kernels)
        policy = _policy(family, parameters)
        found = compare(*worlds, family, policy, start, np.float64(discount))
        return _Comparison(kernels, start, *jax.tree.map(np.array, (policy, *found)))


_policy = jax.jit(Family.policy)


def _checked_kernel(name: str, given: Any, pairs: tuple[int, ...]) -> np.ndarray:
    """The kernel with a last outcome for the end of the episode."""
    kernel = checked(name, given, (*pairs, pairs[0]))
    totals = kernel.sum(axis=2, keepdims=True)
    for state, action in np.argwhere(
        (kernel.min(axis=2) < 0) | (totals[..., 0] > 1 + _ROW_TOLERANCE)
    ):
        raise InputError(
            f"{name}[{state}, {action}] is negative somewhere or sums to more than 1. "
            "Give probabilities, with the axes (state, action, next state)."
        )
    return np.concatenate([kernel, np.maximum(1 - totals, 0)], axis=2) / np.maximum(totals, 1)


def _check_case(case: str) -> None:
    if case not in ("a", "b", "c"):
        raise unknown("case", case, "abc")


def _played(
    rng: np.random.Generator,
    crowd: np.ndarray,
    policy: np.ndarray,
    kernel: np.ndarray,
    discount: float,
    length: int,
) -> np.ndarray:
    """The discounted count of each pair, over episodes of which `crowd` start in each state.

    Episodes in one state are interchangeable, so a step of all of them is one multinomial draw.
    """
    played = np.zeros(policy.shape)
    for step in range(length):
        taken = rng.multinomial(crowd * policy.any(axis=1), policy)
        played += discount**step * taken
        crowd = rng.multinomial(taken, kernel).sum(axis=(0, 1))[:-1]
    return played
