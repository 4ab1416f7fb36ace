"""Builds an MDP from dense or sparse arrays, never making a sparse one dense."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from dynaware.checks import check_size
from dynaware.errors import InputError, unknown
from dynaware.ids import id_array, number_ids
from dynaware.tabular.building import from_rows, offsets
from dynaware.tabular.mdp import MDP, Outcomes

LAYOUTS = {
    "states_first": ("state", "action", "next_state"),
    "actions_first": ("action", "state", "next_state"),
}
_AXES = {"s": "state", "a": "action", "next": "next_state", "s'": "next_state", "n": "next_state"}


def from_arrays(
    P: Any,
    R: Any,
    layout: str | None,
    reward_axes: str | Iterable[str] | None,
    states: Any,
    actions: Any,
    **options: Any,
) -> MDP:
    """See `MDP.from_arrays`."""
    matrix, shape = _flatten(P, "P")
    layout, num_states, num_actions = _read_layout(shape, layout)
    order = LAYOUTS[layout]
    sizes = {"state": num_states, "action": num_actions, "next_state": num_states}
    rows = _rows(matrix)
    outer, inner = np.divmod(np.arange(matrix.shape[0], dtype=np.int32), sizes[order[1]])
    index = {order[0]: outer, order[1]: inner}

    table, reward_shape = _flatten(R, "R")
    stacked = reward_shape == matrix.shape != (num_states, num_actions)
    if reward_axes is not None:
        axes = _read_axes(reward_axes)
    else:
        axes = (
            order if stacked or len(reward_shape) > 2 else ("state", "action")[: len(reward_shape)]
        )
    expected = tuple(sizes[axis] for axis in axes)
    if reward_shape != expected and not (len(axes) == 3 and reward_shape == matrix.shape):
        raise InputError(
            f"R has shape {reward_shape}, but as ({', '.join(axes)}) it needs shape {expected}. "
            'Name its axes with reward_axes, such as "action,state" or "next_state".'
        )
    if "next_state" in axes:
        index = {axis: np.repeat(at, np.diff(rows.first)) for axis, at in index.items()}
        index["next_state"] = rows.next_state
        rows = rows._replace(reward=_look_up(table, [index[axis] for axis in axes], expected))
        pair_reward = None
    else:
        found = _look_up(table, [index[axis] for axis in axes], expected)
        pair_reward = np.broadcast_to(found, outer.shape)

    reading = f"Read P as ({', '.join(order)}) and R as ({', '.join(axes)})."
    state, action = (outer, inner) if layout == "states_first" else (inner, outer)
    ids = _labels(states, num_states, "states"), _labels(actions, num_actions, "actions")
    return from_rows(*ids, state, action, rows, pair_reward, notes=[reading], **options)


def from_pairs(states: Any, actions: Any, P: Any, R: Any, labels: Any, **options: Any) -> MDP:
    """See `MDP.from_pairs`."""
    (matrix, shape), (table, reward_shape) = _flatten(P, "P"), _flatten(R, "R")
    state, action = np.asarray(states), id_array(actions)
    if len(shape) != 2 or not state.shape == action.shape == shape[:1] or 0 in shape:
        raise InputError(
            f"P has shape {shape} for {state.size} states and {action.size} actions. Give one "
            "state, one action and one row of P for each available pair."
        )
    if state.dtype.kind not in "iu" or state.min() < 0 or state.max() >= shape[1]:
        raise InputError(
            f"states must be column numbers of P, 0 to {shape[1] - 1}. Give names with labels=."
        )
    rows, pair, pair_reward = _rows(matrix), np.arange(shape[0]), None
    if reward_shape == shape[:1]:
        pair_reward = _look_up(table, [pair], reward_shape)
    elif reward_shape == shape:
        index = [np.repeat(pair, np.diff(rows.first)), rows.next_state]
        rows = rows._replace(reward=_look_up(table, index, shape))
    else:
        raise InputError(f"R has shape {reward_shape}. Give shape {shape[:1]} or {shape}.")
    action_ids, action = number_ids(action)
    state_ids = _labels(labels, shape[1], "labels")
    return from_rows(state_ids, action_ids, state, action, rows, pair_reward, **options)


def _is_sparse(array: Any) -> bool:
    return sparse.issparse(array)


def _flatten(array: Any, name: str) -> tuple[Any, tuple[int, ...]]:
    """`array` as a dense or CSR matrix with all axes but the last merged, and its own shape."""
    listed = isinstance(array, list | tuple) or getattr(array, "dtype", None) == np.dtype(object)
    try:
        if listed and any(_is_sparse(part) for part in array):
            parts = [sparse.csr_array(part) for part in array]
            (part_shape,) = {part.shape for part in parts}
            return sparse.vstack(parts, format="csr"), (len(parts), *part_shape)
        if not _is_sparse(array):
            array = np.asarray(list(array) if listed else array)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        flat = int(np.prod(array.shape[:-1])), (array.shape[-1] if array.ndim else 1)
        if not _is_sparse(array):
            return array.astype(float, copy=False).reshape(flat), array.shape
        check_size(max(flat), f"rows or columns of {name}")
        matrix = sparse.csr_array(array if array.ndim == 2 else array.reshape(flat))
        if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < flat[1]:
            raise ValueError("a column number is out of range")
        return matrix, array.shape
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a regular array of numbers ({error}). Give an array, a sparse matrix, "
            "or a list of matrices of one shape."
        ) from error


def _rows(matrix: Any) -> Outcomes:
    if _is_sparse(matrix):
        return Outcomes(matrix.indptr, matrix.indices, matrix.data, np.empty(0))
    nonzero = matrix != 0
    sizes = np.count_nonzero(nonzero, axis=1)
    check_size(sizes.sum(), "transitions")
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
    if sizes.sum() == matrix.size:
        return Outcomes(offsets(sizes), columns.ravel(), matrix.ravel(), np.empty(0))
    return Outcomes(offsets(sizes), columns[nonzero], matrix[nonzero], np.empty(0))


def _read_layout(shape: tuple[int, ...], layout: str | None) -> tuple[str, int, int]:
    """The layout and the numbers of states and actions."""
    if layout is not None and layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    states = shape[-1] if len(shape) in (2, 3) and 0 not in shape else 0
    actions = int(np.prod(shape[:-1])) // max(states, 1)
    forms = {"states_first": (states, actions, states), "actions_first": (actions, states, states)}
    fitting = [
        name
        for name, form in forms.items()
        if states and shape in (form, (states * actions, states)) and layout in (None, name)
    ]
    if not fitting:
        raise InputError(
            f'P has shape {shape}. layout="states_first" needs (S, A, S), "actions_first" needs '
            "(A, S, S), and either takes its rows stacked as (S * A, S)."
        )
    if len(fitting) > 1 and min(states, actions) > 1:
        raise InputError(
            f"P of shape {shape} can be read in two ways. Give the layout: states_first for "
            "P[state, action, next state], or actions_first for P[action, state, next state]."
        )
    return fitting[0], states, actions


def _read_axes(given: str | Iterable[str]) -> tuple[str, ...]:
    """Axis names from "state,action", ("state", "action") or the short form "sa"."""
    if isinstance(given, str):
        short = re.fullmatch(r"(s'?|a|n)+", given.lower())
        given = re.findall(r"s'?|a|n" if short else r"[\w']+", given.lower())
    axes: list[str] = []
    for name in given:
        axis = _AXES.get(name, name)
        axis = "next_state" if axis == "state" and axis in axes else axis
        if axis not in LAYOUTS["states_first"] or axis in axes:
            raise unknown("or repeated reward axis", name, LAYOUTS["states_first"])
        axes.append(axis)
    return tuple(axes)


def _look_up(table: Any, index: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Entries of the array of `shape` that `_flatten` made into `table`."""
    if not _is_sparse(table):
        return table.reshape(shape)[tuple(index)]
    if not len(index[0]):
        return np.empty(0)
    return table[np.divmod(np.ravel_multi_index(index, shape), table.shape[1])]


def _labels(labels: Any, count: int, name: str) -> np.ndarray:
    if labels is None:
        return np.arange(count)
    ids = id_array(labels).copy()
    if len(ids) != count or len(set(ids.tolist())) != count:
        raise InputError(f"{name}= must give {count} different labels, in the order of P.")
    return ids
