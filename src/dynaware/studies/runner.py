"""Runs a list of jobs once: each result is saved as it arrives, and a rerun does only the rest."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dynaware import __version__
from dynaware.errors import InputError
from dynaware.jobs import Outcome, Workers
from dynaware.results import plain
from dynaware.store import atomic, damaged, read_json, write_json

RECORD = "job.json"
FAILURE = "failure.txt"
MOST_SEEDS = 16
"""In one batch. Each has a thread, an environment and a replay of its own."""

Progress = Callable[[float, float, str], None]
Record = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """`function(**arguments)` returns a dict of JSON types and arrays: the job's record.

    An entry "files", from relative path to bytes, is written into the job's folder instead.
    """

    name: str
    function: Callable[..., Record]
    arguments: dict[str, Any]
    seconds: float = 1.0  # A guess at its time on one core. Long jobs start first.
    identity: Any = None  # What its result depends on, where `arguments` are not JSON.
    group: str | None = None  # Shared by training runs that differ only in their seed.

    def settings(self) -> Any:
        return plain(self.arguments if self.identity is None else self.identity)

    def digest(self) -> str:
        content = json.dumps([__version__, self.function.__name__, self.settings()], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Batch:
    """Records and causes of failure, by job name, in the order of the list of jobs."""

    records: dict[str, Record]
    failures: dict[str, str]
    reused: int


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")[:80]


def run_batch(
    jobs: Sequence[Job], pool: Workers, folder: Path | None, progress: Progress | None = None
) -> Batch:
    """Run the jobs that `folder` does not already hold. With no folder, nothing is kept."""
    homes = {} if folder is None else _homes(jobs, folder)
    records = {name: _load(home) for name, home in homes.items() if (home / RECORD).exists()}
    reused, failures = len(records), dict[str, str]()
    by_name = {job.name: job for job in sorted(jobs, key=lambda job: -job.seconds)}
    waiting = {name: job for name, job in by_name.items() if name not in records}

    def report() -> None:
        if progress is not None:
            ended = [*records, *failures]
            note = f"{len(ended)} of {len(jobs)} jobs" + f", {len(failures)} failed" * bool(
                failures
            )
            work = sum(by_name[name].seconds for name in ended)
            progress(work, sum(job.seconds for job in jobs), note)

    report()
    for outcome in _outcomes(waiting, pool):
        if outcome.error is None:
            records[outcome.name] = _keep(by_name[outcome.name], outcome, homes.get(outcome.name))
        else:
            failures[outcome.name] = str(outcome.error)
            if home := homes.get(outcome.name):
                home.mkdir(parents=True, exist_ok=True)
                (home / FAILURE).write_text(outcome.trace or str(outcome.error), encoding="utf-8")
        report()

    def in_order(found: dict[str, Any]) -> dict[str, Any]:
        return {job.name: found[job.name] for job in jobs if job.name in found}

    return Batch(in_order(records), in_order(failures), reused)


def has_gpu() -> bool:
    """Without a plug-in JAX has only the CPU, and need not be loaded to say so."""
    if not find_spec("jax_plugins"):
        return False
    import jax

    return jax.default_backend() != "cpu"


def _outcomes(jobs: dict[str, Job], pool: Workers) -> Iterator[Outcome]:
    """On a GPU, which one process would claim whole, training runs here, with seeds in batches."""
    calls = {name: partial(job.function, **job.arguments) for name, job in jobs.items()}
    groups: dict[str | None, list[str]] = {}
    for name, job in jobs.items():
        groups.setdefault(job.group, []).append(name)
    if not groups or None in groups or pool.on_cluster or not has_gpu():
        yield from pool.run(calls)
        return
    from dynaware.deep.lockstep import run_together

    for names in groups.values():
        for first in range(0, len(names), MOST_SEEDS):
            yield from run_together({n: calls[n] for n in names[first : first + MOST_SEEDS]})


def _homes(jobs: Sequence[Job], folder: Path) -> dict[str, Path]:
    """Each job's folder. Finished jobs from other settings or code are never mixed in or lost."""
    digests = {job.name: job.digest() for job in jobs}
    finished = {path.parent.name[-12:]: path.parent for path in folder.glob(f"*/{RECORD}")}
    strays = sorted(finished[digest] for digest in finished.keys() - digests.values())
    if strays:
        others = f" and {len(strays) - 1} more" * (len(strays) > 1)
        raise InputError(
            f"{strays[0]}{others} came from other seeds, settings or code, or from another version "
            "of dynaware. Choose another --out, or delete those jobs to keep the rest."
        )
    return {
        name: finished.get(digest, folder / f"{slug(name)}-{digest}")
        for name, digest in digests.items()
    }


def _keep(job: Job, outcome: Outcome, home: Path | None) -> Record:
    """The record, as it would be read back, so that a resumed study sees the very same numbers."""
    files = outcome.value.pop("files", {})
    record = plain(outcome.value)
    if home is not None:
        shutil.rmtree(home, ignore_errors=True)  # What a failed or interrupted try left.
        home.mkdir(parents=True)
        for relative, content in files.items():
            (home / relative).parent.mkdir(parents=True, exist_ok=True)
            with atomic(home / relative) as scratch:
                scratch.write_bytes(content)
        # Written last: its presence is what marks the job finished.
        about = {"name": job.name, "settings": job.settings(), "seconds": outcome.seconds}
        write_json(home / RECORD, about | {"checksum": _checksum(record), "record": record})
    return record


def _checksum(record: Record) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:12]


def _load(home: Path) -> Record:
    saved = read_json(home / RECORD)
    if not isinstance(record := saved.get("record"), dict):
        raise damaged(home / RECORD, "it holds no record")
    if saved.get("checksum") not in (None, _checksum(record)):  # Older folders have none.
        raise damaged(home / RECORD, "it fails its checksum")
    return record
