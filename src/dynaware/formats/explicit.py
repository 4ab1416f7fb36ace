"""The explicit files of PRISM and Storm: transitions (.tra), labels (.lab) and rewards."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dynaware.checks import check_declared_states, check_size
from dynaware.errors import InputError, unknown
from dynaware.store import PathLike
from dynaware.tables.files import naming, read_text
from dynaware.tables.headers import Wanted
from dynaware.tables.sources import Cells
from dynaware.tables.table import Table
from dynaware.tabular.building import from_outcomes, terminal_states
from dynaware.tabular.mdp import END, MDP

MOST_STATES = 100_000_000


class _Lines:
    """A file's lines as fields, with comments and blank lines left empty so that numbers hold."""

    def __init__(self, path: Path, encoding: str) -> None:
        lines = pl.Series(read_text(path, encoding).splitlines(), dtype=pl.String)
        self.path, self._fields = path, lines.str.replace(r"#.*", "").str.extract_all(r"\S+")
        self._filled = np.flatnonzero(self._fields.list.len().to_numpy())

    def __len__(self) -> int:
        return len(self._filled)

    def peek(self) -> list[str]:
        return self._fields[int(self._filled[0])].to_list() if len(self) else []

    def pop(self) -> list[str]:
        first, self._filled = self.peek(), self._filled[1:]
        return first

    def table(self, *roles: str) -> Table:
        top = int(self._filled[0]) if len(self) else len(self._fields)
        columns = [self._fields[top:].list.get(at, null_on_oob=True) for at in range(len(roles))]
        frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        wanted = Wanted(dict.fromkeys(roles, ()), {}, {})
        return Table(Cells(frame, list(roles), top + 1, False), wanted, str(self.path))

    def expect(self, count: str) -> None:
        """PRISM states how many lines follow."""
        if count != str(len(self)):
            raise InputError(
                f"{self.path} announces {count[:20]} entries and has {len(self):,}. Check that it "
                "is complete."
            )


def read_explicit(
    path: Path,
    *,
    target: str | None = None,
    rewards: Sequence[PathLike] | PathLike = (),
    encoding: str = "utf-8",
    terminal: Any = None,
    minimize: bool | None = None,
) -> MDP:
    """Labels come from the .lab file of the same name. `read_mdp` describes the arguments."""
    files = [rewards] if isinstance(rewards, str | os.PathLike) else rewards
    lines = _Lines(path, encoding)
    head = lines.pop()
    prism = len(head) in (2, 3) and all(re.fullmatch(r"[0-9]{1,18}", word) for word in head)
    if not prism and [word.lower() for word in head] not in (["mdp"], ["dtmc"]):
        raise InputError(
            f"{path} must open with PRISM's counts of states, choices and transitions, or with "
            "Storm's word mdp or dtmc. Other kinds of model are not supported."
        )
    if prism:
        lines.expect(head[-1])
    chosen = len(head) == 3 or head[0].lower() == "mdp"
    keys = ("state", "choice", "next state") if chosen else ("state", "next state")
    table = lines.table(*keys, "probability", "action")
    count = int(head[0]) if prism else len(table)  # In Storm's files every state has a line.
    with naming(path):
        check_size(count, "states", MOST_STATES)
        check_declared_states(count, len(table))
    state, choice, successor = _keys(table, count, len(table))
    count = count if prism else int(max(state.max(), successor.max())) + 1
    stuck = np.flatnonzero(np.bincount(state, minlength=count) == 0)
    if len(stuck) and not prism:
        raise InputError(f"{path}: state {stuck[0]} has no transitions. Is the file cut short?")

    labels = _read_labels(path, count, encoding, needed=target is not None)
    if target is None and not files:
        raise InputError(
            f"{path} holds no rewards. Give reward files with --rewards, or a label with --target "
            f"for the probability of reaching it. Labels: {', '.join(labels) or 'none found'}."
        )
    actions, action = _action_ids(table, state, choice)
    probability = np.append(table.numbers("probability"), np.ones(len(stuck)))
    # PRISM gives a deadlocked state a self-loop.
    state, successor = np.append(state, stuck), np.append(successor, stuck)
    choice, action = np.append(choice, 0 * stuck), np.append(action, 0 * stuck)
    reward = np.zeros(len(state))
    for file in files:
        reward += _read_rewards(_Lines(Path(file), encoding), prism, keys, state, choice, successor)

    goal = np.zeros(count, bool) if target is None else _matching(target, labels, count)
    ends = np.zeros(count, bool)
    if terminal is not None:
        ends[terminal_states(terminal, np.arange(count))] = True
    if not files:  # Reaching the target, or starting in it, pays 1 and ends the episode.
        arrives = goal[state] | goal[successor]
        reward, successor = arrives.astype(float), np.where(arrives, END, successor)
    else:
        ends |= goal
    starts = labels.get("init", [])
    question = f"reward until {target}" if files else f"probability of reaching {target}"
    return from_outcomes(
        np.arange(count),
        actions,
        state,
        action,
        successor,
        probability,
        reward,
        terminal=np.flatnonzero(ends),
        start=np.bincount(starts, minlength=count) / len(starts) if starts else None,
        minimize=bool(minimize),
        discount=None if target is None else 1.0,
        must_finish=bool(files) and target is not None,
        notes=[f"The value is the {question}."] * (target is not None),
        source=str(path),
    )


def _index(table: Table, role: str, count: int) -> np.ndarray:
    values = table.numbers(role)
    wrong = (values < 0) | (values >= count) | (values != np.floor(values))
    table.refuse(role, wrong, f"Give a whole number below {count:,}. Is the file cut short?")
    return values.astype(np.int64)


def _keys(table: Table, states: int, choices: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    state = _index(table, "state", states)
    choice = _index(table, "choice", choices) if "choice" in table else 0 * state
    return state, choice, _index(table, "next state", states)


def _action_ids(
    table: Table, state: np.ndarray, choice: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The actions' names if they tell every state's choices apart, and otherwise their numbers."""
    if "choice" in table and not table.blank("action").any():
        names, (named,) = table.ids("action")
        rows = pl.DataFrame({"state": state, "choice": choice, "name": named}).unique()
        if len(rows) == rows.n_unique(["state", "choice"]) == rows.n_unique(["state", "name"]):
            return names, named
    return np.arange(choice.max() + 1), choice


def _read_rewards(
    lines: _Lines, prism: bool, keys: tuple[str, ...], *transitions: np.ndarray
) -> np.ndarray:
    """What a file of state rewards or of transition rewards pays for each transition."""
    state = transitions[0]
    if prism:
        lines.expect((lines.pop() or ["some"])[-1])
    if not len(lines):
        return np.zeros(len(state))
    states = int(state.max()) + 1
    if len(lines.peek()) == 2:
        table = lines.table("state", "reward")
        return np.bincount(_index(table, "state", states), table.numbers("reward"), states)[state]
    table, choices = lines.table(*keys, "reward"), int(transitions[1].max()) + 1
    check_size(states * choices * states, f"combinations in {lines.path}", 2**62)
    shape = states, choices, states
    known, where = np.unique(np.ravel_multi_index(transitions, shape), return_inverse=True)
    paid = np.ravel_multi_index(_keys(table, states, choices), shape)
    found = np.minimum(np.searchsorted(known, paid), len(known) - 1)
    table.refuse("next state", known[found] != paid, "The model has no such transition.")
    return np.bincount(found, table.numbers("reward"), len(known))[where]


def _read_labels(model: Path, states: int, encoding: str, needed: bool) -> dict[str, list[int]]:
    """The states of each label, in either dialect."""
    path = model.with_name(re.sub(r"(?i)\.tra(\.gz)?$", r".lab\1", model.name))
    if not needed and not path.exists():
        return {}
    labels: dict[str, list[int]] = {}
    spelling: dict[str, str] = {}
    declaring = False
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        words = line.replace(":", " ").split()
        if words in (["#DECLARATION"], ["#END"]):
            declaring = words == ["#DECLARATION"]
        elif not words or words[0].startswith("#"):
            continue
        elif declaring or "=" in line:
            numbered = re.findall(r'(\d+)="([^"]*)"', line)
            spelling |= {word: word for word in words} if declaring else dict(numbered)
            labels = {name: labels.get(name, []) for name in spelling.values()}
        elif (
            re.fullmatch(r"[0-9]{1,18}", words[0])
            and int(words[0]) < states
            and set(words[1:]) <= spelling.keys()
        ):
            for word in words[1:]:
                labels[spelling[word]].append(int(words[0]))
        else:
            raise InputError(
                f"{path}, line {number}: expected a state below {states:,} and then labels that "
                "the file declares. Check that it belongs to this model."
            )
    return labels


def _matching(target: str, labels: dict[str, list[int]], states: int) -> np.ndarray:
    """Marks the states that satisfy labels joined by | (or a comma), & and !."""

    def holds(term: str) -> np.ndarray:
        name = term.strip().removeprefix("!").strip(' "')
        if name not in labels:
            raise unknown("label", name, labels)
        return (np.bincount(labels[name], minlength=states) > 0) != term.strip().startswith("!")

    either = [
        np.all([holds(x) for x in both.split("&")], axis=0) for both in re.split("[|,]", target)
    ]
    return np.any(either, axis=0)
