"""Bounds and intervals, against the true values of known models."""

import adaptive
import calibration
import numpy as np
import pytest
import testbed
import widths

import dynaware as dw
from dynaware.tabular.building import from_outcomes
from dynaware.tabular.learning import robust

CRITERIA = [
    {"discount": 0.0},
    {"discount": 0.9},
    {"discount": 0.9999},
    {"discount": 1.0, "value_range": (-20, 20)},
    {"horizon": 5},
]


def random_model(seed, minimize=False):
    """Missing actions, a terminal state, noisy rewards, ties, and an end within 10 steps or so."""
    rng, rows = np.random.default_rng(seed), []
    for state in range(5):
        for action in np.flatnonzero(np.append(True, rng.random(2) < 0.7)):
            own = np.random.default_rng([seed, state, action % 2])  # Actions 0 and 2 tie.
            chances = np.append(0.9 * own.dirichlet(np.full(3, 0.4)), 0.1)
            targets = np.append(own.integers(6, size=3), -1)
            rows += zip(
                [state] * 4, [action] * 4, targets, chances, own.uniform(-1, 2, 4), strict=True
            )
    return from_outcomes(
        np.arange(6), np.arange(3), *map(np.array, zip(*rows, strict=True)), minimize=minimize
    )


def assert_ordered(*figures):
    # The planner's own error is below 1e-7.
    assert (np.diff(np.array(figures), axis=0) >= -1e-6).all()


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_guarantees_hold_and_close_in_under_every_criterion(criterion, seed):
    mdp = random_model(seed, minimize=seed % 2 == 1)
    goal = {name: value for name, value in criterion.items() if name != "value_range"}
    best = dw.solve(mdp, **goal)
    for effort in ({"per_pair": 1}, {"per_pair": 20}, {"budget": 3000}, {"per_pair": 10**10}):
        learned = dw.probe(mdp, seed=seed, **effort, **criterion)
        own = dw.evaluate(mdp, learned.policy, **goal)
        assert_ordered(learned.optimal_low, best.values, learned.optimal_high)
        assert_ordered(learned.policy_low, own.values, learned.policy_high)
        assert_ordered(0, abs(best.start_value - own.start_value), learned.regret_bound)
        in_model = dw.evaluate(learned.mdp, learned.policy, **goal)
        assert learned.values == pytest.approx(in_model.values, abs=1e-6)
        np.testing.assert_allclose(learned.action_values, in_model.action_values, atol=1e-6)
    assert (learned.optimal_high - learned.optimal_low).max() < 0.005
    assert learned.regret_bound < 0.005
    assert learned.start_interval == pytest.approx([own.start_value] * 2, abs=0.001)


@pytest.mark.parametrize("criterion", CRITERIA[1::2] + CRITERIA[-1:], ids=str)
def test_a_given_policy_is_bracketed_and_only_its_pairs_are_sampled(criterion):
    mdp, goal = random_model(3), {k: v for k, v in criterion.items() if k != "value_range"}
    for policy in ([0] * 6, "uniform"):
        true = dw.evaluate(mdp, policy, **goal)
        for effort in ({"per_pair": 500}, {"budget": 5000}, {"epsilon": 0.1}):
            learned = dw.probe(mdp, policy=policy, **effort, **criterion)
            assert_ordered(learned.policy_low, true.values, learned.policy_high)
            assert_ordered(learned.optimal_low, dw.solve(mdp, **goal).values, learned.optimal_high)
            assert learned.counts[:, 1:].any() == (policy == "uniform")
        assert mdp.start @ (learned.policy_high - learned.policy_low) <= 0.1


def test_a_policy_handed_back_with_the_samples_that_chose_it_keeps_an_honest_floor():
    learned = dw.probe(testbed.near_ties(), per_pair=100)
    again = dw.learn_from_log(learned, policy=learned.policy)
    assert again.policy_low == pytest.approx(learned.policy_low)
    assert "not chosen on these samples" in again.assumptions["approximate"]
    fresh = dw.probe(testbed.near_ties(), per_pair=100, policy=learned.policy)
    widths = [(x.policy_high - x.policy_low).mean() for x in (fresh, again)]
    assert widths[0] < widths[1]


def test_newtons_method_finds_what_sweeps_from_the_trivial_bound_find(monkeypatch):
    quick = dw.probe(random_model(1), 0.8, per_pair=200)
    monkeypatch.setattr(robust, "_NEWTON_STEPS", 0)
    slow = dw.probe(random_model(1), 0.8, per_pair=200)
    for name in ("optimal_low", "optimal_high", "policy_low", "regret_bound"):
        assert getattr(quick, name) == pytest.approx(getattr(slow, name), abs=1e-6)


def test_waiting_for_ever_earns_no_floor_at_discount_1():
    rows = {"state": [0] * 3, "action": [0, 1, 1], "next_state": [0, 1, 2]}
    mdp = dw.MDP.from_table(rows | {"probability": [1, 0.5, 0.5], "reward": [0, 1, 0]}, start=0)
    waiting = dw.probe(mdp, 1, per_pair=10**4, policy=[0, None, None])
    assert waiting.policy_low[0] == 0 and waiting.regret_bound >= 0.5
    learned = dw.probe(mdp, 1, per_pair=10**4)
    assert learned.policy[0] == 1 and 0.45 < learned.policy_low[0] <= 0.5 <= learned.optimal_high[0]


def test_a_model_that_pays_only_at_the_end_bounds_its_values_over_a_long_horizon():
    learned = dw.probe("FrozenLake-v1", horizon=100, per_pair=1000)
    best = dw.solve(dw.MDP.from_gymnasium("FrozenLake-v1"), horizon=100).values
    assert_ordered(learned.optimal_low, best, learned.optimal_high, np.ones(16))


def test_clear_gaps_certify_the_policy_as_optimal_long_before_its_values_are_known():
    learned = dw.probe(dw.examples.three_state(), epsilon=1e-6)
    assert learned.status == "certified" and learned.policy.tolist() == [0, 1, 0]
    assert (learned.optimal_high - learned.optimal_low).min() > 1e4 * learned.regret_bound


@pytest.mark.parametrize("design", calibration.DESIGNS)
@pytest.mark.parametrize(
    ("model", "per_pair"),
    [("near-ties", 10), ("noisy-rewards", 100), ("catastrophe", 300), ("frozenlake-4x4", 1000)],
)
def test_coverage(model, per_pair, design):
    found = calibration.study(model, design, per_pair, range(2000, 2030))
    assert found["guaranteed"] == 1
    # A true rate of 0.93 gives at least 24 of 30 in all but one run of 250.
    assert found["approximate"] >= 0.8 and (design != "log" or found["gain"] >= 0.8)


def test_the_interval_is_free_of_the_optimism_of_choosing():
    mdp = testbed.near_ties()
    runs = [dw.probe(mdp, per_pair=30, seed=seed) for seed in range(10)]
    truth = np.mean([dw.evaluate(mdp, run.policy).start_value for run in runs])
    assert np.mean([run.start_value for run in runs]) - truth > 0.7
    assert np.mean([run.held_out_value for run in runs]) == pytest.approx(truth, abs=0.2)


def test_the_interval_is_little_wider_than_the_error_needs():
    assert (
        calibration.study("noisy-rewards", "uniform", 1000, range(2000, 2100))["width / needed"]
        < 1.5
    )


@pytest.mark.parametrize("name", testbed.REFERENCE)
def test_the_bracket_beats_hoeffding_a_hundredfold_and_the_floor_is_close(name):
    mdp = testbed.REFERENCE[name]()
    for model in (mdp, mdp.with_rewards(mdp.rewards)):
        found = widths.measure(model, 100_000, seed=5)
        assert found["times narrower"] >= 100 and found["floor, in widths"] <= 3
    assert widths.measure(mdp, 1000, seed=5)["share of trivial range"] <= 0.25


def test_adaptive_sampling_needs_half_the_samples():
    garnet, seeds = dw.examples.garnet(60, seed=9), range(2000, 2020)
    assert (
        adaptive.regrets(garnet, 50, True, seeds)[0]
        < adaptive.regrets(garnet, 100, False, seeds)[0]
    )
    *_, largest_share, certified = adaptive.certificates(testbed.frozen_lake(), seeds[:2])
    assert largest_share <= 0.5 and certified == 1


def test_a_cautious_policy_holds_still_on_thin_logs_and_gains_on_thick_ones():
    mdp = testbed.noisy_rewards()
    habit = 0.85 * dw.solve(mdp).pair_policy.probabilities(mdp.num_pairs) + 0.05
    logger = testbed.Logger(mdp, habit)
    logged = dw.evaluate(mdp, mdp.by_action(habit)).start_value

    def gain(episodes, seed, cautious):
        log = logger.draw(episodes, np.random.default_rng(seed))
        learned = dw.learn_from_log(log, 0.9, cautious=cautious)
        return testbed.true_values(mdp, learned).mean() - logged

    assert np.mean([gain(20, seed, False) for seed in range(10)]) < -0.4
    assert np.mean([gain(20, seed, True) for seed in range(10)]) > -0.1
    assert gain(20_000, 0, True) > 0.9 * (dw.solve(mdp).start_value - logged)


def test_a_log_that_never_saw_the_large_reward_names_that_risk_and_stays_guaranteed():
    mdp = testbed.CALIBRATION["riverswim"]()
    log = testbed.Logger(mdp).draw(10, np.random.default_rng(1))
    learned = dw.learn_from_log(log, 0.95, reward_range=(0, 10_000))
    best = dw.solve(mdp).values[learned.states]
    assert log.cells.most.max() == 5 and (learned.optimal_high >= best).all()
    assert "large reward or loss" in " ".join(learned.summary().split())
