"""Every allowed pairing of planner, case and loss learns, and really depends on its model."""

from dataclasses import dataclass
from itertools import product

import pytest
from toy_envs import Delayed

import dynaware as dw
from dynaware.deep.config import LOSSES
from dynaware.deep.presets import configure

QUICK = {
    ("sac", False, "c", "paml"),
    ("sac", True, "b", "vaml"),
    ("ddpg", False, "a", "paml"),
    ("reinforce", True, "c", "paml"),
    ("reinforce", False, "b", "mle"),
}
QUICK_CORRUPTED = {("sac", True, "b", "vaml"), ("reinforce", False, "b", "mle")}


def allowed(planner, discrete, case, loss):
    try:
        configure(planner=planner, case=case, loss=loss)
    except dw.InputError:
        return False
    return not (discrete and planner == "ddpg") and (loss != "none" or case == "b")


def marked(pairings, quick):
    return [pytest.param(*p, marks=() if p in quick else pytest.mark.exhaustive) for p in pairings]


GRID = product(("sac", "ddpg", "reinforce"), (False, True), "abc", (*LOSSES, "none"))
PAIRINGS = [pairing for pairing in GRID if allowed(*pairing)]
MODEL_DEPENDENT = [p for p in PAIRINGS if p[2] != "a" and p[3] != "none"]


@dataclass(frozen=True)
class Mirrored:
    """Fits the model to mirrored actions, so that it believes every move goes the other way."""

    loss: str
    discrete: bool

    def __call__(self, model, batch, planner, key):
        def mirrored(obs, action, key):
            return model(obs, 1 - action if self.discrete else -action, key)

        return dw.losses.named(self.loss)(mirrored, batch, planner, key)


def final_return(planner, discrete, case, loss):
    settings = {"model_share": 1.0, "planner_width": 32, "model_width": 32, "steps": 800}
    if planner == "reinforce":
        settings |= {"rollout_length": 2, "updates_per_step": 1, "stretch": 20, "steps": 1600}
    env = Delayed(discrete)
    return dw.train(env, planner=planner, case=case, loss=loss, seed=1, **settings).final_return


@pytest.mark.parametrize(("planner", "discrete", "case", "loss"), marked(PAIRINGS, QUICK))
def test_learns_a_delayed_reward(planner, discrete, case, loss):
    assert final_return(planner, discrete, case, loss) > -0.2  # A tenth of the way to random.


@pytest.mark.parametrize(
    ("planner", "discrete", "case", "loss"), marked(MODEL_DEPENDENT, QUICK_CORRUPTED)
)
def test_fails_with_a_corrupted_model(planner, discrete, case, loss):
    assert final_return(planner, discrete, case, Mirrored(loss, discrete)) < -1


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"planner": "reinforce", "case": "a"}, "REINFORCE has none"),
        ({"planner": "reinforce", "loss": "paml+vaml"}, "REINFORCE has no critic"),
        ({"case": "a", "loss": "vagram"}, "reads only real data"),
        ({"loss": "vagram", "model_output": "gaussian"}, "spread would go untrained"),
        ({"planner": "ddpg"}, "Discrete space does not allow"),
    ],
)
def test_a_pairing_that_makes_no_sense_is_refused_with_its_reason(settings, reason):
    with pytest.raises(dw.InputError, match=reason):
        dw.train(Delayed(discrete=True), **settings)
