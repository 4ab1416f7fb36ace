"""Writes a table in the format that its name asks for."""

import gzip
import io
from itertools import chain
from pathlib import Path

import polars as pl

from dynaware.errors import InputError, unknown
from dynaware.store import PathLike, atomic

SUFFIXES = (".csv", ".csv.gz", ".tsv", ".parquet", ".arrow", ".xlsx")

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
"""Text that a spreadsheet would run if it met it in a CSV file."""

_SHEET_ROWS, _SHEET_COLUMNS = 2**20 - 1, 2**14
_CELLS_AT_ONCE = 2**20


def check_destination(path: PathLike, overwrite: bool = False) -> Path:
    """Refuse a name that `write_table` would, before the work that fills the table is done."""
    file = Path(path)
    if not file.name.lower().endswith(SUFFIXES):
        raise unknown(f"kind of table for {file}:", file.suffix, SUFFIXES)
    if file.is_dir() or (file.exists() and not overwrite):
        raise InputError(f"{file} already exists. Choose another --out, or add --overwrite.")
    return file


def write_table(frame: pl.DataFrame, path: PathLike, overwrite: bool = False) -> None:
    """Write all of `frame` or nothing. Text stays text when a spreadsheet opens the file."""
    file = check_destination(path, overwrite)
    suffix = file.suffix.lower()
    if suffix == ".xlsx" and (len(frame) > _SHEET_ROWS or frame.width > _SHEET_COLUMNS):
        raise InputError(
            f"{len(frame):,} rows of {frame.width:,} columns do not fit an Excel sheet. Write .csv "
            "or .parquet."
        )
    packed = io.BytesIO()  # The writers of Parquet and Excel would garble a full disk's error.
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic(file) as scratch:
            if suffix == ".parquet":
                frame.write_parquet(packed)
                scratch.write_bytes(packed.getbuffer())
            elif suffix == ".arrow":
                frame.write_ipc(scratch)
            elif suffix == ".xlsx":
                _write_sheet(frame, packed)
                scratch.write_bytes(packed.getbuffer())
            else:
                _write_text(_defused(frame), scratch, suffix)
    except OSError as error:
        raise InputError(
            f"Cannot write {file}: {error.strerror or error}. Choose another --out."
        ) from error


def _write_text(frame: pl.DataFrame, path: Path, suffix: str) -> None:
    """In pieces, so that the whole text is never in memory."""
    rows, separator = _CELLS_AT_ONCE // max(frame.width, 1) + 1, "\t" if suffix == ".tsv" else ","
    # gzip's default level takes many times as long, to save about a tenth.
    with gzip.open(path, "wb", compresslevel=1) if suffix == ".gz" else path.open("wb") as stream:
        for at in range(0, max(len(frame), 1), rows):
            text = frame.slice(at, rows).write_csv(separator=separator, include_header=not at)
            stream.write(text.encode())


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before each cell and header that would otherwise be a formula."""

    def defuse(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(FORMULA) & ~text.str.contains(r"^[-+]?\d+(\.\d+)?$")
        return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)

    safe = frame.with_columns(defuse(pl.col(pl.String)).name.keep())
    safe.columns = pl.select(defuse(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    return safe


def _write_sheet(frame: pl.DataFrame, stream: io.BytesIO) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(stream, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(chain([frame.columns], frame.iter_rows())):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float) and abs(cell) < (
                    1e15 if isinstance(cell, int) else 1e308
                ):
                    sheet.write(row, column, cell)
                elif cell is not None:  # Infinities and long ids too, which Excel cannot hold.
                    sheet.write_string(row, column, str(cell))
