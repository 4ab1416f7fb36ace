"""The state in a log: one column or several, each as it stands or in bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynaware.errors import InputError, unknown
from dynaware.ids import id_array, number_ids, number_rows
from dynaware.tables.headers import simplify
from dynaware.tables.table import Table

Bin = float | Sequence[float]
Bins = Bin | Mapping[Any, Bin]
Names = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class StateColumns:
    roles: list[str]
    next_roles: list[str]
    given: dict[str, str | int]  # The user's name or number for each role of the table.
    bins: Bins | None

    @staticmethod
    def of(
        state: Names, next_state: Names, bins: Bins | None, given: dict[str, str | int]
    ) -> StateColumns:
        now, later = (
            [] if names is None else [names] if isinstance(names, str | int) else list(names)
            for names in (state, next_state)
        )
        if later and len(later) != max(len(now), 1):
            raise InputError("Give as many next-state columns as state columns, in the same order.")
        suffixes = [f"_{number}" for number in range(1, len(now) + 1)] if len(now) > 1 else [""]
        roles, next_roles = ([name + end for end in suffixes] for name in ("state", "next_state"))
        given |= dict(zip(roles, now, strict=False)) | dict(zip(next_roles, later, strict=False))
        return StateColumns(roles, next_roles, given, bins)

    def read(
        self, table: Table, *, with_next: bool, may_lack: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The state ids, and each row's position among them: of its state, and of its next."""
        parts, bins = [], self._bins_by_role(table)
        for role, next_role in zip(self.roles, self.next_roles, strict=True):
            roles = [role, next_role] if with_next else [role]
            if role in bins:
                parts.append(_binned(table, roles, bins[role], may_lack))
            else:
                parts.append(table.ids(*roles, optional=may_lack))
        if len(parts) == 1:
            return parts[0]
        examples, codes = number_rows([codes.ravel() for _, codes in parts])
        labels = [ids[codes.ravel()[examples]].tolist() for ids, codes in parts]
        return id_array(zip(*labels, strict=True)), codes.reshape(1 + with_next, -1)

    def notes(self, table: Table) -> list[str]:
        return [
            f"{table.name(role)} is in bins: bin k starts at "
            + (f"k times {rule:g}." if rule.ndim == 0 else f"the kth of {rule.tolist()}.")
            for role, rule in self._bins_by_role(table).items()
        ]

    def _bins_by_role(self, table: Table) -> dict[str, np.ndarray]:
        if self.bins is None:
            return {}
        if not isinstance(self.bins, Mapping):
            if len(self.roles) > 1:
                raise InputError("The state has several columns. Name those to bin: --bins NAME=5.")
            return {self.roles[0]: _checked(self.bins)}
        known = {
            simplify(name): role
            for role in self.roles
            for name in (role, self.given.get(role, role), table.name(role))
        }
        for name in self.bins:
            if simplify(name) not in known:
                raise unknown("state column in bins", name, map(table.name, self.roles))
        return {known[simplify(name)]: _checked(rule) for name, rule in self.bins.items()}


def _checked(given: Any) -> np.ndarray:
    try:
        rule = np.asarray(given, dtype=float)
    except TypeError, ValueError:
        rule = np.array(np.nan)
    steps = np.diff(rule) if rule.ndim == 1 else rule
    if rule.ndim > 1 or not (rule.size and np.isfinite(rule).all() and (steps > 0).all()):
        raise InputError(f"bins is {given!r}. Give a width above 0, or edges that increase.")
    return rule


def _binned(
    table: Table, roles: list[str], rule: np.ndarray, may_lack: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    columns = [table.numbers(roles[0])]
    for role in roles[1:]:
        blank = table.blank(role)
        table.refuse(role, blank if may_lack is None else blank & ~may_lack, "Give a number.")
        columns.append(np.where(blank, columns[0], table.numbers(role, blank=0.0)))
    numbers = []
    for role, column in zip(roles, columns, strict=True):
        # The allowance puts 0.3 in bin 3 of width 0.1, although 0.3 / 0.1 is below 3.
        found = (
            np.searchsorted(rule, column, "right") if rule.ndim else np.floor(column / rule + 1e-9)
        )
        table.refuse(role, ~(np.abs(found) < 2**53), "Give a finite number, or wider bins.")
        numbers.append(found.astype(np.int64))
    ids, codes = number_ids(np.concatenate(numbers))
    return ids, codes.reshape(len(roles), -1)
