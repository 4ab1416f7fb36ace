"""A user's own function as a source of samples."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from dynaware.checks import LARGEST_REWARD, check_size, checked_range, with_rounding
from dynaware.errors import InputError
from dynaware.ids import id_array, number_ids, number_rows
from dynaware.tabular.experience import Experience, blank_model
from dynaware.tabular.mdp import END, MDP, start_distribution

MOST_PAIRS = 20_000_000

Actions = Iterable[Any] | int | Callable[[Any], Iterable[Any]]


@dataclass(frozen=True, eq=False)
class Simulator:
    """A function that samples one step from any state and action.

    Attributes:
        step: `step(state, action, rng) -> (next_state, reward, terminated)`. It draws all its
            randomness from `rng`, a NumPy generator.
        states: every state, as numbers, text or tuples; or how many there are.
        actions: the same for actions, or a function from a state to its actions. A state with
            none is terminal.
        start: a state, a mapping from states to probabilities, or a probability for each state.
            By default uniform.
        reward_range: the least and greatest reward that a step can ever bring. The guarantees
            rest on it.
        vectorized: `step` takes an array of states and one of actions, and returns three arrays.
            States that are tuples of numbers come as the rows of a matrix.
        terminates: False promises that no step is terminated, which narrows the bounds.
        minimize: whether the rewards are costs.
    """

    step: Callable[[Any, Any, np.random.Generator], Any]
    states: Iterable[Any] | int
    actions: Actions
    _: KW_ONLY
    start: Any = None
    reward_range: tuple[float, float] | None = None
    vectorized: bool = False
    terminates: bool = True
    minimize: bool = False
    space: MDP = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not callable(self.step):
            raise InputError("step must be a function: step(state, action, rng).")
        states = _distinct(self.states, "states")
        order = np.argsort(states) if states.dtype.kind in "iuf" else np.arange(len(states))
        states, start = states[order], start_distribution(self.start, states)[order]
        actions = self.actions if callable(self.actions) else _distinct(self.actions, "actions")
        space = blank_model(
            states, *list_pairs(states, actions), start=start, minimize=self.minimize
        )
        declared = checked_range(self.reward_range, "reward_range")
        # The fields are kept in their checked form; the record is frozen to everyone else.
        vars(self).update(
            space=space, states=states, actions=actions, start=start, reward_range=declared
        )

    def blank(self) -> Experience:
        """What is known before the first sample."""
        return Experience(self.space, reward_range=self.reward_range, may_end=self.terminates)

    def sample(
        self, pairs: np.ndarray, rng: np.random.Generator, into: list[tuple[Any, Any]]
    ) -> None:
        """Append next states' positions and rewards to `into`, which an error leaves usable."""
        states, actions = self.space.pair_state[pairs], self.space.pair_action[pairs]
        if self.vectorized:
            into.append(self._sample_many(states, actions, rng))
            return
        step, index, (low, high) = self.step, self._index, self._allowed
        targets: list[int] = []
        rewards: list[float] = []
        into.append((targets, rewards))
        ids = self.space.states[states].tolist(), self.space.actions[actions].tolist()
        for state, action in zip(*ids, strict=True):
            try:
                outcome = step(state, action, rng)
            except Exception as error:
                error.add_note(f"The simulator was at state {state!r}, action {action!r}.")
                raise
            try:
                next_state, reward, ended = outcome
                target, reward = END if ended else index[next_state], float(reward)
                usable = low <= reward <= high and (self.terminates or not ended)
            except KeyError, TypeError, ValueError:
                usable = False
            if not usable:
                raise self._refusal(state, action, outcome)
            rewards.append(reward)
            targets.append(target)

    def _sample_many(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        size, (state_ids, action_ids) = len(states), self._vector_ids
        outcome = self.step(state_ids[states], action_ids[actions], rng)
        try:
            next_states, reward, ended = outcome
            next_states = np.broadcast_to(next_states, (size, *state_ids.shape[1:]))
            reward = np.broadcast_to(np.asarray(reward, float), size)
            ended = np.broadcast_to(np.asarray(ended, bool), size)
            codes, found = _distinct_rows(next_states)
            target = np.array([self._index.get(label, END) for label in found])[codes]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Given {size} states, a vectorized step must return three arrays of {size} "
                f"entries: next states, rewards and terminated flags ({error})."
            ) from error
        low, high = self._allowed
        usable = (low <= reward) & (reward <= high) & np.where(ended, self.terminates, target >= 0)
        for at in np.flatnonzero(~usable)[:1]:
            state, action = self.space.states.item(states[at]), self.space.actions.item(actions[at])
            raise self._refusal(state, action, (found[codes[at]], reward[at], ended[at]))
        return np.where(ended, END, target), reward

    @cached_property
    def _index(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.space.states.tolist())}

    @cached_property
    def _vector_ids(self) -> tuple[np.ndarray, np.ndarray]:
        return _as_matrix(self.space.states), _as_matrix(self.space.actions)

    @property
    def _allowed(self) -> tuple[float, float]:
        return with_rounding(*(self.reward_range or (-LARGEST_REWARD, LARGEST_REWARD)))

    def _refusal(self, state: Any, action: Any, outcome: Any) -> InputError:
        place = f"At state {state!r}, action {action!r}, the simulator returned"
        try:
            next_state, reward, ended = outcome
            reward, ended = float(reward), bool(ended)
        except TypeError, ValueError:
            return InputError(f"{place} {outcome!r}. Return (next_state, reward, terminated).")
        if not abs(reward) <= LARGEST_REWARD:
            return InputError(f"{place} the reward {reward}. Return a finite number.")
        if not self._allowed[0] <= reward <= self._allowed[1]:
            return InputError(
                f"{place} the reward {reward}, outside reward_range {self.reward_range}. "
                "Declare a range that holds every reward."
            )
        if ended:
            return InputError(f"{place} terminated, against terminates=False. Leave that out.")
        return InputError(
            f"{place} the next state {next_state!r}, which is not among its states. List it, or "
            "keep the simulator inside them."
        )


def list_pairs(states: np.ndarray, actions: Actions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The action ids, and each available pair's state and action as positions."""
    if callable(actions):
        listed = [_distinct(actions(s), f"actions of {s!r}", empty=True) for s in states.tolist()]
        sizes = np.array([len(row) for row in listed])
        check_size(sizes.sum(), "pairs", MOST_PAIRS)
        if not sizes.any():
            raise InputError("No state has an action. Return at least one from actions(state).")
        ids, action = number_ids(id_array(item for row in listed for item in row.tolist()))
        check_size(len(states) * len(ids), "states times actions", 5 * MOST_PAIRS)
        state = np.repeat(np.arange(len(states)), sizes)
        return ids, state, action[np.lexsort((action, state))]
    ids, _ = number_ids(_distinct(actions, "actions"))
    check_size(len(states) * len(ids), "pairs", MOST_PAIRS)
    return ids, *np.divmod(np.arange(len(states) * len(ids)), len(ids))


def _distinct(given: Any, name: str, empty: bool = False) -> np.ndarray:
    try:
        listed = range(given) if isinstance(given, int | np.integer) else given
        if hasattr(listed, "__len__"):
            check_size(len(listed), name, MOST_PAIRS)
        items = (
            listed.tolist() if isinstance(listed, np.ndarray) else islice(listed, MOST_PAIRS + 1)
        )
        ids = id_array(tuple(item) if isinstance(item, list) else item for item in items)
        check_size(len(ids), name, MOST_PAIRS)
        if len(set(ids.tolist())) == len(ids) and (empty or len(ids)):
            return ids
    except TypeError, OverflowError:
        pass
    raise InputError(f"{name} must be a count, or a list of different numbers, texts or tuples.")


def _as_matrix(ids: np.ndarray) -> np.ndarray:
    """Tuples of numbers, all of one length, as rows; any other ids as they are."""
    items = ids.tolist()
    if {len(item) if isinstance(item, tuple) else 0 for item in items} - {0} and all(
        isinstance(item, tuple) and len(item) == len(items[0]) for item in items
    ):
        numbers = all(isinstance(part, int | float | np.number) for item in items for part in item)
        return np.array(items) if numbers else ids
    return ids


def _distinct_rows(labels: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """A code for each entry or row of `labels`, and the label of each code."""
    if labels.ndim == 1:
        found, codes = number_ids(labels)
        return codes, found.tolist()
    examples, codes = number_rows([number_ids(column)[1] for column in labels.T])
    return codes, list(map(tuple, labels[examples].tolist()))
