"""Bytes and text from a user's file."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from dynaware.errors import InputError

MOST_BYTES = 16 * 2**30
"""The most that one file may unpack to."""

GZIP = b"\x1f\x8b"


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The file's contents, unpacked if they are gzip; with `count`, its first bytes as stored."""
    try:
        with path.open("rb") as file:
            if count >= 0 or file.peek(2)[:2] != GZIP:
                return file.read(count)
            return _unpacked(file, path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged(path, error) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _unpacked(file: BinaryIO, path: Path) -> bytes:
    """The rate so far foretells the size, so a huge file is refused before it fills the memory."""
    parts: list[bytes] = []
    stored = path.stat().st_size
    with gzip.open(file) as packed:
        while part := packed.read(2**24):
            parts.append(part)
            foretold = len(parts) >= 16 and file.seekable()
            # gzip reads up to 128 KiB ahead, which would lower the rate.
            scale = stored / max(file.tell() - 2**17, 1) if foretold else 1
            if packed.tell() * scale > MOST_BYTES:
                raise InputError(
                    f"{path} unpacks at a rate that passes the limit of 16 GiB. Unpack it first, "
                    "or give a smaller file."
                )
    return b"".join(parts)


def decode(data: bytes, encoding: str, path: Path, whole: bool = True) -> str:
    """`data` as text. Unless it is `whole`, it may stop in the middle of a character."""
    try:
        b"a".decode(encoding, "ignore")  # Refuses codecs that do not make text.
        text = codecs.getincrementaldecoder(encoding)().decode(data, whole)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line}: this is not {encoding} text. Save the file as UTF-8, or name "
            "its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    return text.removeprefix("\ufeff")


def read_text(path: Path, encoding: str) -> str:
    return decode(read_bytes(path), encoding, path)


def damaged(path: object, cause: BaseException) -> InputError:
    reason = (str(cause).splitlines() or [type(cause).__name__])[0][:200]
    return InputError(f"{path} is cut short or damaged ({reason}). Save or copy it again.")


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put `place` before the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
