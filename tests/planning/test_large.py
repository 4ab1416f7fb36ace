"""Models large or awkward enough to reach threads, ordered sweeps and the linear solvers."""

import multiprocessing
from fractions import Fraction

import numba
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import dynaware as dw
from dynaware.tabular.planning import linear
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.problem import problem_of


def local_model(seed, states=600, reach=3, leak=False):
    """Moves are short, so the chain mixes slowly; numbering is shuffled for odd seeds."""
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(3 * states), 3)
    target = np.clip(
        state[:, None] + rng.integers(-reach, reach + 1, (3 * states, 3)), 0, states - 1
    )
    name = rng.permutation(states) if seed % 2 else np.arange(states)
    entries = rng.dirichlet(np.ones(3), 3 * states).ravel()
    P = sparse.csr_array((entries, (np.repeat(np.arange(3 * states), 3), name[target].ravel())))
    P.resize((3 * states, states))
    terminal = name[::100] if leak else None
    return dw.MDP.from_pairs(name[state], action, P, -rng.random(3 * states), terminal=terminal)


def assert_optimal(solution):
    """The policy's exact values match, and no action improves on them."""
    mdp, pairs = solution.mdp, solution.pair_policy.pairs
    acting = sparse.diags_array((pairs >= 0).astype(float))
    system = sparse.eye_array(len(pairs)) - solution.discount * acting @ mdp.transitions[pairs]
    exact = spsolve(system.tocsc(), acting @ mdp.rewards[pairs])
    assert solution.converged
    assert np.abs(exact - solution.values).max() <= solution.error_bound + 1e-9
    gain = mdp.rewards + solution.discount * (mdp.transitions @ exact) - exact[mdp.pair_state]
    assert gain.max() <= 2 * solution.error_bound + 1e-9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("discount", "leak"), [(0.999, False), (0.999, True), (1, True)])
def test_slowly_mixing_models_are_solved(seed, discount, leak):
    assert_optimal(dw.solve(local_model(seed, 3000, reach=6, leak=leak), discount))


@pytest.mark.parametrize("seed", range(4))
def test_the_gain_of_a_slowly_mixing_model_is_the_limit_of_discounting(seed):
    mdp = local_model(seed, 300)
    average, patient = dw.solve(mdp, average=True), dw.solve(mdp, 1 - 1e-9)
    assert average.converged
    # (1 - gamma) V = gain + (1 - gamma) bias + ..., and biases here are below 1e5.
    assert average.values == pytest.approx(1e-9 * patient.values, abs=1e-4)


def test_a_long_river_has_the_gain_of_swimming_upstream():
    # Upstream the chain is three times likelier in each next state, and the last holds 3/7 as
    # much as the one before: a share of (3/7) / (3/2 + 3/7) = 2/9, paying 3,000.
    assert dw.solve(dw.examples.riverswim(400), average=True).values == pytest.approx(
        2000 / 3, abs=1e-6
    )


def test_a_lake_where_caution_can_last_for_ever_still_gets_a_bound():
    """The safest policies here take over 1e16 steps, which no linear solve can follow."""
    mdp = dw.MDP.from_gymnasium("FrozenLake-v1", desc=generate_random_map(40, 0.9, seed=3))
    solution, below = dw.solve(mdp, 1), dw.solve(mdp, 1 - 1e-12, tolerance=1e-2)
    assert solution.converged
    assert solution.error_bound <= 1e-7
    assert 0.5 < solution.start_value <= solution.values.max() <= 1
    assert solution.values == pytest.approx(below.values, abs=below.error_bound + 1e-3)


def test_direct_elimination_takes_over_when_bicgstab_fails(monkeypatch):
    monkeypatch.setattr(linear, "_MOST_STEPS", 0)
    assert_optimal(dw.solve(local_model(0), 0.999))


def solve_a_threaded_model():
    return dw.solve(dw.examples.garnet(20_000, 2, 25), 0.9)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_do_not_change_a_bit(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    alone = solve_a_threaded_model()
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    shared = solve_a_threaded_model()
    assert np.array_equal(alone.values, shared.values)
    assert np.array_equal(alone.policy, shared.policy)
    residual = np.nanmax(shared.action_values, axis=1) - shared.values
    assert np.abs(residual).max() <= 2 * shared.error_bound

    child = multiprocessing.get_context("fork").Process(target=solve_a_threaded_model, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("method", ["auto", "policy-iteration"])
@pytest.mark.parametrize("discount", [0.9, 1 - 2**-20, 1 - 2**-40])
def test_the_bound_covers_rounding_by_exact_arithmetic(discount, method):
    rewards = [1e6 / 3, -1e5 / 7]
    mdp = dw.MDP.from_arrays([[[0.75, 0.25]], [[0.125, 0.875]]], rewards, layout="states_first")
    gamma, (one, two) = Fraction(discount), map(Fraction, rewards)
    a, b, c, d = 1 - gamma * 3 / 4, -gamma / 4, -gamma / 8, 1 - gamma * 7 / 8
    exact = (d * one - b * two) / (a * d - b * c), (a * two - c * one) / (a * d - b * c)
    solution = dw.solve(mdp, discount, method=method, tolerance=1e-15)
    assert solution.status == "precision_limit"
    error = max(abs(Fraction(x) - y) for x, y in zip(solution.values, exact, strict=True))
    assert 0 < error <= solution.error_bound < 1e-12 * abs(exact[0])
    assert dw.solve(mdp, discount, method=method).converged


@pytest.mark.parametrize("seed", range(5))
def test_components_match_scipy_and_come_in_order(seed):
    mdp = dw.examples.garnet(300, 2, 1, seed)
    graph = Graph(problem_of(mdp, False))
    allowed = np.random.default_rng(seed).random(600) < 0.7
    labels = graph.components(allowed)
    source, target = mdp.pair_state[allowed], mdp.transitions.indices[allowed]
    edges = sparse.csr_array((np.ones(len(source)), (source, target)), shape=(300, 300))
    count, theirs = connected_components(edges, connection="strong")
    assert len(set(zip(labels, theirs, strict=True))) == len(set(labels)) == count
    assert (labels[source] >= labels[target]).all()
