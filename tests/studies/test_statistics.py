import numpy as np
import pytest
from scipy import stats

from dynaware.studies.exhibits import binned
from dynaware.studies.standings import TOTAL, score, standings
from dynaware.studies.statistics import (
    chance_to_beat,
    estimate,
    interquartile_mean,
    log_slope,
    mean_estimate,
    p_value,
)


def runs(**tasks):
    """Final returns by task and method, each run starting from 0. None is a failed run."""

    def record(final):
        return None if final is None else {"final_return": final, "episodes": {"return": [0.0]}}

    return {t: {m: list(map(record, seeds)) for m, seeds in ms.items()} for t, ms in tasks.items()}


@pytest.mark.parametrize("count", range(1, 13))
def test_the_interquartile_mean_is_scipys_trimmed_mean(count):
    scores = np.random.default_rng(count).standard_cauchy((count, 3))
    np.testing.assert_allclose(interquartile_mean(scores), stats.trim_mean(scores, 0.25))


@pytest.mark.parametrize(("sizes", "shift"), [((5, 5), 2), ((4, 7), 1), ((10, 10), 0), ((3, 3), 9)])
def test_chance_and_p_value_are_mann_and_whitneys(sizes, shift):
    rng = np.random.default_rng(1)
    a, b = rng.normal(shift, size=sizes[0]), rng.normal(size=sizes[1])
    exact = stats.mannwhitneyu(a, b, method="exact")
    assert chance_to_beat([a], [b]) == pytest.approx(exact.statistic / np.prod(sizes))
    # Four standard errors of 20,000 permutations.
    assert p_value([a], [b]) == pytest.approx(exact.pvalue, abs=4 * (exact.pvalue / 20_000) ** 0.5)


def test_runs_are_only_compared_within_their_task():
    first, second = [np.array([2.0, 3]), np.array([102.0, 103])], [np.zeros(2), np.full(2, 100.0)]
    assert chance_to_beat(first, second) == 1
    # Each task is split so cleanly by one of 6 arrangements, and either method could lead.
    assert p_value(first, second) == pytest.approx(2 / 36, abs=0.007)


def test_ties_count_half_and_show_nothing():
    same = [np.full(5, 500.0)]
    assert (chance_to_beat(same, same), p_value(same, same)) == (0.5, 1)


def test_five_seeds_give_an_interval_that_covers_nine_times_in_ten():
    found = estimate([np.random.default_rng(0).normal(size=(5, 400))])
    assert 0.9 <= np.mean((found.low <= 0) & (found.high >= 0)) < 0.99


def test_the_interval_of_many_seeds_has_the_width_of_theory():
    # The variance of a normal sample's interquartile mean is 1.195 / n.
    found = estimate([np.random.default_rng(0).normal(size=(200, 8))])
    assert np.mean(found.high - found.low) == pytest.approx(3.92 * (1.195 / 200) ** 0.5, rel=0.1)


def test_one_seed_has_no_interval():
    found = estimate([np.array([3.0])])
    assert found.value == 3 and np.isnan([found.low, found.high]).all()


def test_the_interval_of_a_mean_is_students():
    sample = np.array([1.0, 4, 2, 8])
    found = mean_estimate(sample)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )


def test_a_power_law_gives_its_power():
    x = np.geomspace(1, 1e4, 5)
    slope = log_slope(x, x**-0.7 * np.random.default_rng(0).exponential(size=(300, 5)))
    assert slope.low < -0.7 < slope.high < slope.low + 0.05


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10], "b beats a"),
        ([1, 3, 5, 7, 9], [2, 4, 6, 8, 10], "no clear difference"),
        ([1, 2, 3], [70, 80, 90], "no clear difference (too few seeds to show one)"),
        ([1, 2, 3, 4, 5], [6, 7, 8, 9, None], "no clear difference (some runs failed)"),
        ([None] * 5, [6, 7, 8, 9, 10], "no clear difference (some runs failed)"),
        ([*range(12)], [*range(20, 31), None], "b beats a"),
    ],
)
def test_verdicts(a, b, verdict):
    _, (pair,) = standings(runs(task={"a": a, "b": b}), "final")
    assert pair.verdict == verdict


def test_one_lucky_pair_among_many_is_no_winner():
    methods = {"low": [1, 2, 3, 4, 5], "high": [6, 7, 8, 9, 10]}
    methods |= {f"wide {n}": [0, 2.5, 5.5, 8.5, 11] for n in range(4)}
    assert not any(pair.winner for pair in standings(runs(task=methods), "final")[1])


def test_totals_weigh_tasks_alike_whatever_their_units():
    tasks = {"small": {"a": [1.0] * 2, "b": [0.5] * 2}, "big": {"a": [800.0] * 2, "b": [1e3] * 2}}
    unlearned = {"a": [-1.0] * 2, "b": [-2.0] * 2}
    scores, _ = standings(runs(**tasks, unlearned=unlearned), "final")
    totals = {each.method: each.iqm for each in scores if each.task == TOTAL}
    assert totals == pytest.approx({"a": 0.9, "b": 0.75})


def test_a_task_on_which_little_was_learned_cannot_swamp_the_total():
    tasks = {"barely": {"a": [1.0], "b": [-99.0]}, "well": {"a": [0.0], "b": [50.0]}}
    scores, _ = standings(runs(**tasks), "final")
    assert [each.iqm for each in scores if each.task == TOTAL] == [0.5, 0.5]


def test_the_curve_metric_is_an_area():
    assert score({"episodes": {"step": [10, 100], "return": [0, 10]}}, "curve") == 9


def test_a_curve_averages_within_a_bin_and_stands_across_an_empty_one():
    curve = binned(np.array([15, 20, 40]), np.array([1.0, 3, 7]), np.array([10, 20, 30, 40]))
    np.testing.assert_array_equal(curve, [np.nan, 2, 2, 7])
