"""The folder of a comparison or a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dynaware import store
from dynaware.errors import InputError
from dynaware.report.document import DOCUMENT, Document
from dynaware.results import Result, plain

_FAILURES_SHOWN = 10


@contextmanager
def opened(out: store.PathLike | None, kind: str, **about: Any) -> Iterator[Path | None]:
    """A new folder, or the one that an earlier try left, held against other writers."""
    if out is None:
        yield None
        return
    folder = Path(out)
    if not store.holds_results(folder):
        store.create_folder(folder, kind, **about)
    manifest = store.open_folder(folder, kind)
    for name, value in about.items():
        if manifest.get(name) != value:
            raise InputError(
                f"{folder} holds {name} {manifest.get(name)}, not {value}. Choose another --out."
            )
    with store.sole_writer(folder):
        try:
            yield folder
        except KeyboardInterrupt as stop:
            stop.add_note(f"Finished jobs are kept in {folder}; the same command does the rest.")
            raise


def save(folder: Path, result: Result, document: Document) -> None:
    from dynaware.api.reporting import write_report

    store.write_json(folder / "result.json", result.to_dict())
    store.write_json(folder / DOCUMENT, plain(document))
    write_report(folder)


def failure_lines(failures: dict[str, str]) -> list[str]:
    lines = [f"Failed: {name}: {cause}" for name, cause in failures.items()]
    more = len(lines) - _FAILURES_SHOWN
    return lines[:_FAILURES_SHOWN] + [f"... and {more:,} more jobs failed."] * (more > 0)


def closing_lines(failures: dict[str, str], reused: int, report: Path | None) -> list[str]:
    """What ends the summary of either kind of result."""
    lines = failure_lines(failures)
    if failures and report:
        lines.append("Each has its traceback in failure.txt. The same command tries them again.")
    if reused:
        lines.append(f"{reused:,} finished job{'s were' if reused > 1 else ' was'} reused.")
    return lines + ([f"Report: {report}"] if report else [])
