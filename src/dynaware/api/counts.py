"""Counts on their way into and out of the folders of `probe` and `learn`.

Tables are imported only where one is read or written, since Polars is slow to load.
"""

import os
from pathlib import Path
from typing import Any

from dynaware import store
from dynaware.errors import InputError
from dynaware.formats.counts import Saved, read_counts, write_counts
from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.learned import Learned


def open_counts(source: Any) -> Experience:
    """The counts in a result, in a folder that `probe` or `learn` wrote, or in a log."""
    if isinstance(source, Experience | Learned):
        return source if isinstance(source, Experience) else source.experience
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        if (kind := store.open_folder(source).get("kind")) not in ("probe", "learn"):
            raise InputError(f"{source} holds a {kind} result, and no counts. Give another folder.")
        return read_counts(Path(source)).experience
    from dynaware.formats.logs import read_log

    return read_log(source)


def open_samples(source: Any) -> Experience:
    """`open_counts`, for a caller that can do nothing without samples."""
    experience = open_counts(source)
    if not experience.samples:
        raise InputError("There are no samples to learn from. Collect some first.")
    return experience


def save_result(folder: Path, learned: Learned, rounds: int = 0) -> None:
    """Write result.json and policy.csv, and then the counts, which marks the call as finished."""
    from dynaware.tables.writing import write_table

    store.write_json(folder / "result.json", learned.to_dict())
    write_table(learned.to_frame(), folder / "policy.csv", overwrite=True)
    write_counts(folder, Saved(learned.experience, rounds))
