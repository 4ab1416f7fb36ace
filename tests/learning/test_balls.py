"""The one-step bounds, against direct optimisation and exact probabilities."""

import dataclasses
from itertools import product

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import rel_entr
from scipy.stats import binom, multinomial

from dynaware.tabular.experience import Experience, blank_model, merge, tally
from dynaware.tabular.learning.balls import Backup, Ball, fixed_function_ball, next_state_ball


def one_pair_each(counts, rewards, fixed):
    """Pair i has seen next state j `counts[i, j]` times, with the reward `rewards[j]`."""
    counts = np.asarray(counts)
    pairs, states = counts.shape
    space = blank_model(np.arange(states), np.arange(pairs), np.zeros(pairs, int), np.arange(pairs))
    pair, state = np.nonzero(counts)
    cells = tally(pair, state, np.asarray(rewards)[state], counts[pair, state])
    return Experience(space, cells, reward_range=(0, 1), may_end=False, fixed=fixed)


def back_up(ball, values, worst):
    return Backup(ball)(np.arange(len(ball.radius)), np.asarray(values, float), worst)


@pytest.mark.parametrize("seed", range(12))
def test_backup_is_the_least_mean_in_the_ball(seed):
    rng = np.random.default_rng(seed)
    weight, values = rng.dirichlet(np.ones(4)), rng.normal(size=4)
    radius, worst = 10 ** rng.uniform(-3, 0), values.min() - rng.choice([0, 0.3, 5])
    ball = Ball(
        np.array([0, 4], "i4"),
        np.arange(4, dtype="i4"),
        weight,
        np.zeros(4),
        np.array([radius]),
        np.zeros(1),
    )
    direct = minimize(
        lambda q: q @ values + (1 - q.sum()) * worst,
        weight,
        bounds=[(1e-9, 1)] * 4,
        constraints=[
            {"type": "ineq", "fun": lambda q: radius - rel_entr(weight, q).sum()},
            {"type": "ineq", "fun": lambda q: 1 - q.sum()},
        ],
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert back_up(ball, values, worst)[0] == pytest.approx(direct.fun, abs=1e-5)


@pytest.mark.parametrize("n", [10, 1000, 10**12])
def test_a_coin_gets_the_chernoff_bound(n):
    coin = one_pair_each([[7 * n // 10, 3 * n // 10]], [0, 1], fixed=True)
    found = back_up(fixed_function_ball(coin, 0.05), [0, 0], 0)[0]

    def excess(gap):
        return n * (-0.3 * np.log1p(-gap / 0.3) - 0.7 * np.log1p(gap / 0.7)) - np.log(20)

    assert 0.3 - found == pytest.approx(brentq(excess, 0, 0.2999999, xtol=1e-18), rel=1e-6)


@pytest.mark.parametrize("chances", [(0.02, 0.49, 0.49), (0.1, 0.0001, 0.8999), (0.5, 0.3, 0.2)])
def test_exact_chance_of_failure_at_a_fixed_count_is_within_the_risk(chances):
    n, risk, rewards = 30, 0.1, np.array([0, 0.8, 1])
    counts = np.array([(a, b, n - a - b) for a, b in product(range(n + 1), repeat=2) if a + b <= n])
    experience, chance = one_pair_each(counts, rewards, True), multinomial.pmf(counts, n, chances)
    # The risk is shared among the pairs, which here stand for the outcomes of a single one.
    bounds = back_up(fixed_function_ball(experience, risk * len(counts)), np.zeros(3), 0)
    assert 0 < chance[bounds > rewards @ chances].sum() <= risk

    ball = next_state_ball(experience, risk * len(counts))
    pair = np.repeat(np.arange(len(counts)), np.diff(ball.first))
    divergence = np.bincount(pair, rel_entr(ball.weight, np.array(chances)[ball.next_state]))
    assert 0 < chance[divergence > ball.radius].sum() <= risk


def chance_of_ever_failing(make_ball, fixed, p=0.5, longest=500, risk=0.2):
    """Exactly, for a coin that is looked at after every toss."""
    counts = np.array([(n - k, k) for n in range(1, longest + 1) for k in range(n + 1)])
    ball = make_ball(one_pair_each(counts, [0, 0], fixed), risk * len(counts))
    fails, alive, at = back_up(ball, [0, 1], 0) > p, np.ones(1), 0
    for n in range(1, longest + 1):
        alive = np.convolve(alive, binom.pmf([0, 1], 1, p)) * ~fails[at : at + n + 1]
        at += n + 1
    return 1 - alive.sum()


def test_bounds_for_counts_that_depend_on_the_data_hold_at_every_count_at_once():
    assert 0 < chance_of_ever_failing(fixed_function_ball, fixed=False) <= 0.2
    assert 0 < chance_of_ever_failing(next_state_ball, fixed=False) <= 0.2
    assert chance_of_ever_failing(fixed_function_ball, fixed=True) > 0.2  # Hence the distinction.


@pytest.mark.parametrize("seed", range(8))
def test_moments_of_rewards_never_claim_more_than_the_rewards_themselves(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.beta(*rng.uniform(0.2, 5, 2), size=40)
    apart = one_pair_each(np.ones((1, 40), int), rewards, fixed=True)
    together = dataclasses.replace(apart, cells=tally(np.zeros(40), np.zeros(40), rewards))
    exact, kept = (
        back_up(fixed_function_ball(e, 0.05), np.zeros(40), 0)[0] for e in (apart, together)
    )
    assert rewards.mean() - 1.5 * (rewards.mean() - exact) < kept <= exact + 1e-12


@pytest.mark.parametrize(("rows", "targets"), [(1000, 3), (1_200_000, 100_000)])
def test_counts_and_moments_match_those_of_the_samples(rows, targets):
    rng = np.random.default_rng(0)
    pair, target = rng.integers(5, size=rows), rng.integers(-1, targets, size=rows)
    reward = 1e6 + rng.normal(size=rows)  # The offset would ruin a plain sum of squares.
    cells = merge([tally(pair[at], target[at], reward[at]) for at in (slice(99), slice(99, None))])
    assert cells.samples.sum() == rows and len(cells.pair) == len(np.unique(pair * 10**6 + target))
    for cell in (0, len(cells.pair) // 2, -1):
        own = reward[(pair == cells.pair[cell]) & (target == cells.next_state[cell])]
        expected = len(own), own.mean(), own.var() * len(own), own.min(), own.max()
        assert [column[cell] for column in cells[2:]] == pytest.approx(expected, rel=1e-8)
