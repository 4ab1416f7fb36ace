"""What samples or a log have shown of an MDP: counts of transitions, never the samples."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from dynaware.tabular.building import _as, offsets
from dynaware.tabular.compiled import kernel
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

    def take(self, index: np.ndarray) -> "Cells":
        return Cells(*(column[index] for column in self))


def tally(
    pair: np.ndarray, next_state: np.ndarray, reward: np.ndarray, samples: np.ndarray | None = None
) -> Cells:
    """The cells of some transitions, each seen `samples` times (by default once)."""
    reward = np.asarray(reward, float)
    where = np.asarray(pair, np.int32), np.asarray(next_state, np.int32)
    if samples is not None:
        return merge([Cells(*where, samples, reward, np.zeros(len(reward)), reward, reward)])
    parts, done = [NOTHING], 0
    rows = [_as(column.dtype, column) for column in (*where, reward)]
    while done < len(reward):
        slots = 2 << min(len(reward) - done, 2**11 * 8 ** len(parts), 2**21).bit_length()
        keys, moments = np.full(slots, -1), np.zeros((slots, 5))
        done = _count(*rows, done, keys, moments)
        used = np.flatnonzero(keys >= 0)
        keys, (count, *figures) = keys[used], moments[used].T
        found = (keys >> 32).astype(np.int32), (keys % 2**32 - 2).astype(np.int32)
        parts.append(Cells(*found, count.astype(np.int64), *figures))
    return merge(parts)


@kernel
def _count(
    pair: np.ndarray,
    next_state: np.ndarray,
    reward: np.ndarray,
    begin: int,
    keys: np.ndarray,
    moments: np.ndarray,
) -> int:
    """Welford's updates in a hash table, from row `begin` until it is half full; returns the row."""
    mask, room = len(keys) - 1, len(keys) // 2
    for row in range(begin, len(reward)):
        key, x = (np.int64(pair[row]) << 32) + next_state[row] + 2, reward[row]
        mixed = key * -7046029254386353131  # Fibonacci hashing.
        slot = ((mixed >> 40) ^ (mixed >> 20)) & mask
        while keys[slot] != key and keys[slot] >= 0:
            slot = (slot + 1) & mask
        if keys[slot] < 0:
            if not room:
                return row
            keys[slot], room = key, room - 1
            moments[slot, 1] = moments[slot, 3] = moments[slot, 4] = x
        moments[slot, 0] += 1
        deviation = x - moments[slot, 1]
        if deviation:
            moments[slot, 1] += deviation / moments[slot, 0]
            moments[slot, 2] += deviation**2 * (1 - 1 / moments[slot, 0])
            moments[slot, 3], moments[slot, 4] = min(moments[slot, 3], x), max(moments[slot, 4], x)
    return len(reward)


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

    def with_cells(self, cells: Cells) -> "Experience":
        return dataclasses.replace(self, cells=cells)

    def negated(self) -> "Experience":
        """The same with the sign of every reward, and the sense, reversed."""
        cells, declared = self.cells, self.reward_range
        return dataclasses.replace(
            self,
            space=dataclasses.replace(self.space, minimize=not self.space.minimize),
            cells=cells._replace(mean=-cells.mean, least=-cells.most, most=-cells.least),
            reward_range=None if declared is None else (-declared[1], -declared[0]),
        )

    def as_rewards(self) -> "Experience":
        """This experience with any costs turned into rewards."""
        return self.negated() if self.space.minimize else self

    def __repr__(self) -> str:
        size = (
            f"Experience: {self.samples:,} transitions, {self.space.num_states:,} states, "
            f"{np.count_nonzero(self.counts):,} of {self.space.num_pairs:,} pairs seen"
        )
        return "\n".join([size, *self.notes])
