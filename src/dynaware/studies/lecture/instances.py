"""The models on which the lecture's claims are measured. H stands for 1 / (1 - gamma)."""

import numpy as np

from dynaware.tabular.building import from_outcomes
from dynaware.tabular.learning.sampling import sample_model
from dynaware.tabular.mdp import MDP

BANDS = "Means over seeds, with 95% intervals."


def hard(horizon: float) -> MDP:
    """The instance behind the minimax rate (Azar et al., 2013), whose value is 3H / 4.

    One state pays 1 and stays with probability (4 gamma - 1) / (3 gamma); otherwise it is absorbed.
    """
    return _stay_or_leave(horizon, np.ones((1, 1)))


def near_ties(horizon: float, states: int = 32) -> MDP:
    """Copies of `hard` with a second action that leaves sooner by a share from 0.001 to 2.

    Whatever the number of samples, the two actions of some state are just too close to tell apart.
    The better one is listed last, so that a tie in the counts is not broken in its favour.
    """
    haste = np.column_stack([1 + np.geomspace(1e-3, 2, states), np.ones(states)])
    return _stay_or_leave(horizon, haste)


def _stay_or_leave(horizon: float, haste: np.ndarray) -> MDP:
    discount, (states, actions) = 1 - 1 / horizon, haste.shape
    leave = haste.ravel() * (1 - discount) / (3 * discount)
    state, action = np.divmod(np.arange(haste.size).repeat(2), actions)
    target = np.where(np.arange(len(state)) % 2, states, state)  # The last state is terminal.
    probability, reward = np.column_stack([1 - leave, leave]).ravel(), np.ones(len(state))
    ids = np.arange(states + 1), np.arange(actions)
    return from_outcomes(*ids, state, action, target, probability, reward, discount=discount)


def dense(states: int, rng: np.random.Generator) -> MDP:
    """Every pair can reach every state, yet values depend strongly on the kernel.

    State s pays u(s), from 0 to 1, and P(s'|s, a) is proportional to exp(t u(s')) times a random
    weight. The tilt t is drawn for each pair around 6 u(s) - 3, so good states lead to good ones.
    """
    pay = np.linspace(0, 1, states)
    tilt = rng.normal(6 * pay[:, None] - 3, 2, (states, 2))
    weights = np.exp(tilt[..., None] * pay) * rng.uniform(0.5, 1.5, (states, 2, states))
    kernel = weights / weights.sum(axis=-1, keepdims=True)
    return MDP.from_arrays(kernel, pay, layout="states_first", discount=0.9)


def ring(horizon: float, states: int = 30) -> MDP:
    """A slowly mixing chain: a lazy random walk on a ring, half of which pays 1."""
    stay = np.eye(states)
    kernel = (stay + np.roll(stay, 1, axis=1) + np.roll(stay, -1, axis=1)) / 3
    pay = (np.arange(states) < states // 2).astype(float)
    return MDP.from_arrays(kernel[:, None], pay, layout="states_first", discount=1 - 1 / horizon)


def empirical(mdp: MDP, per_pair: int, rng: np.random.Generator) -> MDP:
    """The plug-in model from `per_pair` samples of each pair."""
    return sample_model(mdp, int(per_pair), rng).model


def sample_sizes(least: float, most: float, points: int) -> list[int]:
    return [round(size) for size in np.geomspace(least, most, points)]


def worst(errors: np.ndarray) -> float:
    return float(np.abs(errors).max())
