"""What follows from which transitions are possible, whatever their probabilities."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dynaware.native import kernel
from dynaware.tabular.planning.problem import Choices, Problem


class _Reverse(NamedTuple):
    """The pairs `pair[first[s]:first[s + 1]]` can lead to s from other states."""

    first: np.ndarray
    pair: np.ndarray
    owner: np.ndarray  # The state of each pair.
    moves: np.ndarray  # Whether each pair can lead to another state.


class Graph:
    """Searches over a problem. Arguments named `allowed` mark pairs; `goals` mark states."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def _reverse(self) -> _Reverse:
        pairs = len(self.problem.reward)
        reverse = _Reverse(
            np.zeros(self.problem.states + 2, np.int32),
            np.empty(self.problem.first[-1], np.int32),
            np.empty(pairs, np.int32),
            np.empty(pairs, bool),
        )
        _transpose(self.problem, reverse)
        return reverse

    @property
    def owner(self) -> np.ndarray:
        return self._reverse.owner

    def all_pairs(self) -> np.ndarray:
        return np.ones(len(self.problem.reward), bool)

    def states_of(self, pairs: np.ndarray) -> np.ndarray:
        """Marks the states that own any of `pairs`."""
        marked = np.zeros(self.problem.states, bool)
        marked[self.owner[pairs]] = True
        return marked

    def exits(self, allowed: np.ndarray | None = None) -> np.ndarray:
        """Marks the states in which an episode can end."""
        ends, first_pair = self.problem.ending > 0, self.problem.first_pair
        ending = self.states_of(ends if allowed is None else ends & allowed)
        return ending | (first_pair[1:] == first_pair[:-1])

    def sinks(self) -> np.ndarray:
        """Marks the exits, and the states that no action leaves."""
        return self.exits() | ~self.states_of(self._reverse.moves)

    def search_back(self, goals: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states that can reach `goals`, nearest first, and each state's distance or -1."""
        order, distance = np.empty(len(goals), np.int32), np.empty(len(goals), np.int32)
        return order[: _search_back(self._reverse, goals, allowed, order, distance)], distance

    def route(self, goals: np.ndarray, allowed: np.ndarray) -> Choices:
        """In each state that can reach `goals`, the pair most likely to come nearer or to end."""
        choices = np.full(len(goals), -1, np.int32)
        _route(self.problem, self.search_back(goals, allowed)[1], allowed, choices)
        return choices

    def components(self, allowed: np.ndarray) -> np.ndarray:
        """Numbers the strongly connected components, each after all those that it can reach."""
        work = np.zeros((6, self.problem.states), np.int32)
        _tarjan(self.problem, allowed, work)
        return work[0].copy()

    def end_components(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The maximal sets of states in which a policy can stay for ever and visit every one.

        Returns a label for each state, shared within such a set and otherwise its own, and marks
        the pairs that stay inside their set (de Alfaro, 1997).
        """
        inside, nowhere = allowed & (self.problem.ending == 0), np.zeros(self.problem.states, bool)
        while inside.any():
            _prune(self.problem, self._reverse, inside, nowhere)
            labels = self.components(inside)
            if not _cut(self.problem, labels, inside):
                return labels, inside
        return np.arange(self.problem.states, dtype=np.int32), inside

    def safe_pairs(self, goals: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Marks the pairs after which some policy is certain to reach `goals` or to end."""
        safe = allowed.copy()
        while True:
            targets = goals | self.exits(safe)
            order, distance = self.search_back(targets, safe)
            if len(order) == len(goals):
                return safe
            before = np.count_nonzero(safe)
            safe &= distance[self.owner] >= 0
            _prune(self.problem, self._reverse, safe, targets)
            if np.count_nonzero(safe) == before:
                return safe


@kernel
def _transpose(problem: Problem, reverse: _Reverse) -> None:
    first_pair, first, target, _, _, _ = problem
    start, pair, owner, moves = reverse
    states = len(first_pair) - 1
    for s in range(states):
        for k in range(np.uint32(first[first_pair[s]]), np.uint32(first[first_pair[s + 1]])):
            start[np.uint32(target[k] + 2)] += target[k] != s
    for s in range(states):
        start[s + 2] += start[s + 1]
    for s in range(states):
        for p in range(np.uint32(first_pair[s]), np.uint32(first_pair[s + 1])):
            owner[p], moves[p] = s, False
            for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                if target[k] != s:
                    slot = np.uint32(target[k] + 1)
                    pair[np.uint32(start[slot])], moves[p] = p, True
                    start[slot] += 1


@kernel
def _search_back(
    reverse: _Reverse,
    goals: np.ndarray,
    allowed: np.ndarray,
    order: np.ndarray,
    distance: np.ndarray,
) -> int:
    first, pair, owner, _ = reverse
    done, found = 0, 0
    for s in range(len(goals)):
        distance[s] = 0 if goals[s] else -1
        if goals[s]:
            order[found] = s
            found += 1
    while done < found < len(goals):
        t = order[done]
        done += 1
        for k in range(np.uint32(first[t]), np.uint32(first[t + 1])):
            p = np.uint32(pair[k])
            source = np.uint32(owner[p])
            if distance[source] < 0 and allowed[p]:
                distance[source], order[found] = distance[t] + 1, source
                found += 1
    return found


@kernel
def _route(problem: Problem, distance: np.ndarray, allowed: np.ndarray, choices: Choices) -> None:
    first_pair, first, target, probability, ending, _ = problem
    for s in range(len(distance)):
        best = -np.inf
        for p in range(first_pair[s], first_pair[s + 1] if distance[s] >= 0 else 0):
            nearer, farther = ending[p], 0.0
            for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                there = distance[np.uint32(target[k])]
                nearer += probability[k] * (0 <= there < distance[s])
                farther += probability[k] * (there > distance[s])
            if allowed[p] and nearer > 0 and nearer - farther > best:
                best, choices[s] = nearer - farther, p


@kernel
def _prune(problem: Problem, reverse: _Reverse, allowed: np.ndarray, spared: np.ndarray) -> None:
    """Disallow each pair that can enter a state with no allowed way out, unless that is spared."""
    first_pair = problem.first_pair
    first, pair, owner, moves = reverse
    ways, stack = np.zeros(len(spared), np.int32), np.zeros(len(spared), np.int32)
    top = 0
    for s in range(len(spared)):
        for own in range(np.uint32(first_pair[s]), np.uint32(first_pair[s + 1])):
            ways[s] += allowed[own] and moves[own]
        if ways[s] == 0 and not spared[s]:
            stack[top] = s
            top += 1
    while top:
        top -= 1
        t = stack[top]
        for k in range(np.uint32(first[t]), np.uint32(first[t + 1])):
            p = np.uint32(pair[k])
            if allowed[p]:
                allowed[p] = False
                ways[owner[p]] -= 1
                if ways[owner[p]] == 0 and not spared[owner[p]]:
                    stack[top] = owner[p]
                    top += 1


@kernel
def _cut(problem: Problem, labels: np.ndarray, allowed: np.ndarray) -> bool:
    """Disallow each pair that can leave its state's label. Returns whether there was one."""
    first_pair, first, target, _, _, _ = problem
    found = False
    for s in range(len(labels)):
        for p in range(first_pair[s], first_pair[s + 1]):
            for k in range(np.uint32(first[p]), np.uint32(first[p + 1] if allowed[p] else 0)):
                if labels[np.uint32(target[k])] != labels[s]:
                    allowed[p], found = False, True
    return found


@kernel
def _tarjan(problem: Problem, allowed: np.ndarray, work: np.ndarray) -> None:
    """Tarjan's algorithm without recursion. `work` starts as zeros; its first row is the result."""
    first_pair, first, target, _, _, _ = problem
    label, low, path, pending = work[0], work[1], work[2], work[3]
    next_pair, next_entry = work[4], work[5]
    states, count, waiting = len(label), 0, 0
    for root in range(states):
        depth, entering = -1, root if low[root] == 0 else -1
        while entering >= 0 or depth >= 0:
            if entering >= 0:  # While a state is open, its label is its place in `pending`.
                depth += 1
                path[depth], pending[waiting], label[entering] = entering, entering, waiting
                waiting += 1
                low[entering], next_pair[depth] = waiting, first_pair[entering]
                next_entry[depth], entering = first[first_pair[entering]], -1
            s, p, k = path[depth], np.int64(next_pair[depth]), np.int64(next_entry[depth])
            lowest = low[s]
            while p < first_pair[s + 1] and entering < 0:
                while allowed[p] and k < first[p + 1]:
                    reach = low[np.uint32(target[k])]
                    if reach == 0:
                        entering = target[k]
                        break
                    lowest = min(lowest, reach)
                    k += 1
                if entering < 0:
                    p, k = p + 1, np.int64(first[p + 1])
            low[s], next_pair[depth], next_entry[depth] = lowest, p, k
            if entering < 0:
                depth -= 1
                head = label[s]
                if lowest == head + 1:
                    for i in range(head, waiting):
                        label[pending[i]], low[pending[i]] = count, states + 1
                    count, waiting = count + 1, head
