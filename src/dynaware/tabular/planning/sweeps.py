"""Kernels that apply Bellman operators. Unsigned indices spare them a test for negative ones."""

import numpy as np

from dynaware.native import kernel, prefetch
from dynaware.tabular.planning.problem import EPSILON, Problem

Stats = tuple[float, float, float, int]
"""Least and greatest TV - V, a bound on the rounding in TV, and how many choices changed."""


DENSE_STATES = 64

_BLOCK = 512
_AHEAD = 8
"""How many rows ahead of its use a row is fetched from memory."""


@kernel
def _dot(target: np.ndarray, weight: np.ndarray, values: np.ndarray, begin: int, end: int) -> float:
    """One sparse row times `values`. Four sums at once hide the latency of addition."""
    k, stop, total = np.uint64(begin), np.uint64(end), 0.0
    if end - begin >= 16:
        one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
        second = third = fourth = 0.0
        while k + three < stop:
            total += weight[k] * values[np.uint32(target[k])]
            second += weight[k + one] * values[np.uint32(target[k + one])]
            third += weight[k + two] * values[np.uint32(target[k + two])]
            fourth += weight[k + three] * values[np.uint32(target[k + three])]
            k += np.uint64(4)
        total += second + third + fourth
    for rest in range(k, stop):
        total += weight[rest] * values[np.uint32(target[rest])]
    return total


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

    `ceiling[p] + rise` must be at least pair p's action value. A pair that cannot beat the last
    choice is then skipped without changing the result (Hastings and van Nunen, 1977). `size` is
    max |values|. Ties go to the first action.
    """
    first_pair, first, target, probability, _, reward = problem
    least, most, largest, longest, changed = np.inf, -np.inf, 0.0, 0, 0
    room, one = min(_BLOCK, high - low), np.uint64(1)
    for block in range(low, high, _BLOCK):
        room = max(room, first_pair[min(block + _BLOCK, high)] - first_pair[block])
    scratch = np.empty((3, room + 2 * _AHEAD), np.uint32)
    pairs, owners, leaders = scratch[0], scratch[1], scratch[2]
    for block in range(low, high, _BLOCK):
        states = range(np.uint64(block), np.uint64(min(block + _BLOCK, high)))
        # The last choices go first and set the bar. Listing rows before reading them lets them be
        # fetched ahead, and leaves no branch that depends on the data.
        for challengers in range(2):
            count = 0
            for s in states:
                head, tail = first_pair[s], first_pair[s + one]
                if not challengers:
                    lead = max(choices[s], head) if head < tail else -1
                    leaders[s - np.uint64(block)], choices[s] = choices[s], lead
                    improved[s] = -np.inf if head < tail else 0.0
                    pairs[np.uint64(count)], owners[np.uint64(count)] = lead, s
                    count += head < tail
                else:
                    lead, bar = choices[s], improved[s] - rise
                    for p in range(np.uint32(head), np.uint32(tail)):
                        pairs[np.uint64(count)], owners[np.uint64(count)] = p, s
                        count += (ceiling[p] >= bar) & (p != lead)
            pairs[count : count + 2 * _AHEAD] = 0
            scattered = size > 0 and len(target) > 1_000_000
            for i in range(np.uint64(count)):
                if scattered:
                    prefetch(first, pairs[i + np.uint64(2 * _AHEAD)])
                    prefetch(reward, pairs[i + np.uint64(2 * _AHEAD)])
                    soon = first[pairs[i + np.uint64(_AHEAD)]]
                    prefetch(target, soon)
                    prefetch(target, soon + 9)
                    prefetch(probability, soon)
                    prefetch(probability, soon + 8)
                p, s = pairs[i], owners[i]
                q = reward[p]
                if size > 0:
                    begin, end = first[p], first[np.uint64(p) + one]
                    q += discount * _dot(target, probability, values, begin, end)
                    longest = max(longest, end - begin)
                ceiling[p] = q - rise
                best, chosen = improved[s], choices[s]
                wins = (q > best) | ((q == best) & (p < chosen))
                improved[s], choices[s] = max(q, best), np.int32(p) if wins else chosen
        for s in states:
            changed += choices[s] != np.int32(leaders[s - np.uint64(block)])
            least, most = min(least, improved[s] - values[s]), max(most, improved[s] - values[s])
            largest = max(largest, abs(improved[s]))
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
def survey(first_pair: np.ndarray, ending: np.ndarray, reward: np.ndarray) -> tuple[bool, float]:
    """Whether an episode can end, and the largest size of a reward."""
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
        length = int(slots[s + 1] - slots[s]) if held[s] == p else -1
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
        if s + 2 * _AHEAD < high:
            later, soon = choices[s + 2 * _AHEAD], choices[s + _AHEAD]
            if held[s + 2 * _AHEAD] != later:
                prefetch(first, later)
                prefetch(reward, later)
                prefetch(ending, later)
            if held[s + _AHEAD] != soon:
                prefetch(target, first[soon])
                prefetch(target, first[soon] + 9)
                prefetch(probability, first[soon])
                prefetch(probability, first[soon] + 8)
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
            expected = _dot(target, probability, values, first[s], first[s + np.uint64(1)])
            value = reward[s] + discount * expected
            least, most = min(least, value - values[s]), max(most, value - values[s])
            updated[s] = value
        values, updated = updated, values
    return least, most


@kernel
def relax(problem: Problem, discount: float, gain: float, values: np.ndarray, sweeps: int) -> int:
    """Gauss-Seidel on rewards less `gain`, backwards and forwards in turn. Returns the sweeps made.

    One such sweep can carry an improvement along a whole path, where a greedy step moves it by one
    state.
    """
    first_pair, first, target, probability, _, reward = problem
    states = len(values)
    for sweep in range(sweeps):
        moved = False
        for i in range(states):
            s = np.uint64(i if sweep % 2 else states - 1 - i)
            head, tail = np.uint32(first_pair[s]), np.uint32(first_pair[s + np.uint64(1)])
            best, k = -np.inf if head < tail else gain, np.uint64(first[head])
            for p in range(head, tail):
                expected, end = 0.0, np.uint64(first[p + np.uint64(1)])
                while k < end:
                    expected += probability[k] * values[np.uint32(target[k])]
                    k += np.uint64(1)
                best = max(best, reward[p] + discount * expected)
            moved |= best - gain != values[s]
            values[s] = best - gain
        if not moved:
            return sweep + 1
    return sweeps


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
    """A whole solve in one call, which is over before a loop in Python could begin.

    A few states get policy iteration by dense elimination; more get a bounded try of Gauss-Seidel.
    Returns the error bound and the iterations.
    """
    first_pair, first, target, probability, _, reward = problem
    states, dense = len(result), len(result) <= DENSE_STATES
    system, values = np.empty((states * dense, states + 1)), np.zeros(states)
    ceiling = np.empty(len(reward))
    choices[:] = -1
    size, rounds, low = 0.0, 0, np.int64(0)
    if not dense:
        floor = 0.0
        for p in range(len(reward)):
            floor = min(floor, reward[p] / (1 - discount))
        for s in range(states):
            values[s] = floor if first_pair[s] < first_pair[s + 1] else 0.0
        rounds = relax(problem, discount, 0.0, values, min(cap - 1, 20))
        for s in range(states):
            size = max(size, abs(values[s]))
    while True:
        ceiling[:] = np.inf
        least, most, rounding, changed = bellman(
            problem, discount, values, result, choices, ceiling, 0.0, size, low, states
        )
        rounds, residual = rounds + 1, max(most, -least)
        if changed == 0 or residual <= rounding or rounds >= cap or not dense:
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
