"""Kernels that apply Bellman operators. Unsigned indices spare them a test for negative ones."""

import numpy as np

from dynaware.tabular.compiled import kernel
from dynaware.tabular.planning.problem import EPSILON, Problem

Stats = tuple[float, float, float, int]
"""Least and greatest TV - V, a bound on the rounding in TV, and how many choices changed."""


@kernel
def bellman(
    problem: Problem,
    discount: float,
    values: np.ndarray,
    improved: np.ndarray,
    choices: np.ndarray,
    ceiling: np.ndarray,
    rise: float,
    size: float,
    low: int,
    high: int,
) -> Stats:
    """improved = max over actions of r + gamma P values, for states `low:high`.

    `ceiling[p] + rise` must be at least pair p's action value. A pair that cannot beat the best
    so far is then skipped without changing the result (Hastings and van Nunen, 1977). `size` is
    max |values|. Ties go to the first action.
    """
    first_pair, first, target, probability, _, reward = problem
    least, most, largest, longest, changed = np.inf, -np.inf, 0.0, 0, 0
    for s in range(np.uint64(low), np.uint64(high)):
        head, tail = np.int64(first_pair[s]), np.int64(first_pair[s + np.uint64(1)])
        best, chosen, held = 0.0, -1, np.int64(choices[s])
        if head < tail:
            # The last choice goes first, since it sets the highest bar.
            best, lead = -np.inf, max(held, head)
            p, following = lead, head
            while p < tail:
                begin, end = np.uint32(first[np.uint64(p)]), np.uint32(first[np.uint64(p + 1)])
                expected = 0.0
                for k in range(begin, end):
                    expected += probability[k] * values[np.uint32(target[k])]
                q = reward[np.uint64(p)] + discount * expected
                ceiling[np.uint64(p)] = q - rise
                longest = max(longest, np.int64(end) - np.int64(begin))
                if q > best or (q == best and p < chosen):
                    best, chosen = q, p
                p, bar = following, best - rise
                while p < tail and (p == lead or ceiling[np.uint64(p)] < bar):
                    p += 1
                following = p + 1
        changed += chosen != held
        improved[s], choices[s] = best, chosen
        least, most = min(least, best - values[s]), max(most, best - values[s])
        largest = max(largest, abs(best))
    # A sum of k products errs by k units of roundoff, and the row's own sum may be as far from 1.
    return least, most, EPSILON * ((longest + 2) * size + 2 * largest), changed


@kernel
def settle(values: np.ndarray, previous: np.ndarray, centre: bool) -> tuple[float, float]:
    """Centre `values` on 0 if asked. Returns max |values| and their greatest gain on `previous`."""
    least, most, gain = np.inf, -np.inf, -np.inf
    for s in range(len(values)):
        value, step = values[s], values[s] - previous[s]
        least = value if value < least else least
        most = value if value > most else most
        gain = step if step > gain else gain
    middle = (least + most) / 2 if centre else 0.0
    for s in range(len(values)):
        values[s] -= middle
        previous[s] = values[s]
    size = max(most - middle, middle - least)
    return size, gain - middle + 2 * EPSILON * (abs(gain) + abs(middle) + size)


@kernel
def survey(problem: Problem) -> tuple[bool, float]:
    """Whether an episode can end, and the largest size of a reward."""
    first_pair, _, _, _, ending, reward = problem
    ends, scale = False, 0.0
    for s in range(len(first_pair) - 1):
        ends |= first_pair[s] == first_pair[s + 1]
    for p in range(len(reward)):
        ends |= ending[p] > 0
        scale = abs(reward[p]) if abs(reward[p]) > scale else scale
    return ends, scale


@kernel
def lay_out(first: np.ndarray, choices: np.ndarray, held: np.ndarray, slots: np.ndarray) -> int:
    """Make `slots` the offsets of the chosen rows. A row that moves is struck from `held`."""
    size = 0
    for s in range(len(choices)):
        p = choices[s]
        length = np.int64(slots[s + 1] - slots[s]) if held[s] == p else -1
        if length < 0:
            length = first[p + 1] - first[p] if p >= 0 else 0
        if slots[s] != size:
            slots[s], held[s] = size, -2
        size += length
    slots[len(choices)] = size
    return size


@kernel
def copy_rows(
    problem: Problem, choices: np.ndarray, held: np.ndarray, chain: Problem, low: int, high: int
) -> None:
    """Copy into `chain` each chosen row that it does not hold yet."""
    _, first, target, probability, ending, reward = problem
    _, slots, new_target, new_probability, new_ending, new_reward = chain
    for s in range(low, high):
        p = choices[s]
        if held[s] != p:
            held[s] = p
            new_reward[s], new_ending[s] = (reward[p], ending[p]) if p >= 0 else (0.0, 1.0)
            source = np.uint32(first[p])
            for k in range(np.uint32(slots[s]), np.uint32(slots[s + 1])):
                new_target[k], new_probability[k] = target[source], probability[source]
                source += np.uint32(1)


@kernel
def follow(
    chain: Problem,
    discount: float,
    values: np.ndarray,
    updated: np.ndarray,
    repeats: int,
    low: int,
    high: int,
) -> tuple[float, float]:
    """updated = r + gamma P values, an odd number of times. Returns the last change's range."""
    _, first, target, probability, _, reward = chain
    least, most = 0.0, 0.0
    for _repeat in range(repeats):
        least, most = np.inf, -np.inf
        for s in range(np.uint64(low), np.uint64(high)):
            expected = 0.0
            for k in range(np.uint32(first[s]), np.uint32(first[s + np.uint64(1)])):
                expected += probability[k] * values[np.uint32(target[k])]
            value = reward[s] + discount * expected
            least, most = min(least, value - values[s]), max(most, value - values[s])
            updated[s] = value
        values, updated = updated, values
    return least, most


@kernel
def shift_values(problem: Problem, discount: float, values: np.ndarray, shift: float) -> float:
    """Add `shift`, but give each absorbing state its exact value. Returns max |values|."""
    first_pair, first, target, _, ending, reward = problem
    size = 0.0
    for s in range(len(values)):
        head, tail = first_pair[s], first_pair[s + 1]
        absorbing, best = 0 < first[tail] - first[head] == tail - head, -np.inf
        for p in range(head, tail if absorbing else head):
            absorbing = absorbing and ending[p] == 0 and target[first[p]] == s
            best = max(best, reward[p])
        values[s] = best / (1 - discount) if absorbing else values[s] + shift
        size = max(size, abs(values[s]))
    return size


@kernel
def solve_small(
    problem: Problem, discount: float, cap: int, result: np.ndarray, choices: np.ndarray
) -> tuple[float, int]:
    """Policy iteration with dense elimination, all in one call. Returns the bound and the rounds.

    On a few states this is over before a loop in Python could begin.
    """
    _, first, target, probability, _, reward = problem
    states = len(result)
    system, values, ceiling = np.empty((states, states + 1)), np.zeros(states), reward.copy()
    choices[:] = -1
    size, rounds = 0.0, 0
    while True:
        ceiling[:] = np.inf
        least, most, rounding, changed = bellman(
            problem, discount, values, result, choices, ceiling, 0.0, size, 0, states
        )
        rounds, residual = rounds + 1, max(most, -least)
        if changed == 0 or residual <= rounding or rounds >= cap:
            return (discount * residual + rounding) / (1 - discount), rounds
        system[:] = 0
        for s in range(states):
            system[s, s], p = 1, choices[s]
            if p >= 0:
                system[s, states] = reward[p]
                for k in range(first[p], first[p + 1]):
                    system[s, target[k]] -= discount * probability[k]
        for i in range(states):  # Diagonal dominance makes pivoting needless.
            for j in range(i + 1, states):
                if system[j, i] != 0:
                    factor = system[j, i] / system[i, i]
                    for k in range(np.uint64(i + 1), np.uint64(states + 1)):
                        system[j, k] -= factor * system[i, k]
        size = 0.0
        for i in range(states - 1, -1, -1):
            known = system[i, states]
            for k in range(np.uint64(i + 1), np.uint64(states)):
                known -= system[i, k] * values[k]
            values[i] = known / system[i, i]
            size = max(size, abs(values[i]))
