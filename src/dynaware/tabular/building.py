"""Checks and tidies transitions into an MDP. Every constructor and reader ends here."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dynaware.checks import LARGEST_REWARD, check_size
from dynaware.errors import InputError
from dynaware.ids import one_line, positions
from dynaware.native import in_parallel, kernel, split
from dynaware.tabular.mdp import END, MDP, Outcomes, start_distribution


def from_outcomes(
    states: np.ndarray,
    actions: np.ndarray,
    state: np.ndarray,
    action: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    **options: Any,
) -> MDP:
    """An MDP from one entry for each outcome, in any order.

    `state`, `action` and `next_state` are positions in the ids `states` and `actions`, and the next
    state END ends the episode. Repeated entries add up. `options` are those of `from_rows`.
    """
    check_size(len(state), "transitions")
    state, action, next_state = (read_only(np.int32, x) for x in (state, action, next_state))
    first = _pair_starts(state, action)
    if not len(first):
        order = _group(state, action, len(states), len(actions))
        columns = state, action, next_state, np.asarray(probability), np.asarray(reward)
        state, action, next_state, probability, reward = (x.take(order) for x in columns)
        first = _pair_starts(state, action)
    heads = first[:-1]
    rows = Outcomes(first, next_state, probability, reward)
    return from_rows(states, actions, state[heads], action[heads], rows, None, **options)


def from_rows(
    states: np.ndarray,
    actions: np.ndarray,
    pair_state: np.ndarray,
    pair_action: np.ndarray,
    rows: Outcomes,
    pair_reward: np.ndarray | None,
    *,
    terminal: Iterable[Any] | None = None,
    start: Any = None,
    minimize: bool = False,
    discount: float | None = None,
    must_finish: bool = False,
    notes: Iterable[str] = (),
    source: str = "",
) -> MDP:
    """An MDP from unchecked `rows`, one for each pair in any order. No argument is changed.

    With `pair_reward`, `rows.reward` is not read. `source` names the input in messages.
    """
    prefix = f"{source}: " if source else ""
    check_size(len(rows.probability), "transitions")
    first, targets = read_only(np.int32, rows.first), read_only(np.int32, rows.next_state)
    probability = read_only(float, rows.probability)
    reward = read_only(float, rows.reward if pair_reward is None else ())
    pair_state, pair_action = read_only(np.int32, pair_state), read_only(np.int32, pair_action)

    def place(pair: int) -> str:
        state, action = one_line(states[pair_state[pair]]), one_line(actions[pair_action[pair]])
        return f"{prefix}state {state}, action {action}"

    pairs = len(pair_state)
    total, rewards, sizes = np.empty(pairs), np.empty(pairs), np.empty(pairs, np.int32)
    shared = first, probability, reward, total, rewards, sizes
    varies = any(in_parallel(_measure, [(*shared, *part) for part in split(pairs, len(targets))]))
    if pair_reward is not None:
        rewards = read_only(float, pair_reward)

    available = (sizes > 0) & (rewards != (np.inf if minimize else -np.inf))
    if terminal is not None:
        available &= ~np.isin(pair_state, terminal_states(terminal, states))
    if not available.any():
        raise InputError(f"{prefix}no state has an action. List at least one transition.")

    # Each probability may be off by half a unit in the fourth decimal. NaN fails the test too.
    correction = np.where(available, np.abs(total - 1), 0)
    for pair in np.flatnonzero(~(correction <= np.minimum(5e-5 * sizes, 1e-3)))[:1]:
        raise InputError(f"{place(pair)}: {_fault(probability[first[pair] : first[pair + 1]])}")
    for pair in np.flatnonzero(available & ~(np.abs(rewards) <= LARGEST_REWARD))[:1]:
        raise InputError(
            f"{place(pair)}: the reward is {rewards[pair]}. Give a number no larger than "
            f"{LARGEST_REWARD:g} in size, or leave the action out if it is unavailable."
        )
    notes = list(notes)
    if correction.max() > 1e-12:
        notes.append(
            f"Rescaled {np.count_nonzero(correction > 1e-12):,} rows of probabilities to sum to 1; "
            f"the largest correction was {correction.max():.2g}."
        )

    kept = np.flatnonzero(available).astype(np.int32)
    if len(_pair_starts(pair_state, pair_action)) != pairs + 1:
        kept = kept[_group(pair_state[kept], pair_action[kept], len(states), len(actions))]
        for twice in np.flatnonzero(np.diff(_pair_starts(pair_state[kept], pair_action[kept])) > 1):
            raise InputError(f"{place(kept[twice])} has more than one row. Keep one.")

    tidy_first = offsets(sizes[kept])
    size = tidy_first[-1]
    tidy = Outcomes(tidy_first, np.empty(size, np.int32), np.empty(size), np.empty(size * varies))
    ending = np.zeros(len(kept))
    copied = kept, first, targets, probability, reward, total, *tidy, ending
    repeats = any(in_parallel(_tidy, [(*copied, *part) for part in split(len(kept), size)]))
    return MDP(
        states=states,
        actions=actions,
        first_pair=offsets(np.bincount(pair_state[kept], minlength=len(states))),
        pair_action=pair_action[kept],
        transitions=_matrix(tidy, len(states), repeats or bool(ending.any())),
        end_probability=ending,
        rewards=rewards[kept],
        start=start_distribution(start, states),
        minimize=bool(minimize),
        discount=discount,
        must_finish=must_finish,
        listed_outcomes=tidy if varies else None,
        notes=tuple(notes),
    )


def terminal_states(terminal: Any, states: np.ndarray) -> np.ndarray:
    """Positions, from one id, several, or a flag for each state."""
    listed: list[Any] = [terminal] if np.isscalar(terminal) else list(terminal)
    flags = len(listed) == len(states) and all(np.isscalar(x) and x in (0, 1) for x in listed)
    # Past two states, zeros and ones repeat, and so cannot be ids.
    if flags and (len(states) > 2 or isinstance(listed[0], bool | np.bool_)):
        return np.flatnonzero(listed)
    return positions(listed, states, "terminal state")


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of consecutive groups starts, and where the last one ends."""
    first = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=first[1:])
    return first


def read_only(dtype: Any, array: Any) -> np.ndarray:
    """A contiguous view that cannot be written, so that a kernel compiles once for any array."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


def _fault(row: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        total = f"sum to {row.sum():.12g}"
    for wrong in row[~(row >= 0)][:1]:
        return f"one probability is {wrong:g}, and together they {total}. Each must be 0 to 1."
    if row.sum() > 1:
        return f"probabilities {total}, not 1. Correct them, or remove rows listed twice."
    return (
        f"probabilities {total}, not 1. Correct them, check that no row is missing or cut off, "
        "or send the remainder to a terminal state."
    )


def _matrix(rows: Outcomes, states: int, merge: bool) -> csr_array:
    """The transition matrix; it shares the arrays of `rows` unless entries must go or `merge`."""
    shape = len(rows.first) - 1, states
    if not merge:
        matrix = csr_array((rows.probability, rows.next_state, rows.first), shape=shape)
        matrix.has_canonical_format = True
        return matrix
    stays = rows.next_state != END
    first = offsets(stays)[rows.first]
    matrix = csr_array((rows.probability[stays], rows.next_state[stays], first), shape=shape)
    matrix.sum_duplicates()
    return matrix


def _pair_starts(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Where each run of one pair starts, and the last ends; empty if pairs are out of order."""
    first = np.empty(len(state) + 1, np.int32)
    return first[: _find_runs(read_only(np.int32, state), read_only(np.int32, action), first)]


@kernel
def _find_runs(state: np.ndarray, action: np.ndarray, first: np.ndarray) -> int:
    runs, previous = 0, -1
    for entry in range(len(state)):
        key = np.int64(state[entry]) << 32 | action[entry]
        if key < previous:
            return 0
        first[runs] = entry
        runs += key != previous
        previous = key
    first[runs] = len(state)
    return runs + 1


def _group(state: np.ndarray, action: np.ndarray, states: int, actions: int) -> np.ndarray:
    """The stable order by state and then action: two counting sorts."""
    order = np.arange(len(state), dtype=np.int32)
    for key, count in ((action, actions), (state, states)):
        previous, order = order, np.empty_like(order)
        _scatter(
            read_only(np.int32, key), previous, offsets(np.bincount(key, minlength=count)), order
        )
    return order


@kernel
def _scatter(key: np.ndarray, entries: np.ndarray, free: np.ndarray, order: np.ndarray) -> None:
    for entry in entries:
        order[free[key[entry]]] = entry
        free[key[entry]] += 1


@kernel
def _measure(
    first: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    total: np.ndarray,
    mean_reward: np.ndarray,
    sizes: np.ndarray,
    low: int,
    high: int,
) -> bool:
    """Each row's sum (NaN if an entry is negative), mean reward and count of nonzero entries.

    Returns whether rewards vary within any row.
    """
    varies = False
    for row in range(low, high):
        mass, size, negative = 0.0, 0, False
        for k in range(np.uint32(first[row]), np.uint32(first[row + 1])):
            mass += probability[k]
            size += probability[k] != 0
            negative |= probability[k] < 0
        total[row], sizes[row] = np.nan if negative else mass, size
        if len(reward):
            earned, least, most = 0.0, np.inf, -np.inf
            for k in range(np.uint32(first[row]), np.uint32(first[row + 1])):
                if probability[k] != 0:
                    earned += probability[k] * reward[k]
                    least, most = min(least, reward[k]), max(most, reward[k])
            varies |= least < most
            # A reward that all outcomes share is kept to the last bit.
            mean_reward[row] = least if least == most and earned == earned else earned / mass
    return varies


@kernel
def _tidy(
    kept: np.ndarray,
    first: np.ndarray,
    targets: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    total: np.ndarray,
    new_first: np.ndarray,
    new_targets: np.ndarray,
    new_probability: np.ndarray,
    new_reward: np.ndarray,
    ending: np.ndarray,
    low: int,
    high: int,
) -> bool:
    """Copy the `kept` rows rescaled, sorted and without zeros. Returns whether targets repeat."""
    repeats, paid = False, len(new_reward) > 0
    for pair in range(low, high):
        row, head = kept[pair], int(new_first[pair])
        tail, previous, ordered = head, END - 1, True
        for k in range(np.uint32(first[row]), np.uint32(first[row + 1])):
            if probability[k] != 0:
                new_targets[tail], new_probability[tail] = targets[k], probability[k] / total[row]
                if paid:
                    new_reward[tail] = reward[k]
                if targets[k] == END:
                    ending[pair] += new_probability[tail]
                ordered &= targets[k] > previous
                previous = targets[k]
                tail += 1
        if ordered:
            continue
        gap = tail - head
        while gap > 1:  # Shell sort, which is insertion sort on short rows.
            gap = 1 if gap < 24 else gap * 3 // 8 | 1
            for i in range(head + gap, tail):
                target, chance, j = new_targets[i], new_probability[i], i
                earned = new_reward[i] if paid else 0.0
                while j - gap >= head and new_targets[j - gap] > target:
                    new_targets[j] = new_targets[j - gap]
                    new_probability[j] = new_probability[j - gap]
                    if paid:
                        new_reward[j] = new_reward[j - gap]
                    j -= gap
                new_targets[j], new_probability[j] = target, chance
                if paid:
                    new_reward[j] = earned
        for i in range(head + 1, tail):
            repeats |= new_targets[i] == new_targets[i - 1]
    return repeats
