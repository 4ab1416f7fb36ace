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


def inventory(capacity, largest_order, mean_demand):
    """Order stock at a fixed and a unit cost, pay to hold it, and sell against Poisson demand."""
    stock, order = np.meshgrid(range(capacity + 1), range(largest_order + 1), indexing="ij")
    demand = np.arange(2 * mean_demand + 1)
    chances = stats.poisson.pmf(demand, mean_demand) / stats.poisson.cdf(demand[-1], mean_demand)
    held = np.minimum(stock + order, capacity)[..., None]
    sold = np.minimum(held, demand)
    profit = (5 * sold - 0.05 * (held - sold)) @ chances - 2 * order - 30 * (order > 0)
    return from_moves(held - sold, chances, np.where(stock + order <= capacity, profit, -np.inf))


def tandem_queue(room):
    """Two queues in series, uniformised. Each server can run faster for a price."""
    first, second = np.divmod(np.arange((room + 1) ** 2), room + 1)
    state, passes = first * (room + 1) + second, (first > 0) & (second < room)
    events = [
        state + (room + 1) * (first < room),
        state - room * passes,
        state - (second > 0),
        state,
    ]
    fast = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    rates = np.column_stack([np.full(4, 0.25), 0.2 + 0.15 * fast])
    chances = np.column_stack([rates, 1 - rates.sum(axis=1)])
    cost = (0.01 * first + 0.015 * second)[:, None] + 0.3 * fast.sum(axis=1)
    return from_moves(np.repeat(np.column_stack(events)[:, None], 4, axis=1), chances, -cost)


def mountain_car(side):
    """Mountain car on a grid of positions and speeds, by bilinear interpolation."""
    axes = np.linspace(-1.2, 0.6, side), np.linspace(-0.07, 0.07, side), [-1, 0, 1]
    position, speed, push = (x.reshape(-1, 3) for x in np.meshgrid(*axes, indexing="ij"))
    arrived = position >= 0.5
    speed = np.clip(speed + 0.001 * push - 0.0025 * np.cos(3 * position), -0.07, 0.07)
    position = np.clip(position + speed, -1.2, 0.6)
    speed = np.where(position <= -1.2, np.maximum(speed, 0), speed)
    (i, x), (j, y) = (
        np.divmod(share * (side - 1 - 1e-9), 1)
        for share in ((position + 1.2) / 1.8, (speed + 0.07) / 0.14)
    )
    targets = (i * side + j).astype(int)[..., None] + [0, 1, side, side + 1]
    chances = np.stack([(1 - x) * (1 - y), (1 - x) * y, x * (1 - y), x * y], axis=-1)
    targets = np.where(arrived[..., None], np.arange(side * side)[:, None, None], targets)
    return from_moves(targets, np.where(arrived[..., None], 0.25, chances), arrived - 1.0)


def icu_sepsis(data):
    return dw.read_mdp(data / "icu-sepsis" / "dynamics.npz")


MODELS = {  # Each with its discount.
    "garnet": (lambda: dw.examples.garnet(100_000, 10, 10), 0.99),
    "grid": (lambda: slippery_grid(300), 0.999),
    "grid-shuffled": (lambda: slippery_grid(300, shuffled=True), 0.999),
    "grid-rewards": (lambda: slippery_grid(300, goal=False), 0.999),
    "dense": (lambda: dense(1000, 50), 0.99),
    "icu-sepsis": (icu_sepsis, 0.999),
    # The solver was never tuned on these three families.
    "inventory": (lambda: inventory(1000, 100, 20), 0.995),
    "tandem-queue": (lambda: tandem_queue(150), 0.999),
    "mountain-car": (lambda: mountain_car(250), 0.999),
    # Small models.
    "taxi": (lambda: dw.MDP.from_gymnasium("Taxi-v4"), 0.99),
    "frozenlake": (lambda: dw.MDP.from_gymnasium("FrozenLake-v1", map_name="8x8"), 0.99),
    "garnet-200": (dw.examples.garnet, 0.95),
    "gridworld": (dw.examples.gridworld, 0.9),
    "riverswim": (dw.examples.riverswim, 0.95),
    "forest": (dw.examples.forest, 0.9),
}
