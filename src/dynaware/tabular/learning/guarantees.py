"""The guaranteed part of a result. docs/guarantees.md has the argument."""

from typing import Literal, NamedTuple

import numpy as np

from dynaware.errors import InputError
from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.balls import Ball, fixed_function_ball, next_state_ball, with_rewards
from dynaware.tabular.learning.robust import Bound, Equation, lower_bound
from dynaware.tabular.learning.stages import ByPair, ByState, Goal, Plan, greedy, largest

# Shares of the risk. The balls for all functions have large radii, which their share hardly moves.
_ONE_SIDE = 0.44
_ALL_FUNCTIONS = 0.04  # Three times: next states, next states with rewards, mean rewards.


Origin = Literal["learned", "given", "given_first"]
"""Of a policy. Only one that was given before any sample was drawn cannot depend on them."""


class Guarantee(NamedTuple):
    """Bounds that all hold together, with the confidence asked for."""

    low: Bound  # On the optimal values.
    high: Bound
    floor: ByState  # On the policy's values.
    ceiling: ByState
    regret: ByState  # On the optimal values less the policy's.


def can_guarantee(experience: Experience, goal: Goal) -> bool:
    declared = experience.reward_range
    return declared is not None and bool(np.isfinite(value_limits(experience, goal)).all())


def value_limits(experience: Experience, goal: Goal) -> np.ndarray:
    """The least and greatest value at each stage, by the declared rewards or else the observed."""
    rewards = experience.reward_range or (experience.cells.least.min(), experience.cells.most.max())
    may_end = experience.may_end or bool(experience.space.terminal.any())
    return goal.limits(rewards, may_end)


def guarantee(
    experience: Experience, goal: Goal, plan: Plan, confidence: float, origin: Origin = "learned"
) -> Guarantee:
    """Bounds on the optimal values and on the policy of `plan`."""
    space, risk, mirror = experience.space, 1 - confidence, experience.negated()
    bottom, top = value_limits(experience, goal)
    assert experience.reward_range is not None
    scale = max(abs(bottom[0]), abs(top[0]))
    slack = max(1e-9 * np.ptp(experience.reward_range), 1e-12 * scale, 1e-100)

    def bound(ball: Ball, choice: Literal["max", "min"] | ByPair, sign: int) -> Bound:
        least = bottom if sign > 0 else -top
        known = least[:, None] * ~space.terminal
        equation = Equation(space, goal, ball, choice, known, _beyond(experience, least))
        found = lower_bound(equation, sign * plan.values, slack)
        return found if sign > 0 else -found

    # The values of a policy given first are a fixed function too, and get the same sharp balls.
    side = risk * _ONE_SIDE / goal.stages / (2 if origin == "given_first" else 1)
    below, above = fixed_function_ball(experience, side), fixed_function_ball(mirror, side)
    low, high = bound(below, "max", 1), bound(above, "min", -1)
    if goal.value_range and (low.values > high.values).any():
        raise InputError("The samples contradict value_range. Declare one that holds every value.")
    moves = next_state_ball(experience, risk * _ALL_FUNCTIONS)
    if origin != "given_first":
        below = with_rewards(moves, experience, risk * _ALL_FUNCTIONS / 2)
    if origin == "given":
        above = with_rewards(moves, mirror, risk * _ALL_FUNCTIONS / 2)
    floor = bound(below, plan.weights, 1).values
    ceiling = high.values if origin == "learned" else bound(above, plan.weights, -1).values

    # Regret is the value of the policy when each step costs its action's gap.
    gaps = np.maximum(best_rival(experience, high.action_values) - low.action_values, 0)
    known = np.minimum(floor - high.values, 0)
    beyond = _beyond(experience, bottom - top)
    equation = Equation(space, goal, moves, plan.weights, known, beyond, -gaps)
    regret = np.maximum(-lower_bound(equation, np.zeros(known.shape), slack).values, 0)
    floor = np.maximum(floor, low.values - regret)
    low = low._replace(values=np.maximum(low.values, floor))
    return Guarantee(low, high, floor, np.minimum(ceiling, high.values), regret)


def best_rival(experience: Experience, score: ByPair) -> ByPair:
    """For each pair, the largest `score` among the other pairs of its state; -inf if none."""
    space = experience.space
    top = greedy(space, score) > 0
    runner_up = largest(space, np.where(top, -np.inf, score))
    return np.where(top, runner_up[:, space.pair_state], largest(space, score)[:, space.pair_state])


def _beyond(experience: Experience, least: np.ndarray) -> np.ndarray:
    """The least value outside the listed states: 0 for an ending, `least` for a log's unseen."""
    ending = np.full(len(least), 0.0 if experience.may_end else np.inf)
    return np.minimum(ending, least) if experience.logged else ending
