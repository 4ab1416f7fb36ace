"""Builds an MDP from the transition table of a Gymnasium toy-text environment."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.ids import id_array, number_ids
from dynaware.tabular.building import from_outcomes
from dynaware.tabular.mdp import END, MDP


def from_gymnasium(env: Any, env_kwargs: Mapping[str, Any]) -> MDP:
    """See `MDP.from_gymnasium`. Wrappers, the time limit among them, are no part of the table."""
    if isinstance(env, str):
        with _make(env, env_kwargs) as made:
            return from_gymnasium(made, {})
    if env_kwargs:
        raise InputError("Keyword arguments go with an environment's id. Give the id, or none.")
    core = getattr(env, "unwrapped", env)
    table = core if isinstance(core, Mapping | list) else getattr(core, "P", None)
    name = getattr(getattr(env, "spec", None), "id", "The environment")
    if table is None or getattr(core, "fickle_passenger", False):
        raise InputError(
            f"{name} has no complete transition table `P`. Choose a toy-text environment, such as "
            "FrozenLake-v1, or sample it with `dynaware probe`."
        )
    try:
        listed = [state for state, _ in _items(table)]
        rows = [
            (state, action, state if ended else target, probability, reward, ended)
            for state, choices in _items(table)
            for action, outcomes in _items(choices)
            for probability, target, reward, ended in outcomes
        ]
        state, action, target, *figures = zip(*rows, strict=True)
        probability, reward, ended = np.array(figures, dtype=float)
        states, codes = number_ids(id_array([*listed, *state, *target]))
        actions, action_codes = number_ids(id_array(action))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}: each P[state][action] must list (probability, next state, reward, "
            f"terminated) tuples ({error})."
        ) from error
    origin, successor = codes[len(listed) :].reshape(2, -1)
    return from_outcomes(
        states,
        actions,
        origin,
        action_codes,
        np.where(ended != 0, END, successor),
        probability,
        reward,
        start=getattr(core, "initial_state_distrib", None),
        source=name,
    )


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _make(name: str, env_kwargs: Mapping[str, Any]) -> Any:
    import gymnasium

    try:
        return gymnasium.make(name, **env_kwargs)
    except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot make {name}: {error} Check the id and its arguments.") from error
