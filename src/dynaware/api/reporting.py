"""`report`: from any result folder to one HTML file."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from polars.exceptions import PolarsError

from dynaware import store
from dynaware.errors import InputError
from dynaware.report.document import DOCUMENT, Document
from dynaware.report.learned import learned_document
from dynaware.report.page import FILES, write_files
from dynaware.report.runs import exact_document, run_document
from dynaware.results import Result

# What stored numbers of the wrong kind or shape give rise to, on their way to a picture.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    csv.Error,
    PolarsError,
    TemplateError,
)


@dataclass(frozen=True, repr=False)
class Report(Result):
    report: Path
    files: list[Path]

    def summary(self) -> str:
        return f"Report: {self.report}\nFigures and numbers: {self.report.parent / FILES}"

    def columns(self) -> dict[str, Any]:
        return {"file": list(map(str, self.files))}


def write_report(folder: store.PathLike, *, out: store.PathLike | None = None) -> Report:
    """Write report.html, and its figures and numbers, into `folder` or a new folder `out`."""
    source, manifest = Path(folder), store.open_folder(folder)
    kind = str(manifest.get("kind"))
    if kind not in _READERS:
        raise InputError(f"{source} holds a {kind} result. Give one of: {', '.join(_READERS)}.")
    target = source if out is None else Path(out)
    if target.resolve() != source.resolve():
        store.check_unused(target)
    try:
        page, *files = write_files(_READERS[kind](source, manifest), target)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot use {error.filename or target}: {error.strerror}. Choose another --out."
        ) from error
    except _MALFORMED as error:
        raise store.damaged(source, f"a stored result does not fit: {error!r}") from error
    return Report(page, files)


def _stored_document(folder: Path, manifest: dict[str, Any]) -> Document:
    if not (folder / DOCUMENT).exists():
        raise InputError(f"{folder} has not finished. Run the command that began it again.")
    return Document.from_dict(store.read_json(folder / DOCUMENT))


_READERS: dict[str, Callable[[Path, dict[str, Any]], Document]] = {
    "run": run_document,
    "comparison": _stored_document,
    "study": _stored_document,
    "probe": learned_document,
    "learn": learned_document,
    "exact": exact_document,
}
