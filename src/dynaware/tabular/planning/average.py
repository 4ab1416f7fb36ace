"""The long-run average criterion, for models with any number of recurrent classes.

Every policy that goes on for ever settles in an end component. Each component has one best gain,
which lies between the least and the greatest TV - V there, for any V (Odoni, 1969). What is left
is a total-reward problem: which component to settle in (Ashok et al., 2017). An episode that ends
has gain 0.
"""

from typing import NamedTuple

import numpy as np

from dynaware.tabular.planning.chains import closed_classes
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import EPSILON, Answer, Choices, Effort, Problem, Status
from dynaware.tabular.planning.reduction import any_of, collapse, select
from dynaware.tabular.planning.search import MODIFIED, POLICY_ITERATION, Search
from dynaware.tabular.planning.shortest_path import solve_shortest_path


class Gains(NamedTuple):
    """Each end component's best gain and its error, by label, and a policy that earns them."""

    gain: np.ndarray
    error: np.ndarray
    choices: Choices
    stopped: Status
    iterations: int
    method: str


class _Communicating(Search):
    """A search in one end component, which evaluates only policies with one recurrent class."""

    def evaluate(self, goal: float, share: float = 0.0) -> None:
        chain = self.greedy_chain()
        classes, closed = closed_classes(chain)
        # A class that holds an improved action has a better gain than the last policy had.
        best = classes == classes[np.argmax(np.where(closed, self.improved - self.values, -np.inf))]
        if (closed & ~best).any():
            astray = Graph(chain).search_back(best, np.ones(len(best), bool))[1] < 0
            self.choices[astray] = self.graph.route(~astray, self.graph.all_pairs())[astray]
        super().evaluate(goal, share)


def solve_average(problem: Problem, effort: Effort) -> Answer:
    graph, half = Graph(problem), effort._replace(tolerance=effort.tolerance / 2)
    labels, inside = graph.end_components(graph.all_pairs())
    gains = component_gains(graph, labels, inside, half)
    values, choices, bound = gains.gain[labels], gains.choices, float(gains.error.max())
    stopped, iterations = gains.stopped, gains.iterations
    if labels.any() or not inside.all():
        unpaid = Graph(problem._replace(reward=np.zeros(len(problem.reward))))
        quotient = collapse(unpaid, labels, inside, gains.gain)
        settled = solve_shortest_path(Graph(quotient.problem), half)
        values, choices = settled.values[labels], quotient.lift(graph, settled.choices, choices)
        bound, iterations = bound + settled.bound, max(iterations, settled.iterations)
        stopped = settled.status if settled.status == "iteration_limit" else stopped
    status = effort.judge(bound, stopped, values)
    return Answer(values, choices, bound, status, iterations, gains.method)


def component_gains(graph: Graph, labels: np.ndarray, inside: np.ndarray, effort: Effort) -> Gains:
    """Solve each end component that has a pair marked in `inside`."""
    problem, pairs = graph.problem, np.flatnonzero(inside)
    label = labels[graph.owner[pairs]]
    sizes = np.bincount(labels)
    # A component of one state just repeats its best reward.
    gain, error = np.full(len(sizes), -np.inf), np.zeros(len(sizes))
    lone = sizes[label] == 1
    np.maximum.at(gain, label[lone], problem.reward[pairs[lone]])
    choices = any_of(graph, inside & (problem.reward == gain[labels[graph.owner]]))

    pairs = pairs[~lone][np.argsort(label[~lone], kind="stable")]
    groups = np.split(pairs, np.flatnonzero(np.diff(labels[graph.owner[pairs]])) + 1)
    stopped: Status = "converged"
    iterations, methods = 1, [MODIFIED if effort.method == "auto" else effort.method]
    number = np.zeros(problem.states, np.int32)
    for group in groups if len(pairs) else []:
        part, states = graph, np.arange(problem.states)
        if len(group) < len(problem.reward) or sizes[0] < problem.states:
            owners = graph.owner[group]
            states = owners[np.append(True, np.diff(owners) > 0)]
            number[states] = np.arange(len(states))
            part = Graph(select(problem, group, number[owners], number))
            number[states] = 0
        search = _Communicating(part, 1.0, False, effort)
        status = search.run(0.9 * effort.tolerance)
        middle = (search.least + search.most) / 2
        gain[labels[states[0]]] = middle
        error[labels[states[0]]] = search.residual + search.rounding + EPSILON * abs(middle)
        choices[states] = group[search.choices]
        iterations = max(iterations, search.iterations)
        methods = search.history if POLICY_ITERATION in search.history else methods
        stopped = stopped if status == "converged" or stopped == "iteration_limit" else status
    return Gains(gain, error, choices, stopped, iterations, ", ".join(methods))
