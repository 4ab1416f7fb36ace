"""The record of a finite MDP."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from dynaware.errors import InputError
from dynaware.ids import id_column, positions

if TYPE_CHECKING:
    import polars as pl

END = -1
"""The next state of an outcome that ends the episode."""


class Outcomes(NamedTuple):
    """All that one step can bring. Pair p owns entries `first[p]:first[p + 1]`, which sum to 1.

    A next state appears more than once in a pair if the source listed it more than once.
    """

    first: Int[np.ndarray, "pairs+1"]
    next_state: Int[np.ndarray, "outcomes"]  # A position in `MDP.states`, or END.
    probability: Float[np.ndarray, "outcomes"]
    reward: Float[np.ndarray, "outcomes"]


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A finite MDP, with one sparse row for each available (state, action) pair.

    Build one with a `from_...` method, which checks its input; the fields are then trusted, and
    must not be changed in place. Pairs are grouped by state and ordered by action. An episode ends
    in a *terminal state*, which has no pairs and is worth 0, or with a pair's `end_probability`.

    Attributes:
        states, actions: the user's own ids. All other fields hold positions in these two.
        first_pair: state s owns pairs `first_pair[s]:first_pair[s + 1]`; int32.
        pair_action: the action of each pair; int32.
        transitions: P(next state | pair), in canonical form with int32 indices.
        end_probability: the mass that each row of `transitions` lacks; exactly 0 if it lacks none.
        rewards: the expected reward of each pair, or its cost if `minimize`, with the user's sign.
        start: the distribution of the first state.
        minimize: whether `rewards` are costs.
        discount: the source's own discount, used when a call names no criterion.
        must_finish: whether, at discount 1, an episode that never ends totals +infinity even if
            it collects nothing. This is how PRISM and Storm define the reward until a target.
        listed_outcomes: set where rewards vary within a pair. Read it through `outcomes`.
        notes: how the source was read, and what was repaired.
    """

    states: np.ndarray
    actions: np.ndarray
    first_pair: Int[np.ndarray, "states+1"]
    pair_action: Int[np.ndarray, "pairs"]
    transitions: csr_array
    end_probability: Float[np.ndarray, "pairs"]
    rewards: Float[np.ndarray, "pairs"]
    start: Float[np.ndarray, "states"]
    minimize: bool = False
    discount: float | None = None
    must_finish: bool = False
    listed_outcomes: Outcomes | None = None
    notes: tuple[str, ...] = ()

    @staticmethod
    def from_arrays(
        P: Any,
        R: Any,
        *,
        layout: Literal["states_first", "actions_first"] | None = None,
        reward_axes: str | Iterable[str] | None = None,
        states: Any = None,
        actions: Any = None,
        **options: Any,
    ) -> MDP:
        """From transition probabilities `P` and rewards `R`, each dense or sparse.

        Args:
            P: of shape (S, A, S) or (A, S, S); a list of matrices; or those matrices stacked. A
                row of zeros, or a reward of minus infinity, marks an action as unavailable.
            R: of shape (S,), (S, A) or that of `P`.
            layout: "states_first" or "actions_first". Required unless P's shape allows only one.
            reward_axes: any other meaning of R's axes, such as "next_state" or "action,state".
            states, actions: labels in place of 0, 1, 2, ...
            options: `terminal` (state ids), `start` (a state id, a mapping from ids to
                probabilities, or a probability for each state), `minimize` and `discount`.
        """
        from dynaware.tabular.arrays import from_arrays

        return from_arrays(P, R, layout, reward_axes, states, actions, **options)

    @staticmethod
    def from_pairs(
        states: Any, actions: Any, P: Any, R: Any, *, labels: Any = None, **options: Any
    ) -> MDP:
        """From one row of `P` for each available pair, in any order.

        Args:
            states: the state of each row, as a column number of `P`.
            actions: the action id of each row.
            P: of shape (pairs, S), dense or sparse.
            R: of shape (pairs,) or (pairs, S).
            labels: state ids in place of 0, 1, 2, ...
            options: as in `from_arrays`.
        """
        from dynaware.tabular.arrays import from_pairs

        return from_pairs(states, actions, P, R, labels, **options)

    @staticmethod
    def from_table(
        frame: Any, *, columns: Mapping[str, str] | str | None = None, **options: Any
    ) -> MDP:
        """From a pandas or Polars frame, or a dict of columns, with one row for each transition.

        The columns are state, action, next_state, probability, reward (or cost) and optionally
        terminated. `columns` maps these names to the frame's own; `options` are as in
        `from_arrays`.
        """
        from dynaware.tabular.transition_table import read_transitions

        return read_transitions(frame, columns=columns, **options)

    @staticmethod
    def from_gymnasium(env: Any, **env_kwargs: Any) -> MDP:
        """From the table `P` of a toy-text environment, given its id, itself or the table."""
        from dynaware.tabular.toy_text import from_gymnasium

        return from_gymnasium(env, env_kwargs)

    @property
    def num_states(self) -> int:
        return len(self.states)

    @property
    def num_actions(self) -> int:
        return len(self.actions)

    @property
    def num_pairs(self) -> int:
        return len(self.rewards)

    @cached_property
    def pair_state(self) -> Int[np.ndarray, "pairs"]:
        """The state of each pair."""
        return np.repeat(np.arange(self.num_states, dtype=np.int32), np.diff(self.first_pair))

    @property
    def terminal(self) -> np.ndarray:
        """Whether each state is terminal."""
        return self.first_pair[1:] == self.first_pair[:-1]

    @cached_property
    def outcomes(self) -> Outcomes:
        """Each pair's outcomes with their own rewards, endings included: what a simulator draws."""
        if self.listed_outcomes is not None:
            return self.listed_outcomes
        rows, ends = self.transitions, self.end_probability > 0
        at = rows.indptr[:-1][ends]
        first = rows.indptr + np.concatenate([[0], np.cumsum(ends)]).astype(np.int32)
        return Outcomes(
            first,
            np.insert(rows.indices, at, END),
            np.insert(rows.data, at, self.end_probability[ends]),
            np.repeat(self.rewards, np.diff(first)),
        )

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward that one step can bring."""
        rewards = self.rewards if self.listed_outcomes is None else self.listed_outcomes.reward
        return float(rewards.min()), float(rewards.max())

    def with_rewards(self, rewards: Float[np.ndarray, "pairs"]) -> MDP:
        """The same dynamics with another reward for each pair."""
        rewards = np.array(rewards, dtype=float)
        if rewards.shape != self.rewards.shape or not np.isfinite(rewards).all():
            raise InputError(f"Give {self.num_pairs} finite rewards, one for each pair.")
        return dataclasses.replace(self, rewards=rewards, listed_outcomes=None)

    def with_start(self, start: Any) -> MDP:
        """The same model started from a state id, a mapping from ids, or a distribution."""
        return dataclasses.replace(self, start=start_distribution(start, self.states))

    def by_action(
        self, per_pair: Float[np.ndarray, "pairs"], fill: float = np.nan
    ) -> Float[np.ndarray, "states actions"]:
        """A figure for each pair laid out as a table, with `fill` for unavailable actions."""
        table = np.full((self.num_states, self.num_actions), fill, dtype=float)
        table[self.pair_state, self.pair_action] = per_pair
        return table

    def action_ids(self, pairs: Int[np.ndarray, "..."]) -> np.ndarray:
        """The user's action id for each pair number; None for -1, a terminal state's choice."""
        ids = self.actions.take(self.pair_action.take(pairs))
        if pairs.size and pairs.item(pairs.argmin()) < 0:
            ids = ids.astype(object)
            ids[pairs < 0] = None
        return ids

    def to_frame(self) -> "pl.DataFrame":
        """The transition table, which `from_table` reads back. An ending names its own state."""
        import polars as pl

        first, next_state, probability, reward = self.outcomes
        pair = np.repeat(np.arange(self.num_pairs), np.diff(first))
        state, ended = self.pair_state[pair], next_state == END
        states, actions = id_column(self.states), id_column(self.actions)
        return pl.DataFrame(
            {
                "state": states[state],
                "action": actions[self.pair_action[pair]],
                "next_state": states[np.where(ended, state, next_state)],
                "probability": probability,
                "cost" if self.minimize else "reward": reward,
                "terminated": ended,
            }
        )

    def __repr__(self) -> str:
        size = (
            f"MDP: {self.num_states:,} states, {self.num_actions:,} actions, "
            f"{self.num_pairs:,} pairs, {self.transitions.nnz:,} transitions"
        )
        return "\n".join([size, *self.notes])


def start_distribution(start: Any, states: np.ndarray) -> Float[np.ndarray, "states"]:
    """Uniform for None; otherwise from a state id, a mapping from ids, or the probabilities."""
    if start is None:
        return np.full(len(states), 1 / len(states))
    if np.isscalar(start) or (isinstance(start, tuple) and start in states.tolist()):
        start = {start: 1.0}
    where = positions(start, states, "start state") if isinstance(start, Mapping) else None
    try:
        if where is None:
            weights = np.array(start, dtype=float)
        else:
            weights = np.bincount(where, list(start.values()), len(states))
    except TypeError, ValueError:
        weights = np.empty(0)
    if weights.shape != states.shape or not (weights.min() >= 0 and abs(weights.sum() - 1) < 1e-3):
        raise InputError(
            f"start must be one state, or {len(states)} probabilities that are not negative and "
            "sum to 1."
        )
    return weights / weights.sum()
