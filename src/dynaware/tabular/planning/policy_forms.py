"""Turns a policy, in whichever form the user holds it, into probabilities of pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.ids import id_array, positions
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning.policies import PairPolicy, find_pairs, from_entries


def read_policy(mdp: MDP, policy: Any, horizon: int | None = None) -> PairPolicy:
    """Check `policy` against `mdp` and `horizon`. `evaluate` lists the forms."""
    found = _convert(mdp, policy, horizon)
    if found.pairs is not None and found.timed and len(found.pairs) != horizon:
        raise InputError(
            "The policy changes with time. Give the horizon that it was made for, "
            f"{len(found.pairs):,}."
        )
    return found


def _convert(mdp: MDP, policy: Any, horizon: int | None) -> PairPolicy:
    if isinstance(policy, PairPolicy):
        return policy
    if isinstance(policy, str) and policy == "uniform":
        return PairPolicy(weights=1 / np.diff(mdp.first_pair)[mdp.pair_state])
    if hasattr(policy, "columns") and "state" in _names(policy):
        from dynaware.tabular.planning.policy_table import from_policy_table, open_policy_table

        return from_policy_table(open_policy_table(policy), mdp)
    if hasattr(policy, "policy") and hasattr(policy, "states"):
        if not np.array_equal(policy.states, mdp.states):
            return read_policy(mdp, dict(zip(policy.states.tolist(), policy.policy, strict=True)))
        policy = policy.policy
    if hasattr(policy, "items") and not hasattr(policy, "columns"):
        entries = [
            (state, action, chance)
            for state, choice in policy.items()
            for action, chance in (choice.items() if isinstance(choice, Mapping) else [(choice, 1)])
        ]
        ids, choices, chances = zip(*entries, strict=True) if entries else ((), (), ())
        return from_entries(mdp, positions(ids, mdp.states, "state"), id_array(choices), chances)

    table = _as_array(policy, mdp)
    by_action = table.shape == (mdp.num_states, mdp.num_actions)
    if table.shape == (horizon, mdp.num_states) and not (by_action and table.dtype.kind == "f"):
        state = np.tile(np.arange(mdp.num_states), len(table))
        return PairPolicy(find_pairs(mdp, state, table.ravel()).reshape(len(table), -1))
    if by_action and table.dtype.kind in "biuf":
        state, action = np.nonzero(table)
        return from_entries(mdp, state, mdp.actions[action], table[state, action])
    if table.shape == (mdp.num_states,):
        return PairPolicy(find_pairs(mdp, np.arange(mdp.num_states), table))
    raise InputError(
        f"The policy has shape {table.shape}. Give one action for each of the {mdp.num_states} "
        f"states, probabilities of shape {(mdp.num_states, mdp.num_actions)}, a mapping from "
        'states to actions, "uniform", or with a horizon a row of actions for each step.'
    )


def _names(frame: Any) -> list[str]:
    return [] if callable(frame.columns) else [str(name).lower() for name in frame.columns]


def _as_array(policy: Any, mdp: MDP) -> np.ndarray:
    if hasattr(policy, "toarray"):
        return policy.toarray()
    if isinstance(policy, list | tuple) and mdp.actions.dtype == object:
        ids = id_array(policy)  # Actions that are tuples must not become a second axis.
        if not any(isinstance(item, list | np.ndarray) for item in policy):
            return ids
    try:
        return np.asarray(policy)
    except ValueError:
        raise InputError("The policy's rows differ in length. Give a regular array.") from None
