"""Every allowed pairing of planner, case and loss learns, and really depends on its model."""

from dataclasses import dataclass
from itertools import product

import jax.numpy as jnp
import pytest
from toy_envs import Delayed

import dynaware as dw
from dynaware.deep.config import LOSSES
from dynaware.deep.presets import configure

QUICK = {
    ("sac", True, "b", "vaml"),
    ("ddpg", False, "c", "paml"),
    ("reinforce", False, "b", "paml"),
}
SOUND, CORRUPTED = 0.99, 0.98


def allowed(planner, discrete, case, loss):
    try:
        configure(planner=planner, case=case, loss=loss)
    except dw.InputError:
        return False
    return not (discrete and planner == "ddpg") and (loss != "none" or case == "b")


PAIRINGS = [
    pytest.param(*pairing, marks=() if pairing in QUICK else pytest.mark.exhaustive)
    for pairing in product(("reinforce", "ddpg", "sac"), (False, True), "abc", (*LOSSES, "none"))
    if allowed(*pairing) and pairing[-1] != "focused"  # Wrapped as below, it is mle.
]


@dataclass(frozen=True)
class Corruptible:
    """Can fit the model to mirrored actions, so that it believes each move goes the other way.

    The discount is the switch, which lets both runs share one compiled program.
    """

    loss: str
    discrete: bool

    def __call__(self, model, batch, planner, key):
        def fitted(obs, action, key):
            mirrored = 1 - action if self.discrete else -action
            return model(obs, jnp.where(planner.discount < 0.985, mirrored, action), key)

        return dw.losses.named(self.loss)(fitted, batch, planner, key)


@pytest.mark.parametrize(("planner", "discrete", "case", "loss"), PAIRINGS)
def test_learns_a_delayed_reward_unless_it_plans_in_a_corrupted_model(
    planner, discrete, case, loss
):
    settings = {"planner": planner, "case": case, "model_share": 1.0, "steps": 700, "seed": 1}
    settings |= {"planner_width": 32, "model_width": 32}
    if planner == "reinforce":
        settings |= {"rollout_length": 2, "stretch": 20, "steps": 1600}
        settings |= {"updates_per_step": 1}
    else:
        settings |= {"updates_per_step": 4, "actor_delay": 1, "averaging": 0, "target_rate": 0.01}
        settings |= {"critic_rate": 1e-3, "reward_rate": 1e-3, "warmup": 200, "curiosity": 0}
        settings["actor_rate"] = 1e-3 if planner == "sac" else 3e-4
    if case != "a" and loss.startswith("paml"):
        settings["steps"] = 2000  # The score is near zero at the very action that is preferred.
    settings["loss"] = loss if loss == "none" else Corruptible(loss, discrete)
    # A tenth of the way from the optimum to acting at random.
    assert dw.train(Delayed(discrete), discount=SOUND, **settings).final_return > -0.2
    if case != "a" and loss != "none":
        assert dw.train(Delayed(discrete), discount=CORRUPTED, **settings).final_return < -1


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
