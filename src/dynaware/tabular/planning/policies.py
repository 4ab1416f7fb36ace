"""A policy in terms of an MDP's pairs, and how to make one from states and action ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from dynaware.errors import InputError
from dynaware.ids import positions
from dynaware.tabular.mdp import MDP


@dataclass(frozen=True, eq=False)
class PairPolicy:
    """A policy in terms of an MDP's pair numbers. It is trusted, and so the quickest to evaluate.

    Give one of `pairs`, the pair taken in each state (-1 in a terminal state; a row for each step
    if the policy changes with time), and `weights`, each pair's probability in its state.
    """

    pairs: np.ndarray | None = None
    weights: Float[np.ndarray, "pairs"] | None = None

    @property
    def timed(self) -> bool:
        return self.pairs is not None and self.pairs.ndim == 2

    def probabilities(self, num_pairs: int, step: int = 0) -> Float[np.ndarray, "pairs"]:
        """The probability of each pair in its state."""
        if self.pairs is None:
            return np.asarray(self.weights, dtype=float)
        taken = self.pairs[step] if self.timed else self.pairs
        return np.bincount(taken[taken >= 0], minlength=num_pairs).astype(float)


def from_entries(mdp: MDP, state: np.ndarray, action: np.ndarray, chance: Any) -> PairPolicy:
    """The policy that takes the id `action[i]` at position `state[i]` with `chance[i]`."""
    try:
        chance = np.asarray(chance, dtype=float)
    except TypeError, ValueError:
        raise InputError("The policy's probabilities must be numbers.") from None
    used = (chance != 0) & ~mdp.terminal[state]
    state, chance = state[used], chance[used]
    pairs = find_pairs(mdp, state, action[used])
    silent = np.flatnonzero(~mdp.terminal & (np.bincount(state, minlength=mdp.num_states) == 0))
    for missing in silent.tolist():
        if not _indifferent(mdp, missing):
            raise InputError(
                f"The policy gives no action for state {mdp.states[missing]}. Add one."
            )
    state, pairs = np.append(state, silent), np.append(pairs, mdp.first_pair[silent])
    chance = np.append(chance, np.ones(len(silent)))
    total = np.bincount(state, np.where(chance > 0, chance, np.nan), mdp.num_states)
    for wrong in np.flatnonzero(~mdp.terminal & ~(np.abs(total - 1) <= 1e-3))[:1]:
        raise InputError(
            f"The policy's probabilities in state {mdp.states[wrong]} are "
            f"{chance[state == wrong][:8].tolist()}. They must be positive and sum to 1."
        )
    if len(pairs) > np.count_nonzero(total):
        return PairPolicy(weights=np.bincount(pairs, chance / total[state], mdp.num_pairs))
    taken = np.full(mdp.num_states, -1, np.int32)
    taken[state] = pairs
    return PairPolicy(taken)


def find_pairs(mdp: MDP, state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """The pair of each state position and action id; -1 where the state is terminal."""
    acting = ~mdp.terminal[state]
    state, action = state[acting], action[acting]
    numbered = mdp.actions.dtype.kind in "iu" and action.dtype.kind in "iu"
    if numbered and np.array_equal(mdp.actions, np.arange(mdp.num_actions)):
        code = np.where((action >= 0) & (action < mdp.num_actions), action, -1).astype(np.int64)
    else:
        code = positions(action, mdp.actions, "action")
    keys = mdp.pair_state.astype(np.int64) * mdp.num_actions + mdp.pair_action
    wanted = state.astype(np.int64) * mdp.num_actions + code
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    for wrong in np.flatnonzero((keys[found] != wanted) | (code < 0))[:1]:
        offered = mdp.actions[mdp.pair_action[mdp.pair_state == state[wrong]]]
        raise InputError(
            f"The policy takes action {action[wrong]} in state {mdp.states[state[wrong]]}, where "
            f"it is not available. Choose from: {', '.join(map(str, offered[:20]))}."
        )
    pairs = np.full(len(acting), -1, np.int32)
    pairs[acting] = found
    return pairs


def _indifferent(mdp: MDP, state: int) -> bool:
    """Whether all actions of `state` do the same, so that a policy need not choose."""
    pairs, rows = slice(*mdp.first_pair[state : state + 2]), mdp.transitions
    first = rows.indptr[pairs.start : pairs.stop + 1]
    if np.ptp(np.diff(first)) or np.ptp(mdp.rewards[pairs]):
        return False
    shape = len(first) - 1, first[1] - first[0]
    blocks = (array[first[0] : first[-1]].reshape(shape) for array in (rows.indices, rows.data))
    return all((block == block[0]).all() for block in blocks)
