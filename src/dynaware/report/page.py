"""Turns a document into the files of its report."""

import base64
import re
from importlib import resources
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from dynaware.report import figures
from dynaware.report.document import PAGE, Document, Table, number
from dynaware.store import atomic
from dynaware.tables.writing import write_table

FILES = "report"
SHOWN_ROWS = 300
"""Of each table. Its CSV file has them all."""


def write_files(document: Document, folder: Path) -> list[Path]:
    """Write the page, and beside it a folder of figures and numbers. Returns the page first."""
    for name in [each.name for each in document.figures] + [each.name for each in document.tables]:
        if not re.fullmatch(r"[\w-]{1,100}", name):
            raise ValueError(f"{name!r} is no plain file name")
    contents = {folder / PAGE: render(document).encode(errors="replace")}
    numbers = {table.name: table.columns for table in document.tables}
    for figure in document.figures:
        numbers[figure.name] = figures.numbers(figure)
        for kind, drawn in figures.whole(figure, ("png", "pdf")).items():
            contents[folder / FILES / f"{figure.name}.{kind}"] = drawn
    frames = {folder / FILES / f"{name}.csv": _frame(columns) for name, columns in numbers.items()}

    (folder / FILES).mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with atomic(path) as scratch:
            scratch.write_bytes(content)
    for path, frame in frames.items():
        write_table(frame, path, overwrite=True)
    return [*contents, *frames]


def render(document: Document) -> str:
    """The page. It runs no script and loads nothing, and all text in it is escaped."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["number"] = number
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    drawn = [
        (figure, [base64.b64encode(svg).decode() for svg in figures.each_panel(figure)])
        for figure in document.figures
    ]
    tables = [_shown(table) for table in document.tables]
    return environment.from_string(template).render(document=document, figures=drawn, tables=tables)


def _shown(table: Table) -> tuple[Table, list[tuple[Any, ...]], list[bool], int]:
    """The table, its first rows, which columns hold numbers, and how many rows it has."""
    columns = list(table.columns.values())
    rows = list(islice(zip(*columns, strict=True), SHOWN_ROWS))
    numeric = [any(isinstance(cell, Real) for cell in cells[:SHOWN_ROWS]) for cells in columns]
    return table, rows, numeric, max(map(len, columns), default=0)


def _frame(columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(columns, strict=False).fill_nan(None)
