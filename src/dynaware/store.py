"""Versioned result folders whose files appear whole or not at all."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dynaware.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "dynaware.json"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has filled it without error."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(_json(content) + "\n", encoding="utf-8")


def _json(content: Any, margin: str = "") -> str:
    """A line for each key. A list stays on one line, which is several times faster to write."""
    if not (isinstance(content, dict) and content):
        return json.dumps(content, allow_nan=False)
    inner = margin + "  "
    lines = (f"{inner}{json.dumps(str(key))}: {_json(x, inner)}" for key, x in content.items())
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict):
        raise damaged(path, "it holds no JSON object")
    return content


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is missing or damaged ({cause}). Restore it from a copy.")


def holds_results(path: PathLike) -> bool:
    return (Path(path) / MANIFEST).exists()


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _taken(folder)


def _taken(folder: Path) -> InputError:
    return InputError(f"{folder} already exists and is never overwritten. Choose another --out.")


def create_folder(path: PathLike, kind: str, **manifest: Any) -> Path:
    """Start a folder of `kind` (run, probe, ...). One that holds anything is refused."""
    folder = Path(path)
    text = _json({"format_version": FORMAT_VERSION, "kind": kind, **manifest}) + "\n"
    try:
        check_unused(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # Exclusive creation settles a race between two processes given one folder.
        (folder / MANIFEST).touch(exist_ok=False)
        try:
            (folder / MANIFEST).write_text(text, encoding="utf-8")
        except OSError:  # Half a manifest would pass for a damaged result.
            (folder / MANIFEST).unlink()
            raise
    except FileExistsError:
        raise _taken(folder) from None
    except OSError as error:
        raise InputError(
            f"Cannot create {folder}: {error.strerror}. Choose another --out."
        ) from error
    return folder


def open_folder(path: PathLike, kind: str | None = None) -> dict[str, Any]:
    """The manifest of a folder that `create_folder` made, checked for version and `kind`."""
    folder = Path(path)
    if not holds_results(folder):
        raise InputError(f"{folder} has no {MANIFEST}. Give a folder that --out wrote.")
    manifest = read_json(folder / MANIFEST)
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {manifest.get('format_version')}, and this release "
            f"reads version {FORMAT_VERSION}. Upgrade dynaware."
        )
    if kind is not None and manifest.get("kind") != kind:
        raise InputError(
            f"{folder} holds a {manifest.get('kind')} result, not a {kind}. Give another folder."
        )
    return manifest


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keep other processes from writing to `folder`. The lock dies with its process."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Copy it to where you can write."
        ) from error
    try:
        yield
    finally:
        lock.release()
