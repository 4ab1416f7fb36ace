"""Loads the cells of a CSV file.

Cells are read as text, since only the reader knows whether `007` is a number. In a large file,
columns for which that is sure to make no difference are parsed straight into numbers.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dynaware.errors import InputError
from dynaware.native import in_parallel, kernel, split
from dynaware.tables.files import decode, read_bytes
from dynaware.tables.headers import HEADER_ROWS, Wanted, find_header

_SEPARATORS = ",;\t| "
_LARGE_BYTES = 2**20

PARSE_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def load_csv(
    path: Path, data: bytes | None, head: str, wanted: Wanted, encoding: str
) -> tuple[pl.DataFrame, list[str], int]:
    """The cells, the header and the lines above the cells. `data` is the file, if it is loaded."""
    if "\0" in head[:200]:
        raise InputError(f"{path} is not {encoding} text. If it is UTF-16, add --encoding utf-16.")
    readings = {each: list(islice(_rows(head, each), HEADER_ROWS)) for each in _SEPARATORS}
    separator, skipped, header = find_header(readings, wanted)
    places = wanted.assign(header, str(path))
    if codecs.lookup(encoding).name != "utf-8" or re.search(r"\r(?!\n|$)", head):
        text = decode(data or read_bytes(path), encoding, path)
        data = io.StringIO(text, newline=None).read().encode(errors="replace")

    as_text = {str(at): pl.String for at in range(len(header))}
    schemas: list[dict[str, Any]] = [as_text]
    if (path.stat().st_size if data is None else len(data)) > _LARGE_BYTES:
        sample = [row for end, row in readings[separator] if end > skipped and any(row)]
        raw = np.memmap(path, mode="r") if data is None else np.frombuffer(data, np.uint8)
        schemas.insert(0, as_text | _number_columns(sample, places, wanted, raw, separator))
    for schema in schemas:
        with suppress(*PARSE_FAILURES):
            frame = pl.read_csv(
                path if data is None else data,
                has_header=False,
                separator=separator,
                skip_lines=skipped,
                schema=schema,
                glob=False,
                raise_if_empty=False,
            )
            return frame, header, skipped
    text = decode(data or read_bytes(path), "utf-8", path)
    rows = _ragged_rows(text, separator, skipped, len(header), path)
    return pl.DataFrame(rows, schema=as_text, orient="row"), header, skipped


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator)
    with suppress(csv.Error):  # A quote that never closes; the header may still come before it.
        for row in reader:
            yield reader.line_num, row


def _ragged_rows(text: str, separator: str, skipped: int, width: int, path: Path) -> list[Any]:
    """Row by row, where Polars gives up: the extra cells are empty, or else this finds the row."""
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
    return rows


def _number_columns(
    sample: Sequence[Sequence[str]],
    places: Mapping[str, int],
    wanted: Wanted,
    raw: np.ndarray,
    separator: str,
) -> dict[str, Any]:
    """The types that the first rows suggest. A later cell that disagrees makes the parse fail."""
    if any(re.search(r"\d,\d", cell) for row in sample for cell in row):
        return {}  # Beside decimal commas, 1.000 may be a thousand.
    whole, real = {}, {}
    for role, at in places.items():
        cells = [row[at] for row in sample if at < len(row) and row[at]]
        if role in wanted.numeric:
            real[str(at)] = pl.Float64
        elif cells and all(re.fullmatch(r"-?[0-9]{1,18}", cell) for cell in cells):
            whole[str(at)] = pl.Int32 if max(map(len, cells)) < 8 else pl.Int64
    pieces = [np.asarray(raw[max(begin - 3, 0) : end]) for begin, end in split(len(raw))]
    pieces.append(np.frombuffer(bytes(raw[-4:]) + b"\n\n", np.uint8))  # The last cell's end.
    parts = [(piece, ord(separator)) for piece in pieces]
    return real if whole and any(in_parallel(_has_padded_number, parts)) else whole | real


@kernel
def _has_padded_number(text: np.ndarray, separator: int) -> bool:
    """Whether any cell starts like 07, -07 or +7, which as a number would lose its spelling."""
    found, mark = False, np.uint8(separator)
    before, first, second, third = text[:-3], text[1:-2], text[2:-1], text[3:]
    for i in range(len(before)):
        opens = (before[i] == mark) | (before[i] <= 34)  # White space or a quote.
        padded = (first[i] == 48) & (second[i] >= 48) & (second[i] <= 57)
        signed = (first[i] == 45) & (second[i] == 48) & (third[i] >= 48) & (third[i] <= 57)
        found |= opens & (padded | signed | (first[i] == 43))
    return found
