"""Gauss-Seidel sweeps in an order that carries values backwards from where episodes end."""

import numpy as np

from dynaware.native import kernel
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import Problem, Values

_REPEATS = 4
"""Sweeps with fixed choices after each full one."""

_FEW_ENTRIES = 20_000
"""Below this, finding the components takes longer than they can save."""


def sweep_from_goals(
    graph: Graph, discount: float, values: Values, residual: float, cap: int
) -> int:
    """Improve `values` in place for as long as that pays. Returns the most sweeps any state had.

    Each strongly connected component is finished before those that lead to it, so one sweep
    solves an acyclic model. Within a component, states nearer a goal go first.
    """
    problem, allowed = graph.problem, graph.all_pairs()
    order, distance = graph.search_back(graph.sinks(), allowed)
    depth = int(distance[order[-1]]) if len(order) else 0
    if len(order) < problem.states:
        order = np.concatenate([order, np.flatnonzero(distance < 0).astype(np.int32)])
    arranged, moved = _arranged(problem, discount, order, values)
    blocks = np.array([0, len(order)])
    if len(problem.target) >= _FEW_ENTRIES:
        labels = Graph(arranged).components(allowed)
        blocks = np.concatenate([[0], np.cumsum(np.bincount(labels))])
        if (np.diff(labels) < 0).any():
            del arranged
            order = order[np.argsort(labels, kind="stable")]
            arranged, moved = _arranged(problem, discount, order, values)
    sweeps = _sweep_blocks(arranged, moved, blocks, residual, depth, cap)
    values[order] = moved
    return sweeps


def _arranged(
    problem: Problem, discount: float, order: np.ndarray, values: Values
) -> tuple[Problem, Values]:
    arranged = Problem._make(np.empty_like(array) for array in problem)
    return arranged, _arrange(problem, discount, order, values, arranged)


@kernel
def _arrange(
    problem: Problem, discount: float, order: np.ndarray, values: Values, arranged: Problem
) -> Values:
    """Renumber the states, fold in the discount, and sum each self-loop's geometric series."""
    first_pair, first, target, probability, ending, reward = problem
    new_first_pair, new_first, new_target, weight, _, new_reward = arranged
    rank, moved = np.zeros(len(order), np.int32), np.zeros(len(order))
    for i in range(len(order)):
        rank[order[i]], moved[i] = i, values[order[i]]
    pairs, size = 0, 0
    new_first_pair[0] = new_first[0] = 0
    for i in range(len(order)):
        s = order[i]
        for p in range(np.uint32(first_pair[s]), np.uint32(first_pair[s + 1])):
            head, leaves = size, ending[p]
            for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                if target[k] != s:
                    new_target[size], weight[size] = rank[np.uint32(target[k])], probability[k]
                    leaves += probability[k]
                    size += 1
            stays = size - head < first[p + 1] - first[p]
            repeat = 1 / (1 - discount + discount * leaves) if stays else 1.0
            for k in range(np.uint64(head), np.uint64(size)):
                weight[k] *= discount * repeat
            # At discount 1 a pure self-loop has a negative reward, and so is worth -inf.
            new_reward[pairs] = reward[p] * repeat
            pairs += 1
            new_first[pairs] = size
        new_first_pair[i + 1] = pairs
    return moved


@kernel
def _sweep_blocks(
    problem: Problem, values: Values, blocks: np.ndarray, residual: float, depth: int, cap: int
) -> int:
    """Between full sweeps come cheaper ones that keep each state's choice."""
    first_pair, first, target, weight, _, reward = problem
    most, one = 0, np.uint64(1)
    chosen = np.zeros(len(values), np.uint32)
    for block in range(len(blocks) - 1):
        low, high = blocks[block], blocks[block + 1]
        sweeps, begin, earlier = 0, low, np.inf
        while sweeps < cap:
            total, settled, whole = 0.0, begin, begin == low
            for s in range(np.uint64(begin), np.uint64(high)):
                best, choice = -np.inf if first_pair[s] < first_pair[s + one] else 0.0, np.uint32(0)
                for p in range(np.uint32(first_pair[s]), np.uint32(first_pair[s + one])):
                    q = reward[p]
                    for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                        q += weight[k] * values[np.uint32(target[k])]
                    best, choice = max(best, q), np.uint32(p) if q > best else choice
                change, values[s], chosen[s] = abs(best - values[s]), best, choice
                total += change
                if settled == np.int64(s) and change <= residual / 4 + 1e-15 * abs(best):
                    settled += 1
            sweeps += 1
            if high - low == 1 or (whole and settled == high):
                break
            # States near the goal settle first, and then need only an occasional visit.
            begin = (
                low if sweeps % 16 == 15 or settled == high else settled - (settled - begin) // 8
            )
            for _ in range(_REPEATS):
                for s in range(np.uint64(begin), np.uint64(high)):
                    if first_pair[s] < first_pair[s + one]:
                        p = chosen[s]
                        q = reward[p]
                        for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                            q += weight[k] * values[np.uint32(target[k])]
                        values[s] = q
            if sweeps % 4 == 0:
                # A wave takes a while to cross the model. After that, demand steady progress.
                if total > earlier / 4 and sweeps > min(depth, high - low) // 8:
                    break
                earlier = total
        most = max(most, sweeps)
    return most
