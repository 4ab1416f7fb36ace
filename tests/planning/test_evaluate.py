import numpy as np
import pandas as pd
import pytest

import dynaware as dw


@pytest.fixture(params=[8, 150])
def case(request):
    """A model, a stochastic policy, and that policy's dense chain."""
    mdp = dw.examples.garnet(request.param, 3, 3)
    policy = np.random.default_rng(0).dirichlet(np.ones(3), mdp.num_states)
    P, R = mdp.transitions.toarray().reshape(-1, 3, mdp.num_states), mdp.rewards.reshape(-1, 3)
    return mdp, policy, P, R, np.einsum("sa,san->sn", policy, P), (policy * R).sum(axis=1)


def test_discounted_values_action_values_and_visits(case):
    mdp, policy, P, R, chain, reward = case
    result, inverse = dw.evaluate(mdp, policy, 0.97), np.linalg.inv(np.eye(len(R)) - 0.97 * chain)
    assert result.values == pytest.approx(inverse @ reward, abs=1e-7)
    assert result.action_values == pytest.approx(R + 0.97 * P @ inverse @ reward, abs=1e-7)
    assert result.visits == pytest.approx(mdp.start @ inverse, abs=1e-10)
    assert result.pair_visits @ mdp.rewards == pytest.approx(result.start_value, abs=1e-7)


def test_horizon_values_and_visits(case):
    mdp, policy, _, _, chain, reward = case
    result = dw.evaluate(mdp, policy, 0.9, horizon=5)
    powers = sum(np.linalg.matrix_power(0.9 * chain, step) for step in range(5))
    assert result.values == pytest.approx(powers @ reward)
    assert result.visits == pytest.approx(mdp.start @ powers)
    assert (policy * result.action_values).sum(axis=1) == pytest.approx(result.values)


def test_gain_bias_and_long_run_shares(case):
    mdp, policy, _, _, chain, reward = case
    result, limit = dw.evaluate(mdp, policy, average=True), np.linalg.matrix_power(chain, 4096)
    bias = np.linalg.solve(np.eye(len(chain)) - chain + limit, reward - limit @ reward)
    assert result.values == pytest.approx(limit @ reward, abs=1e-7)
    assert result.bias == pytest.approx(bias, abs=1e-8)
    assert result.visits == pytest.approx(mdp.start @ limit, abs=1e-10)


def test_visits_without_discount_are_infinite_only_where_the_chain_is_trapped():
    P = [[0.5, 0.25, 0.25, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    mdp = dw.MDP.from_arrays(P, [1, 0, 0, 0], start=0)
    assert dw.solve(mdp, 1).visits.tolist() == pytest.approx([2, np.inf, 0.5, 0])


def labelled():
    P = np.array([[[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1]], [[0, 0, 0], [0, 0, 0]]])
    return dw.MDP.from_arrays(
        P, [[1, 2], [3, 4], [0, 0]], states=["a", (1, 2), "end"], actions=["x", "y"]
    )


def test_every_form_of_one_policy_has_one_value():
    mdp = labelled()
    for policy in (
        ["y", "x", None],
        {"a": "y", (1, 2): "x"},
        {"a": {"y": 1.0}, (1, 2): {"x": 1, "y": 0}},
        [[0, 1], [1, 0], [0, 0]],
        pd.DataFrame({"State": [(1, 2), "a"], "Action": ["x", "y"]}),
        dw.solve(mdp, 0.5),
        dw.solve(mdp, 0.5).to_frame(),
    ):
        assert dw.evaluate(mdp, policy, 0.5).values == pytest.approx([14 / 3, 16 / 3, 0])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (["x", "z", None], "Unknown action 'z'"),
        (["x"], r"shape \(1,\)"),
        ({"a": "x"}, r"no action for state \(1, 2\)"),
        ({"b": "x"}, "Unknown state 'b'"),
        ([[0.5, 0.4], [1, 0], [0, 0]], "state a .* sum to 1"),
        ([[1.5, -0.5], [1, 0], [0, 0]], "state a .* positive"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    with pytest.raises(dw.InputError, match=message):
        dw.evaluate(labelled(), policy, 0.5)


def test_an_unavailable_action_is_refused_and_a_choice_without_effect_may_be_left_out():
    mdp = dw.MDP.from_pairs([0, 1, 1], [5, 5, 7], [[0, 1], [0, 1], [0, 1]], [1, 2, 2])
    with pytest.raises(dw.InputError, match=r"action 7 in state 0.*Choose from: 5"):
        dw.evaluate(mdp, [7, 7], 0.5)
    assert dw.evaluate(mdp, {0: 5}, 0.5).values == pytest.approx([3, 4])


@pytest.mark.parametrize(
    "goal", [{"discount": 0.9}, {"discount": 1}, {"horizon": 4}, {"average": True}]
)
def test_costs_mirror_rewards(goal):
    mdp = dw.MDP.from_gymnasium("CliffWalking-v1", is_slippery=True)
    gain, loss = (
        dw.solve(mdp, **goal),
        dw.solve(mdp.with_rewards(-mdp.rewards), minimize=True, **goal),
    )
    assert np.array_equal(gain.values, -loss.values)
    assert np.array_equal(gain.policy, loss.policy)
    assert gain.pair_values == pytest.approx(-loss.pair_values)


def test_a_good_guess_saves_iterations():
    mdp = dw.examples.garnet()
    cold = dw.solve(mdp)
    warm = dw.solve(mdp, initial_values=dw.solve(mdp, tolerance=1e-10).values)
    assert warm.iterations == 1 < cold.iterations
    assert warm.values == pytest.approx(cold.values, abs=2e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"discount": 1.1},
        {"discount": np.nan},
        {"discount": "0.9"},
        {"discount": 0.9, "average": True},
        {"horizon": 0},
        {"horizon": 10**12},
        {"discount": 0.9, "tolerance": 0},
        {"discount": 0.9, "max_iterations": 0},
        {"discount": 0.9, "method": "magic"},
        {"discount": 0.9, "initial_values": [1]},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(dw.InputError):
        dw.solve(labelled(), **settings)
