"""Models with known answers, and logs drawn from them."""

import dataclasses
import json
from functools import cached_property
from pathlib import Path

import numpy as np

import dynaware as dw
from dynaware import store
from dynaware.tabular.building import from_outcomes
from dynaware.tabular.experience import tally
from dynaware.tabular.learning.logged import logged_experience
from dynaware.tabular.mdp import END
from dynaware.tabular.planning import PairPolicy


def frozen_lake(size=4):
    mdp = dw.MDP.from_gymnasium("FrozenLake-v1", map_name=f"{size}x{size}")
    return dataclasses.replace(mdp, discount=0.95 if size == 4 else 0.99)


def with_shocks(mdp, chance, extra):
    """`mdp`, with `extra[pair, k]` added to each reward with probability `chance[pair, k]`."""
    first, next_state, probability, reward = mdp.outcomes
    pair = np.repeat(np.arange(mdp.num_pairs), np.diff(first))
    chance, extra = (np.broadcast_to(x, (mdp.num_pairs, np.shape(x)[-1])) for x in (chance, extra))
    where = mdp.pair_state[pair], mdp.pair_action[pair], next_state
    return from_outcomes(
        mdp.states,
        mdp.actions,
        *(np.repeat(column, chance.shape[1]) for column in where),
        (probability[:, None] * chance[pair]).ravel(),
        (reward[:, None] + extra[pair]).ravel(),
        discount=0.9,
    )


def noisy_rewards(seed=11):
    """Skewed noise, of mean 0, that is five times as large as the differences in reward."""
    return with_shocks(dw.examples.garnet(20, 3, 4, seed), [0.5, 0.4, 0.1], [-1, 0.25, 4])


def near_ties(seed=12):
    """Four actions with the same dynamics, whose chances of a reward of 1 differ by 0.002."""
    chain = dw.examples.garnet(20, 1, 4, seed).transitions.toarray()
    mdp = dw.MDP.from_arrays(np.stack([chain] * 4), np.zeros((20, 4)), layout="actions_first")
    win = 0.4 + 0.01 * mdp.pair_state + 0.002 * mdp.pair_action
    return with_shocks(mdp, np.column_stack([1 - win, win]), [0, 1])


def catastrophe(seed=13):
    """In four states, one action pays 0.5 more, but costs 100 once in 300 tries."""
    mdp = dw.examples.garnet(20, 3, 4, seed)
    risky = (mdp.pair_state % 5 == 0) & (mdp.pair_action == 0)
    chance = np.column_stack([1 - risky / 300, risky / 300])
    return with_shocks(mdp, chance, np.outer(risky, [0.5, -100]))


def trap(seed=14):
    """The same risk, of a fall into a state that costs 10 a step for ever."""
    garnet = dw.examples.garnet(20, 3, 4, seed)
    risky = (garnet.pair_state % 5 == 0) & (garnet.pair_action == 0)
    P = np.zeros((61, 21))
    P[:60, :20] = garnet.transitions.toarray() * (1 - risky[:, None] / 300)
    P[:, 20] = np.append(risky / 300, 1)
    pairs = np.append(garnet.pair_state, 20), np.append(garnet.pair_action, 0)
    rewards = np.append(garnet.rewards + 0.5 * risky, -10)
    return dw.MDP.from_pairs(*pairs, P, rewards, start=np.append(garnet.start, 0), discount=0.9)


def icu_sepsis(data):
    """ICU-Sepsis and its expert policy, from dynamics.npz of github.com/icu-sepsis/icu-sepsis."""
    arrays = np.load(Path(data) / "icu-sepsis" / "dynamics.npz")
    options = {"start": arrays["d_0"], "terminal": [713, 714, 715], "discount": 1.0}
    mdp = dw.MDP.from_arrays(arrays["tx_mat"], arrays["r_mat"], layout="states_first", **options)
    return mdp, arrays["expert_policy"][mdp.pair_state, mdp.pair_action]


REFERENCE = {
    "garnet": dw.examples.garnet,
    "frozenlake-4x4": frozen_lake,
    "frozenlake-8x8": lambda: frozen_lake(8),
}
CALIBRATION = {
    "garnet": dw.examples.garnet,
    "riverswim": lambda: dw.examples.riverswim().with_start(0),
    "frozenlake-4x4": frozen_lake,
    "noisy-rewards": noisy_rewards,
    "near-ties": near_ties,
    "catastrophe": catastrophe,
    "trap": trap,
}


class Logger:
    """Draws the counts of whole episodes under one policy, all episodes a step at a time."""

    def __init__(self, mdp, weights=None, length=50):
        self.mdp, self.length = mdp, length
        self.weights = 1 / np.diff(mdp.first_pair)[mdp.pair_state] if weights is None else weights
        first, next_state, probability, self.reward = mdp.outcomes
        self.pair = np.repeat(np.arange(mdp.num_pairs), np.diff(first))
        self.next_state = np.where(mdp.terminal[next_state], END, next_state).astype(np.int32)
        # One row for each state, of the outcomes that the policy can bring, padded in front.
        chance = probability * self.weights[self.pair]
        used = np.flatnonzero(chance)
        state = mdp.pair_state[self.pair[used]]
        column = np.arange(len(used)) - np.searchsorted(state, state, side="right")
        self.entry = np.zeros((mdp.num_states, -column.min()), int)
        self.table = np.zeros(self.entry.shape)
        self.entry[state, column], self.table[state, column] = used, chance[used]
        self.ladder = self.table.cumsum()  # Each state with actions is one unit of it.
        self.rung = np.cumsum(~mdp.terminal) - 1

    @cached_property
    def steps(self):
        policy = PairPolicy(weights=self.weights)
        return dw.evaluate(self.mdp, policy, 1.0, horizon=self.length).pair_visits.sum()

    def episodes_for(self, per_pair):
        """The number of episodes that gives this many steps a pair, on average."""
        return max(round(per_pair * self.mdp.num_pairs / self.steps), 1)

    def draw(self, episodes, rng):
        mdp, counts = self.mdp, np.zeros(len(self.pair), np.int64)
        present = first_states = rng.multinomial(episodes, mdp.start)
        for _ in range(self.length):
            rows = np.flatnonzero(present)
            if not len(rows):
                break
            if present.sum() < self.table.size / 4:  # One draw for each episode is quicker.
                heights = np.repeat(self.rung, present) + rng.random(present.sum())
                at, moved = self.entry.ravel()[self.ladder.searchsorted(heights)], 1
            else:
                at, moved = (
                    self.entry[rows].ravel(),
                    rng.multinomial(present[rows], self.table[rows]).ravel(),
                )
            np.add.at(counts, at, moved)
            present = np.zeros(mdp.num_states + 1, np.int64)
            np.add.at(present, self.next_state[at], moved)
            present = present[:END]
        at = np.flatnonzero(counts)
        cells = tally(self.pair[at], self.next_state[at], self.reward[at], counts[at])
        # A log knows only the states that it met.
        state, going = mdp.pair_state[cells.pair], cells.next_state != END
        met = np.union1d(state, cells.next_state[going])
        target = np.where(going, np.searchsorted(met, cells.next_state), END).astype(np.int32)
        return logged_experience(
            mdp.states[met],
            mdp.actions,
            np.searchsorted(met, state),
            mdp.pair_action[cells.pair],
            cells._replace(next_state=target),
            first_states=first_states[met],
            may_end=bool((self.next_state == END).any()),
        )


def true_values(mdp, learned):
    """The true values of the learned policy in `learned.states`. It acts at random without data."""
    space, where = learned.experience.space, np.searchsorted(mdp.states, learned.states)
    table = mdp.by_action(1 / np.diff(mdp.first_pair)[mdp.pair_state], 0.0)
    table[where] = space.by_action(learned.weights[0], 0.0)
    policy = PairPolicy(weights=table[mdp.pair_state, mdp.pair_action])
    return dw.evaluate(mdp, policy, tolerance=1e-10 * np.abs(mdp.rewards).max()).values[where]


def remembered(path, key, compute):
    """`compute()`, kept under `key` in the JSON file `path`, so that a stopped study resumes."""
    path = Path(path)
    known = json.loads(path.read_text()) if path.exists() else {}
    if key not in known:
        known[key] = compute()
        store.write_json(path, known)
    return known[key]
