"""What samples or a log have shown of an MDP: counts of transitions, never the samples."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from dynaware.native import in_parallel, kernel
from dynaware.tabular.building import offsets, read_only
from dynaware.tabular.mdp import END, MDP, start_distribution

MOST_SAMPLES = 2**40
"""The limit for one pair. Confidence is shared out over the counts up to it."""


class Cells(NamedTuple):
    """One entry for each distinct (pair, next state), with the moments of its rewards."""

    pair: Int[np.ndarray, "cells"]
    next_state: Int[np.ndarray, "cells"]  # A position among the states, or END.
    samples: Int[np.ndarray, "cells"]
    mean: Float[np.ndarray, "cells"]
    scatter: Float[np.ndarray, "cells"]  # The sum of squared deviations from `mean`.
    least: Float[np.ndarray, "cells"]
    most: Float[np.ndarray, "cells"]

    def take(self, index: np.ndarray) -> Cells:
        return Cells(*(column[index] for column in self))


def tally(
    pair: np.ndarray, next_state: np.ndarray, reward: np.ndarray, samples: np.ndarray | None = None
) -> Cells:
    """The cells of some transitions, each seen `samples` times (by default once)."""
    reward = np.asarray(reward, float)
    where = np.asarray(pair, np.int32), np.asarray(next_state, np.int32)
    if samples is not None:
        return merge([Cells(*where, samples, reward, np.zeros(len(reward)), reward, reward)])
    # The split depends on the size alone, so that the number of cores changes no digit.
    rows = [np.array_split(x, 2 if len(reward) > 2**20 else 1) for x in (*where, reward)]
    halves = in_parallel(_tally_rows, list(zip(*rows, strict=True)))
    return merge([NOTHING, *(part for parts in halves for part in parts)])


def _tally_rows(pair: np.ndarray, next_state: np.ndarray, reward: np.ndarray) -> list[Cells]:
    rows = read_only(np.int32, pair), read_only(np.int32, next_state), read_only(float, reward)
    parts: list[Cells] = []
    done = 0
    while done < len(reward):
        room = 1 << min(len(reward) - done, 2**18 - 1 if not parts else 2**21 - 1).bit_length()
        slots, keys = np.full(2 * room, -1, np.int32), np.empty(room, np.int64)
        moments = np.zeros((room, 5))
        done, used = _count(*rows, done, slots, keys, moments)
        keys, (count, *figures) = keys[:used], moments[:used].T.copy()
        found = (keys >> 32).astype(np.int32), (keys % 2**32 - 2).astype(np.int32)
        parts.append(Cells(*found, count.astype(np.int64), *figures))
    return parts


@kernel
def _count(
    pair: np.ndarray,
    next_state: np.ndarray,
    reward: np.ndarray,
    begin: int,
    slots: np.ndarray,
    keys: np.ndarray,
    moments: np.ndarray,
) -> tuple[int, int]:
    """Welford's updates through a hash table, from row `begin` until the table is full.

    Returns the row reached and the number of cells.
    """
    mask, used = len(slots) - 1, 0
    for row in range(begin, len(reward)):
        key, x = (np.int64(pair[row]) << 32) + next_state[row] + 2, reward[row]
        mixed = key * -7046029254386353131  # Fibonacci hashing.
        slot = ((mixed >> 40) ^ (mixed >> 20)) & mask
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            if used == len(keys):
                return row, used
            slots[slot], keys[used] = used, key
            moments[used, 1] = moments[used, 3] = moments[used, 4] = x
            used += 1
        cell = slots[slot]
        moments[cell, 0] += 1
        deviation, share = x - moments[cell, 1], 1 / moments[cell, 0]
        moments[cell, 1] += deviation * share
        moments[cell, 2] += deviation**2 * (1 - share)
        moments[cell, 3], moments[cell, 4] = min(moments[cell, 3], x), max(moments[cell, 4], x)
    return len(reward), used


def merge(parts: Sequence[Cells]) -> Cells:
    """The cells of all `parts` together, sorted by pair and next state."""
    cells = parts[0] if len(parts) == 1 else Cells(*map(np.concatenate, zip(*parts, strict=True)))
    key = (cells.pair.astype(np.int64) << 32) + cells.next_state
    if (key[1:] > key[:-1]).all():
        return cells
    order = np.argsort(key, kind="stable")
    cells, key = cells.take(order), key[order]
    opens = np.concatenate([[True], key[1:] != key[:-1]])
    heads, group = np.flatnonzero(opens), np.cumsum(opens) - 1
    samples = np.add.reduceat(cells.samples, heads)
    least, most = np.minimum.reduceat(cells.least, heads), np.maximum.reduceat(cells.most, heads)
    # Measuring from the least reward keeps a constant reward exact.
    mean = least + np.add.reduceat(cells.samples * (cells.mean - least[group]), heads) / samples
    scatter = cells.scatter + cells.samples * (cells.mean - mean[group]) ** 2
    where = cells.pair[heads], cells.next_state[heads]
    return Cells(*where, samples, mean, np.add.reduceat(scatter, heads), least, most)


NOTHING = tally(np.empty(0), np.empty(0), np.empty(0), np.empty(0, np.int64))


def blank_model(
    states: np.ndarray,
    actions: np.ndarray,
    pair_state: np.ndarray,
    pair_action: np.ndarray,
    *,
    start: object = None,
    minimize: bool = False,
    discount: float | None = None,
) -> MDP:
    """An MDP that only lists pairs, sorted by state and action: each ends at once and pays 0."""
    pairs = len(pair_state)
    return MDP(
        states=states,
        actions=actions,
        first_pair=offsets(np.bincount(pair_state, minlength=len(states))),
        pair_action=np.asarray(pair_action, np.int32),
        transitions=csr_array((pairs, len(states))),
        end_probability=np.ones(pairs),
        rewards=np.zeros(pairs),
        start=start_distribution(start, states),
        minimize=minimize,
        discount=discount,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Experience:
    """Counts of transitions, with what is known of the process beyond them.

    Attributes:
        space: the states, the available pairs (seen or not), the start and the sense, as a
            `blank_model`.
        cells: the counts, sorted by pair and next state.
        reward_range: the declared least and greatest reward of a step; never the observed ones.
        may_end: whether an episode can end.
        logged: whether this is a log, beyond whose states there may be others.
        fixed: whether each pair's number of samples was set before any was seen.
        notes: how the source was read.
    """

    space: MDP
    cells: Cells = NOTHING
    reward_range: tuple[float, float] | None = None
    may_end: bool = True
    logged: bool = False
    fixed: bool = False
    notes: tuple[str, ...] = ()

    @cached_property
    def first_cell(self) -> Int[np.ndarray, "pairs+1"]:
        """Pair p owns cells `first_cell[p]:first_cell[p + 1]`."""
        return offsets(np.bincount(self.cells.pair, minlength=self.space.num_pairs))

    @cached_property
    def counts(self) -> Int[np.ndarray, "pairs"]:
        """The number of samples of each pair of `space`."""
        return np.diff(np.concatenate([[0], np.cumsum(self.cells.samples)])[self.first_cell])

    @cached_property
    def frequency(self) -> Float[np.ndarray, "cells"]:
        """Each cell's share of its pair's samples."""
        return self.cells.samples / self.counts[self.cells.pair]

    @cached_property
    def reward_variance(self) -> Float[np.ndarray, "pairs"]:
        """The part of the variance of each pair's rewards that the next state does not explain."""
        scatter = np.bincount(self.cells.pair, self.cells.scatter, self.space.num_pairs)
        return scatter / np.maximum(self.counts, 1)

    @property
    def samples(self) -> int:
        return int(self.counts.sum())

    def average(self, per_cell: Float[np.ndarray, "cells"]) -> Float[np.ndarray, "pairs"]:
        """The mean over each pair's samples; 0 for an unseen pair."""
        return np.bincount(self.cells.pair, self.frequency * per_cell, self.space.num_pairs)

    @cached_property
    def padded_model(self) -> MDP:
        """The empirical MDP on all pairs of `space`. An unseen pair ends at once and pays 0."""
        stays = self.cells.next_state != END
        rows = self.frequency[stays], self.cells.next_state[stays], offsets(stays)[self.first_cell]
        transitions = csr_array(rows, shape=self.space.transitions.shape)
        transitions.has_canonical_format = True
        return dataclasses.replace(
            self.space,
            transitions=transitions,
            end_probability=self.average(~stays) + (self.counts == 0),
            rewards=self.average(self.cells.mean),
        )

    @cached_property
    def model(self) -> MDP:
        """The empirical MDP on the pairs seen. A state with none is terminal, and so worth 0."""
        padded, seen = self.padded_model, self.counts > 0
        if seen.all():
            return padded
        return dataclasses.replace(
            padded,
            first_pair=offsets(seen)[padded.first_pair],
            pair_action=padded.pair_action[seen],
            transitions=padded.transitions[np.flatnonzero(seen)],
            end_probability=padded.end_probability[seen],
            rewards=padded.rewards[seen],
        )

    def with_cells(self, cells: Cells) -> Experience:
        return dataclasses.replace(self, cells=cells)

    def negated(self) -> Experience:
        """The same with the sign of every reward, and the sense, reversed."""
        cells, declared = self.cells, self.reward_range
        return dataclasses.replace(
            self,
            space=dataclasses.replace(self.space, minimize=not self.space.minimize),
            cells=cells._replace(mean=-cells.mean, least=-cells.most, most=-cells.least),
            reward_range=None if declared is None else (-declared[1], -declared[0]),
        )

    def as_rewards(self) -> Experience:
        """This experience with any costs turned into rewards."""
        return self.negated() if self.space.minimize else self

    def __repr__(self) -> str:
        size = (
            f"Experience: {self.samples:,} transitions, {self.space.num_states:,} states, "
            f"{np.count_nonzero(self.counts):,} of {self.space.num_pairs:,} pairs seen"
        )
        return "\n".join([size, *self.notes])
