"""Smaller problems made from a problem, and the way back from their policies."""

from typing import NamedTuple

import numpy as np

from dynaware.tabular.building import offsets
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import Choices, Problem, make_problem


def select(problem: Problem, pairs: np.ndarray, owners: np.ndarray, number: np.ndarray) -> Problem:
    """The problem of `pairs` alone, where state s becomes `number[s]` and `owners` is sorted."""
    rows = problem.matrix()[pairs]
    rows.indices = number[rows.indices]
    first_pair = offsets(np.bincount(owners, minlength=number.max() + 1))
    return make_problem(first_pair, rows, problem.ending[pairs], problem.reward[pairs])


def restrict(graph: Graph, allowed: np.ndarray) -> tuple[Problem, np.ndarray]:
    """The same states with only the `allowed` pairs, and each pair's old number followed by -1."""
    pairs = np.flatnonzero(allowed)
    same = np.arange(graph.problem.states, dtype=np.int32)
    return select(graph.problem, pairs, graph.owner[pairs], same), np.append(pairs, -1)


class Quotient(NamedTuple):
    """A problem in which each end component is one state, with one more pair: to stay for ever."""

    problem: Problem
    labels: np.ndarray  # The new state of each old one.
    inside: np.ndarray  # Marks the old pairs that stay in their component.
    origin: np.ndarray  # Each new pair's old number, or -1 for staying; and then one more -1.

    def lift(self, graph: Graph, choices: Choices, staying: Choices) -> Choices:
        """The policy that walks to each component's chosen way out, or else takes `staying`."""
        leaving = self.origin[choices]
        leaving = leaving[leaving >= 0]
        lifted = graph.route(graph.states_of(leaving), self.inside)
        lifted[graph.owner[leaving]] = leaving
        return np.where(lifted < 0, staying, lifted)


def collapse(graph: Graph, labels: np.ndarray, inside: np.ndarray, worth: np.ndarray) -> Quotient:
    """Merge each end component. Staying in the one labelled c ends the episode for `worth[c]`."""
    problem, outer = graph.problem, np.flatnonzero(~inside)
    merged = np.flatnonzero(np.bincount(labels[graph.owner[inside]]))
    pairs = len(problem.reward)
    extended = problem._replace(
        first=np.append(problem.first, np.full(len(merged), problem.first[-1])),
        ending=np.append(problem.ending, np.ones(len(merged))),
        reward=np.append(problem.reward, worth[merged]),
    )
    owners = np.concatenate([labels[graph.owner[outer]], merged])
    order = np.argsort(owners, kind="stable")
    chosen = np.concatenate([outer, pairs + np.arange(len(merged))])[order]
    origin = np.append(np.where(chosen < pairs, chosen, -1), -1)
    return Quotient(select(extended, chosen, owners[order], labels), labels, inside, origin)


def any_of(graph: Graph, allowed: np.ndarray) -> Choices:
    """The first allowed pair of each state, or -1."""
    pairs = np.flatnonzero(allowed)[::-1]
    choices = np.full(graph.problem.states, -1, np.int32)
    choices[graph.owner[pairs]] = pairs
    return choices
