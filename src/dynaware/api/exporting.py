"""A run's transitions as a table."""

from pathlib import Path

import numpy as np
import polars as pl

from dynaware import store
from dynaware.api.run_folder import Manifest, read_transitions

VECTORS = ("obs", "action", "next_obs")
FLAGS = ("terminated", "truncated")


def transitions(folder: store.PathLike) -> pl.DataFrame:
    """Every transition in a run folder, in the environment's units, whether or not it finished."""
    records = read_transitions(Path(folder), Manifest.read(folder).spaces)
    columns: dict[str, np.ndarray] = {}
    for name in ("episode", "obs", "action", "reward", "next_obs", *FLAGS):
        if name in VECTORS:
            columns |= {f"{name}_{i}": column for i, column in enumerate(records[name].T)}
        else:
            columns[name] = records[name].astype(bool) if name in FLAGS else records[name]
    return pl.DataFrame({name: np.ascontiguousarray(column) for name, column in columns.items()})
