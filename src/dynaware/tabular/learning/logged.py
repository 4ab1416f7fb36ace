"""Turns the counts of a log into experience."""

import numpy as np

from dynaware.errors import InputError
from dynaware.ids import positions
from dynaware.tabular.experience import Cells, Experience, blank_model, merge
from dynaware.tabular.learning.simulator import Actions, list_pairs
from dynaware.tabular.mdp import END


def logged_experience(
    states: np.ndarray,
    logged_actions: np.ndarray,
    state: np.ndarray,
    action: np.ndarray,
    cells: Cells,
    *,
    actions: Actions | None = None,
    first_states: np.ndarray | None = None,
    final_states: np.ndarray | None = None,
    may_end: bool,
    minimize: bool = False,
    notes: tuple[str, ...] = (),
) -> Experience:
    """The experience whose `cells` have the positions `state` and `action` in place of a pair.

    Every logged action counts as available in every state, unless `actions` says which are. One of
    `final_states` that is only ever entered as an episode ends is terminal. The start follows the
    counts `first_states`, or else is uniform over the states that are not terminal.
    """
    live = np.ones(len(states), bool)
    if final_states is not None:
        live[final_states] = False
    if first_states is not None:
        live[first_states > 0] = True
    live[state] = live[cells.next_state[cells.next_state != END]] = True
    offered = logged_actions if actions is None else actions
    ids, pair_state, pair_action = list_pairs(states[live], offered)
    pair_state = np.flatnonzero(live)[pair_state]
    keys = pair_state * len(ids) + pair_action
    wanted = state.astype(np.int64) * len(ids) + positions(logged_actions, ids, "action")[action]
    pair = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    for at in np.flatnonzero(keys[pair] != wanted)[:1]:
        raise InputError(
            f"The log takes action {logged_actions[action[at]]} in state {states[state[at]]}, "
            "which the given actions do not allow. Correct one of the two."
        )
    start = live if first_states is None else first_states
    space = blank_model(
        states, ids, pair_state, pair_action, start=start / start.sum(), minimize=minimize
    )
    cells = merge([cells._replace(pair=pair.astype(np.int32))])
    return Experience(space, cells, may_end=may_end, logged=True, notes=notes)
