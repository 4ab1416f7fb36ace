"""The user's own ids of states and actions: as arrays, as positions and as text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int

from dynaware.errors import InputError, unknown

if TYPE_CHECKING:
    import polars as pl


def id_array(ids: Iterable[Any]) -> np.ndarray:
    """Ids as a flat array: of numbers or of text if all are alike, otherwise of objects."""
    if isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype != object:
        return ids
    items = list(ids)
    for kind in (int | np.integer, int | float | np.number, str):
        if all(isinstance(item, kind) for item in items):
            array = np.array(items)
            # Integers of both signs past 63 bits would turn into floats, and merge.
            return array if array.tolist() == items else np.array(items, dtype=object)
    return np.fromiter(items, dtype=object, count=len(items))


def id_column(ids: np.ndarray) -> "pl.Series":
    """Ids as a column of a frame. Those that are neither numbers nor text become text."""
    import polars as pl

    if ids.dtype != object:
        return pl.Series(ids)
    items = ids.tolist()
    if not all(item is None or isinstance(item, int | float) for item in items):
        items = [None if item is None else str(item) for item in items]
    return pl.Series(items, strict=False)


def one_line(label: Any) -> str:
    """An id on one line, with nothing in it that a terminal would obey."""
    text = "-" if label is None else str(label)
    return text if text.isprintable() else repr(text)


def positions(ids: Iterable[Any], known: np.ndarray, what: str) -> Int[np.ndarray, "ids"]:
    """Where each of `ids` stands in `known`. An id may also be given as its text."""
    wanted = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    index = {label: position for position, label in enumerate(known.tolist())}
    try:
        if not all(label in index for label in wanted):
            index = {str(label): position for label, position in index.items()} | index
            wanted = [label if label in index else str(label) for label in wanted]
        return np.array([index[label] for label in wanted], dtype=np.int64)
    except KeyError as error:
        raise unknown(what, error.args[0], known[:1000].tolist()) from None
    except TypeError:
        raise InputError(f"Each {what} must be a number, a text or a tuple.") from None


def number_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids and each entry's position among them.

    Numbers are sorted; other ids keep the order in which they first appear.
    """
    if ids.dtype.kind in "iu" and len(ids):
        low, high = int(ids.min()), int(ids.max())
        if high - low < 4 * len(ids) and high < 2**63:  # A table lookup beats a sort.
            shifted = ids.astype(np.int64) - low if low else ids
            present = np.zeros(high - low + 1, bool)
            for begin in range(0, len(ids), 2**16):  # In pieces, whose index arrays stay in cache.
                present[shifted[begin : begin + 2**16].astype(np.intp)] = True
            found = np.flatnonzero(present) + low
            rank = np.cumsum(present, dtype=np.int32) - 1
            return found, shifted if present.all() else rank[shifted]
    if ids.dtype.kind in "biuf":
        return np.unique(ids, return_inverse=True)
    seen: dict[Any, int] = {}
    try:
        codes = [seen.setdefault(item, len(seen)) for item in ids.tolist()]
    except TypeError as error:
        raise InputError(f"An id must be a number, a text or a tuple ({error}).") from None
    return id_array(seen), np.array(codes, dtype=np.int32)


def number_rows(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For columns of codes from 0: a row that shows each distinct combination, and each row's."""
    codes = np.zeros(len(columns[0]), np.int64)
    for digits in columns:
        _, codes = number_ids(codes.astype(np.int64) * (int(digits.max()) + 1) + digits)
    examples = np.zeros(codes.max() + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    return examples, codes
