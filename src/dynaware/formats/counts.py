"""The counts file of a probe or learn folder: arrays and one JSON text in an .npz, no pickles."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dynaware import store
from dynaware.checks import LARGEST_REWARD, checked_range
from dynaware.formats.archives import ARCHIVE_FAILURES, open_archive
from dynaware.ids import id_array
from dynaware.results import plain
from dynaware.tabular.experience import MOST_SAMPLES, Cells, Experience, blank_model, merge
from dynaware.tabular.mdp import END

COUNTS = "counts.npz"

_CELL_TYPES = np.int32, np.int32, np.int64, float, float, float, float


class Saved(NamedTuple):
    experience: Experience
    rounds: int = 0  # Of sampling so far. Each has random streams of its own.
    request: dict[str, Any] | None = None  # That of a call which has not finished.
    before: np.ndarray | None = None  # Each pair's samples when that call began.


def write_counts(folder: Path, saved: Saved) -> None:
    experience, space = saved.experience, saved.experience.space
    about = {
        "states": stored_ids(space.states),
        "actions": stored_ids(space.actions),
        "minimize": space.minimize,
        "discount": space.discount,
        "reward_range": experience.reward_range,
        "may_end": experience.may_end,
        "logged": experience.logged,
        "fixed": experience.fixed,
        "notes": experience.notes,
        "rounds": saved.rounds,
        "request": saved.request,
    }
    arrays: dict[str, Any] = experience.cells._asdict() | {
        "about": np.frombuffer(json.dumps(plain(about)).encode(), np.uint8),
        "pair_state": space.pair_state,
        "pair_action": space.pair_action,
        "start": space.start,
        "before": experience.counts if saved.before is None else saved.before,
    }
    with store.atomic(folder / COUNTS) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def read_counts(folder: Path) -> Saved:
    path = folder / COUNTS
    try:
        with open_archive(path) as arrays:
            return _from_arrays(arrays)
    except ARCHIVE_FAILURES as error:
        raise store.damaged(path, error) from error


def stored_ids(ids: np.ndarray) -> list[Any]:
    """Ids in JSON's types. A tuple becomes a list, and what JSON lacks becomes text."""
    listed = plain(ids.tolist())
    return json.loads(json.dumps(listed, default=str)) if ids.dtype == object else listed


def _from_arrays(arrays: Any) -> Saved:
    about = json.loads(arrays["about"].tobytes())
    states, actions = (id_array(map(_as_id, about[name])) for name in ("states", "actions"))
    state, action, before = (
        arrays[name].astype(np.int64, casting="safe")
        for name in ("pair_state", "pair_action", "before")
    )
    typed = zip(Cells._fields, _CELL_TYPES, strict=True)
    cells = Cells(*(arrays[name].astype(kind, casting="safe") for name, kind in typed))
    # The kernels trust these arrays, so a file that passed its checksums is checked too.
    ranges = [
        (state, 0, len(states) - 1),
        (action, 0, len(actions) - 1),
        (np.diff(state * len(actions) + action), 1, np.inf),
        (cells.pair, 0, len(state) - 1),
        (cells.next_state, END, len(states) - 1),
        (cells.samples, 1, MOST_SAMPLES),
        (cells.scatter, 0, np.inf),
        (cells.least, -LARGEST_REWARD, cells.mean),
        (cells.most, cells.least, LARGEST_REWARD),
    ]
    inside = all(x.ndim == 1 and ((low <= x) & (x <= high)).all() for x, low, high in ranges)
    if not inside or len({len(column) for column in cells}) > 1 or before.shape != state.shape:
        raise ValueError("its arrays do not fit together")
    sense = {"minimize": bool(about["minimize"]), "discount": about["discount"]}
    space = blank_model(states, actions, state, action, start=arrays["start"], **sense)
    experience = Experience(
        dataclasses.replace(space, start=arrays["start"].astype(float)),
        merge([cells]),
        checked_range(about["reward_range"], "reward_range"),
        may_end=bool(about["may_end"]),
        logged=bool(about["logged"]),
        fixed=bool(about["fixed"]),
        notes=tuple(map(str, about["notes"])),
    )
    return Saved(experience, int(about["rounds"]), about["request"], before)


def _as_id(stored: Any) -> Any:
    return tuple(map(_as_id, stored)) if isinstance(stored, list) else stored
