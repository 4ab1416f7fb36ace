"""Chooses a policy from experience."""

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from dynaware.errors import InputError
from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.noise import padded_variance, pooled_variance
from dynaware.tabular.learning.stages import (
    ByPair,
    Goal,
    Plan,
    assess,
    greedy,
    largest,
    shares,
    total,
)
from dynaware.tabular.planning import solve

_DOUBT = 0.7


def plug_in_policy(
    experience: Experience, goal: Goal, bonus: Float[np.ndarray, "pairs"] | None = None
) -> ByPair:
    """The optimal policy of the empirical MDP, with `bonus` added to its rewards.

    Only actions that were seen are taken. A state with none keeps an even mix, which is worth 0.
    """
    space, model, seen = experience.space, experience.model, np.flatnonzero(experience.counts)
    if bonus is not None:
        model = model.with_rewards(model.rewards + bonus[seen])
    try:
        taken = solve(model, goal.discount, horizon=goal.horizon).pair_policy.pairs
    except InputError:
        if goal.discount < 1 or goal.horizon:
            raise
        # No total is finite so far. Any policy shows that, and later samples may change it.
        return logged_policy(experience, goal)
    assert taken is not None
    taken = taken.reshape(goal.stages, -1)
    stage, state = np.nonzero(taken >= 0)
    weights = np.zeros((goal.stages, space.num_pairs))
    weights[stage, seen[taken[stage, state]]] = 1
    return weights if len(seen) == space.num_pairs else shares(space, weights)


def luck_charge(experience: Experience, goal: Goal, plan: Plan) -> Float[np.ndarray, "pairs"]:
    """What to take off the reward of an action that has fewer samples than its rivals.

    After adaptive sampling, such an action that leads is likelier lucky than best. The charge is a
    share of its extra standard error, so with equal counts it is 0.
    """
    space, counts = experience.space, np.maximum(experience.counts, 1)
    own = pooled_variance(experience, goal, plan).mean(axis=0)
    usual = total(space, shares(space, experience.counts > 0) * own)[space.pair_state]
    most = largest(space, counts)[space.pair_state]
    return _DOUBT * np.sqrt(usual) * (1 / np.sqrt(counts) - 1 / np.sqrt(most))


def logged_policy(experience: Experience, goal: Goal) -> ByPair:
    """Each action in proportion to its count."""
    return np.tile(shares(experience.space, experience.counts), (goal.stages, 1))


def cautious_policy(experience: Experience, goal: Goal, confidence: float) -> ByPair:
    """One step of policy improvement on the logged policy, where the data support it.

    A state changes to the action with the largest advantage less z standard errors, if that is
    positive. Where those advantages are real, the policy improvement theorem rules out a loss.
    """
    space, counts = experience.space, experience.counts
    logged = assess(experience.padded_model, goal, logged_policy(experience, goal))
    error = padded_variance(experience, goal, logged) / np.maximum(counts, 1)
    of_state = total(space, logged.weights**2 * error)[:, space.pair_state]
    error = np.sqrt(np.maximum(of_state + (1 - 2 * logged.weights) * error, 0))
    advantage = logged.action_values - logged.values[:, space.pair_state]
    rounding = 1e-9 * np.abs(logged.values).max()
    margin = np.where(counts > 1, advantage - ndtri((1 + confidence) / 2) * error - rounding, 0)
    departs = largest(space, margin)[:, space.pair_state] > 0
    return np.where(departs, greedy(space, margin), logged.weights)
