"""A model that the real data outweighs is set aside, and its time goes to the planner."""

import numpy as np
import pytest

import dynaware as dw
from dynaware.deep.presets import configure
from dynaware.deep.trust import PLENTY, Trust

FROZEN = {"model_rate": 0, "reward_rate": 0}


def train(steps, **settings):
    return dw.train("Pendulum-v1", steps=steps, eval_episodes=0, **settings)


@pytest.mark.parametrize(
    ("agreement", "transitions"), [(1 / 7, PLENTY / 6), (1 / 2, PLENTY), (0.9, 9 * PLENTY)]
)
def test_the_bar_is_where_the_odds_of_the_model_equal_the_data(agreement, transitions):
    trust = Trust(1 - agreement, 1.0)
    assert [trust.outweighed(factor * transitions) for factor in (0.99, 1.01)] == [False, True]


def test_a_poor_model_rests_once_it_has_had_its_chance_and_a_resume_agrees(tmp_path):
    young = train(1020, out=tmp_path, **FROZEN)
    assert young.updates == 2 * young.model_updates
    run = train(1220, out=tmp_path, resume=True)
    assert run.updates - young.updates == 24 * 200
    assert run.model_updates - young.model_updates == 1 * 200
    whole = train(1220, **FROZEN)
    assert whole.metrics[-1]["critic_loss"] == run.metrics[-1]["critic_loss"]
    # A frozen network's loss stays put, unless the updates that were skipped dilute it.
    before, after = (row["reward_loss"] for row in whole.metrics[-2:])
    assert after == pytest.approx(before, rel=0.3)


def test_a_resting_model_does_not_reach_the_planner(monkeypatch):
    monkeypatch.setattr("dynaware.deep.schedule.EARLY_STEPS", 0)
    monkeypatch.setattr("dynaware.deep.trust.Trust.outweighed", lambda *_: True)
    runs = [train(200, log_every=20, focus="off", model_rate=rate) for rate in (0, 3e-3)]
    assert {row["model_share"] for row in runs[1].metrics} == {0}
    useless, good = (run.metrics[-1] for run in runs)
    assert good["prediction_error"] < useless["prediction_error"] / 2
    assert good["critic_loss"] == useless["critic_loss"]


def test_a_model_that_comes_right_while_it_rests_is_used_again(monkeypatch):
    monkeypatch.setattr("dynaware.deep.schedule.EARLY_STEPS", 0)
    rows = train(600, log_every=20).metrics
    paces = np.diff([row["updates"] for row in rows]) / 20
    shares = np.array([row["model_share"] for row in rows[1:]])
    assert paces[0] == 24 and paces[-1] == 8 and shares[-1] > 0.2
    assert (shares[paces == 24] == 0).all()


def test_other_methods_never_rest():
    others = {"loss": "paml"}, {"loss": "none"}, {"model_share": 0.5}, {"rest": "off"}
    assert [configure(**settings).rest for settings in ({}, *others)] == ["on", *["off"] * 4]
    kept = train(1200, rest="off", **FROZEN)
    assert kept.updates == 2 * kept.model_updates
