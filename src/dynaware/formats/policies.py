"""Policy files: a table of states and actions, a list of actions, or a matrix of probabilities."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.formats.files import naming, read_text
from dynaware.formats.table import Table, read_table
from dynaware.formats.transitions import ACTION, PROBABILITY, STATE
from dynaware.formats.writing import FORMULA
from dynaware.store import PathLike
from dynaware.tabular.mdp import MDP, positions
from dynaware.tabular.planning.policies import PairPolicy, from_entries, read_policy


def read_policy_file(path: PathLike, mdp: MDP, encoding: str = "utf-8") -> PairPolicy:
    """A table as `solve --out` writes it, or a file with no header and one line for each state.

    Such a line holds an action, or a probability for each action.
    """
    try:
        table = _open(path, encoding)
    except InputError as error:
        if "found no column for 'state', 'action'" not in str(error):
            raise
        lines = [line.strip() for line in read_text(Path(path), encoding).splitlines()]
        lines = [line for line in lines if line]
        if len(lines) != mdp.num_states:
            raise InputError(
                f"{path} has no header with state and action, and {len(lines)} lines for "
                f"{mdp.num_states} states. Add the header, or give one line for each state."
            ) from None
        try:
            matrix = np.loadtxt(io.StringIO("\n".join(lines).replace(",", " ")), ndmin=2)
        except ValueError:
            matrix = np.empty((0, 1))
        numbered = matrix.shape == (len(lines), 1) and mdp.actions.dtype.kind in "iuf"
        listed = matrix if matrix.shape[1] > 1 else matrix[:, 0] if numbered else np.array(lines)
        with naming(path):
            return read_policy(mdp, listed)
    return _from_table(table, mdp)


def read_policy_table(frame: Any, mdp: MDP) -> PairPolicy:
    """A frame with the columns state and action, and optionally probability or step."""
    return _from_table(_open(frame, "utf-8"), mdp)


def _open(source: Any, encoding: str) -> Table:
    required = {"state": STATE, "action": (*ACTION, "policy")}
    return read_table(source, required, {"probability": PROBABILITY, "step": ()}, encoding=encoding)


def _from_table(table: Table, mdp: MDP) -> PairPolicy:
    steps, (step,) = table.ids("step") if "step" in table else ([0], np.zeros((1, len(table)), int))
    acting = ~table.blank("action")  # A terminal state's row names no action.
    if not acting.any():
        raise InputError(f"{table.source} names no action. Fill in the action column.")
    table.keep(acting)
    step, (state, action) = step[acting], (_match(table, x, mdp) for x in ("state", "action"))
    chance = table.numbers("probability") if "probability" in table else np.ones(len(table))
    order = np.argsort(step, kind="stable")
    with naming(table.source):
        stages = [
            from_entries(mdp, state[at], mdp.actions[action[at]], chance[at])
            for at in np.split(order, np.searchsorted(step[order], np.arange(1, len(steps))))
        ]
    if "step" not in table:
        return stages[0]
    if any(stage.pairs is None for stage in stages):
        raise InputError(f"{table.source}: a policy with steps takes one action a step and state.")
    return PairPolicy(np.array([stage.pairs for stage in stages]))


def _match(table: Table, role: str, mdp: MDP) -> np.ndarray:
    """The position of each row's state or action in the model."""
    known, (ids, (codes,)) = mdp.states if role == "state" else mdp.actions, table.ids(role)
    labels = ids.tolist()
    if ids.dtype.kind == "U":  # Take back the apostrophe that kept a label from being a formula.
        own = set(known.tolist())
        labels = [
            x[1:] if x not in own and re.match(FORMULA.replace("^", "'"), x) else x for x in labels
        ]
    with naming(table.source):
        return positions(labels, known, role)[codes]
