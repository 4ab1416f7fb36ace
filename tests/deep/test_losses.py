"""The losses, called on their own, against separately computed answers."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import dynaware as dw
from dynaware.deep.networks import network

L = dw.losses
KEY = jax.random.key(0)
DISCOUNT = 0.9
TRUE = np.array([[0.9, 0.2], [-0.3, 0.8], [0.5, 0.1]])
WRONG = TRUE + np.array([[0.1, -0.2], [0.0, 0.1], [-0.3, 0.2]])


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


class Linear(eqx.Module):
    weights: jax.Array

    def __call__(self, x):
        return x @ self.weights


def linear_model(weights):
    def model(obs, action, key):
        next_obs = jnp.concatenate([obs, action[..., :1]], -1) @ weights
        return L.Prediction(next_obs, reward=-jnp.sum(obs**2, -1))

    return model


def q(obs, action):
    return jnp.sin(obs[..., 0]) * action[..., 0] - obs[..., 1] ** 2


def planner_for(case, kind=L.Deterministic):
    weights = np.random.default_rng(1).normal(size=(2, 1 if kind is L.Deterministic else 2)) / 3
    return L.FixedPlanner(kind(Linear(jnp.array(weights))), DISCOUNT, case, q)


def real_batch(planner, steps):
    starts = np.random.default_rng(2).normal(size=(16, 2))
    return jax.jit(lambda: L.imagine(linear_model(TRUE), planner.policy, starts, steps, KEY))()


def loss_of_weights(loss, planner, batch):
    return jax.jit(jax.value_and_grad(lambda w: loss(linear_model(w), batch, planner, KEY)))


@pytest.mark.parametrize(
    ("loss", "case", "kind", "steps"),
    [
        (L.paml, "b", L.Gaussian, 1),
        (L.paml, "a", L.Deterministic, 3),
        (L.paml, "c", L.Softmax, 3),
        (L.paml_per_start, "c", L.Gaussian, 3),
        (L.named("vaml+robust-vaml+vagram+0.5*robust-vaml-linear+mle"), "b", L.Gaussian, 2),
    ],
)
def test_zero_for_the_true_dynamics_with_gradients_that_match_finite_differences(
    loss, case, kind, steps
):
    planner = planner_for(case, kind)
    function = loss_of_weights(loss, planner, real_batch(planner, steps))
    at_truth, slope_at_truth = function(TRUE)
    assert abs(at_truth) < 1e-9
    assert np.isfinite(slope_at_truth).all()

    value, gradient = function(WRONG)
    assert value > 1e-3
    nudges = 1e-6 * np.eye(6).reshape(6, 3, 2)
    differences = [(function(WRONG + h)[0] - function(WRONG - h)[0]) / 2e-6 for h in nudges]
    np.testing.assert_allclose(gradient.ravel(), differences, atol=1e-6)  # Rounding over 2e-6.


def test_case_b_is_the_distance_between_two_policy_gradients():
    planner = planner_for("b")
    theta, std = np.asarray(planner.policy.network.weights), planner.policy.std
    rng = np.random.default_rng(3)
    obs, action = rng.normal(size=(16, 2)), rng.uniform(-0.9, 0.9, (16, 1))
    behaviour = np.full(16, np.log(0.5))
    inputs, mean = np.hstack([obs, action]), np.tanh(obs @ theta)
    density = np.exp(-0.5 * ((action - mean) / std) ** 2) / (std * np.sqrt(2 * np.pi))
    score = np.minimum(density / 0.5, 1) * (action - mean) / std**2 * (1 - mean**2) * obs

    def gradient(next_obs, reward):
        returns = reward + DISCOUNT * np.asarray(q(next_obs, np.tanh(next_obs @ theta)))
        return np.mean(score * returns[:, None], 0)

    reward, model_reward = rng.normal(size=16), -np.sum(obs**2, 1)
    expected = gradient(inputs @ TRUE, reward) - gradient(inputs @ WRONG, model_reward)
    batch = L.Batch.of(obs, action, reward, inputs @ TRUE, log_prob=behaviour)
    value = jax.jit(lambda: L.paml(linear_model(WRONG), batch, planner, KEY))()
    assert value == pytest.approx(np.linalg.norm(expected))


def test_case_a_is_the_distance_between_deterministic_gradients_at_the_successors():
    planner = planner_for("a")
    batch = real_batch(planner, 1)
    theta = np.asarray(planner.policy.network.weights)
    inputs = np.concatenate([batch.obs[0], batch.action[0]], 1)

    def each_gradient(x):
        return DISCOUNT * np.sin(x[:, :1]) * (1 - np.tanh(x @ theta) ** 2) * x

    errors = each_gradient(inputs @ TRUE) - each_gradient(inputs @ WRONG)
    both = jax.jit(
        lambda: [f(linear_model(WRONG), batch, planner, KEY) for f in (L.paml, L.paml_per_start)]
    )()
    assert both[0] == pytest.approx(np.linalg.norm(errors.mean(0)))
    assert both[1] == pytest.approx(np.sqrt(np.mean(np.sum(errors**2, 1))))


def test_value_aware_and_likelihood_losses_match_their_formulas():
    slope = np.array([2.0, -1.0])
    planner = L.FixedPlanner(planner_for("b").policy, DISCOUNT, "b", lambda x, a: x @ slope)
    # Errors of (1, 2) cancel in the value, and the second step's state is never read.
    batch = L.Batch.of([[0, 0], [0, 0]], [[0], [0]], [0, 0], [[1, 2], [5, 5]], terminated=[0, 1])
    still = lambda obs, action, key: L.Prediction(obs)  # noqa: E731
    losses = L.vaml, L.vagram, L.robust_vaml_linear, L.mle
    values = jax.jit(lambda: [loss(still, batch, planner, KEY) for loss in losses])()
    np.testing.assert_allclose(values, [0, (4 + 4) / 2, (1 + 4) / 2, (2.5 + 25) / 2])


def test_robust_vaml_takes_the_worst_critic_for_each_transition():
    class TwoCritics(L.Planner):
        def values(self, obs, key):
            return jnp.moveaxis(obs, -1, 0)

    batch = L.Batch.of([[0, 0], [0, 0]], [[0], [0]], [0, 0], [[1, 2], [3, 1]])
    still = lambda obs, action, key: L.Prediction(obs)  # noqa: E731
    assert L.robust_vaml(still, batch, TwoCritics(None, DISCOUNT, "b"), KEY) == (4 + 9) / 2


def test_multi_step_likelihood_feeds_the_model_its_own_predictions():
    # Real: 1, 2, 3. The model doubles: 1, 2, 4. The changes differ by 0, then by 1.
    batch = L.Batch.of([[[1]], [[2]]], np.zeros((2, 1, 1)), np.zeros((2, 1)), [[[2]], [[3]]])
    assert L.mle(lambda obs, action, key: L.Prediction(2 * obs), batch, None, KEY) == 0.5
    tripling = lambda obs, action, key: L.Prediction(3 * obs)  # noqa: E731
    assert L.mle(tripling, batch, None, KEY) == ((2 - 1) ** 2 + (6 - 1) ** 2) / 2


@pytest.mark.parametrize("loss", [L.vaml, L.paml_per_start, L.paml])
def test_a_calibrated_gaussian_model_keeps_its_variance_and_a_plain_one_does_not(loss):
    policy = L.Deterministic(Linear(jnp.zeros((1, 1))))
    planner = L.FixedPlanner(policy, DISCOUNT, "b", lambda x, a: -(x[..., 0] ** 2))

    def fitted_std(calibrated):
        def objective(log_std, key):
            keys = jax.random.split(key, 3)
            obs, action = 1 + jnp.zeros((64, 1)), 0.3 * jax.random.normal(keys[0], (64, 1))
            next_obs = obs + action + 0.5 * jax.random.normal(keys[1], (64, 1))

            def model(obs, action, key):
                mean, std = obs + action, jnp.exp(log_std)
                return L.Prediction(
                    mean + std * jax.random.normal(key, mean.shape), mean=mean, std=std
                )

            # The behaviour's density is far above the policy's at negative actions, so the scores
            # do not cancel and the batch's gradient depends on the variance.
            batch = L.Batch.of(
                obs, action, jnp.zeros(64), next_obs, log_prob=jnp.where(action[:, 0] < 0, 9, -9)
            )
            return loss(model, batch, planner, keys[2], calibrated=calibrated)

        rule = optax.adam(optax.linear_schedule(0.03, 0, 3000))

        def step(carry, key):
            updates, state = rule.update(jax.grad(objective)(carry[0], key), carry[1])
            return (carry[0] + updates, state), None

        start = jnp.array(0.0)
        return np.exp(
            jax.lax.scan(step, (start, rule.init(start)), jax.random.split(KEY, 3000))[0][0]
        )

    assert fitted_std(True) == pytest.approx(0.5, abs=0.04)  # What is left of the gradient noise.
    if loss is not L.paml:  # A batch mean of 64 already hides most of the variance.
        assert fitted_std(False) < 0.25


def test_rollouts_stop_counting_at_termination():
    def rising(obs, action, key):
        return L.Prediction(obs + 1, jnp.ones(len(obs)), (obs[:, 0] + 1 >= 3).astype(float))

    planner = L.Planner(L.Deterministic(Linear(jnp.zeros((1, 1)))), DISCOUNT, "c")
    path = L.imagine(rising, planner.policy, jnp.ones((1, 1)), 5, KEY)
    assert path.weight[:, 0].tolist() == [1, 1, 0, 0, 0]
    assert path.terminated[:2, 0].tolist() == [0, 1]
    assert planner.returns(path, KEY)[0, 0] == pytest.approx(1.9)


def test_the_networks_own_derivative_rule_is_right_to_second_order():
    net = jax.tree.map(np.float64, network(np.random.default_rng(0), [3, 5, 4, 1], "silu"))
    flat, unflatten = ravel_pytree(net)
    x = np.random.default_rng(1).normal(size=(7, 3))

    def plain(net, x):
        for weight, bias in zip(net.weights[:-1], net.biases[:-1], strict=True):
            x = jax.nn.silu(x @ weight + bias)
        return x @ net.weights[-1] + net.biases[-1]

    def curvature(apply, flat):
        slope = jax.grad(lambda flat: apply(unflatten(flat), x).sum())
        return jax.grad(lambda flat: jnp.sum(slope(flat) ** 2))(flat)

    ours, theirs = (jax.jit(partial(curvature, f))(flat) for f in (lambda n, x: n(x), plain))
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
