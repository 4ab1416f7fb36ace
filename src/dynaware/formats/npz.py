"""NumPy archives that hold the arrays of `MDP.from_arrays` or `MDP.from_pairs`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dynaware.checks import check_declared_states
from dynaware.errors import InputError
from dynaware.formats.archives import ARCHIVE_FAILURES, open_archive
from dynaware.tables.files import damaged, naming, read_bytes
from dynaware.tables.headers import ColumnNames, Wanted
from dynaware.tabular.mdp import MDP

_REQUIRED = {
    "P": ("T", "transitions", "transition", "transition matrix", "tx mat", "probabilities"),
    "R": ("rewards", "reward", "r mat", "costs", "cost"),
}
_OPTIONAL = {
    "start": ("d 0", "initial", "initial distribution", "mu", "rho", "p0"),
    "discount": ("gamma", "beta"),
    "terminal": ("terminals", "terminal states"),
    "layout": (),
    "reward_axes": (),
    "states": (),
    "actions": (),
    "pair_state": ("s indices",),
    "pair_action": ("a indices",),
}
_SPARSE = ("_data", "_indices", "_indptr", "_shape")


def read_npz(
    path: Path,
    *,
    columns: ColumnNames = None,
    layout: str | None = None,
    reward_axes: str | None = None,
    terminal: Any = None,
    minimize: bool | None = None,
) -> MDP:
    """A sparse matrix X is stored as X_data, X_indices, X_indptr and X_shape."""
    arrays, names = _load(path, Wanted.of(_REQUIRED, _OPTIONAL, columns))
    settings: dict[str, Any] = {
        "start": arrays.get("start"),
        "terminal": arrays.get("terminal") if terminal is None else terminal,
        "minimize": names["R"].lower().startswith("cost") if minimize is None else minimize,
    }
    with naming(path):
        for role, kinds in (("discount", "iuf"), ("layout", "U"), ("reward_axes", "U")):
            if role in arrays and (arrays[role].size != 1 or arrays[role].dtype.kind not in kinds):
                raise InputError(f"{names[role]} must hold a single {role}.")
        single = {role: array.item() for role, array in arrays.items() if array.shape in [(), (1,)]}
        settings |= {role: single[role] for role in ("discount",) if role in single}
        for role in ("start", "terminal"):
            if isinstance(settings[role], np.ndarray) and not settings[role].ndim:
                settings[role] = single[role]
        P, R, states = arrays["P"], arrays["R"], arrays.get("states")
        if isinstance(P, csr_array):
            check_declared_states(P.shape[-1], max(P.nnz, len(P.indptr) - 1))
        if "pair_state" in arrays and "pair_action" in arrays:
            pairs = arrays["pair_state"], arrays["pair_action"]
            return MDP.from_pairs(*pairs, P, R, labels=states, **settings)
        settings["layout"] = layout or single.get("layout")
        settings["reward_axes"] = reward_axes or single.get("reward_axes")
        return MDP.from_arrays(P, R, states=states, actions=arrays.get("actions"), **settings)


def _load(path: Path, wanted: Wanted) -> tuple[dict[str, Any], dict[str, str]]:
    """The array and the name of each role."""
    if read_bytes(path, 2) != b"PK":
        raise InputError(f"{path} is not an .npz archive. Write one with numpy.savez.")
    try:
        with open_archive(path) as archive:
            keys = [key.removesuffix("_indptr") for key in archive.files]
            if missing := wanted.missing(keys):
                raise InputError(
                    f"{path}: found no array for {missing[0]} among {', '.join(keys[:20])}. "
                    "Name them with --columns P=NAME,R=NAME."
                )
            names = {role: keys[at] for role, at in wanted.assign(keys, str(path)).items()}
            return {role: _array(archive, name) for role, name in names.items()}, names
    except InputError:
        raise
    except ARCHIVE_FAILURES as error:
        if "pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are never loaded since they can run code. "
                "Store numbers and text, and a sparse P as P_data, P_indices, P_indptr, P_shape."
            ) from None
        raise damaged(path, error) from error


def _array(archive: Mapping[str, Any], name: str) -> Any:
    if name in archive:
        return np.asarray(archive[name])
    data, indices, indptr, shape = (archive[name + part] for part in _SPARSE)
    matrix = csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format()
    return matrix
