"""Logs: a row for each transition, or a row for each step with an episode column."""

import inspect
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dynaware.checks import LARGEST_REWARD, check_size
from dynaware.errors import InputError
from dynaware.formats.log_states import Bins, StateColumns
from dynaware.formats.log_steps import Steps, first_rows, pair_rows, read_endings
from dynaware.tables.headers import ColumnNames, Wanted, simplify
from dynaware.tables.table import Table, read_table
from dynaware.tabular.column_names import ACTION, NEXT_STATE, REWARD, STATE
from dynaware.tabular.experience import Cells, Experience, tally
from dynaware.tabular.learning.logged import logged_experience
from dynaware.tabular.learning.simulator import MOST_PAIRS, Actions
from dynaware.tabular.mdp import END

_ROLES = {
    "state": STATE,
    "action": ACTION,
    "reward": REWARD,
    "next_state": NEXT_STATE,
    "terminated": ("terminal", "terminals", "is terminal", "termination", "terminations"),
    "truncated": ("truncation", "truncations", "timeout", "timeouts"),
    "done": ("dones", "is done"),
    "episode": ("episode id", "ep", "trajectory", "trajectory id", "traj"),
    "step": ("t", "timestep", "date", "timestamp"),
    "cost": (),
}


def read_log(
    source: Any,
    *,
    columns: ColumnNames = None,
    state: str | int | Sequence[str | int] | None = None,
    next_state: str | int | Sequence[str | int] | None = None,
    bins: Bins | None = None,
    late_action: bool = False,
    reward: Callable[..., float] | None = None,
    actions: Actions | None = None,
    encoding: str = "utf-8",
) -> Experience:
    """Count the transitions in a table: a CSV, Parquet, Arrow or Excel file, or a data frame.

    The columns are state, action, reward (or cost), and either next_state or episode; optionally
    terminated, truncated (or done), and step, by which an episode's rows are ordered.

    Args:
        columns: the table's own names or numbers for those, such as "state=wear,episode=1".
        state, next_state: several columns that together make the state, which is then a tuple.
        bins: for a numeric state column, a width or a list of edges; for several, a mapping from
            the columns to those. The state holds the number of the bin.
        late_action: each row holds the action that led to its state, with that step's reward and
            flags, and not the action taken there.
        reward: `reward(state, action, next_state)`, or of the first two, in place of a column.
        actions: the actions available, or a function from a state to them. By default, any action
            in the log is taken to be available everywhere.
    """
    if reward is not None and not callable(reward):
        raise InputError("reward must be a function. Name a column with columns=, as reward=NAME.")
    base = {role: _ROLES[role] for role in ("state", "action", "reward")}
    given = dict(Wanted.of(base, {r: _ROLES[r] for r in _ROLES if r not in base}, columns).given)
    said_cost, said_reward = "cost" in given, "reward" in given
    if said_cost:
        given["reward"] = given.pop("cost")
    layout = StateColumns.of(state, next_state, bins, given)
    required = {role: _ROLES.get(role, ()) for role in [*layout.roles, "action"]}
    if reward is None:
        required["reward"] = REWARD
    optional = {r: names for r, names in _ROLES.items() if r not in (*base, "next_state", "cost")}
    optional |= {role: _ROLES.get(role, ()) for role in layout.next_roles}
    if reward is not None:
        given.pop("reward", None)
    table = read_table(source, required, optional, columns=layout.given, encoding=encoding)

    notes = layout.notes(table)
    if table.unused:
        notes.append(f"Ignored the columns {', '.join(map(repr, table.unused[:8]))}.")
    ended, cut = read_endings(table, notes)
    if layout.next_roles[0] in table:
        if late_action:
            raise InputError(
                f"{table.source} has a next state in each row. Leave out --late-action."
            )
        states, (origin, target) = layout.read(table, with_next=True, may_lack=ended)
        first = origin[first_rows(table)] if "episode" in table else None
        steps = Steps(origin, target, ended, None, first)
    elif "episode" in table:
        states, (origin,) = layout.read(table, with_next=False)
        steps = pair_rows(table, origin, ended, cut, late_action, notes)
    else:
        raise InputError(
            f"{table.source} has neither a next_state nor an episode column. Name one with "
            "--columns next_state=NAME or --columns episode=NAME."
        )

    action_ids, (action,) = table.ids("action")
    if isinstance(source, str | os.PathLike):
        _check_spelling(table, states, "states")
        _check_spelling(table, action_ids, "actions")
    check_size(len(states) * len(action_ids), "states times actions", 5 * MOST_PAIRS)
    rewards = np.zeros(len(table)) if reward else table.numbers("reward")
    if not np.abs([rewards.min(), rewards.max()]).max() <= LARGEST_REWARD:
        table.refuse("reward", np.abs(rewards) > LARGEST_REWARD, "Give a finite number.")
    if steps.rows is not None:
        action, rewards = action.take(steps.rows), rewards.take(steps.rows)
    # Until the rewards are known, a transition that ends keeps its next state, as an odd number.
    pair = np.multiply(steps.state, len(action_ids), dtype=np.int32)
    pair += action
    outcome = np.multiply(steps.next_state, 2, dtype=np.int32)
    cells = tally(pair, outcome if steps.ended is None else outcome + steps.ended, rewards)
    origin, action = np.divmod(cells.pair, len(action_ids))
    target, ends = np.divmod(cells.next_state, 2)
    if reward is not None:
        cells = _with_rewards(cells, reward, states, origin, action_ids[action], target)
    headed_cost = "reward" in table and simplify(table.name("reward")).startswith("cost")
    minimize = said_cost or (headed_cost and not said_reward)
    return logged_experience(
        *(states, action_ids, origin, action),
        cells._replace(next_state=np.where(ends, END, target).astype(np.int32)),
        actions=actions,
        first_states=None if steps.first is None else np.bincount(steps.first, None, len(states)),
        final_states=target[(ends == 1) & (target >= 0)],
        may_end=ended is not None,
        minimize=minimize,
        notes=tuple(notes),
    )


def _with_rewards(
    cells: Cells,
    function: Callable[..., float],
    states: np.ndarray,
    state: np.ndarray,
    action_ids: np.ndarray,
    next_state: np.ndarray,
) -> Cells:
    """Call the user's function once for each distinct transition."""
    try:
        inspect.signature(function).bind(0, 0, 0)
        takes = 3
    except TypeError, ValueError:
        takes = 2
    labels, rewards = [*states.tolist(), None], np.empty(len(state))
    for at, action in enumerate(action_ids.tolist()):
        arguments = (labels[state[at]], action, labels[next_state[at]])[:takes]
        try:
            rewards[at] = function(*arguments)
        except Exception as error:
            raise InputError(
                f"The reward function failed on {arguments!r} ({type(error).__name__}: {error}). "
                "It must take (state, action, next_state) and return a number."
            ) from error
        if not abs(rewards[at]) <= LARGEST_REWARD:
            raise InputError(
                f"The reward of {arguments!r} is {rewards[at]}. Return a finite number."
            )
    return cells._replace(mean=rewards, least=rewards, most=rewards)


def _check_spelling(table: Table, ids: np.ndarray, what: str) -> None:
    """One label typed in two ways would split its counts. Short ones, like a and A, may differ."""
    spellings: dict[str, str] = {}
    for label in ids.tolist() if ids.dtype.kind in "UO" else ():
        if isinstance(label, str) and len(label) > 2 and any(map(str.isalpha, label)):
            plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
            if (other := spellings.setdefault(plain, label)) != label:
                raise InputError(
                    f"{table.source}: the {what} {other!r} and {label!r} differ only in letter "
                    "case or a full stop. Spell them alike, or rename one if they are different."
                )
