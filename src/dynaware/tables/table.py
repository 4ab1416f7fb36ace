"""A user's table, whatever its format, read as columns of numbers, flags and ids."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dynaware.errors import InputError
from dynaware.ids import id_array, number_ids
from dynaware.tables.headers import Aliases, ColumnNames, Wanted
from dynaware.tables.sources import Cells, load_file, load_frame

_TRUE = ["1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero"]
_FALSE = ["0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "falso", ""]

_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""1,234 and 1.234: the mark may set off decimals or thousands."""


def read_table(
    source: Any,
    required: Aliases,
    optional: Aliases | None = None,
    *,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
    numeric: Sequence[str] = ("probability", "reward", "cost"),
) -> Table:
    """Open a file or a frame, and find the columns for the `required` and `optional` roles.

    The header is the first row that names every required role. To ask for a column that the user
    named, make that name a role. A large file is read faster if `numeric` lists the roles that
    will only be read as numbers.
    """
    wanted = Wanted.of(required, optional or {}, columns, numeric)
    if isinstance(source, str | os.PathLike):
        return Table(load_file(Path(source), wanted, encoding), wanted, str(source))
    return Table(load_frame(source), wanted, "The table")


class Table:
    """The rows that are not blank. Each error names the source, the row and the column."""

    def __init__(self, cells: Cells, wanted: Wanted, source: str) -> None:
        self.source, self.header = source, cells.header
        self._places, self._cells = wanted.assign(cells.header, source), cells
        frame = cells.frame.select(str(at) for at in sorted(set(self._places.values())))
        self._rows: np.ndarray | None = None
        if len(frame) and any(column.has_nulls() or _spaces(column[-1]) for column in frame):
            filled = ~np.all([_blank(column) for column in frame], axis=0)
            self._rows = np.flatnonzero(filled)
            frame = frame.filter(filled) if len(self._rows) < len(frame) else frame
        self._cells, self._frame = cells._replace(frame=pl.DataFrame()), frame
        if not len(frame):
            raise InputError(f"{source} has no rows below its header. Check that it is complete.")

    def __len__(self) -> int:
        return len(self._frame)

    def __contains__(self, role: str) -> bool:
        return role in self._places

    @property
    def unused(self) -> list[str]:
        """The headers of the columns that play no role."""
        used = set(self._places.values())
        return [name for at, name in enumerate(self.header) if at not in used and name.strip()]

    def name(self, role: str) -> str:
        """The header that the source gives this role."""
        return self.header[self._places[role]].strip()

    def place(self, row: int) -> str:
        """Where `row` is, as its owner counts: in a file from 1, in a frame from 0."""
        index = row if self._rows is None else self._rows[row]
        return f"{self.source}, row {index + self._cells.first_row}"

    def column(self, role: str) -> pl.Series:
        """The cells as they were read: text, or the source's own type."""
        return self._frame[str(self._places[role])]

    def blank(self, role: str) -> np.ndarray:
        """Marks the empty cells."""
        return _blank(self.column(role))

    def keep(self, rows: np.ndarray) -> None:
        """Drop the rows that are not marked."""
        kept = np.flatnonzero(rows)
        self._frame = self._frame.filter(rows)
        self._rows = kept if self._rows is None else self._rows[kept]

    def refuse(self, role: str, wrong: np.ndarray, cure: str) -> None:
        """Raise an InputError for the first row marked in `wrong`, if there is one."""
        if wrong.any():
            row = int(np.argmax(wrong))
            cell = self.column(role)[row]
            if cell is None or _spaces(cell):
                last = " Is the file cut short?" * (row == len(self) - 1 and not self._cells.typed)
                raise InputError(f"{self.place(row)}: {self.name(role)} is empty. {cure}{last}")
            raise InputError(f"{self.place(row)}: {self.name(role)} is {str(cell)[:60]!r}. {cure}")

    def numbers(self, role: str, blank: float | None = None) -> np.ndarray:
        """Floats, never NaN; infinities pass. An empty cell becomes `blank`, if that is given."""
        column = self.column(role)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values = column.cast(pl.Float64)
        else:
            values = _text(column).cast(pl.Float64, strict=False)
            if values.has_nulls() or "," in self._marks:
                values = self._spelled_numbers(role)
        array = values.to_numpy()
        wrong = np.isnan(array)
        if blank is not None and wrong.any():
            empty = self.blank(role)
            array, wrong = np.where(empty, blank, array), wrong & ~empty
        self.refuse(role, wrong, "Give a number.")
        return array

    def flags(self, role: str) -> np.ndarray:
        """Booleans, from true/false, yes/no or 1/0. An empty cell is false."""
        column = self.column(role)
        if column.dtype == pl.Boolean:
            return column.fill_null(False).to_numpy()
        if column.dtype.is_integer() and column.is_between(0, 1).all():
            return (column == 1).fill_null(False).to_numpy()
        text = _text(column).fill_null("")
        meanings = {cell: cell.strip().lower() for cell in text.unique()}
        if odd := [cell for cell, meaning in meanings.items() if meaning not in _TRUE + _FALSE]:
            self.refuse(role, text.is_in(odd).to_numpy(), "Give true or false, or 1 or 0.")
        return text.is_in([cell for cell in meanings if meanings[cell] in _TRUE]).to_numpy()

    def ids(self, *roles: str, optional: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ids of these columns together, and positions in them, a row for each role.

        Ids are numbers, and sorted, if all are written as plain numbers. Otherwise they are text,
        in the order of first appearance; so `007` is not `7`. In rows marked `optional`, the last
        column may be empty, and then repeats the first.
        """
        columns = [self.column(role) for role in roles]
        if any(column.dtype == pl.Object for column in columns):
            for role in roles:
                self.refuse(role, self.blank(role), "Fill it in.")
            ids, codes = number_ids(id_array(item for column in columns for item in column))
            return ids, codes.reshape(len(roles), -1)
        native = (pl.Boolean,) if self._cells.typed else ()
        if not all(
            c.dtype.is_integer() or c.dtype.is_float() or c.dtype in native for c in columns
        ):
            columns = [_text(column) for column in columns]
        if optional is not None:
            columns[-1] = columns[0].zip_with(
                pl.Series(optional & _blank(columns[-1])), columns[-1]
            )
        joined = pl.concat([c.to_frame("id") for c in columns], how="vertical_relaxed")["id"]
        whole = None if self._cells.typed else _whole_numbers(joined)
        labelled = whole is None and joined.dtype == pl.String
        distinct = joined.unique(maintain_order=True) if labelled else joined
        if (
            whole is None
            and (distinct.has_nulls() or not distinct.dtype.is_integer())
            and _blank(distinct).any()
        ):
            for role, column in zip(roles, columns, strict=True):
                self.refuse(role, _blank(column), "Fill it in.")
        if labelled:
            labels = distinct.str.strip_chars().str.normalize("NFC")
            ids, merged = number_ids(labels.to_numpy() if self._cells.typed else _plain(labels))
            codes = merged[joined.cast(pl.Enum(distinct)).to_physical().to_numpy()]
        elif joined.dtype in (pl.Int128, pl.UInt128):  # Too wide for NumPy.
            ids, codes = np.unique(id_array(joined.to_list()), return_inverse=True)
        else:
            ids, codes = number_ids(_integers((joined if whole is None else whole).to_numpy()))
        return ids, codes.reshape(len(roles), -1)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the first rows use beyond doubt."""
        heads = [column.head(1000) for column in self._frame if column.dtype == pl.String]
        return _decimal_marks(pl.concat(heads).str.strip_chars()) if heads else set()

    def _spelled_numbers(self, role: str) -> pl.Series:
        """Numbers as people write them: 0,5 and 1.234,5 and 1,234.5 and 1 234 and 70% and 1/3."""
        text = _text(self.column(role)).str.normalize("NFKC").str.replace_all("\u2212", "-")
        text = text.str.replace_all(r"(\d)[\s'\u2019](\d{3})\b", "${1}${2}")
        text = text.str.replace_all(r"^[\s']+|\s+$|\s*[$€£]\s*", "")
        text = text.str.replace(
            r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$", "-${1}${2}"
        )  # Accountants' minus.
        percent, text = text.str.ends_with("%"), text.str.strip_suffix("%").str.strip_chars_end()
        marks, doubtful = self._marks | _decimal_marks(text), text.str.contains(_EITHER)
        if len(marks) != 1:
            unclear = doubtful if marks else doubtful & text.str.contains(",", literal=True)
            self.refuse(
                role,
                unclear.fill_null(False).to_numpy(),
                "The mark could set off decimals or thousands. Write it without grouping, and "
                "with a point for decimals.",
            )
        cell = pl.col("cell")
        grouped = r"^[-+]?[1-9]\d{{0,2}}({}\d{{3}})+({}\d*)?$".format
        by_points = cell.str.contains(grouped(r"\.", ",")) & ~(doubtful & (marks != {","}))
        by_commas = cell.str.contains(grouped(",", r"\.")) & ~(doubtful & (marks != {"."}))
        plain = (
            pl.when(by_commas)
            .then(cell.str.replace_all(",", "", literal=True))
            .when(by_points)
            .then(cell.str.replace_all(".", "", literal=True))
            .otherwise(cell)
            .str.replace(",", ".", literal=True)
        )
        parts = cell.str.extract_groups(r"^([-+]?\d+)\s*/\s*([1-9]\d*)$").struct
        fraction = parts[0].cast(pl.Float64) / parts[1].cast(pl.Float64)
        value = plain.cast(pl.Float64, strict=False).fill_null(fraction)
        return (
            text.to_frame("cell")
            .select(pl.when(percent).then(value / 100).otherwise(value))
            .to_series()
        )


def _decimal_marks(text: pl.Series) -> set[str]:
    certain = text.filter(~text.str.contains(_EITHER))
    patterns = {
        ".": r"^[-+]?[\d,]*\.\d+([eE][-+]?\d+)?%?$",
        ",": r"^[-+]?[\d.]*,\d+([eE][-+]?\d+)?%?$",
    }
    return {mark for mark, pattern in patterns.items() if certain.str.contains(pattern).any()}


def _text(column: pl.Series) -> pl.Series:
    if (
        column.dtype == pl.Object
        or column.dtype.is_nested()
        or column.dtype in (pl.Binary, pl.Duration)
    ):
        return pl.Series([None if x is None else str(x) for x in column.to_list()], dtype=pl.String)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _spaces(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip(" \t\x1a")


def _blank(column: pl.Series) -> np.ndarray:
    if column.dtype == pl.String:
        return (column.str.strip_chars() == "").fill_null(True).to_numpy()
    return (
        column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()
    ).to_numpy()


def _whole_numbers(text: pl.Series) -> pl.Series | None:
    """The quick case: every cell is an integer with no sign or zero to spare."""
    if text.dtype != pl.String or not re.fullmatch(r"-?\d+", text[0] or ""):
        return None
    cell = pl.col(text.name)
    padded = cell.str.starts_with("0") & (cell != "0")
    padded |= cell.str.starts_with("+") | cell.str.starts_with("-0")
    query = text.to_frame().lazy().select(pl.when(~padded).then(cell.cast(pl.Int64, strict=False)))
    whole = query.collect().to_series()
    return None if whole.has_nulls() else whole


def _plain(labels: pl.Series) -> np.ndarray:
    """`labels` as numbers if that loses nothing, and otherwise as text."""
    whole = _whole_numbers(labels.str.replace(r"[.,]0+$", ""))
    spelled = labels.str.contains(r"^-?(0|[1-9]\d{0,14})([.,]\d{1,17})?$").all()
    fractional = labels.str.replace(",", ".").cast(pl.Float64) if spelled else None
    if whole is not None:
        return whole.to_numpy()
    if fractional is not None and fractional.n_unique() == labels.n_unique():  # 1.1 is not 1.10.
        return fractional.to_numpy()
    return labels.to_numpy()


def _integers(numbers: np.ndarray) -> np.ndarray:
    """Spreadsheets and pandas store whole numbers as floats."""
    if numbers.dtype.kind == "f" and np.abs(numbers).max() < 2**53 and not (numbers % 1).any():
        return numbers.astype(np.int64)
    return numbers
