"""More updates at first, and a bonus while the reward says nothing."""

import numpy as np
import pytest

import dynaware as dw
from dynaware.deep import curiosity
from dynaware.deep.presets import configure


def test_early_stretches_get_more_updates_and_later_ones_the_usual_number():
    run = dw.train("Pendulum-v1", steps=1200, log_every=20, eval_episodes=0)
    made = dict(
        zip(
            range(40, 1201, 20), np.diff([0, *(row["updates"] for row in run.metrics)]), strict=True
        )
    )
    assert [made[step] / 20 for step in (40, 340, 520, 1020, 1200)] == [24, 24, 16, 8, 8]
    assert run.updates == sum(made.values()) == 2 * run.model_updates


def test_a_given_number_of_updates_is_kept_unless_a_boost_is_given_too():
    cases = {}, {"updates_per_step": 8}, {"updates_per_step": 8, "early_boost": 2}
    assert [configure(**settings).early_boost for settings in cases] == [3, 1, 2]


@pytest.mark.parametrize(
    ("rewards", "terminated", "interest"),
    [
        ([-1, -1, -1], [0, 0, 0], 1.0),
        ([-1, -1, -1], [0, 1, 1], 0.6),  # The cost was ended twice.
        ([-1, -1, 0], [0, 0, 1], 0.8),  # One success, though it shows in two ways.
        ([0, 0, 0], [1, 1, 1], 1.0),  # An end that gains and saves nothing is no signal.
        ([0, 0, 1], [0, 1, 1], 0.8),
        ([1, 1, 1], [0, 0, 0], 0.0),  # The task is to stay alive.
        ([-7, -6, -5, -4, -3, -2, -1], [0] * 7, 0.0),
    ],
)
def test_interest_falls_as_the_reward_speaks(rewards, terminated, interest):
    records = np.rec.fromarrays([rewards, terminated], names="reward,terminated")
    signals = curiosity.signals(records, rewards[0])
    assert curiosity.interest(signals, rewards[0]) == pytest.approx(interest)


def test_the_bonus_grows_with_distance_and_never_cancels_a_cost():
    far = np.array([[0.0, 0.0], [1.0, -1.0], [20.0, 20.0]])
    batch = dw.losses.Batch.of(0 * far, np.zeros(3), -np.ones(3), far)
    assert curiosity.with_bonus(batch, 1.0).reward[0] == pytest.approx(
        [-1, -0.5, -1 / 401], abs=1e-6
    )


def test_curiosity_finds_a_goal_that_noise_does_not_and_survives_a_resume(tmp_path):
    def train(steps=800, **settings):
        return dw.train("MountainCar-v0", steps=steps, eval_episodes=5, **settings)

    whole = train()
    assert whole.final_return > -160
    assert train(curiosity=0).final_return == -200
    assert train(400, out=tmp_path).transitions["terminated"].sum() in range(1, curiosity.ENOUGH)
    assert train(out=tmp_path, resume=True).eval_returns == whole.eval_returns
