"""Decides which of a table's columns play which roles."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dynaware.errors import InputError, unknown

HEADER_ROWS = 100
"""The header must stand within this many rows of the top."""

Aliases = Mapping[str, Sequence[str]]
"""Other usual names for each role. Case, spaces and punctuation never matter."""

ColumnNames = Mapping[str, str | int] | str | None
"""The user's own names: "state=from,action=2" (numbers count from 1), or a mapping; or the roles
of the columns in order, "state,action,...", with "_" for one to skip."""


def simplify(name: object) -> str:
    """What distinguishes a header: "Next State (id)" is "nextstate", and s' is "sprime"."""
    text = re.sub(r"(?<=\w)\s*[(\[][^()\[\]]*[)\]]\s*$", "", str(name).strip(" '\"") or "")
    primed = str(name).rstrip().endswith(("'", "\u2019", "\u2032")) and not str(name).startswith(
        "'"
    )
    return re.sub(r"[\W_]+", "", text.casefold()) + "prime" * primed


@dataclass(frozen=True)
class Wanted:
    """The roles that a reader needs, and the names under which to look for them."""

    required: Aliases
    optional: Aliases
    given: Mapping[str, str | int]
    numeric: Sequence[str] = ()  # Roles that will be read as numbers, never as ids.

    @staticmethod
    def of(
        required: Aliases, optional: Aliases, columns: ColumnNames, numeric: Sequence[str] = ()
    ) -> Wanted:
        roles = {simplify(role): role for role in [*required, *optional]}
        if isinstance(columns, str):
            items = [item.strip() for item in columns.split(",") if item.strip()]
            if all("=" in item for item in items):
                columns = dict(map(str.strip, item.split("=", 1)) for item in items)  # type: ignore[misc]
            elif all(item == "_" or simplify(item) in roles for item in items):
                columns = {item: at for at, item in enumerate(items, 1) if item != "_"}
            elif len(required) <= len(items) <= len(roles):
                columns = dict(zip(roles, items, strict=False))
            else:
                raise InputError(f"Cannot read --columns {columns!r}. {_example(required)}")
        given: dict[str, str | int] = {}
        for role, name in (columns or {}).items():
            if simplify(role) not in roles:
                raise unknown("role in --columns", role, roles.values())
            by_number = re.fullmatch(r"[1-9][0-9]{0,5}", str(name))
            given[roles[simplify(role)]] = int(name) if by_number else str(name)
        return Wanted(required, optional, given, numeric)

    @property
    def by_position(self) -> bool:
        """Whether the columns can be found without a header."""
        named = [*self.required, *self.given]
        return bool(named) and all(isinstance(self.given.get(role), int) for role in named)

    def candidates(self, header: Sequence[object]) -> dict[str, list[int]]:
        """The columns of `header` that could play each role."""
        names = [simplify(cell) for cell in header]
        exact, simple = _places(str(cell).strip() for cell in header), _places(names)
        found: dict[str, list[int]] = {}
        for role, name in self.given.items():
            if isinstance(name, int):
                found[role] = [name - 1] * (name <= len(header))
            else:
                found[role] = _where(exact, [name]) or _where(simple, [simplify(name)])
        taken = {at for places in found.values() for at in places}
        free = _places("" if at in taken else name for at, name in enumerate(names))
        for role, aliases in {**self.required, **self.optional}.items():
            if role not in found:
                found[role] = _where(free, [simplify(role)]) or _where(free, map(simplify, aliases))
        return found

    def missing(self, header: Sequence[object]) -> list[str]:
        found = self.candidates(header)
        return [role for role in {**self.required, **self.given} if not found[role]]

    def assign(self, header: Sequence[object], source: str) -> dict[str, int]:
        """The one column of each role that is present."""
        if missing := self.missing(header):
            sought = ", ".join(f"{self.given.get(role, role)!r}" for role in missing)
            seen = ", ".join(repr(str(cell)[:30]) for cell in header[:20]) or "nothing"
            raise InputError(
                f"{source}: found no column for {sought}; the header has {seen}. "
                + _example(dict.fromkeys(missing, ()))
            )
        found = {role: places for role, places in self.candidates(header).items() if places}
        for role, places in found.items():
            if len(places) > 1:
                rivals = " and ".join(f"{at + 1} ({header[at]})" for at in places)
                raise InputError(
                    f"{source}: columns {rivals} could each be the {role}. Choose one, as in "
                    f"--columns {role}={places[0] + 1}."
                )
        return {role: places[0] for role, places in found.items()}


def find_header(
    readings: Mapping[Any, Sequence[tuple[int, Sequence[str]]]], wanted: Wanted
) -> tuple[Any, int, list[str]]:
    """The reading (a separator, a sheet) with the best header, where its data start, the header.

    Each reading lists its first rows, each with the count of lines up to its end.
    """
    best: tuple[int, Any, int, list[str]] = (-1, next(iter(readings)), 0, [])
    for reading, rows in readings.items():
        filled = [(end, row) for end, row in rows if any(cell.strip() for cell in row)]
        for at, (end, row) in enumerate(filled):
            missing = len(wanted.missing(row))
            if not missing and wanted.by_position:
                below = filled[at + 1][1] if at + 1 < len(filled) else row
                pairs = zip(row, below, strict=False)
                if any(
                    _is_number(under) and cell and not _is_number(cell) for cell, under in pairs
                ):
                    return reading, end, list(row)
                start = max((before for before, _ in rows if before < end), default=0)
                return reading, start, [str(number + 1) for number in range(len(row))]
            if not missing:
                return reading, end, list(row)
            score = 2 * (len({**wanted.required, **wanted.given}) - missing) + (len(row) > 1)
            if score > best[0]:
                best = score, reading, end, list(row)
    return best[1:]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*|n/?a|nan|null", cell, re.IGNORECASE))


def _places(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        places.setdefault(name, []).append(at)
    return places


def _where(places: Mapping[str, list[int]], sought: Iterable[str]) -> list[int]:
    return sorted(at for name in set(sought) - {""} for at in places.get(name, ()))


def _example(roles: Aliases) -> str:
    flag = ",".join(f"{role}=NAME" for role in roles)
    return f"Name the columns with --columns {flag}; without a header, give numbers from 1."
