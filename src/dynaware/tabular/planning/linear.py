"""Solves (I - gamma P) x = b for a Markov chain P.

BiCGSTAB does the work, preconditioned by a diagonal incomplete LU factorisation that is exact on
acyclic and birth-death chains. Sparse LU takes over if it fails.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dynaware.native import kernel, vector_kernel
from dynaware.tabular.planning.problem import EPSILON, Problem, Values

_DENSE_STATES = 64
_MOST_STEPS = 500


class _Triangle(NamedTuple):
    """The strictly lower or upper part of gamma P, each row divided by its pivot."""

    first: np.ndarray
    column: np.ndarray
    entry: np.ndarray


def solve_roughly(chain: Problem, discount: float, b: Values, residual: float) -> Values | None:
    """An x whose residual is about `residual` in each state, or None if BiCGSTAB fails."""
    states, size = len(b), int(chain.first[-1])
    order, rank = np.empty(states, np.int32), np.empty(states, np.int32)
    _flow_order(chain, order, rank)
    lower, upper = (
        _Triangle(np.zeros(states + 1, np.int32), np.empty(size, np.int32), np.empty(size))
        for _ in range(2)
    )
    work, x = np.zeros((10, states)), np.empty(states)
    _factorise(chain, discount, order, rank, lower, upper, work[0], work[1])
    steps = _bicgstab(lower, upper, order, b, x, work, residual, _MOST_STEPS)
    return x if steps >= 0 else None


def solve_directly(chain: Problem, discount: float, b: Values) -> Values:
    """Gaussian elimination. The discount stays a hair below 1, so that no system is singular."""
    discount = min(discount, 1 - 4 * EPSILON)
    if len(b) <= _DENSE_STATES:
        return np.linalg.solve(np.eye(len(b)) - discount * chain.matrix().toarray(), b)
    from scipy.sparse.linalg import splu

    system = sparse.csc_array(sparse.eye_array(len(b)) - discount * chain.matrix())
    return splu(system, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(b)


def solve_exactly(chain: Problem, discount: float, b: Values) -> Values:
    """The solution to within rounding."""
    rows = chain.matrix()
    x, left = np.zeros(len(b)), np.array(b, dtype=float)
    for _ in range(4 if len(b) > _DENSE_STATES else 0):
        step = solve_roughly(chain, discount, left, 1e-14 * np.abs(b).max())
        if step is None:
            break
        x += step
        left = b + discount * (rows @ x) - x
        if np.abs(left).max() <= 1e-13 * np.abs(x).max():
            return x
    return solve_directly(chain, discount, b)


@kernel
def _flow_order(chain: Problem, order: np.ndarray, rank: np.ndarray) -> None:
    """Put each state before its likeliest successor, unless the states' own order is as good."""
    _, first, target, probability, _, _ = chain
    states, placed = len(order), 0
    rank[:] = -1
    for root in range(states):
        s, head = root, placed
        while rank[s] < 0:
            rank[s], order[placed], likeliest, chance = 0, s, s, 0.0
            placed += 1
            for k in range(np.uint32(first[s]), np.uint32(first[s + 1])):
                if probability[k] > chance and target[k] != s:
                    likeliest, chance = target[k], probability[k]
            s = likeliest
        for i in range(head, placed):
            rank[order[i]] = states - placed + i - head
    for s in range(states):
        order[rank[s]] = s
    up, down, against, banded = 0.0, 0.0, 0.0, True
    for s in range(states):
        for k in range(np.uint32(first[s]), np.uint32(first[s + 1])):
            t = np.uint32(target[k])
            up += probability[k] * (t > s)
            down += probability[k] * (t < s)
            against += probability[k] * (rank[t] < rank[s])
            banded &= abs(target[k] - s) <= 1
    if banded or min(up, down) <= against:
        for s in range(states):
            order[s] = rank[s] = s


@kernel
def _factorise(
    chain: Problem,
    discount: float,
    order: np.ndarray,
    rank: np.ndarray,
    lower: _Triangle,
    upper: _Triangle,
    scale: np.ndarray,
    excess: np.ndarray,
) -> None:
    """scale * (I - gamma P) = (I - lower) + (I - upper) + excess, with states in `order`."""
    _, first, target, probability, _, _ = chain
    lower_first, lower_column, lower_entry = lower
    upper_first, upper_column, upper_entry = upper
    below, above = 0, 0
    for i in range(len(order)):
        s, diagonal, fill = order[i], 1.0, 0.0
        for k in range(np.uint32(first[s]), np.uint32(first[s + 1])):
            j, weight = rank[np.uint32(target[k])], discount * probability[k]
            lower_column[below], lower_entry[below] = j, weight
            upper_column[above], upper_entry[above] = j, weight
            below += j < i
            above += j > i
            diagonal -= weight * (j == i)
        if below - lower_first[i] <= 16:  # Longer rows would make this search quadratic.
            for k in range(np.uint32(lower_first[i]), np.uint32(below)):
                j = lower_column[k]
                for back in range(np.uint32(upper_first[j]), np.uint32(upper_first[j + 1])):
                    fill += lower_entry[k] * upper_entry[back] * (upper_column[back] == i)
        scale[i] = 1 / max(diagonal - fill, 1e-15)
        excess[i] = diagonal * scale[i] - 2
        for k in range(np.uint32(lower_first[i]), np.uint32(below)):
            lower_entry[k] *= scale[i]
        for k in range(np.uint32(upper_first[i]), np.uint32(above)):
            upper_entry[k] *= scale[i]
        lower_first[i + 1], upper_first[i + 1] = below, above


@kernel
def _substitute(triangle: _Triangle, b: np.ndarray, x: np.ndarray, step: int) -> None:
    """x = b + triangle x, going forwards (`step` 1) or backwards (-1)."""
    first, column, entry = triangle
    row = 0 if step > 0 else len(x) - 1
    for _ in range(len(x)):
        i = np.uint64(row)
        total = b[i]
        for k in range(np.uint32(first[i]), np.uint32(first[i + np.uint64(1)])):
            total += entry[k] * x[np.uint32(column[k])]
        x[i] = total
        row += step


@vector_kernel
def _bicgstab(
    lower: _Triangle,
    upper: _Triangle,
    order: np.ndarray,
    b: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    residual: float,
    most_steps: int,
) -> int:
    """Van der Vorst's method on (I - lower)^-1 A (I - upper)^-1. Returns the steps, or -1.

    By Eisenstat's trick a product with that matrix costs no more than one with A.
    """
    scale, excess, y, r, shadow = work[0], work[1], work[2], work[3], work[4]
    p, v, t, back, mixed = work[5], work[6], work[7], work[8], work[9]
    states, forwards = len(b), np.int64(1)
    for i in range(states):
        mixed[i] = b[order[i]] * scale[i]
        # A dense, irregular shadow residual: the usual r breaks down when few states are off.
        shadow[i] = ((i * 2654435761 >> 7) & 1023) / 1024 + 0.25
    _substitute(lower, mixed, r, forwards)
    rho = 0.0
    for i in range(states):
        p[i] = r[i]
        rho += shadow[i] * r[i]
    alpha = 0.0
    for half in range(2 * most_steps):
        source, product = (r, t) if half % 2 else (p, v)
        _substitute(upper, source, back, -forwards)
        for i in range(states):
            mixed[i] = source[i] + excess[i] * back[i]
        _substitute(lower, mixed, product, forwards)
        top, bottom, off = 0.0, 0.0, 0
        if half % 2 == 0:
            for i in range(states):
                v[i] += back[i]
                bottom += shadow[i] * v[i]
            alpha = rho / bottom if rho else 0.0
            for i in range(states):
                y[i] += alpha * p[i]
                r[i] -= alpha * v[i]
                off += not abs(r[i]) <= residual * scale[i]
        else:
            for i in range(states):
                t[i] += back[i]
                top += t[i] * r[i]
                bottom += t[i] * t[i]
            omega, previous, rho = top / bottom, rho, 0.0
            for i in range(states):
                y[i] += omega * r[i]
                r[i] -= omega * t[i]
                rho += shadow[i] * r[i]
                off += not abs(r[i]) <= residual * scale[i]
            beta = rho / previous * alpha / omega
            for i in range(states):
                p[i] = r[i] + beta * (p[i] - omega * v[i])
        if off == 0:
            _substitute(upper, y, back, -forwards)
            for i in range(states):
                x[order[i]] = back[i]
            return half + 1
        if not abs(alpha) < np.inf:
            break
    return -1
