"""Every real transition of a run, in memory and, as each arrives, in a file."""

import os
import threading
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from dynaware.envs.spaces import Spaces
from dynaware.store import damaged

NONE = -1
"""The link of a row that has no neighbour in its episode."""


def record_type(spaces: Spaces) -> np.dtype:
    """One transition, in the environment's own units. The file is a plain row of these."""
    obs, action = (spaces.obs_size,), (spaces.record_size,)
    return np.dtype(
        [
            ("order", "<i8"),  # Parallel environments finish out of turn.
            ("episode", "<i8"),  # Negative in transitions that the user brought.
            ("obs", "<f8", obs),
            ("action", "<f8", action),
            ("reward", "<f8"),
            ("next_obs", "<f8", obs),
            ("terminated", "u1"),
            ("truncated", "u1"),
            ("log_prob", "<f4"),
            ("step_seconds", "<f4"),
            ("seconds", "<f4"),  # Of training so far, compilation left out.
            ("checksum", "<u4"),
        ]
    )


def _checksums(records: np.ndarray) -> list[int]:
    raw, size = np.ascontiguousarray(records).view(np.uint8).data, records.itemsize
    return [zlib.crc32(raw[start : start + size - 4]) for start in range(0, len(raw), size)]


def sealed(records: np.ndarray) -> bytes:
    records["checksum"] = _checksums(records)
    return records.tobytes()


def read_records(path: Path, spaces: Spaces) -> np.ndarray:
    """The file's transitions in order. A last one cut short by a crash is left out."""
    kind = record_type(spaces)
    try:
        records = np.fromfile(path, kind, path.stat().st_size // kind.itemsize)
    except OSError as error:
        raise damaged(path, error.strerror) from error
    broken = np.flatnonzero(records["checksum"] != _checksums(records))
    if len(broken):
        raise damaged(path, f"transition {broken[0] + 1} fails its checksum")
    order = records["order"]
    return records if (order[1:] >= order[:-1]).all() else records[np.argsort(order, kind="stable")]


class Journal:
    """Appends to the file of transitions, from any thread, with no buffer to lose."""

    def __init__(self, path: Path, spaces: Spaces) -> None:
        self.file = path.open("ab", buffering=0)
        size = path.stat().st_size
        self.file.truncate(size - size % record_type(spaces).itemsize)
        self.lock = threading.Lock()

    def write(self, records: np.ndarray) -> None:
        rest = sealed(records)
        with self.lock:
            while rest:
                rest = rest[self.file.write(rest) :]

    def sync(self) -> None:
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()


class History:
    """The transitions in order, each linked to its episode, and the finished episodes."""

    def __init__(self, records: np.ndarray, steps: int) -> None:
        self.brought = int(np.sum(records["episode"] < 0))
        """How many transitions the user brought; they come first, and are not steps."""
        self.capacity = max(self.brought + steps, len(records))
        self.size = 0
        self._records = np.zeros(self.capacity, records.dtype)
        self._previous, self._first = np.zeros((2, self.capacity), np.int32)
        self.unfinished: dict[int, list[Any]] = {}
        """For each open episode: its first row, its last row, its return and its length."""
        self.episodes: list[dict[str, float]] = []
        self.extend(records)

    @property
    def records(self) -> np.ndarray:
        return self._records[: self.size]

    @property
    def steps(self) -> int:
        return self.size - self.brought

    def links(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The previous row and the first row of each row's episode."""
        return self._previous[rows], self._first[rows]

    def extend(self, records: np.ndarray) -> None:
        self._records[self.size : self.size + len(records)] = records
        names = ("episode", "reward", "terminated", "truncated", "seconds")
        for episode, reward, *ended, seconds in zip(
            *(records[n].tolist() for n in names), strict=True
        ):
            row = self.size
            first, previous, total, length = self.unfinished.pop(episode, (row, NONE, 0.0, 0))
            self._previous[row], self._first[row] = previous, first
            self.size += 1
            total, length = total + reward, length + 1
            if not any(ended):
                self.unfinished[episode] = [first, row, total, length]
            elif episode >= 0:
                finished = {"step": self.steps, "return": total, "length": length}
                self.episodes.append(finished | {"seconds": round(seconds, 3)})
