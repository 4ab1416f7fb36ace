"""Transition tables: one row for each (state, action, next state)."""

import dataclasses
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.ids import one_line, positions
from dynaware.tables.headers import ColumnNames, simplify
from dynaware.tables.table import Table, read_table
from dynaware.tabular.building import from_outcomes
from dynaware.tabular.column_names import ACTION, NEXT_STATE, PROBABILITY, REWARD, STATE, TERMINATED
from dynaware.tabular.mdp import END, MDP

_REQUIRED = {
    "state": STATE,
    "action": ACTION,
    "next_state": NEXT_STATE,
    "probability": PROBABILITY,
    "reward": REWARD,
}
_OPTIONAL = {"terminated": TERMINATED, "outcome": ("idoutcome",)}


def read_transitions(
    source: Any,
    *,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
    outcome: str | int | None = None,
    minimize: bool | None = None,
    **options: Any,
) -> MDP:
    """An MDP from a file or a frame. A column headed `cost` is minimised.

    A table may hold several models, numbered in an `idoutcome` column; `outcome` chooses one of
    them, or "mean" for their equal mixture.
    """
    optional = _OPTIONAL if outcome is not None else {"terminated": TERMINATED}
    costs = "cost" in _roles(columns)
    required = {
        ("cost" if costs and role == "reward" else role): x for role, x in _REQUIRED.items()
    }
    table = read_table(source, required, optional, columns=columns, encoding=encoding)
    paid = "cost" if costs else "reward"
    if minimize is None:
        minimize = costs or (
            "reward" not in _roles(columns, named=True)
            and simplify(table.name(paid)).startswith("cost")
        )
    share = _choose_outcome(table, outcome)

    ended = table.flags("terminated") if "terminated" in table else None
    states, (state, next_state) = table.ids("state", "next_state", optional=ended)
    actions, (action,) = table.ids("action")
    probability, reward = table.numbers("probability"), table.numbers(paid)
    if ended is not None:
        next_state = np.where(ended, END, next_state)
    if share != 1:
        probability = probability * share
    notes = [f"Ignored the columns {_some(table.unused)}."] if table.unused else []
    twins = [" and ".join(map(repr, x)) for x in _near_twins(states) + _near_twins(actions)]
    hint = f"Labels that differ only in letter case count as different: {_some(twins)}."
    notes += [hint] * bool(twins)
    try:
        mdp = from_outcomes(
            *(states, actions, state, action, next_state, probability, reward),
            minimize=minimize,
            source=table.source,
            **options,
        )
    except InputError as error:
        if "idoutcome" in map(simplify, table.unused) and "sum to" in str(error):
            raise InputError(
                f"{str(error).split('. ')[0]}. The column idoutcome numbers several models: "
                "choose one with --outcome 0, or their mixture with --outcome mean."
            ) from None
        raise InputError(f"{error} {hint}" if twins else str(error)) from None
    if options.get("terminal") is None and mdp.terminal.any():
        notes.append(_terminal_note(mdp, table.source))
    return dataclasses.replace(mdp, notes=(*notes, *mdp.notes))


def _roles(columns: ColumnNames, named: bool = False) -> list[str]:
    """The roles that the user's `columns` mentions."""
    if isinstance(columns, str):
        return [simplify(x.split("=")[0]) for x in columns.split(",") if "=" in x or not named]
    return [simplify(role) for role in columns or ()]


def _choose_outcome(table: Table, outcome: str | int | None) -> float:
    """Keep the rows of the chosen model, and return the weight of each model that remains."""
    if outcome is None:
        return 1.0
    if "outcome" not in table:
        raise InputError(f"{table.source} has no idoutcome column. Leave out --outcome.")
    models, (model,) = table.ids("outcome")
    if outcome == "mean":
        return 1 / len(models)
    table.keep(model == positions([outcome], models, "outcome")[0])
    return 1.0


def _near_twins(ids: np.ndarray) -> list[list[str]]:
    """The groups of labels that differ only in letter case."""
    groups: dict[str, list[str]] = {}
    for label in ids.tolist() if ids.dtype.kind == "U" else []:
        groups.setdefault(label.casefold(), []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def _terminal_note(mdp: MDP, source: str) -> str:
    """A next state typed in another case would end the episode without a word, so is refused."""
    ends = mdp.states[mdp.terminal]
    twins = _near_twins(mdp.states)
    for label in np.intersect1d(ends, np.concatenate(twins)).tolist() if twins else []:
        raise InputError(
            f"{source}: the next state {label!r} has no rows, and differs from another only in "
            "letter case. Spell them alike, or list it under --terminal if it is meant."
        )
    return f"States with no rows of their own are terminal: {_some(ends)}."


def _some(names: Any) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(one_line, names[:8])) + more
