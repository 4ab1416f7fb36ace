"""One way to write discounted, total and finite-horizon problems.

Arrays here have a leading axis of stages: one for each step of a horizon, or a single stage that
repeats for ever. A policy is the probability of each pair at each stage, its `weights`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning import PairPolicy, evaluate
from dynaware.tabular.planning.chains import chain_of, transposed
from dynaware.tabular.planning.linear import solve_exactly
from dynaware.tabular.planning.problem import Problem, problem_of

ByState = Float[np.ndarray, "stages states"]
ByPair = Float[np.ndarray, "stages pairs"]

_HUGE = 1e13

_NEARLY_ONE = 1 - 1e-9
"""Stands in for discount 1 in linear systems, which a policy that never ends makes singular."""


@dataclass(frozen=True)
class Goal:
    """What to maximise. `value_range` is a declared range of every policy's values."""

    discount: float
    horizon: int | None = None
    value_range: tuple[float, float] | None = None

    @property
    def stages(self) -> int:
        return self.horizon or 1

    def following(self, values: np.ndarray) -> np.ndarray:
        """For each stage, the discounted values of the stage after it."""
        if self.horizon:
            values = np.concatenate([values[1:], np.zeros_like(values[:1])])
        return self.discount * values

    def limits(self, reward_range: tuple[float, float], may_end: bool) -> Float[np.ndarray, "2 _"]:
        """The least and the greatest value at each stage that rewards in this range allow."""
        rewards = np.array(reward_range)[:, None]
        if self.horizon:
            steps = np.cumsum(self.discount ** np.arange(self.horizon))[::-1]
        else:
            steps = np.array([1 / (1 - self.discount) if self.discount < 1 else np.inf])
        low, high = rewards * np.where(rewards == 0, 1, steps)
        if may_end:
            low, high = np.minimum(low, rewards[0]), np.maximum(high, rewards[1])
        return np.clip([low, high], *(self.value_range or (-np.inf, np.inf)))


class Plan(NamedTuple):
    """A policy, and how it fares in one model."""

    weights: ByPair
    values: ByState
    action_values: ByPair
    visits: ByPair  # Discounted, from the start.


def assess(model: MDP, goal: Goal, weights: ByPair) -> Plan:
    values, action_values = policy_values(model, goal, weights)
    return Plan(weights, values, action_values, visits(model, goal, weights))


def policy_values(model: MDP, goal: Goal, weights: ByPair) -> tuple[ByState, ByPair]:
    """V and Q of a policy."""
    if not goal.horizon:
        values = _endless_values(model, goal, weights[0])
        return values[None], (model.rewards + goal.discount * (model.transitions @ values))[None]
    values = np.zeros((goal.horizon + 1, model.num_states))
    action_values = np.empty(weights.shape)
    for h in reversed(range(goal.horizon)):
        action_values[h] = model.rewards + goal.discount * (model.transitions @ values[h + 1])
        values[h] = total(model, weights[h] * action_values[h])
    return values[:-1], action_values


def _endless_values(model: MDP, goal: Goal, weights: np.ndarray) -> np.ndarray:
    """V without a horizon. An infinite total is huge here, so that a weight of 0 cancels it."""
    if goal.discount < 1:
        return solve_chain(
            problem_of(model, False), goal, weights, total(model, weights * model.rewards)
        )
    huge = _HUGE * _reward_scale(model)
    return np.clip(evaluate(model, PairPolicy(weights=weights), 1.0).values, -huge, huge)


def endless_as_infinite(model: MDP, goal: Goal, values: np.ndarray) -> np.ndarray:
    """`values`, with those that stand for an infinite total, or a share of one, made infinite."""
    if goal.discount < 1 or goal.horizon:
        return values
    endless = np.abs(values) > 1e-5 * _HUGE * _reward_scale(model)
    return np.where(endless, np.copysign(np.inf, values), values)


def _reward_scale(model: MDP) -> float:
    return float(np.abs(model.rewards).max()) or 1.0


def visits(model: MDP, goal: Goal, weights: ByPair, first: ByPair | None = None) -> ByPair:
    """Discounted visits to each pair, from the start or from the visits `first`, which count."""
    if first is None:
        first = np.zeros(weights.shape)
        first[0] = model.start[model.pair_state] * weights[0]
    back = model.transitions.T
    if not goal.horizon:
        arrivals = goal.discount * (back @ first[0])
        arrivals = solve_chain(problem_of(model, False), goal, weights[0], arrivals, True)
        return first + weights * np.maximum(arrivals, 0)[model.pair_state]
    result = first.copy()
    for h in range(1, goal.horizon):
        result[h] += weights[h] * goal.discount * (back @ result[h - 1])[model.pair_state]
    return result


def total(space: MDP, per_pair: np.ndarray) -> np.ndarray:
    """The sum over each state's pairs, along the last axis."""
    return _over_actions(np.add, space, per_pair)


def largest(space: MDP, per_pair: np.ndarray) -> np.ndarray:
    """The maximum over each state's pairs, along the last axis; 0 at a terminal state."""
    return _over_actions(np.maximum, space, per_pair)


def greedy(space: MDP, score: np.ndarray) -> np.ndarray:
    """Weight 1 on each state's first pair of the largest `score`, along the last axis."""
    top = score >= largest(space, score)[..., space.pair_state]
    rank = np.where(top, np.arange(space.num_pairs, 0, -1), 0)
    return (rank == largest(space, rank)[..., space.pair_state]).astype(float)


def shares(space: MDP, per_pair: np.ndarray) -> np.ndarray:
    """`per_pair` scaled to sum to 1 in each state; even where it is all 0."""
    sums = total(space, per_pair)[..., space.pair_state]
    even = 1 / np.diff(space.first_pair)[space.pair_state]
    return np.where(sums > 0, per_pair / np.where(sums > 0, sums, 1), even)


def _over_actions(operation: np.ufunc, space: MDP, per_pair: np.ndarray) -> np.ndarray:
    live = ~space.terminal
    result = np.zeros((*per_pair.shape[:-1], space.num_states))
    result[..., live] = operation.reduceat(per_pair, space.first_pair[:-1][live], axis=-1)
    return result


def solve_chain(
    problem: Problem, goal: Goal, weights: np.ndarray, right: np.ndarray, transpose: bool = False
) -> np.ndarray:
    """x with (I - discount * P) x = right, where P is the chain that `weights` make."""
    chain = chain_of(problem, PairPolicy(weights=weights))
    chain = transposed(chain) if transpose else chain
    return solve_exactly(chain, min(goal.discount, _NEARLY_ONE), right)
