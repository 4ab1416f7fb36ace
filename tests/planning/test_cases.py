"""Small models on which solvers are known to go wrong, each with its exact answer."""

import numpy as np
import pytest
from scipy import sparse

import dynaware as dw

METHODS = ["auto", "value-iteration", "policy-iteration", "modified-policy-iteration"]
COLUMNS = ["state", "action", "next_state", "probability", "reward"]


def model(*rows, **options):
    return dw.MDP.from_table(dict(zip(COLUMNS, zip(*rows, strict=True), strict=True)), **options)


def six(*values):
    """Equal to six decimals, give or take the default tolerance."""
    return pytest.approx(values if len(values) > 1 else values[0], abs=6e-7)


def test_rows_within_rounding_are_rescaled_and_reported():
    mdp = model(*[(s, 0, t, 0.333333, s + 1) for s in range(3) for t in range(3)])
    solution = dw.solve(mdp, 0.999)
    assert solution.values == six(1999, 2000, 2001)
    assert "largest correction was 1e-06" in solution.summary()


@pytest.mark.parametrize(
    ("row", "total"),
    [
        ((0.4, 0.8, 0.4), "1.6"),
        ((-0.2, 0.8, 0.4), "1"),
        ((np.nan, 0.5, 0.5), "nan"),
        ((0.999, 0, 0), "0.999"),
    ],
)
def test_a_wrong_row_is_refused_with_its_state_action_and_sum(row, total):
    P = np.full((3, 1, 3), 1 / 3)
    P[2, 0] = row
    with pytest.raises(dw.InputError, match=f"state 2, action 0: .*sum to {total}"):
        dw.MDP.from_arrays(P, np.ones(3))


def test_missing_actions_in_each_of_their_three_spellings():
    rows = [
        (0, 0, 1, 1, -1),
        (0, 1, 0, 0.5, -2),
        (0, 1, 2, 0.5, -2),
        (1, 0, 2, 1, -4),
        (2, 1, 0, 1, -1),
    ]
    P, R = np.zeros((3, 2, 3)), np.zeros((3, 2))
    for s, a, t, p, r in rows:
        P[s, a, t], R[s, a] = p, r
    looping, forbidden = P.copy(), R.copy()
    looping[[1, 2], [1, 0], [1, 2]], forbidden[[1, 2], [1, 0]] = 1, -np.inf
    for mdp in model(*rows), dw.MDP.from_arrays(P, R), dw.MDP.from_arrays(looping, forbidden):
        solution = dw.solve(mdp, 0.9)
        assert solution.values == six(-16.896552, -18.586207, -16.206897)
        assert solution.policy.tolist() == [1, 0, 1]
        assert np.isfinite(solution.pair_values).all()


SQUARE = np.array([[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.7, 0.3]]])


def forms(array):
    array = np.array(array, dtype=float)
    yield from (array, array.tolist(), sparse.coo_array(array))
    if array.ndim == 3:
        yield from (
            [sparse.csr_matrix(part) for part in array],
            sparse.csc_array(array.reshape(4, 2)),
        )


@pytest.mark.parametrize(
    ("R", "axes", "values", "policy"),
    [
        ([1, 3], None, (22.203390, 23.898305), [1, 0]),
        ([1, 3], "next_state", (23.559322, 23.220339), [1, 0]),
        ([1, 3], "action", (30, 30), [1, 1]),
        ([[1, 4], [0, 2]], None, (30.068966, 28.689655), [1, 1]),
        ([[1, 4], [0, 2]], "action,state", (24.406780, 27.796610), [1, 0]),
        ([[1, 4], [0, 2]], "as", (24.406780, 27.796610), [1, 0]),
        ([[[0, 10], [1, 1]], [[2, 0], [0, 5]]], None, (10.548780, 11.158537), [0, 1]),
    ],
)
def test_reward_shapes_agree_in_any_mix_of_dense_and_sparse(R, axes, values, policy):
    for P in forms(SQUARE):
        for rewards in forms(R):
            mdp = dw.MDP.from_arrays(P, rewards, layout="actions_first", reward_axes=axes)
            solution = dw.solve(mdp, 0.9)
            assert (solution.values, solution.policy.tolist()) == (six(*values), policy)


def test_an_ambiguous_layout_is_never_guessed():
    with pytest.raises(dw.InputError, match="two ways"):
        dw.MDP.from_arrays(SQUARE, [[1, 4], [0, 2]])
    solution = dw.solve(dw.MDP.from_arrays(SQUARE, [[1, 4], [0, 2]], layout="states_first"), 0.9)
    assert solution.values == six(31.496063, 29.921260)
    assert "P as (state, action, next_state) and R as (state, action)" in solution.summary()


@pytest.mark.parametrize("terminal", [2, [2], [False, False, True], np.array([0, 0, 1])])
def test_terminal_states_by_id_or_by_flag(terminal):
    mdp = dw.MDP.from_arrays(np.eye(3), np.ones(3), terminal=terminal)
    assert mdp.terminal.tolist() == [False, False, True]


def test_a_model_too_large_to_be_dense_stays_sparse():
    n = 200_000
    state = np.arange(n)
    move = sparse.csr_array((np.ones(n), (state, (state + 1) % n)))
    paid = sparse.csr_array(([1.0], ([n - 1], [0])), shape=(n, n))
    mdp = dw.MDP.from_arrays([sparse.eye_array(n), move], [0 * paid, paid])
    assert dw.solve(mdp, 0.9).values[[-1, -2, -11]] == six(1, 0.9, 0.348678)


def test_a_next_state_listed_twice_adds_up_and_keeps_both_rewards():
    first = [(0.25, 0, 0, False), (0.25, 0, 2, False), (0.5, 1, 4, True)]
    mdp = dw.MDP.from_gymnasium({0: {0: first}, 1: {0: [(1.0, 1, 0, True)]}})
    assert dw.solve(mdp, 0.9).values == six(4.545455, 0)
    assert mdp.outcomes.reward.tolist() == [4, 0, 2, 0]
    assert mdp.reward_range == (0, 4)


def test_nothing_is_earned_after_a_terminated_transition():
    mdp = dw.MDP.from_gymnasium({0: {0: [(1.0, 1, 5, True)]}, 1: {0: [(1.0, 0, 1, False)]}})
    assert dw.solve(mdp, 0.9).values == six(5, 5.5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "settings", "discounted", "total"),
    [
        ("Taxi-v4", {}, 6.327464, 7.93),
        ("CliffWalking-v1", {}, -12.247898, -13),
        ("CliffWalking-v1", {"is_slippery": True}, -46.352672, -64.709176),
        ("FrozenLake-v1", {}, 0.542026, 0.823529),
        ("FrozenLake-v1", {"map_name": "8x8"}, 0.414640, 1),
    ],
)
def test_toy_text_values_and_the_policies_that_earn_them(name, settings, discounted, total, method):
    mdp = dw.MDP.from_gymnasium(name, **settings)
    for discount, right in ((0.99, discounted), (1, total)):
        solution = dw.solve(mdp, discount, method=method)
        assert solution.converged
        assert solution.start_value == six(right)
        assert dw.evaluate(mdp, solution.policy, discount).start_value == six(right)
        assert method != "policy-iteration" or solution.iterations < 30


@pytest.mark.parametrize("method", METHODS)
def test_ties_end_the_iteration_the_same_way_each_time(method):
    stay = {(0, 0): 0.1, (0, 1): 0.7, (1, 0): 0.6, (1, 1): 0.2}
    paid = {pair: 0.1 + 0.2 if pair == (0, 1) else 0.3 for pair in stay}
    mdp = model(*[(*x, t, abs(t - p), paid[x]) for x, p in stay.items() for t in (0, 1)])
    first, second = (dw.solve(mdp, 0.9, method=method) for _ in range(2))
    assert first.converged
    assert first.values == six(3, 3)
    assert first.policy.tolist() == second.policy.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_a_cap_is_obeyed_and_reported(method):
    mdp = model((0, 0, 0, 1, 1), (0, 1, 1, 1, 0), (1, 0, 1, 1, 2))
    solution = dw.solve(mdp, 0.999, method=method)
    assert (solution.values, solution.policy[0]) == (six(1998, 2000), 1)
    capped = dw.solve(mdp, 0.999, method=method, max_iterations=1)
    assert (capped.status, capped.converged, capped.iterations) == ("iteration_limit", False, 1)
    assert 1 < np.abs(capped.values - [1998, 2000]).max() <= capped.error_bound


@pytest.mark.parametrize("method", METHODS)
def test_values_are_corrected_when_only_their_span_has_settled(method):
    mdp = model(*[(s, 0, t, 0.5, 2 * s + 1) for s in (0, 1) for t in (0, 1)])
    assert dw.solve(mdp, 0.99, method=method).values == six(199, 201)


@pytest.mark.parametrize("method", METHODS)
def test_policies_that_never_finish_do_not_reach_the_user(method):
    mdp = model(
        *[(0, 0, 0, 1, -1), (0, 1, 1, 0.8, -1), (0, 1, 0, 0.2, -1)],
        *[(1, 0, 0, 1, -1), (1, 1, 2, 0.8, -1), (1, 1, 0, 0.2, -1)],
    )
    solution = dw.solve(mdp, 1, method=method)
    assert (solution.values, solution.policy.tolist()) == (six(-2.8125, -1.5625, 0), [1, 1, None])
    assert dw.evaluate(mdp, [0, 0, None], 1).values.tolist() == [-np.inf, -np.inf, 0]

    waiting = dw.solve(
        model((0, 0, 0, 1, 0), (0, 1, 1, 0.5, 1), (0, 1, 2, 0.5, 0)), 1, method=method
    )
    assert (waiting.values[0], waiting.policy[0]) == (six(0.5), 1)


def test_an_unbounded_total_is_refused_with_the_alternatives():
    mdp = model((0, 0, 0, 0.5, 1), (0, 0, 1, 0.5, 1), (0, 1, 1, 1, 0), (1, 0, 0, 1, 3))
    with pytest.raises(
        dw.InputError, match=r"unbounded.*discount below 1.*terminal state.*horizon"
    ):
        dw.solve(mdp, 1)
    assert dw.solve(mdp, 0.99).values == six(166.220736, 167.558528)
    assert dw.solve(mdp, average=True).values == six(1.666667, 1.666667)


@pytest.mark.parametrize(
    ("back", "values"), [(-3, [2, 0, 0]), (-1.5, [np.inf, np.inf, 0]), (-2, "cancel")]
)
def test_a_loop_of_gains_and_losses_is_judged_by_its_mean(back, values):
    mdp = model((0, 0, 1, 1, 2), (1, 0, 0, 1, back), (1, 1, 2, 1, 0))
    if isinstance(values, str):
        with pytest.raises(dw.InputError, match=values):
            dw.solve(mdp, 1)
    else:
        assert dw.solve(mdp, 1).values == six(*values)


def test_a_gamble_between_two_infinities_is_refused():
    mdp = model((0, 0, 1, 0.5, 0), (0, 0, 2, 0.5, 0), (1, 0, 1, 1, 1), (2, 0, 2, 1, -1))
    with pytest.raises(dw.InputError, match="from state 0, chance"):
        dw.solve(mdp, 1)


@pytest.mark.parametrize(
    ("name", "state", "value"),
    [
        ("three_state", 1, 2.293826),
        ("riverswim", 0, 6137.931464),
        ("forest", 2, 33.484),
        ("gridworld", 1, 24.419428),
    ],
)
def test_examples_have_their_published_values(name, state, value):
    assert dw.solve(getattr(dw.examples, name)()).values[state] == six(value)


def test_the_two_state_example_has_the_papers_return():
    assert dw.solve(dw.examples.two_state()).start_value == pytest.approx(1.02727, abs=5e-6)
