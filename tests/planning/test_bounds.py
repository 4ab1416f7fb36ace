"""No bound is broken: random models against linear programs and dense algebra."""

import os
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import dynaware as dw
from dynaware.tabular.planning import discounted, ordered, shortest_path, total

METHODS = ["auto", "value-iteration", "policy-iteration", "modified-policy-iteration"]
CAPS = [1, 2, 3, 7, None]
# HiGHS returns a vertex, which is exact but for the rounding of a small, well-posed system.
SLACK = 1e-9


def random_model(seed, rewards=(-2, -1, 0, 0, 1, 2), most_states=9):
    """Few distinct numbers make ties; some actions are missing, some states terminal."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(2, most_states), rng.integers(1, 4)
    ending = rng.choice([0, 0.15])
    rows = [(states - 1, 0, 0, 1.0, rewards[0], False)] * (seed % 2)
    for state, action in product(range(states - 1), range(actions)):
        if action == state % actions or rng.random() < 0.7:
            reward, count = rng.choice(rewards), rng.choice([1, 1, 2, 4])
            for target in rng.integers(states, size=count):
                rows.append((state, action, target, 1 / count, reward, rng.random() < ending))
    table = {state: {} for state in range(states)}
    for state, action, target, chance, reward, ended in rows:
        table[state].setdefault(action, []).append((chance, target, reward, ended))
    return dw.MDP.from_gymnasium(table)


def dense(mdp):
    return np.eye(mdp.num_states)[mdp.pair_state], mdp.transitions.toarray(), mdp.rewards


def optimal_by_lp(mdp, discount, floor=None):
    """The least V with V >= r + gamma P V."""
    own, P, r = dense(mdp)
    bounds = [(0, 0) if ended else (floor, None) for ended in mdp.terminal]
    return linprog(np.ones(mdp.num_states), discount * P - own, -r, bounds=bounds).x


def gain_by_lp(mdp):
    """Puterman (1994), section 9.3: the least g with g >= P g and g + h >= r + P h."""
    own, P, r = dense(mdp)
    A = np.block([[P - own, 0 * P], [-own, P - own]])
    bounds = [(0, 0) if ended else (None, None) for ended in mdp.terminal] * 2
    cost = np.repeat([1, 0], mdp.num_states)
    return linprog(cost, A, np.concatenate([0 * r, -r]), bounds=bounds).x[: mdp.num_states]


def chain(mdp, pairs):
    acting = pairs >= 0
    return mdp.transitions.toarray()[pairs] * acting[:, None], mdp.rewards[pairs] * acting


def limit_matrix(P):
    limit = (np.eye(len(P)) + P) / 2
    for _ in range(18):
        limit = limit @ limit
    return limit


def total_of(mdp, pairs):
    """A policy's total reward: infinite with the sign of its gain, or else its bias."""
    P, r = chain(mdp, pairs)
    limit = limit_matrix(P)
    gain, bias = limit @ r, np.linalg.solve(np.eye(len(P)) - P + limit, r - limit @ r)
    return np.where(np.abs(gain) > 1e-9, np.copysign(np.inf, gain), bias)


def assert_covers(solution, cap, *truths):
    for truth in truths:
        finite = np.isfinite(solution.values)
        if solution.error_bound < np.inf:
            assert np.array_equal(truth[~finite], solution.values[~finite])
        error = np.abs(truth[finite] - solution.values[finite]).max(initial=0)
        assert error <= solution.error_bound + SLACK
    assert solution.converged == (solution.error_bound <= 1e-7)
    assert solution.converged if cap is None else solution.iterations <= cap


@pytest.fixture(params=["small", "large"])
def _paths(request, monkeypatch):
    """Also send these small models down the paths that large ones take."""
    if request.param == "large":
        monkeypatch.setattr(discounted, "_SMALL_ENTRIES", 0)
        monkeypatch.setattr(ordered, "_FEW_ENTRIES", 0)


@pytest.mark.usefixtures("_paths")
def test_discounted_bound_covers_the_optimum_and_the_policy(seeds):
    for seed in seeds:
        mdp, discount = random_model(seed, most_states=25), [0, 0.5, 0.9, 0.99][seed // 2 % 4]
        optimal = optimal_by_lp(mdp, discount)
        for method, cap in product(METHODS, CAPS):
            solution = dw.solve(mdp, discount, method=method, max_iterations=cap, tolerance=1e-7)
            P, r = chain(mdp, solution.pair_policy.pairs)
            earned = np.linalg.solve(np.eye(len(P)) - discount * P, r)
            assert_covers(solution, cap, optimal, earned)


def test_average_bound_covers_the_optimum_and_the_policy(seeds):
    for seed in seeds:
        mdp = random_model(seed, most_states=14)
        optimal = gain_by_lp(mdp)
        for method, cap in product(METHODS, CAPS):
            solution = dw.solve(
                mdp, average=True, method=method, max_iterations=cap, tolerance=1e-7
            )
            P, r = chain(mdp, solution.pair_policy.pairs)
            assert_covers(solution, cap, optimal, limit_matrix(P) @ r)


@pytest.mark.usefixtures("_paths")
@pytest.mark.parametrize("rewards", [(0, 0, 0, 0, 1), (-1, -2), (-1, 0, 0), (-3, -2.5, -1, 0, 0.7)])
def test_total_bound_covers_the_best_of_all_policies(rewards, seeds):
    solved = 0
    for seed in seeds:
        mdp = random_model(seed, rewards, most_states=6)
        offers = np.split(np.arange(mdp.num_pairs), mdp.first_pair[1:-1])
        policies = product(*(offer if len(offer) else [-1] for offer in offers))
        optimal = np.max([total_of(mdp, np.array(pairs)) for pairs in policies], axis=0)
        try:
            dw.solve(mdp, 1)
        except dw.InputError as error:
            assert (
                "undefined" in str(error) if np.isfinite(optimal).all() else "total" in str(error)
            )
            assert max(rewards) > 0 > min(rewards) or np.isinf(optimal).all()
            continue
        if np.isfinite(optimal).all() and (min(rewards) >= 0 or max(rewards) < 0):
            by_lp = optimal_by_lp(mdp, 1, floor=0 if min(rewards) >= 0 else None)
            assert optimal == pytest.approx(by_lp, abs=SLACK)
        for method, cap in product(METHODS, [1, 3, None]):
            solution = dw.solve(mdp, 1, method=method, max_iterations=cap, tolerance=1e-7)
            assert_covers(solution, cap, optimal, total_of(mdp, solution.pair_policy.pairs))
        solved += 1
    assert solved > len(seeds) / 3


def test_the_bracket_for_lingering_policies_covers_the_optimum_and_the_policy(seeds, monkeypatch):
    monkeypatch.setattr(total, "solve_shortest_path", shortest_path._bracket)
    bounded = 0
    for seed in seeds:
        mdp = random_model(2 * seed, most_states=20)
        mdp = mdp.with_rewards(mdp.end_probability + mdp.transitions @ mdp.terminal / 3)
        solution = dw.solve(mdp, 1)
        for truth in optimal_by_lp(mdp, 1, floor=0), total_of(mdp, solution.pair_policy.pairs):
            assert np.abs(truth - solution.values).max() <= solution.error_bound + SLACK
        bounded += solution.error_bound < 1e-7
    assert bounded > len(seeds) / 2


def test_horizon_bound_covers_the_optimum_and_the_policy(seeds):
    for seed in seeds:
        mdp, discount, horizon = random_model(seed), [1, 0.8][seed // 2 % 2], 6
        own, P, r = dense(mdp)
        A = np.kron(np.eye(horizon, k=1), discount * P) - np.kron(np.eye(horizon), own)
        bounds = [(0, 0) if ended else (None, None) for ended in mdp.terminal] * horizon
        optimal = linprog(np.ones(A.shape[1]), A, -np.tile(r, horizon), bounds=bounds).x
        for cap in CAPS:
            solution = dw.solve(mdp, discount, horizon=horizon, max_iterations=cap, tolerance=1e-7)
            earned = np.zeros(mdp.num_states)
            for pairs in solution.pair_policy.pairs[::-1]:
                step, reward = chain(mdp, pairs)
                earned = reward + discount * step @ earned
            again = dw.evaluate(mdp, solution.policy, discount, horizon=horizon).values
            assert again == pytest.approx(earned, abs=1e-12)
            assert_covers(solution, cap, optimal[: mdp.num_states], earned)


@pytest.fixture
def seeds():
    return range(int(os.environ.get("DYNAWARE_TEST_SEEDS", 40)))
