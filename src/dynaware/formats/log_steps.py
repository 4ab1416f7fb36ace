"""Episodes in a log: where they start and end, and which rows follow each other."""

from typing import NamedTuple

import numpy as np
import polars as pl

from dynaware.errors import InputError
from dynaware.native import kernel
from dynaware.tables.headers import simplify
from dynaware.tables.table import Table
from dynaware.tabular.building import read_only

_COUNTERS = "step", "t", "timestep"


class Steps(NamedTuple):
    """The transitions of a log, with states as positions."""

    state: np.ndarray
    next_state: np.ndarray  # -1 if the episode ended and none was recorded.
    ended: np.ndarray | None
    rows: np.ndarray | None  # The row of each one's action and reward, if not its own.
    first: np.ndarray | None  # The first state of each episode.


def read_endings(table: Table, notes: list[str]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Which rows are terminated, and which are truncated; None without such a column."""
    cut = table.flags("truncated") if "truncated" in table else None
    if "terminated" in table:
        return table.flags("terminated"), cut
    if "done" not in table:
        return None, cut
    if cut is not None:
        notes.append(f"{table.name('done')} is read as terminated, except in truncated rows.")
        return table.flags("done") & ~cut, cut
    notes.append(
        f"{table.name('done')} is read as terminated: nothing is earned after it. If it also marks "
        "time limits, add a truncated column."
    )
    return table.flags("done"), None


def first_rows(table: Table) -> np.ndarray:
    """The first row of each episode."""
    order, same_episode, _ = _in_order(table)
    return order[np.append(True, ~same_episode)]


def pair_rows(
    table: Table,
    state: np.ndarray,
    ended: np.ndarray | None,
    cut: np.ndarray | None,
    late: bool,
    notes: list[str],
) -> Steps:
    """Join each row to the next of its episode. `table` keeps the rows that hold a step."""
    order, same_episode, adjacent = _in_order(table)
    never, count = np.zeros(len(order), bool), len(order)
    # A last row may hold only the final state; its flags then belong to the step before.
    bare = table.blank("action") if table.column("action").has_nulls() and not late else never
    ended, cut, bare = (read_only(bool, never if x is None else x) for x in (ended, cut, bare))
    origin, target, rows = np.empty((3, count), np.int32)
    found = origin, target, rows, np.empty(count, bool), np.zeros(count, bool)
    steps, gaps = _join(
        order, read_only(np.int32, state), same_episode, adjacent, ended, cut, bare, late, *found
    )
    origin, target, rows, ends = (column[:steps] for column in found[:-1])
    if not steps:
        raise InputError(
            f"{table.source}: no two rows follow each other in one episode. Check that "
            f"{table.name('episode')} is the episode column."
        )
    if gaps:
        notes.append(f"Left out {gaps:,} transitions across missing steps.")
    if late:
        notes.append("Each step's action, reward and flags are read from the row after its state.")
    elif lost := count - np.count_nonzero(bare) - steps - gaps:
        notes.append(f"Left out the last row of {lost:,} episodes, for want of a next state.")
    # Dropping rows is slow, and needed only where one that holds no step may be incomplete.
    if late or bare.any() or ("reward" in table and table.column("reward").has_nulls()):
        kept = np.zeros(count, bool)
        kept[rows] = True
        table.keep(kept)
        rows = (np.cumsum(kept, dtype=np.int32) - 1)[rows]
    return Steps(origin, target, ends, rows, state[found[-1]])


@kernel
def _join(
    order: np.ndarray,
    state: np.ndarray,
    same_episode: np.ndarray,
    adjacent: np.ndarray,
    ended: np.ndarray,
    cut: np.ndarray,
    bare: np.ndarray,
    late: bool,
    origin: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    opens: np.ndarray,
) -> tuple[int, int]:
    """Fills the last five arrays. Returns the numbers of transitions and of gaps."""
    steps, gaps, continues = 0, 0, False
    for at in range(len(order)):
        row = order[at]
        opens[row], last = not continues, at + 1 == len(order)
        after = row if last else order[at + 1]
        continues = not last and same_episode[at] and (bare[after] or not (ended[row] or cut[row]))
        if continues and adjacent[at]:
            rows[steps], target[steps] = after if late else row, state[after]
            ends[steps] = ended[rows[steps]] or (bare[after] and ended[after])
        # At a time limit, keeping the last steps that ended and no others would count too many.
        elif ended[row] and not (late or cut[row] or bare[row]):
            rows[steps], target[steps], ends[steps] = row, -1, True
        else:
            gaps += continues
            continue
        origin[steps] = state[row]
        steps += 1
    return steps, gaps


def _in_order(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows by episode and time; whether each next one shares its episode, and skips no step."""
    _, (episode,) = table.ids("episode")
    time, order = _times(table, episode), np.arange(len(episode), dtype=np.int32)
    same = episode[1:] == episode[:-1]
    grouped = np.count_nonzero(~same) == episode.max()
    if not grouped or (time is not None and (same & (time[1:] < time[:-1])).any()):
        keys = {"episode": episode} | ({} if time is None else {"time": time})
        by_keys = pl.arg_sort_by(list(keys), maintain_order=True)
        order = pl.DataFrame(keys).select(by_keys).to_series().to_numpy().astype(np.int32)
        episode, time = episode[order], None if time is None else time[order]
        same = episode[1:] == episode[:-1]
    if time is None or simplify(table.name("step")) not in _COUNTERS:
        return order, same, same
    step = np.diff(time)
    twice = np.zeros(len(order), bool)
    twice[order[1:][same & (step == 0)]] = True
    table.refuse("step", twice, "Its episode has that step twice. Give each episode its own id.")
    counted = not (time % 1).any() and (same & (step == 1)).any()
    return order, same, step == 1 if counted else same


def _times(table: Table, episode: np.ndarray) -> np.ndarray | None:
    """Numbers that order the rows; None if the file's own order has to do."""
    if "step" not in table:
        return None
    column = table.column("step")
    if simplify(table.name("step")) in _COUNTERS or column.dtype.is_numeric():
        return table.numbers("step")
    table.refuse("step", table.blank("step"), "Fill it in.")
    if column.dtype.is_temporal():
        return column.to_physical().to_numpy()
    text = column.cast(pl.String).str.strip_chars() if column.dtype != pl.Object else None
    if text is None or text.str.contains(r"^\d{4}-\d\d").all():
        return None if text is None else text.rank("dense").to_numpy()
    parts = text.str.extract_groups(r"^(\d\d?)[./-](\d\d?)[./-](\d{2,4})$").struct.unnest()
    if not any(part.has_nulls() for part in parts):
        return _day_or_month_first(table, episode, *parts.cast(pl.Int32).to_numpy().T)
    return (
        None if text.str.contains(r"\d[./-]\d+[./-]\d|[A-Za-z:]").any() else table.numbers("step")
    )


def _day_or_month_first(
    table: Table, episode: np.ndarray, first: np.ndarray, second: np.ndarray, year: np.ndarray
) -> np.ndarray:
    """Dates such as 01/02/2024, read in the one way that is possible or that fits the file."""
    ways = (first, second), (second, first)
    readings = [(year * 12 + month) * 100 + day for day, month in ways if month.max() <= 12]
    orders = [np.lexsort((days, episode)) for days in readings]
    if orders and np.array_equal(orders[0], orders[-1]):
        return readings[0]
    for days, order in zip(readings, orders, strict=True):
        if np.array_equal(order, np.argsort(episode, kind="stable")):
            return days
    raise InputError(
        f"{table.source}: the order of the rows depends on whether {table.name('step')} has the "
        "day or the month first. Write the dates as 2024-01-31."
    )
