"""What the default model is asked to get right, and how far it is used."""

from dataclasses import replace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box

import dynaware as dw
from dynaware.deep import focus
from dynaware.deep.models import Model
from dynaware.deep.presets import configure
from dynaware.deep.scales import Moments
from dynaware.deep.trust import PLENTY, Trust, Walkers, blend, credence
from dynaware.envs.spaces import Spaces

L = dw.losses
KEY = jax.random.key(0)
STILL = L.Deterministic(lambda obs: 0 * obs[..., :1])


def settled_relevance(outcomes, push=0.0, transitions=100):
    """x0 is moved by x1, and x1 by x2. x3 and x4 turn about each other; x5 only follows x0.

    The action moves x5 by `push`, in units of its usual change.
    """
    change = np.zeros((6, 6))
    change[[1, 2, 3, 4, 0], [0, 1, 4, 3, 5]] = 1, 1, 1, -1, 1
    scales = replace(Moments.start(np.zeros(6)).scales(), change=np.ones(6))
    obs = np.random.default_rng(0).normal(size=(512, 6))
    batch = L.Batch.of(obs, np.tile([1.0, 1.0, -1.0, -1.0], 128), np.zeros(512), obs)
    pushed = push * np.eye(6)[5]

    @jax.jit
    def step(relevance, key):
        gate = focus.gates(relevance)
        model = Model(
            jax.tree_util.Partial(
                lambda weights, x, action, key, scales: L.Prediction(
                    x + ((x / gate) @ change + action * pushed) * gate
                ),
                jnp.zeros(600),
            ),
            lambda inputs: outcomes(inputs[..., :6] / gate),
            focus.faded(scales, relevance),
            relevance=relevance,
        )
        seen = replace(batch, obs=batch.obs * gate)
        planner = L.Planner(STILL, 0.9, "b")
        return focus.refocused(model, planner, seen, 1.0, transitions, key).relevance, None

    return np.asarray(jax.lax.scan(step, jnp.ones(6), jax.random.split(KEY, 60))[0])


@pytest.mark.parametrize("outcome", [0, 1])
def test_relevance_flows_back_from_reward_or_termination_and_nowhere_else(outcome):
    relevance = settled_relevance(lambda x: (5 * x[..., :1] + 5) * jnp.eye(2)[outcome])
    # The fixed point: x0 gets the direct part, and x1 and x2 split the rest as r0 to r1.
    direct = 1 / (1 + focus.THROUGH_DYNAMICS)
    second = max(np.roots([1, direct, -direct * (1 - direct)]))
    expected = [direct, second, 1 - direct - second, 0, 0, 0]
    np.testing.assert_allclose(relevance / 6, expected, atol=0.005)
    assert (focus.gates(relevance)[3:] == np.float32(focus.LEAST_GATE)).all()


@pytest.mark.parametrize(
    ("push", "transitions", "gate"),
    [
        (0.3, 100, focus.LEAST_GATE),
        (0.6, 100, 1),
        (0.3, 2000, 1),
        (0.13, 10**6, focus.LEAST_GATE),
    ],
)
def test_a_dimension_is_kept_if_the_action_moves_it_more_than_overfitting_would(
    push, transitions, gate
):
    relevance = settled_relevance(lambda x: (5 * x[..., :1] + 5) * jnp.eye(2)[0], push, transitions)
    assert focus.gates(relevance)[3:] == pytest.approx([focus.LEAST_GATE] * 2 + [gate])


def test_nothing_is_faded_while_no_outcome_depends_on_the_observation():
    relevance = settled_relevance(lambda x: 1e-3 * x[..., :2])
    np.testing.assert_allclose(relevance, 1, atol=1e-3)


def test_the_focused_loss_weights_each_dimension_by_the_root_of_its_relevance():
    batch = L.Batch.of(np.zeros((1, 2)), np.zeros((1, 1)), np.zeros(1), [[1.0, 2.0]])

    def loss(relevance):
        def model(obs, action, key):
            return L.Prediction(obs, relevance=relevance)

        return L.focused(model, batch, None, KEY)

    assert loss(None) == pytest.approx((1 + 4) / 2)
    assert loss(jnp.array([1.96, 0.04])) == pytest.approx((1.4 * 1 + 0.2 * 4) / 2)


@pytest.mark.parametrize(
    ("error", "share", "length"), [(0, 0.8, 11), (3, 0.2, 1.625), (4, 0, 1), (40, 0, 1)]
)
def test_the_share_and_the_length_follow_the_explained_advantage(error, share, length):
    trust = Trust(jnp.zeros(()), jnp.zeros(())).updated(jnp.float32(error), jnp.float32(4), 99)
    assert (trust.share(0.8, 100), trust.length(11)) == pytest.approx((share, length), abs=1e-5)


@pytest.mark.parametrize(("error", "share"), [(0, 1), (1, 1 / 2), (2, 1 / 4), (4, 0)])
def test_three_times_as_much_data_cuts_the_odds_of_a_model_to_a_third(error, share):
    assert Trust(error, 4.0).share(1, 3 * PLENTY) == pytest.approx(share)


@pytest.mark.parametrize(("age", "error"), [(1, 0), (4, 0), (8, 5), (40, 9), (1000, 9)])
def test_a_young_model_is_not_judged_by_its_first_errors(age, error):
    assert Trust(10.0, 10.0).updated(0.0, 10.0, age).error == pytest.approx(error)


@pytest.mark.parametrize("daring", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    "policy",
    [L.Deterministic(lambda obs: 0 * obs, 0.0), L.Softmax(lambda obs: obs + np.array([99, 0]))],
)
def test_a_trusted_model_is_also_asked_about_actions_that_the_policy_avoids(policy, daring):
    def model(obs, action, key):
        return L.Prediction(obs, obs[..., 0])

    starts = jnp.zeros((4000, 2))
    _, steps = Walkers(starts, jnp.zeros(4000, bool)).step(model, policy, starts, 1.0, KEY, daring)
    # A blind choice between two actions is the policy's own half of the time.
    expected = 0.3 * daring * (0.5 if isinstance(policy, L.Softmax) else 1)
    assert np.mean(steps.action[0, :, 1] != 0) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("ending", "mean_depth"), [(0.0, 4), (0.5, 1.6)])
def test_rollouts_have_the_mean_length_asked_for_unless_the_model_ends_them(ending, mean_depth):
    def model(obs, action, key):
        return L.Prediction(obs + 0.01, 0 * obs[..., 0], jnp.full(len(obs), ending))

    def step(walkers, key):
        return walkers.step(model, STILL, jnp.zeros((2000, 1)), 4.0, key, 0.0)[0], None

    start = Walkers(jnp.zeros((2000, 1)), jnp.zeros(2000, bool))
    depths = 100 * jax.lax.scan(step, start, jax.random.split(KEY, 50))[0].obs
    # Geometric, going on with chance (1 - 1/4)(1 - ending). The standard error is under 0.08.
    assert depths.mean() == pytest.approx(mean_depth, abs=0.25)


@pytest.mark.parametrize(("share", "count"), [(0, 0), (0.25, 2), (0.75, 6)])
def test_a_blend_has_its_share_of_imagined_transitions(share, count):
    real, imagined = (L.Batch.of(*[np.full(n, value)] * 4) for n, value in [(8, 0.0), (6, 1.0)])
    blended = blend(real, imagined, share)
    assert blended.reward.sum() == blended.next_obs.sum() == count and blended.size == 8
    np.testing.assert_array_equal(blended.imagined, blended.reward)


@pytest.mark.parametrize(
    ("share", "pulls"),
    [
        (0.0, [-100, 3, 0, 0, 0, 8]),
        (1 / 3, [-4, 3, 0, 0, 0, 8]),  # The real errors average 2, and the largest stays.
        (1.0, [-37, 3, 0, 0, 0, 8]),  # With none real, the limit is twice the mean of all.
    ],
)
def test_an_imagined_outlier_pulls_a_critic_no_harder_than_two_real_errors(share, pulls):
    batch = L.Batch.of(*[np.zeros(6)] * 4)
    errors = jnp.array([[[-100.0, 3, 0, 0, 0, 8]]])

    def pull(batch):
        return jax.grad(lambda e: jnp.sum(credence(batch, e) * e**2) / 2)(errors).ravel()

    np.testing.assert_allclose(pull(blend(batch, batch, share)), pulls, rtol=0.01)
    np.testing.assert_array_equal(pull(batch), errors.ravel())


def test_the_default_finds_the_pendulum_among_distractors(tmp_path):
    out = tmp_path / "run"
    run = dw.train("Pendulum-v1", distractors="rotating:20", steps=1200, eval_episodes=10, out=out)
    assert run.final_return > -250  # With no model it is still near -1,000.
    assert min(run.dimension_relevance[:3]) > 1 and max(run.dimension_relevance[3:]) < 0.1
    assert max(row["model_share"] for row in run.metrics) > 0.4
    assert dw.play(out, episodes=2).eval_returns == run.eval_returns[:2]


class Unpredictable(gym.Wrapper):
    """Pendulum's shapes, with rewards that no model can foresee."""

    def step(self, action):
        obs, _, *rest = self.env.step(action)
        return obs, self.np_random.normal(), *rest


def test_a_model_that_predicts_nothing_is_hardly_used():
    run = dw.train(Unpredictable(gym.make("Pendulum-v1")), steps=1200, eval_episodes=0)
    assert np.mean([row["model_share"] for row in run.metrics[2:]]) < 0.25
    assert max(row["rollout_length"] for row in run.metrics[2:]) < 1.5


def test_explicit_settings_turn_the_adaptive_parts_off():
    def parts(**settings):
        config = configure(**settings)
        return config.focus, config.adapt, config.model_share, config.rollout_length

    assert parts() == ("on", "on", 0.8, 10)
    assert parts(adapt="off") == ("on", "off", 0.5, 1)
    assert parts(model_share=0.9) == ("on", "off", 0.9, 1)
    assert parts(loss="paml", model_share=0.9, adapt="on") == ("off", "on", 0.9, 10)
    assert parts(planner="reinforce") == ("off", "off", 1.0, 25)
    assert parts(preset="paper-pendulum") == ("off", "off", 1.0, 10)


def test_only_the_default_method_trains_the_actor_on_imagined_states():
    others = {"loss": "paml"}, {"model_share": 0.5}, {"planner": "ddpg"}, {"case": "b"}
    assert [configure(**settings).case for settings in ({}, *others)] == [*"cbbbb"]


def test_a_supplied_function_is_never_asked_about_states_off_the_data():
    def model(obs, action):
        return obs + 0 * jnp.sqrt(1.001 - jnp.abs(obs[0]))  # A cosine is at most 1.

    run = dw.train(Still(gym.make("Pendulum-v1")), model=model, steps=200, eval_episodes=0)
    assert run.metrics[-1]["rollout_length"] > 2  # Trusted, so its starts would be moved.


class Still(gym.Wrapper):
    """Stays where an episode begins, for one step."""

    def reset(self, **options):
        self.obs, info = self.env.reset(**options)
        return self.obs, info

    def step(self, action):
        return self.obs, float(action[0]), False, True, {}


def test_presets_change_the_pace_and_flags_override_them():
    paces = [configure(preset=name) for name in ("fast", None, "thrifty")]
    assert [(c.updates_per_step, c.model_updates_per_step) for c in paces] == [
        (2, 1),
        (8, 4),
        (24, 12),
    ]
    assert configure(preset="fast", updates_per_step=5).updates_per_step == 5


def test_a_large_task_gets_more_planner_updates_but_no_more_for_its_model():
    def paces(**settings):
        config = configure(Spaces(Box(-1, 1, (4,)), Box(-1, 1, (6,))), **settings)
        return config.updates_per_step, config.model_updates_per_step, config.warmup

    assert paces() == (24, 2, 3000)
    assert paces(updates_per_step=8) == paces(planner="ddpg") == (8, 2, 3000)


def test_a_long_rollout_is_judged_by_the_batch_of_the_task():
    settings = {"model_share": 0.5, "rollout_length": 100}
    small, large = (Spaces(Box(-1, 1, (4,)), Box(-1, 1, (size,))) for size in (1, 6))
    configure(**settings)
    assert configure(large, **settings).batch_size == 128
    with pytest.raises(dw.InputError, match="batch of 64"):
        configure(small, **settings)
