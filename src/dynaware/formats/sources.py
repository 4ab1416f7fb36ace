"""Loads the cells of a CSV, Parquet, Arrow or Excel file, or of a data frame, below its header."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dynaware.errors import InputError
from dynaware.formats.files import GZIP, damaged, decode, read_bytes
from dynaware.formats.headers import Wanted

_SEPARATORS = ",;\t| "
_HEADER_ROWS = 100
"""The header must stand within this many rows of the top."""

_HEAD_BYTES = 2**18
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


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
        return _load_csv(path, data, decode(head, encoding, path, False), wanted, encoding)
    except _FAILURES as error:
        raise damaged(path, error) from error


def load_frame(frame: Any, first_row: int = 0) -> Cells:
    """A Polars or pandas frame, or a mapping from names to columns."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        named = [(column.name, column) for column in frame]
    elif isinstance(frame, Mapping) or hasattr(frame, "iloc"):
        if any(name is not None for name in getattr(getattr(frame, "index", ()), "names", ())):
            frame = frame.reset_index(allow_duplicates=True)  # type: ignore[union-attr]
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


def _find_header(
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


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error:  # A quote that never closes; what came before may still hold the header.
        return


def _load_csv(path: Path, data: bytes | None, head: str, wanted: Wanted, encoding: str) -> Cells:
    readings = {each: list(islice(_rows(head, each), _HEADER_ROWS)) for each in _SEPARATORS}
    separator, skipped, header = _find_header(readings, wanted)
    if "\0" in head[:200]:
        raise InputError(f"{path} is not {encoding} text. If it is UTF-16, add --encoding utf-16.")
    wanted.assign(header, str(path))
    if codecs.lookup(encoding).name != "utf-8" or re.search(r"\r(?!\n|$)", head):
        text = decode(data or read_bytes(path), encoding, path)
        data = io.StringIO(text, newline=None).read().encode(errors="replace")
    width = len(header)
    try:
        frame = pl.read_csv(
            path if data is None else data,
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema={str(at): pl.String for at in range(width)},
            glob=False,
            raise_if_empty=False,
        )
    except _FAILURES:
        frame = _load_ragged(
            decode(data or read_bytes(path), "utf-8", path), separator, skipped, width, path
        )
    return Cells(frame, header, skipped + 1, False)


def _load_ragged(text: str, separator: str, skipped: int, width: int, path: Path) -> pl.DataFrame:
    """Row by row, where Polars gives up: either the extra cells are empty, or this finds the row."""
    lines = islice(io.StringIO(text, newline=None), skipped, None)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{path}, row {skipped + reader.line_num}: {len(row)} cells under a header of "
                    f"{width}. Put quotes around any cell that contains {separator!r}."
                )
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {skipped + len(rows) + 1}: {error}. Close the quotes, and check that the "
            "file is not cut short."
        ) from error
    return pl.DataFrame(rows, schema={str(at): pl.String for at in range(width)}, orient="row")


def _load_excel(data: bytes, path: Path, wanted: Wanted) -> Cells:
    import fastexcel

    try:
        book, readings = fastexcel.read_excel(data), {}
        for name in book.sheet_names:
            top = book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=_HEADER_ROWS, dtypes="string"
            )
            rows = top.to_polars().fill_null("").rows()
            readings[name] = list(enumerate(rows, 1))
        name, skipped, header = _find_header(readings or {"": []}, wanted)
        wanted.assign(header, str(path))
        # Read again below the header, so that numbers arrive as numbers with every digit.
        body = book.load_sheet(name, header_row=None, skip_rows=skipped, schema_sample_rows=None)
        frame = body.to_polars()
    except BaseException as error:  # A panic in the parser is no Exception.
        if not isinstance(error, fastexcel.FastExcelError) and "Panic" not in type(error).__name__:
            raise
        raise damaged(path, error) from error
    frame.columns = [str(at) for at in range(frame.width)]
    return Cells(frame, header, skipped + 1, False)
