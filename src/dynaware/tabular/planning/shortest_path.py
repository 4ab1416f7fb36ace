"""Total reward where every state can finish, and a policy that may never finish is worth -inf.

This is the stochastic shortest path problem of Bertsekas and Tsitsiklis (1991).
"""

import math

import numpy as np
from scipy.sparse import csr_array

from dynaware.tabular.planning.certificate import solve_and_certify, start_search
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import EPSILON, Answer, Effort, Values
from dynaware.tabular.planning.reduction import collapse, select


def solve_shortest_path(graph: Graph, effort: Effort) -> Answer:
    answer, spare = solve_and_certify(graph, effort), effort.iterations
    if answer.bound <= effort.tolerance or answer.iterations >= spare:
        return answer
    other = _bracket(graph, effort._replace(iterations=spare - answer.iterations))
    better = other if other.bound <= answer.bound else answer
    return better._replace(iterations=answer.iterations + other.iterations)


def _bracket(graph: Graph, effort: Effort) -> Answer:
    """For models where a nearly optimal policy can linger for more steps than floats can count.

    A small toll on each step rules lingering out. Values that solve the tolled problem to within
    half the toll have T_policy V > V, and so are a floor that their policy earns.
    """
    problem = graph.problem
    scale = np.abs(problem.reward).max()
    for toll in scale * np.array([1e-13, 1e-11, 1e-9]):
        tolled = Graph(problem._replace(reward=problem.reward - toll))
        search = start_search(tolled, effort, toll / 2)
        stopped = search.run(toll / 2)
        if stopped != "precision_limit":
            break
    floor, bound = search.values, math.inf
    for gap in scale * np.array([1e-10, 1e-8, 1e-6]):
        if stopped == "converged" and bound > max(effort.tolerance, gap):
            width = (_ceiling(graph, floor, gap, effort) - floor).max()
            bound = min(bound, float(width + 2 * EPSILON * np.abs(floor).max()))
    status, methods = effort.judge(bound, stopped, floor), ", ".join(search.history)
    return Answer(floor, search.choices, bound, status, search.iterations, methods)


def _ceiling(graph: Graph, values: Values, gap: float, effort: Effort) -> Values:
    """The optimal values when movement is free among neighbours whose `values` are within `gap`.

    That can only raise them, and it makes lingering needless.
    """
    from scipy.sparse.csgraph import connected_components

    problem, states = graph.problem, len(values)
    acting = problem.first_pair[1:] > problem.first_pair[:-1]
    source, target = np.repeat(graph.owner, np.diff(problem.first)), problem.target
    close = (np.abs(values[source] - values[target]) <= gap) & acting[target]
    links = csr_array((np.ones(close.sum()), (source[close], target[close])), (states, states))
    groups = connected_components(links, directed=False)[1]
    order = np.argsort(groups[graph.owner], kind="stable")
    merged = Graph(select(problem, order, groups[graph.owner][order], groups))
    labels, inside = merged.end_components(merged.all_pairs())
    if (merged.problem.reward[inside] > 0).any():
        return np.full(states, np.inf)
    quotient = collapse(merged, labels, inside, np.full(states, values.min()))
    answer = solve_and_certify(Graph(quotient.problem), effort._replace(method="auto"))
    return answer.values[labels[groups]] + answer.bound
