"""The discounted criterion.

With d = TV - V, both the optimal values and those of the greedy policy lie between
TV + min(d) gamma / (1 - gamma) and TV + max(d) gamma / (1 - gamma) (MacQueen, 1966). An ending
counts as one more state, where d is 0.
"""

import numpy as np

from dynaware.tabular.planning import sweeps
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import EPSILON, Answer, Effort, Problem, Values
from dynaware.tabular.planning.search import GAUSS_SEIDEL, POLICY_ITERATION, Search

_SMALL_ENTRIES = 20_000


def solve_discounted(
    problem: Problem, discount: float, ends: bool, effort: Effort, guess: Values | None
) -> Answer:
    states, automatic = problem.states, effort.method == "auto"
    small = automatic and len(problem.target) < _SMALL_ENTRIES
    certain = len(problem.target) <= len(problem.reward)
    if small and (states <= sweeps.DENSE_STATES or (ends and certain)):
        values, choices = np.empty(states), np.empty(states, np.int32)
        cap = min(effort.iterations, 100)
        bound, rounds = sweeps.solve_small(problem, discount, cap, values, choices)
        if bound <= effort.tolerance:
            method = POLICY_ITERATION if states <= sweeps.DENSE_STATES else GAUSS_SEIDEL
            return Answer(values, choices, bound, "converged", rounds, method)

    search = Search(Graph(problem), discount, ends, effort, guess)
    target = 0.9 * effort.tolerance * (1 - discount)
    if small and ends and guess is None and search.short_rows:
        search.sweep_in_order(min(problem.reward.min(), 0) / (1 - discount), target / 2)
    status = search.run(target)
    shift = 0.0 if ends else (search.least + search.most) / 2 * discount / (1 - discount)
    size = sweeps.shift_values(problem, discount, search.improved, shift)
    bound = (discount * search.residual + search.rounding) / (1 - discount)
    bound += 2 * EPSILON * (size + abs(shift) + bound)
    return Answer(
        search.improved,
        search.choices,
        bound,
        effort.judge(bound, status, search.improved),
        search.iterations,
        ", ".join(search.history),
    )
