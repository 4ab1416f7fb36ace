"""Cassandra's POMDP and MDP text format, read as a fully observed MDP."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dynaware.checks import check_size
from dynaware.errors import InputError, unknown
from dynaware.tables.files import naming, read_text
from dynaware.tabular.building import from_outcomes
from dynaware.tabular.mdp import MDP, start_distribution

MOST_EXPANDED = 50_000_000
"""The most entries that wildcards and `uniform` may stand for."""

_ANY = -1
_SETS = ("states", "actions", "observations")
_KEYWORD = re.compile(
    r"(?:^|(?<=[\d.] ))[ \t]*"
    r"(discount|values|states|actions|observations|[TOR]|start(?:\s+\w+)?)\s*:",
    re.MULTILINE,
)


class _Statement(NamedTuple):
    line: int
    keyword: str
    body: str


class _Rules:
    """An array given by entries with wildcards, where a later entry overrides an earlier one."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._count = shape, 0
        self._by_pattern: dict[tuple[bool, ...], dict[tuple[int, ...], tuple[int, float]]]
        self._by_pattern = defaultdict(dict)

    def set(self, index: tuple[int, ...], value: float) -> None:
        self._count += 1
        self._by_pattern[tuple(at != _ANY for at in index)][index] = self._count, value

    def names_axis(self, axis: int) -> bool:
        return any(pattern[axis] for pattern in self._by_pattern)

    def at(self, index: tuple[np.ndarray, ...]) -> np.ndarray:
        values, latest = np.zeros(len(index[0])), np.zeros(len(index[0]))
        for pattern, rules in self._by_pattern.items():
            keys = self._flat(np.maximum(np.array(list(rules)).T, 0))
            order, (rank, value) = np.argsort(keys), np.array(list(rules.values())).T
            sought = self._flat([axis * named for axis, named in zip(index, pattern, strict=True)])
            found = order[np.minimum(np.searchsorted(keys, sought, sorter=order), len(keys) - 1)]
            newer = (keys[found] == sought) & (rank[found] > latest)
            values[newer], latest[newer] = value[found[newer]], rank[found[newer]]
        return values

    def nonzero(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The indices, in order, and the values of the entries that are not 0."""
        parts, size = [np.empty(0, np.int64)], 0
        for pattern, rules in self._by_pattern.items():
            fixed = [index for index, (_, value) in rules.items() if value != 0]
            if fixed:
                free = [1 if named else n for n, named in zip(self.shape, pattern, strict=True)]
                size += len(fixed) * math.prod(free)
                check_size(size, "entries", MOST_EXPANDED)
                spread = self._flat(np.indices(free, sparse=True)).ravel()
                parts.append(np.add.outer(self._flat(np.maximum(fixed, 0).T), spread).ravel())
        index = np.unravel_index(np.unique(np.concatenate(parts)), self.shape)
        values = self.at(index)
        return tuple(axis[values != 0] for axis in index), values[values != 0]

    def _flat(self, index: Any) -> np.ndarray:
        return np.asarray(np.ravel_multi_index(tuple(index), self.shape))


def read_cassandra(
    path: Path, *, encoding: str = "utf-8", terminal: Any = None, minimize: bool | None = None
) -> MDP:
    """A reward that depends on the observation is averaged over it."""
    reader = _Reader()
    for statement in _statements(read_text(path, encoding), path):
        with naming(f"{path}, line {statement.line}"):
            reader.read(statement.keyword, statement.body)
    with naming(path):
        return reader.build(terminal, minimize)


def _statements(text: str, path: Path) -> Iterator[_Statement]:
    text = "\n".join(line.partition("#")[0] for line in text.splitlines())
    found, line, position = list(_KEYWORD.finditer(text)), 1, 0
    if stray := text[: found[0].start() if found else None].split():
        line = text.count("\n", 0, text.index(stray[0])) + 1
        raise InputError(
            f"{path}, line {line}: expected a keyword such as `discount:` or `states:`, not "
            f"{stray[0][:40]!r}. Start a comment with #."
        )
    for match, following in zip(found, [*found[1:], None], strict=False):
        line, position = line + text.count("\n", position, match.start()), match.start()
        body = text[match.end() : following.start() if following else None]
        yield _Statement(line, " ".join(match[1].split()), body)


class _Reader:
    def __init__(self) -> None:
        self.ids: dict[str, np.ndarray] = {}
        self.numbers: dict[str, dict[str, int]] = {}
        self.tables: dict[str, _Rules] = {}
        self.start: np.ndarray | None = None
        self.discount: float | None = None
        self.costs = False

    def read(self, keyword: str, body: str) -> None:
        words = body.split()
        if keyword == "discount":
            self.discount = float(_numbers(words, 1)[0])
        elif keyword == "values":
            if words not in (["reward"], ["cost"], ["rewards"], ["costs"]):
                raise unknown("kind of values", " ".join(words)[:40], ["reward", "cost"])
            self.costs = words[0].startswith("cost")
        elif keyword in _SETS:
            self._declare(keyword, words)
        elif "states" not in self.ids or (keyword in "TOR" and "actions" not in self.ids):
            raise InputError("Declare `states:` and `actions:` first.")
        elif keyword.startswith("start"):
            self.start = self._start(keyword, words)
        else:
            self._entry(keyword, body)

    def _declare(self, kind: str, words: list[str]) -> None:
        if kind in self.ids or self.tables:
            raise InputError(f"Declare `{kind}:` once, before any T, O or R.")
        counted = len(words) == 1 and re.fullmatch(r"[0-9]{1,18}", words[0])
        count = int(words[0]) if counted else len(set(words))
        if count == 0 or ":" in "".join(words) or (not counted and count < len(words)):
            raise InputError(f"`{kind}:` needs a count above 0, or names that all differ.")
        check_size(count, kind, 1_000_000)
        self.ids[kind] = np.arange(count) if counted else np.array(words)
        self.numbers[kind] = {} if counted else {word: at for at, word in enumerate(words)}

    def _find(self, kind: str, word: str) -> int:
        if word in self.numbers[kind] or word == "*":
            return self.numbers[kind].get(word, _ANY)
        if re.fullmatch(r"[0-9]{1,18}", word) and int(word) < len(self.ids[kind]):
            return int(word)
        raise unknown(kind[:-1], word[:40], self.ids[kind][:1000])

    def _start(self, keyword: str, words: list[str]) -> np.ndarray:
        states = self.ids["states"]
        if keyword not in ("start", "start include", "start exclude"):
            raise unknown("keyword", keyword, ["start", "start include", "start exclude"])
        if words == ["uniform"]:
            return start_distribution(None, states)
        named = all(word in self.numbers["states"] for word in words)
        if keyword == "start" and not named and (len(words) > 1 or len(states) == 1):
            return start_distribution(_numbers(words, len(states)), states)
        chosen = np.isin(np.arange(len(states)), [self._find("states", word) for word in words])
        chosen ^= keyword.endswith("exclude")
        return start_distribution(chosen / max(int(chosen.sum()), 1), states)

    def _entry(self, table: str, body: str) -> None:
        observed = ["observations"] * ("observations" in self.ids)
        if table == "O" and not observed:
            raise InputError("Declare `observations:` first.")
        tail = {"T": ["states"], "O": observed, "R": ["states", *observed]}[table]
        axes = ["actions", "states", *tail]
        shape = tuple(len(self.ids[axis]) for axis in axes)
        check_size(math.prod(shape), "combinations", 2**62)
        rules = self.tables.setdefault(table, _Rules(shape))

        fields = [field.split() for field in body.split(":")]
        if len(fields) == len(axes) + 1 and table == "R" and fields[-1][:1] == ["*"]:
            fields[-2:] = [fields[-2] + fields[-1][1:]]  # Any observation, in a file with none.
        if len(fields) > len(axes) or not fields[-1] or any(len(f) != 1 for f in fields[:-1]):
            raise InputError(f"Expected `{table}: {' : '.join(x[:-1] for x in axes)} number`.")
        index = tuple(self._find(axis, field[0]) for axis, field in zip(axes, fields, strict=False))
        words, rest = fields[-1][1:], shape[len(index) :]
        if words == ["uniform"] and rest and table != "R":
            rules.set(index + (_ANY,) * len(rest), 1 / shape[-1])
        elif words == ["identity"] and len(rest) == 2 and rest[0] == rest[1] and table != "R":
            rules.set((*index, _ANY, _ANY), 0)
            for state in range(rest[0]):
                rules.set((*index, state, state), 1)
        elif not rest:
            rules.set(index, _numbers(words, 1)[0])
        else:
            reset = words == ["reset"] and table == "T" and len(rest) == 1
            start = start_distribution(self.start, self.ids["states"]) if reset else None
            values = _numbers(words, math.prod(rest)) if start is None else start
            rules.set(index + (_ANY,) * len(rest), 0)
            for more, value in zip(product(*map(range, rest)), values, strict=True):
                if value:
                    rules.set(index + more, value)

    def build(self, terminal: Any, minimize: bool | None) -> MDP:
        for table in "TR":
            if table not in self.tables:
                raise InputError(f"There is no `{table}:` entry. Check that the file is complete.")
        states, actions = self.ids["states"], self.ids["actions"]
        check_size(len(states) * len(actions), "pairs", MOST_EXPANDED)
        (action, state, target), probability = self.tables["T"].nonzero()
        listed = np.bincount(state * len(actions) + action, minlength=len(states) * len(actions))
        for s, a in np.argwhere(listed.reshape(len(states), -1) == 0)[:1]:
            raise InputError(
                f"state {states[s]}, action {actions[a]} has no transitions. This format gives "
                "every state every action; check that the file is complete."
            )
        observed = "observations" in self.ids
        return from_outcomes(
            states,
            actions,
            state,
            action,
            target,
            probability,
            self._rewards(action, state, target),
            start=self.start,
            terminal=terminal,
            discount=self.discount,
            minimize=self.costs if minimize is None else minimize,
            notes=["Solved as if the state were observed, which is easier than the POMDP."]
            * observed,
        )

    def _rewards(self, *transition: np.ndarray) -> np.ndarray:
        rewards, (action, _, target) = self.tables["R"], transition
        if len(rewards.shape) == 3 or not rewards.names_axis(3):
            return rewards.at((*transition, 0 * action)[: len(rewards.shape)])
        sensor = self.tables.get("O", _Rules((*rewards.shape[:2], rewards.shape[3])))
        (by, on, observation), chance = sensor.nonzero()
        rows, wanted = by * rewards.shape[1] + on, action * rewards.shape[1] + target
        begin = np.searchsorted(rows, wanted)
        counts = np.searchsorted(rows, wanted, side="right") - begin
        check_size(counts.sum(), "entries", MOST_EXPANDED)
        owner = np.repeat(np.arange(len(wanted)), counts)
        entry = np.arange(len(owner)) + (begin - np.cumsum(counts) + counts)[owner]
        total = np.bincount(owner, np.where(chance > 0, chance, np.nan)[entry], len(wanted))
        for k in np.flatnonzero(~(np.abs(total - 1) <= 1e-3))[:1]:
            raise InputError(
                f"action {self.ids['actions'][action[k]]}, next state "
                f"{self.ids['states'][target[k]]}: observation probabilities sum to {total[k]:g}, "
                "not 1. Correct the `O:` entries."
            )
        paid = rewards.at((*(axis[owner] for axis in transition), observation[entry]))
        return np.bincount(owner, chance[entry] * paid, len(wanted)) / total


def _numbers(words: list[str], count: int) -> list[float]:
    try:
        values = [float(word) for word in words]
    except ValueError as error:
        raise InputError(f"Expected numbers here and on the lines below: {error}.") from None
    if len(values) != count or not all(map(math.isfinite, values)):
        raise InputError(
            f"Expected {count:,} finite numbers, and found {len(values):,}. Check that the entry "
            "is complete."
        )
    return values
