"""Policies, models and checkpoints as safetensors files, with a checksum and no pickle."""

import json
import zlib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
from safetensors.numpy import save

from dynaware.deep.learner import Progress
from dynaware.deep.scales import Moments
from dynaware.errors import InputError, RunError
from dynaware.store import atomic, damaged


def _named(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}


def _checksum(arrays: dict[str, np.ndarray], notes: str) -> int:
    return zlib.crc32(b"".join([notes.encode(), *(arrays[n].tobytes() for n in sorted(arrays))]))


def save_tree(path: Path, tree: Any, notes: Any = None) -> None:
    """Each array is named by its place in `tree`. `notes` is anything that JSON can hold."""
    arrays = {name: np.array(leaf, order="C") for name, leaf in _named(tree).items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise RunError(f"{name} is no longer finite, so it was not saved. Lower its rate.")
    text = json.dumps(notes)
    # One key, because several are written in a random order and equal runs should give equal files.
    content = save(arrays, {"dynaware": f"{_checksum(arrays, text)} {text}"})
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def load_tree[Tree](path: Path, like: Tree) -> tuple[Tree, Any]:
    """The saved tree, which must have the shapes of `like`, and its notes."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            checksum, _, text = (file.metadata() or {}).get("dynaware", "").partition(" ")
    except (OSError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise damaged(path, error) from error
    if checksum != str(_checksum(arrays, text)):
        raise damaged(path, "it fails its checksum")
    wanted = _named(like)
    shapes = [{name: np.shape(x) for name, x in side.items()} for side in (arrays, wanted)]
    if differing := sorted(name for name, _ in shapes[0].items() ^ shapes[1].items()):
        raise InputError(
            f"{path} does not fit this run: {differing[0]} differs. Pass the same model= and "
            "functions as in training."
        )
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[n] for n in wanted]), json.loads(
        text
    )


def save_checkpoint(path: Path, progress: Progress) -> None:
    notes = {spec.name: getattr(progress, spec.name) for spec in fields(progress)}
    save_tree(path, {"agent": notes.pop("agent"), "moments": vars(notes.pop("moments"))}, notes)


def load_checkpoint(path: Path, like: Progress) -> Progress:
    saved, notes = load_tree(path, {"agent": like.agent, "moments": vars(like.moments)})
    agent, moments = jax.device_put(saved["agent"]), Moments(**saved["moments"])  # type: ignore[arg-type]
    return replace(like, agent=agent, moments=moments, **notes)
