"""Policy files: a table of states and actions, a list of actions, or a matrix of probabilities."""

import io
from pathlib import Path

import numpy as np

from dynaware.errors import InputError
from dynaware.store import PathLike
from dynaware.tables.files import naming, read_text
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning.policies import PairPolicy
from dynaware.tabular.planning.policy_forms import read_policy
from dynaware.tabular.planning.policy_table import from_policy_table, open_policy_table


def read_policy_file(path: PathLike, mdp: MDP, encoding: str = "utf-8") -> PairPolicy:
    """A table as `solve --out` writes it, or a file with no header and one line for each state.

    Such a line holds an action, or a probability for each action.
    """
    try:
        table = open_policy_table(path, encoding)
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
    return from_policy_table(table, mdp)
