"""Solves a shortest path problem and proves a bound on the answer.

With no discount to divide by, a small residual proves nothing. The proof is a certificate: weights
w >= 0 and a number e with

    T(V + e w) <= V + e w        and        T_policy(V - e w) >= V - e w,  P_policy w < w.

The policy then finishes, and both its values and the optimal ones lie within e w of V.
"""

import math

import numpy as np

from dynaware.native import kernel
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import EPSILON, Answer, Choices, Effort, Problem, Values
from dynaware.tabular.planning.search import POLICY_ITERATION, Search


class Finishing(Search):
    """A search that evaluates only policies that finish."""

    _way_out: Choices | None = None

    def greedy_chain(self) -> Problem:
        chain = super().greedy_chain()
        graph = Graph(chain)
        order, distance = graph.search_back(chain.ending > 0, graph.all_pairs())
        if len(order) == chain.states:
            return chain
        self.choices[distance < 0] = self.way_out()[distance < 0]
        return super().greedy_chain()

    def way_out(self) -> Choices:
        if self._way_out is None:
            self._way_out = self.graph.route(self.graph.exits(), self.graph.all_pairs())
        return self._way_out


def start_search(graph: Graph, effort: Effort, target: float) -> Finishing:
    """A search whose first values do not draw it into loops that never finish."""
    problem, search = graph.problem, Finishing(graph, 1.0, True, effort)
    if search.automatic and search.short_rows:
        search.sweep_in_order(10.0 * problem.states * problem.reward.min(initial=0), target / 2)
    elif search.automatic:
        search.switch(POLICY_ITERATION)
    else:
        search.choices[:] = search.way_out()
        search.evaluate(target)
    return search


def solve_and_certify(graph: Graph, effort: Effort) -> Answer:
    target = effort.tolerance / 1000
    search = start_search(graph, effort, target)
    while True:
        stopped = search.run(target)
        bound = _certify(search, effort.tolerance)
        if bound <= effort.tolerance or stopped != "converged" or target < 1e-300:
            break
        reached = search.residual + search.rounding
        target = reached * max(effort.tolerance / bound / 2, 1e-3)
    status, methods = effort.judge(bound, stopped, search.values), ", ".join(search.history)
    return Answer(search.values, search.choices, bound, status, search.iterations, methods)


def _certify(search: Finishing, enough: float) -> float:
    """The least bound that any of the weights tried can prove."""
    problem, values, bound = search.problem, search.values, math.inf
    cost, prize = _step_cost(problem)
    if cost > 0:  # Where each step costs something, the values themselves limit the steps left.
        acting = problem.first_pair[1:] > problem.first_pair[:-1]
        bound = _check(problem, values, search.choices, (prize + cost - values) * acting)
    if bound <= enough:
        return bound
    # Otherwise take the most steps that a policy can last, less its regret in units of the
    # residual. Then only the actions that are nearly optimal can lengthen an episode.
    search.greedy_chain()
    if not problem.reward.any() and not values.any():
        return 0.0
    advantage = problem.reward + problem.matrix() @ values - values[search.graph.owner]
    taken = advantage[search.choices[search.choices >= 0]]
    unit = 2 * max(search.residual, -taken.min(initial=0)) + 2 * search.rounding + 1e-300
    with np.errstate(over="ignore"):
        lasting = problem._replace(reward=np.maximum(1 + advantage / unit, -1e30))
    steps = Finishing(Graph(lasting), 1.0, True, Effort("auto", 0.2, 1))
    steps.switch(POLICY_ITERATION)
    for cap in range(2, 100, 2):  # No bound can come of an episode too long for floats to count.
        steps.cap = cap
        if steps.run(0.2) != "iteration_limit" or not np.abs(steps.values).max() < 1e14:
            break
    return min(bound, _check(problem, values, search.choices, steps.values))


@kernel
def _step_cost(problem: Problem) -> tuple[float, float]:
    """The least cost of a step that cannot end, and the most reward for each unit of ending."""
    _, _, _, _, ending, reward = problem
    cost, prize = np.inf, 0.0
    for p in range(len(reward)):
        if ending[p] > 0:
            prize = max(prize, reward[p] / ending[p])
        else:
            cost = min(cost, -reward[p])
    return cost if cost < np.inf else 1.0, prize


@kernel
def _check(problem: Problem, values: Values, choices: Choices, weights: Values) -> float:
    """e max(w) for the least e that completes the certificate, or infinity. Rounding counts."""
    first_pair, first, target, probability, _, reward = problem
    needed, allowed, heaviest = 0.0, np.inf, 0.0
    for s in range(len(values)):
        heaviest = max(heaviest, abs(weights[s]))
        for p in range(np.uint32(first_pair[s]), np.uint32(first_pair[s + 1])):
            expected, size, weight, mass = 0.0, 0.0, 0.0, 0.0
            for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                t = np.uint32(target[k])
                expected += probability[k] * values[t]
                size += probability[k] * abs(values[t])
                weight += probability[k] * weights[t]
                mass += probability[k] * abs(weights[t])
            roundoff = EPSILON * (first[p + 1] - first[p] + 2)
            advantage = reward[p] + expected - values[s]
            error = roundoff * size + EPSILON * (abs(reward[p]) + abs(values[s]))
            drop = weights[s] - weight - roundoff * mass - EPSILON * abs(weights[s])
            chosen = p == choices[s]
            excess = (abs(advantage) if chosen else advantage) + error
            if drop > 0 and excess == excess:
                needed = max(needed, excess / drop)
            elif chosen or not excess <= 0:
                return np.inf
            elif drop < 0:
                allowed = min(allowed, excess / drop)
    return needed * heaviest * (1 + 8 * EPSILON) if needed <= allowed else np.inf
