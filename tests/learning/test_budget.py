import math

import numpy as np
import pytest

import dynaware as dw
from dynaware.tabular.learning.budgets import bernstein_error
from dynaware.tabular.learning.sampling import sample_model


def test_the_bounds_follow_their_formulas():
    found = dw.budget(states=200, actions=5, discount=0.95, epsilon=0.1)
    hoeffding = 2 * math.log(2 * 1000 / 0.05) * 0.95**2 * 20**4 / 0.1**2
    assert found.hoeffding.per_pair == math.ceil(hoeffding)
    assert found.singh_yee.total == pytest.approx(1000 * hoeffding * 40**2)
    assert found.minimax_rate.per_pair == pytest.approx(20**3 / 0.1**2, abs=1)
    assert found.minimax_rate.kind == "rate" and "no guarantee" in found.summary()
    assert found.minimax_rate.total < found.variance_aware.total < found.hoeffding.total / 20
    assert found.to_frame()["method"].to_list()[0] == "hoeffding"


def test_the_variance_aware_bound_covers_the_hard_instance_at_the_minimax_rate():
    rng, ratios = np.random.default_rng(0), []
    for discount in (0.9, 0.99):
        stay = (4 * discount - 1) / (3 * discount)
        mdp = dw.MDP.from_pairs([0, 1], [0, 0], [[stay, 1 - stay], [0, 1]], [1, 0])
        models = [sample_model(mdp, 10**9, rng).model for _ in range(40)]
        errors = [abs(dw.solve(m, discount).values[0] - 1 / (1 - discount * stay)) for m in models]
        ratios.append(bernstein_error(2, 10**9, discount) / max(errors))
    assert all(1 < ratio < 10 for ratio in ratios)


def test_a_pilot_forecasts_what_a_full_run_finds():
    mdp = dw.examples.garnet(30, seed=4)
    found = dw.budget(pilot=dw.probe(mdp, per_pair=2000), epsilon=0.1)
    certified = dw.probe(mdp, per_pair=found.forecast_certified.per_pair, seed=1)
    assert certified.regret_bound == pytest.approx(0.1, rel=0.5)
    found = dw.budget(pilot=dw.probe(mdp, per_pair=2000), epsilon=0.01)
    estimated = dw.probe(mdp, per_pair=found.forecast_approximate.per_pair, seed=1)
    assert np.ptp(estimated.start_interval) == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give the problem"),
        ({"model": "forest", "pilot": "x.csv"}, "Give the problem"),
        ({"states": 3, "actions": 2, "discount": 1}, "discount below 1"),
        ({"model": "forest", "epsilon": 0}, "above 0"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(dw.InputError, match=message):
        dw.budget(**{"epsilon": 0.1, "discount": 0.9} | options)
