"""Opens an .npz archive, of a model or of counts."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.tables.files import MOST_BYTES

ARCHIVE_FAILURES = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError),
    *(RuntimeError, MemoryError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error),
)
"""What reading a damaged one can raise."""


@contextmanager
def open_archive(path: Path) -> Iterator[Any]:
    """The arrays by name. None is unpickled."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > MOST_BYTES:
            raise InputError(f"{path} unpacks to more than 16 GiB. Store P as a sparse matrix.")
        yield archive
