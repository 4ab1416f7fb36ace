"""Writes a table in the format that its name asks for."""

import gzip
from pathlib import Path

import polars as pl

from dynaware.errors import InputError, unknown
from dynaware.store import PathLike, atomic

SUFFIXES = (".csv", ".csv.gz", ".tsv", ".parquet", ".arrow", ".xlsx")

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
"""Text that a spreadsheet would run if it met it in a CSV file."""

_SHEET_ROWS = 2**20 - 1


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
    if suffix == ".xlsx" and len(frame) > _SHEET_ROWS:
        raise InputError(f"{len(frame):,} rows do not fit an Excel sheet. Write .csv or .parquet.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic(file) as scratch:
            if suffix == ".parquet":
                frame.write_parquet(scratch)
            elif suffix == ".arrow":
                frame.write_ipc(scratch)
            elif suffix == ".xlsx":
                _write_sheet(frame, scratch)
            else:
                with (gzip.open if suffix == ".gz" else open)(scratch, "wb") as stream:
                    text = _defused(frame).write_csv(separator="\t" if suffix == ".tsv" else ",")
                    stream.write(text.encode())
    except OSError as error:
        raise InputError(
            f"Cannot write {file}: {error.strerror or error}. Choose another --out."
        ) from error


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before each cell and header that would otherwise be a formula."""

    def defuse(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(FORMULA) & ~text.str.contains(r"^[-+]?\d+(\.\d+)?$")
        return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)

    safe = frame.with_columns(defuse(pl.col(pl.String)).name.keep())
    safe.columns = pl.select(defuse(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    return safe


def _write_sheet(frame: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    with path.open("wb") as stream, xlsxwriter.Workbook(stream, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([frame.columns, *frame.iter_rows()]):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float) and abs(cell) < (
                    1e15 if isinstance(cell, int) else 1e308
                ):
                    sheet.write(row, column, cell)
                elif cell is not None:  # Infinities and long ids too, which Excel cannot hold.
                    sheet.write_string(row, column, str(cell))
