"""Loads the cells of a CSV, Parquet, Arrow or Excel file, or of a data frame, below its header."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dynaware.errors import InputError
from dynaware.tables.delimited import PARSE_FAILURES, load_csv
from dynaware.tables.files import GZIP, damaged, decode, read_bytes
from dynaware.tables.headers import HEADER_ROWS, Wanted, find_header

_HEAD_BYTES = 2**18


class Cells(NamedTuple):
    frame: pl.DataFrame  # Its columns are named by position: "0", "1", ...
    header: list[str]
    first_row: int  # The number by which the user knows the frame's first row.
    typed: bool  # Whether text in it is text by declaration.


def load_file(path: Path, wanted: Wanted, encoding: str) -> Cells:
    """The kind of file is told by its first bytes, since names such as `.arr` say little."""
    head = read_bytes(path, _HEAD_BYTES) if path.is_file() else GZIP
    data = read_bytes(path) if head.startswith(GZIP) else None
    head = head if data is None else data[:_HEAD_BYTES]
    try:
        if head.startswith(b"PAR1"):
            return load_frame(pl.read_parquet(data or path, glob=False), 1)
        if head.startswith(b"ARROW1"):
            return load_frame(pl.read_ipc(data or read_bytes(path)), 1)
        if head.startswith(b"\xff\xff\xff\xff"):
            return load_frame(pl.read_ipc_stream(data or read_bytes(path)), 1)
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _load_excel(data or read_bytes(path), path, wanted)
        text = decode(head, encoding, path, whole=False)
        frame, header, skipped = load_csv(path, data, text, wanted, encoding)
        return Cells(frame, header, skipped + 1, False)
    except PARSE_FAILURES as error:
        raise damaged(path, error) from error


def load_frame(frame: Any, first_row: int = 0) -> Cells:
    """A Polars or pandas frame, or a mapping from names to columns."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        named = [(column.name, column) for column in frame]
    elif isinstance(frame, Mapping) or hasattr(frame, "iloc"):
        if any(name is not None for name in getattr(getattr(frame, "index", ()), "names", ())):
            frame = frame.reset_index(allow_duplicates=True)
        named = [(str(name), _series(column)) for name, column in frame.items()]
    else:
        raise InputError(f"Expected a path or a data frame, not {type(frame).__name__}.")
    if len({len(column) for _, column in named}) > 1:
        raise InputError("The table's columns differ in length. Give one entry a row in each.")
    columns = [column.alias(str(at)) for at, (_, column) in enumerate(named)]
    return Cells(pl.DataFrame(columns), [name for name, _ in named], first_row, True)


def _series(column: Any) -> pl.Series:
    """Goes through NumPy, because Polars needs PyArrow to convert most pandas columns."""
    if isinstance(column, pl.Series):
        return column
    if hasattr(column, "isna"):
        blank, column = column.isna().to_numpy(), column.to_numpy()
        column = np.where(blank, None, column) if column.dtype == object else column
    if isinstance(column, np.ndarray) and column.dtype != object and column.ndim == 1:
        return pl.Series(column, nan_to_null=True)
    items = list(column)
    kinds = {type(item) for item in items} - {type(None)}
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return pl.Series(items, strict=False)
    return pl.Series(
        items, dtype=pl.String if all(issubclass(k, str) for k in kinds) else pl.Object
    )


def _load_excel(data: bytes, path: Path, wanted: Wanted) -> Cells:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.

    try:
        book, readings = fastexcel.read_excel(data), {}
        for name in book.sheet_names:
            top = book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string"
            )
            rows = top.to_polars().fill_null("").rows()
            readings[name] = list(enumerate(rows, 1))
        name, skipped, header = find_header(readings or {"": []}, wanted)
        wanted.assign(header, str(path))
        # Read again below the header, so that numbers arrive as numbers with every digit.
        body = partial(book.load_sheet, name, header_row=None, skip_rows=skipped)
        frame = body(schema_sample_rows=None).to_polars()
        if pl.String in frame.dtypes:
            numbers = body(dtypes="float").to_polars()
            frame = pl.DataFrame(list(map(_restore_digits, frame, numbers, strict=True)))
    except BaseException as error:  # A panic in the parser is no Exception.
        if not isinstance(error, fastexcel.FastExcelError) and "Panic" not in type(error).__name__:
            raise
        raise damaged(path, error) from error
    frame.columns = [str(at) for at in range(frame.width)]
    return Cells(frame, header, skipped + 1, False)


def _restore_digits(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """Numbers in a column that also holds text arrive as text, cut to nine decimals."""
    if cells.dtype != pl.String:
        return cells
    cut = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(cut, cells)
