"""Total reward at discount 1, for any signs of reward.

What an endless episode is worth depends on the end component that it stays in. One with no reward
becomes a single state where stopping earns 0. One with a positive gain is worth +inf, and so is
every state that can reach it. A state that cannot avoid the rest is worth -inf. The states that
remain form a shortest path problem.
"""

import numpy as np

from dynaware.errors import InputError
from dynaware.tabular.planning.average import component_gains
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import Answer, Choices, Effort, Problem
from dynaware.tabular.planning.reduction import any_of, collapse, restrict
from dynaware.tabular.planning.shortest_path import solve_shortest_path

_CURE = "Give a discount below 1 or a horizon, or ask for the long-run average."


def solve_total(problem: Problem, effort: Effort, endless: float, names: np.ndarray) -> Answer:
    """`endless` is the worth of going on for ever without reward: 0, or an infinity."""
    graph = Graph(problem)
    allowed = graph.all_pairs()
    if endless > 0:
        return _solve_reduced(
            graph, allowed, any_of(graph, graph.end_components(allowed)[1]), effort, names
        )
    labels, idle = graph.end_components(problem.reward == 0)
    if not idle.any():
        return _solve_reduced(graph, allowed, _profitable_loops(graph, names), effort, names)
    quotient = collapse(graph, labels, idle, np.zeros(problem.states))
    merged = Graph(quotient.problem)
    names = names[np.unique(labels, return_index=True)[1]]
    allowed = (quotient.origin[:-1] >= 0) | (endless == 0)
    answer = _solve_reduced(merged, allowed, _profitable_loops(merged, names), effort, names)
    choices = quotient.lift(graph, answer.choices, any_of(graph, idle))
    return answer._replace(values=answer.values[labels], choices=choices)


def _profitable_loops(graph: Graph, names: np.ndarray) -> Choices:
    """A policy with a positive gain on the end components that have one, and -1 elsewhere."""
    problem = graph.problem
    reward, nowhere = problem.reward, np.full(problem.states, -1, np.int32)
    if not ((reward > 0) & (problem.ending == 0)).any():
        return nowhere
    labels, inside = graph.end_components(graph.all_pairs())
    if not (inside & (reward > 0)).any():
        return nowhere
    # A loop that never loses is profitable however rarely it pays; no arithmetic is needed.
    harmless = graph.end_components(inside & (reward >= 0))[1]
    paying = any_of(graph, harmless & (reward > 0))
    choices = np.where(paying >= 0, paying, graph.route(paying >= 0, harmless))

    label = labels[graph.owner]
    mixed = inside & np.isin(label, label[inside & (reward > 0)])
    mixed &= ~np.isin(label, labels[choices >= 0])
    if not mixed.any():
        return choices
    for tolerance in (1e-3 * np.abs(reward[mixed]).max(), 0.0):  # Only the gains' signs matter.
        gains = component_gains(graph, labels, mixed, Effort("auto", tolerance, 2**62))
        unsure = (np.abs(gains.gain) <= gains.error)[labels] & graph.states_of(mixed)
        if not unsure.any():
            return np.where((gains.gain > 0)[labels], gains.choices, choices)
    raise InputError(
        f"The total is undefined: from state {names[np.argmax(unsure)]} a policy can loop for ever "
        f"through gains and losses that cancel, so that their sum never settles. {_CURE}"
    )


def _solve_reduced(
    graph: Graph, allowed: np.ndarray, loops: Choices, effort: Effort, names: np.ndarray
) -> Answer:
    """Solve a problem whose endless policies are worth +inf on `loops`, and -inf elsewhere."""
    looping = loops >= 0
    safe = graph.safe_pairs(looping, allowed)
    if safe.all() and not looping.any():
        return solve_shortest_path(graph, effort)

    first_pair = graph.problem.first_pair
    doomed = (first_pair[1:] > first_pair[:-1]) & ~graph.states_of(safe)
    blessed = graph.search_back(looping, safe)[1] >= 0
    torn = (graph.search_back(looping, allowed)[1] >= 0) & ~blessed
    if torn.any():
        raise InputError(
            f"The total is undefined: from state {names[np.argmax(torn)]}, chance can decide "
            f"between an infinite gain and an infinite loss. {_CURE}"
        )
    finite, origin = restrict(graph, safe & ~blessed[graph.owner])
    answer = solve_shortest_path(Graph(finite), effort)
    choices = origin[answer.choices].astype(np.int32)
    choices[doomed] = first_pair[:-1][doomed]
    choices[blessed] = np.where(looping, loops, _approach(graph, looping, safe))[blessed]
    values = np.where(blessed, np.inf, np.where(doomed, -np.inf, answer.values))
    infinite = doomed | blessed
    note = (
        f"Some values are infinite, such as that of state {names[np.argmax(infinite)]}: "
        "an episode can go on for ever from there."
    )
    return answer._replace(values=values, choices=choices, notes=(note,) * bool(infinite.any()))


def _approach(graph: Graph, goals: np.ndarray, allowed: np.ndarray) -> Choices:
    """A policy with some chance of reaching `goals`. Ending is no progress here."""
    endless = graph.problem._replace(ending=np.zeros(len(allowed)))
    return Graph(endless).route(goals, allowed)
