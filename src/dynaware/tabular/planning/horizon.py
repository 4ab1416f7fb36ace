"""The finite-horizon criterion, by backward induction."""

from collections import deque

import numpy as np

from dynaware.errors import InputError
from dynaware.tabular.planning.chains import timed_values
from dynaware.tabular.planning.policies import PairPolicy
from dynaware.tabular.planning.problem import EPSILON, Answer, Effort, Problem
from dynaware.tabular.planning.search import Sweeper

MOST_STEPS = 10_000_000
MOST_DECISIONS = 500_000_000
"""The policy holds an action for each step and state."""

_METHOD = "backward-induction"


def solve_horizon(
    problem: Problem, discount: float, horizon: int, effort: Effort, keep_policy: bool
) -> Answer:
    """A cap below the horizon plans only that many steps; the rest count towards the bound."""
    if horizon > MOST_STEPS or (keep_policy and horizon * problem.states > MOST_DECISIONS):
        raise InputError(
            f"A horizon of {horizon:,} on {problem.states:,} states is past the limits of "
            f"{MOST_STEPS:,} steps and {MOST_DECISIONS:,} decisions. Give a shorter one, or a "
            "discount in its place."
        )
    steps, bound = min(horizon, effort.iterations), 0.0
    plan = np.empty((horizon if keep_policy else 0, problem.states), np.int32)
    sweeper = Sweeper(problem, discount, ends=True)
    sweeper.improved[:] = 0
    for step in reversed(range(steps)):
        sweeper.values, sweeper.improved = sweeper.improved, sweeper.values
        sweeper.sweep()
        bound = discount * bound + sweeper.rounding
        plan[step : step + 1] = sweeper.choices
    if steps < horizon:
        plan[steps:] = sweeper.choices
        unplanned = discount ** np.arange(steps, horizon)
        bound += float(np.abs(problem.reward).max() * unplanned.sum()) * (1 + 1e-12)
    status = effort.judge(
        bound, "iteration_limit" if steps < horizon else "converged", sweeper.improved
    )
    return Answer(sweeper.improved, plan, bound, status, steps, _METHOD, sweeper.values)


def evaluate_timed(problem: Problem, policy: PairPolicy, discount: float, effort: Effort) -> Answer:
    """The values of a policy that changes with time."""
    assert policy.pairs is not None
    latest, longest, bound = deque([np.zeros(problem.states)], 2), np.diff(problem.first).max(), 0.0
    for values in timed_values(problem, policy, discount):
        rounding = EPSILON * ((longest + 2) * np.abs(latest[-1]).max() + 2 * np.abs(values).max())
        bound = discount * bound + float(rounding)
        latest.append(values)
    status = effort.judge(bound, "converged", latest[1])
    return Answer(latest[1], policy.pairs, bound, status, len(policy.pairs), _METHOD, latest[0])
