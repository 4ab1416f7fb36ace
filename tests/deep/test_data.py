"""From recorded transitions to the batches that networks see."""

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from dynaware.deep.batch import Batch
from dynaware.deep.history import History, record_type
from dynaware.deep.models import new_model
from dynaware.deep.planners.actor_critic import ActorCritic
from dynaware.deep.presets import configure
from dynaware.deep.replay import filled_replay, pack
from dynaware.deep.scales import Moments, Scales
from dynaware.envs.spaces import Spaces

RAW = Scales(*np.zeros((2, 1)), *np.ones((2, 1)), 1.0)


def records(obs, next_obs=None, **columns):
    obs = np.array(obs, float)
    rows = np.zeros(len(obs), record_type(Spaces(Box(-np.inf, np.inf, obs.shape[1:]), Discrete(2))))
    for name, values in {
        "obs": obs,
        "next_obs": obs if next_obs is None else next_obs,
        **columns,
    }.items():
        rows[name] = values
    return rows


def scales_of(rows):
    moments = Moments.start(rows["obs"][0])
    return moments.add(rows[:1]).add(rows[1:]).scales()


def test_a_constant_dimension_normalises_to_zero_and_stays_moderate():
    rows = records([[1, 5], [2, 5], [3, 5]])
    scales = scales_of(rows)
    np.testing.assert_allclose(
        scales.normalize(rows["obs"]), [[-1.224745, 0], [0, 0], [1.224745, 0]], atol=1e-6
    )
    assert abs(scales.normalize(np.array([2, 5.1]))[1]) < 1


@pytest.mark.parametrize("reward", [0, 0.1])
def test_constants_that_float32_cannot_hold_give_no_tiny_scale(reward):
    scales = scales_of(records(np.full((1000, 1), np.float32(0.1)), reward=reward))
    assert abs(scales.normalize(np.array([0.2]))[0]) < 2
    assert scales.change[0] > 0
    assert reward / scales.reward == pytest.approx(1 if reward else 0)


def test_a_large_offset_erases_no_signal():
    rows = records([[100_000_000], [100_000_001]])
    scales = scales_of(rows)
    assert pack(rows, scales.origin, Spaces(Box(0, 1), Discrete(2)))[:, 0].tolist() == [0, 1]
    assert scales.policy_input(rows["obs"]).ravel().tolist() == [-1, 1]


def test_a_rare_feature_is_not_blown_up():
    rows = records(np.eye(10_000, 1, k=-5))
    assert scales_of(rows).normalize(rows["obs"]).max() <= 20


@pytest.mark.parametrize("at_once", [0, 3, 7])
def test_windows_follow_their_episode_and_never_span_a_reset(at_once):
    # Two environments take turns; the first resets at 12 and starts again from 30.
    obs = np.array([10, 20, 11, 21, 30, 22, 31])[:, None]
    rows = records(obs, obs + 1, episode=[0, 1, 0, 1, 2, 1, 2], truncated=obs[:, 0] == 11)
    history, spaces = History(rows, 0), Spaces(Box(0, 1), Discrete(2))
    packed = pack(rows, np.zeros(1), spaces)
    replay = filled_replay(packed[:at_once], *history.links(slice(at_once)), 7)

    @jax.jit
    def windows(replay):
        replay = replay.add(packed[at_once:], *history.links(slice(at_once, 7)))
        return replay.windows(np.array([0, 1, 4], np.int32), 3, RAW), replay.first[:7]

    batch, first = windows(replay)
    assert (batch.next_obs[..., 0] * batch.weight).T.tolist() == [
        [11, 12, 0],
        [21, 22, 23],
        [31, 32, 0],
    ]
    assert batch.last.argmax(0).tolist() == [1, 2, 1]
    assert not batch.terminated.any()
    assert first.tolist() == [0, 1, 0, 1, 4, 1, 4]


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    class Reading(ActorCritic):
        def values(self, obs, key):
            return obs[None, ..., 0]

    planner = Reading(None, 0.99, "b", *[None] * 5)
    batch = Batch.of([[0], [0]], [[0], [0]], [1, 1], [[50], [50]], terminated=[0, 1])
    np.testing.assert_allclose(planner.td_target(batch, None)[0], [50.5, 1])


def test_supplied_functions_see_the_environments_units():
    spaces = Spaces(Box(-np.inf, np.inf, (2,)), Box(np.float32([0, -1]), np.float32([5, 3])))
    model = new_model(
        configure(spaces),
        spaces,
        np.random.default_rng(0),
        model=lambda obs, action: obs + action,
        reward_fn=lambda obs, action, next_obs: next_obs[0],
        terminated_fn=lambda obs, action, next_obs: action[1] > 2,
    )
    scales = Scales(np.array([100.0, 0]), np.array([1.0, 2]), np.array([2.0, 4]), np.ones(2), 10.0)
    model = type(model)(
        model.dynamics, model.outcomes, scales, model.reward_fn, model.terminated_fn
    )
    units = np.array([[-1.0, -1], [0, 0], [1, 1]])
    predicted = jax.jit(lambda: model(np.zeros((3, 2)), units, None))()
    np.testing.assert_allclose(scales.restore(predicted.next_obs), [[101, 1], [103.5, 3], [106, 5]])
    np.testing.assert_allclose(predicted.reward, [10.1, 10.35, 10.6], rtol=1e-6)
    assert predicted.terminated.tolist() == [0, 0, 1]
