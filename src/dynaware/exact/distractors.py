"""State that a model can spend its capacity on, though no decision depends on it."""

import dataclasses

import numpy as np
from scipy import sparse

from dynaware.checks import whole
from dynaware.exact.problems import check_states
from dynaware.tabular.building import offsets
from dynaware.tabular.examples import garnet
from dynaware.tabular.mdp import MDP


def with_cycle(mdp: MDP, length: int) -> MDP:
    """`mdp` beside a clock that ticks from 0 to `length` - 1 and round again, from a random phase.

    State `phase * mdp.num_states + i` is `mdp.states[i]` at that phase. Values do not change.
    """
    length = whole(length, "length")
    check_states(mdp.num_states * length)
    tick = sparse.csr_array(np.roll(np.eye(length), 1, axis=1))
    return MDP(
        states=np.arange(mdp.num_states * length),
        actions=mdp.actions,
        first_pair=offsets(np.tile(np.diff(mdp.first_pair), length)),
        pair_action=np.tile(mdp.pair_action, length),
        transitions=sparse.kron(tick, mdp.transitions, format="csr"),
        end_probability=np.tile(mdp.end_probability, length),
        rewards=np.tile(mdp.rewards, length),
        start=np.tile(mdp.start, length) / length,
        minimize=mdp.minimize,
        discount=mdp.discount,
    )


def clocked_garnet(seed: int = 0) -> MDP:
    """A Garnet of 10 states, 4 actions and 3 successors beside a cycle of 20, at discount 0.9.

    The reward depends on the Garnet's state alone, so only the dynamics tell actions apart.
    """
    base = garnet(10, 4, 3, seed)
    rewards = base.rewards[base.first_pair[base.pair_state]]
    return with_cycle(dataclasses.replace(base.with_rewards(rewards), discount=0.9), 20)
