"""A policy as a table: the columns state and action, and optionally probability or step."""

import re
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.ids import positions
from dynaware.tables.files import naming
from dynaware.tables.table import Table, read_table
from dynaware.tables.writing import FORMULA
from dynaware.tabular.column_names import ACTION, PROBABILITY, STATE
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning.policies import PairPolicy, from_entries


def open_policy_table(source: Any, encoding: str = "utf-8") -> Table:
    required = {"state": STATE, "action": (*ACTION, "policy")}
    return read_table(source, required, {"probability": PROBABILITY, "step": ()}, encoding=encoding)


def from_policy_table(table: Table, mdp: MDP) -> PairPolicy:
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
