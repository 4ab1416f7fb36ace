"""The models that the benchmarks solve."""

import numpy as np
from scipy import sparse, stats

import dynaware as dw


def from_moves(targets, chances, rewards):
    """From arrays indexed [state, action, outcome]; a reward of -inf removes an action."""
    states, actions, width = targets.shape
    chances = np.broadcast_to(chances, targets.shape)
    first = np.arange(states * actions + 1) * width
    P = sparse.csr_array((chances.flatten(), targets.flatten(), first), (states * actions, states))
    P.sum_duplicates()
    R = np.broadcast_to(rewards, (states, actions))
    return dw.MDP.from_arrays(P, R, layout="states_first")


def slippery_grid(side, goal=True, shuffled=False, seed=0):
    """A move goes sideways one time in five. Either steps cost 1 until a corner is reached, or
    there is no goal and rewards are random."""
    rng, state = np.random.default_rng(seed), np.arange(side * side)
    row, column = np.divmod(state, side)
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moves = np.column_stack(
        [np.clip(row + i, 0, side - 1) * side + np.clip(column + j, 0, side - 1) for i, j in steps]
    )
    targets = moves[:, (np.arange(4)[:, None] + [0, 1, 3]) % 4]
    rewards = -np.ones((len(state), 4)) if goal else rng.random((len(state), 4))
    if goal:
        targets[-1], rewards[-1] = state[-1], 0
    if shuffled:
        order = rng.permutation(state)
        targets, rewards = np.argsort(order)[targets[order]], rewards[order]
    return from_moves(targets, [0.8, 0.1, 0.1], rewards)


def dense(states, actions, seed=0):
    rng = np.random.default_rng(seed)
    P = rng.random((states, actions, states))
    P /= P.sum(axis=2, keepdims=True)
    return dw.MDP.from_arrays(P, rng.random((states, actions)))


def gambler(goal, heads):
    """Sutton and Barto (2018), example 4.3."""
    table = {
        capital: {
            stake: [
                (heads, capital + stake, float(capital + stake == goal), False),
                (1 - heads, capital - stake, 0.0, False),
            ]
            for stake in range(1, min(capital, goal - capital) + 1)
        }
        for capital in range(goal + 1)
    }
    return dw.MDP.from_gymnasium(table)


def car_rental(most):
    """Sutton and Barto (2018), example 4.2. The state is first * (most + 1) + second."""
    cars = np.arange(most + 1)

    def capped(mean, cap):
        return np.append(stats.poisson.pmf(np.arange(cap), mean), stats.poisson.sf(cap - 1, mean))

    def site(requests, returns):
        step, income = np.zeros((most + 1, most + 1)), np.zeros(most + 1)
        for present in cars:
            for rented, chance in enumerate(capped(requests, present)):
                step[present, present - rented :] += chance * capped(
                    returns, most - present + rented
                )
                income[present] += 10 * rented * chance
        return step, income

    (one, earn_one), (two, earn_two) = site(3, 3), site(4, 2)
    first, second, move = (x.ravel() for x in np.meshgrid(cars, cars, range(-5, 6), indexing="ij"))
    possible = (move <= first) & (-move <= second)
    first, second, move = first[possible], second[possible], move[possible]
    a, b = np.minimum(first - move, most), np.minimum(second + move, most)
    P = (one[a][:, :, None] * two[b][:, None, :]).reshape(len(move), -1)
    R = earn_one[a] + earn_two[b] - 2 * np.abs(move)
    return dw.MDP.from_pairs(first * (most + 1) + second, move, P, R)


def icu_sepsis(data):
    return dw.read_mdp(data / "icu-sepsis" / "dynamics.npz")


MODELS = {  # Each with its discount.
    "garnet": (lambda: dw.examples.garnet(100_000, 10, 10), 0.99),
    "grid": (lambda: slippery_grid(300), 0.999),
    "grid-shuffled": (lambda: slippery_grid(300, shuffled=True), 0.999),
    "grid-rewards": (lambda: slippery_grid(300, goal=False), 0.999),
    "dense": (lambda: dense(1000, 50), 0.99),
    "icu-sepsis": (icu_sepsis, 0.999),
    "taxi": (lambda: dw.MDP.from_gymnasium("Taxi-v4"), 0.99),
    "frozenlake": (lambda: dw.MDP.from_gymnasium("FrozenLake-v1", map_name="8x8"), 0.99),
    "garnet-200": (dw.examples.garnet, 0.95),
    "gridworld": (dw.examples.gridworld, 0.9),
    "riverswim": (dw.examples.riverswim, 0.95),
    "forest": (dw.examples.forest, 0.9),
}
