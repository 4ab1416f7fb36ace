"""Built-in models. Each carries a discount, which `solve` uses unless it is given another."""

from collections.abc import Callable
from numbers import Real

import numpy as np

from dynaware.checks import check_size, whole
from dynaware.errors import InputError
from dynaware.tabular.building import from_outcomes, from_rows
from dynaware.tabular.mdp import MDP, Outcomes

_MOST_TRANSITIONS = 500_000_000


def two_state() -> MDP:
    """The 2-state MDP of Abachi, Ghavamzadeh and Farahmand (2020), appendix C.

    Their results follow from reading P as [action][state][next], not as the appendix indexes it.
    """
    P = [[[0.7, 0.3], [0.2, 0.8]], [[0.99, 0.01], [0.99, 0.01]]]
    return MDP.from_arrays(P, [[-0.45, -0.1], [0.5, 0.5]], layout="actions_first", discount=0.9)


def three_state() -> MDP:
    """The 3-state MDP of the same appendix."""
    P = [
        [[0.6, 0.399999, 0.000001], [0.1, 0.8, 0.1], [0.899999, 0.000001, 0.1]],
        [[0.98, 0.01, 0.01], [0.2, 0.000001, 0.799999], [0.000001, 0.3, 0.699999]],
    ]
    R = [[0.1, -0.15], [0.1, 0.8], [-0.2, -0.1]]
    return MDP.from_arrays(P, R, layout="actions_first", discount=0.9)


def riverswim(states: int = 6) -> MDP:
    """RiverSwim: action 0 drifts downstream to a reward of 5; action 1 swims up towards 10,000."""
    states = whole(states, "states", 2)
    check_size(4 * states, "transitions", _MOST_TRANSITIONS)
    state = np.repeat(np.arange(states), 4)
    target = np.clip(state + np.tile([-1, -1, 0, 1], states), 0, states - 1)
    probability, reward = np.tile([1.0, 0.1, 0.6, 0.3], states), np.zeros(4 * states)
    probability[-3:] = 0.7, 0.0, 0.3
    reward[[0, -1]] = 5, 10_000
    action = np.tile([0, 1, 1, 1], states)
    ids = np.arange(states), np.arange(2)
    return from_outcomes(*ids, state, action, target, probability, reward, discount=0.95)


def forest(states: int = 3, fire: float = 0.1, wait: float = 4.0, cut: float = 2.0) -> MDP:
    """Forest management: wait (action 0) and risk a fire, or cut (action 1) and start again.

    The state is the forest's age. The oldest pays `wait` or `cut`; cutting a younger one pays 1.
    """
    states = whole(states, "states", 2)
    if not all(isinstance(x, Real) for x in (fire, wait, cut)) or not 0 <= fire <= 1:
        raise InputError("wait and cut must be numbers, and fire a probability from 0 to 1.")
    check_size(3 * states, "transitions", _MOST_TRANSITIONS)
    age, zero = np.arange(states), np.zeros(states, int)
    target = np.column_stack([zero, np.minimum(age + 1, states - 1), zero]).ravel()
    reward = np.column_stack([zero, zero, age > 0]).astype(float)
    reward[-1] = wait, wait, cut
    state, action = np.repeat(age, 3), np.tile([0, 0, 1], states)
    probability = np.tile([fire, 1 - fire, 1.0], states)
    ids = age, np.arange(2)
    return from_outcomes(*ids, state, action, target, probability, reward.ravel(), discount=0.9)


def gridworld() -> MDP:
    """The 5x5 grid of Sutton and Barto (2018), example 3.5. State 5r + c is row r, column c."""
    state, action = np.divmod(np.arange(100), 4)
    row = state // 5 + np.array([-1, 1, 0, 0])[action]
    column = state % 5 + np.array([0, 0, 1, -1])[action]
    inside = (row >= 0) & (row < 5) & (column >= 0) & (column < 5)
    target, reward = np.where(inside, 5 * row + column, state), np.where(inside, 0.0, -1.0)
    for source, destination, prize in ((1, 21, 10), (3, 13, 5)):
        target[state == source], reward[state == source] = destination, prize
    ids = np.arange(25), np.array(["north", "south", "east", "west"])
    return from_outcomes(*ids, state, action, target, np.ones(100), reward, discount=0.9)


def garnet(states: int = 200, actions: int = 5, successors: int = 5, seed: int = 0) -> MDP:
    """A random MDP in which each pair reaches `successors` different states.

    Probabilities are uniform on the simplex, and each pair's reward is uniform on [0, 1].
    """
    successors, actions = whole(successors, "successors"), whole(actions, "actions")
    states, seed = whole(states, "states", successors), whole(seed, "seed", 0)
    check_size(states * actions * successors, "transitions", _MOST_TRANSITIONS)
    rng, pairs = np.random.default_rng(seed), states * actions
    # Sorted draws, each moved up by its rank, are distinct.
    targets = rng.integers(states - successors + 1, size=(pairs, successors), dtype=np.int32)
    targets.sort(axis=1)
    targets += np.arange(successors, dtype=np.int32)
    probability = rng.dirichlet(np.ones(successors), size=pairs)
    first = np.arange(pairs + 1, dtype=np.int32) * successors
    rows = Outcomes(first, targets.ravel(), probability.ravel(), np.empty(0))
    state, action = np.divmod(np.arange(pairs, dtype=np.int32), actions)
    ids = np.arange(states), np.arange(actions)
    return from_rows(*ids, state, action, rows, rng.random(pairs), discount=0.95)


EXAMPLES: dict[str, Callable[..., MDP]] = {
    "two-state": two_state,
    "three-state": three_state,
    "riverswim": riverswim,
    "forest": forest,
    "gridworld": gridworld,
    "garnet": garnet,
}
