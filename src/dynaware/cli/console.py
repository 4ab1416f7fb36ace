"""Flags in; results and progress out."""

import ctypes
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

import tyro

from dynaware.results import Result


def parse[T](flags: Callable[..., T], command: str, argv: list[str]) -> T:
    """Fill the dataclass `flags` from `argv`. Fields of nested dataclasses become plain flags."""
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    return tyro.cli(flags, prog=f"dynaware {command}", args=argv, config=config)


def show(result: Result, as_json: bool) -> None:
    text = json.dumps(result.to_dict(), allow_nan=False) if as_json else result.summary()
    encoding = sys.stdout.encoding or "utf-8"  # A terminal may lack a letter of the user's labels.
    print(text.encode(encoding, "backslashreplace").decode(encoding))


@contextmanager
def chatter_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever a simulator prints from Python or from C."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float, str], None]]:
    """Yield `report(done, total, note)`, which draws on standard error."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        *Progress.get_default_columns()[1:],
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
    )
    task = bar.add_task(label, note="")

    def report(done: float, total: float, note: str) -> None:
        # Starting late keeps an empty bar from standing above a refusal of the input.
        bar.start()
        bar.update(task, completed=done, total=total, note=note)

    with chatter_to_stderr():
        try:
            yield report
        finally:
            if bar.live.is_started:
                bar.stop()
