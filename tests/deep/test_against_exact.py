"""On a small MDP, sampled gradients converge to the exact g(pi; P1, P2)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dynaware as dw
from dynaware.deep.networks import Optimizer
from dynaware.deep.planners.reinforce import Reinforce

L = dw.losses
RNG = np.random.default_rng(0)
STATES, ACTIONS, DISCOUNT, STEPS, WINDOWS = 3, 2, 0.6, 16, 40_000
TRUE, MODEL = RNG.dirichlet(np.full(STATES, 0.3), (2, STATES, ACTIONS))
REWARDS, THETA = RNG.normal(size=(2, STATES, ACTIONS))
START = np.array([0.6, 0.3, 0.1])
KEYS = jax.random.split(jax.random.key(0), 4)
# Four standard errors of 40,000 windows. Stopping at 16 steps costs 0.6^16 = 0.0003.
TOLERANCE = 0.012


class Table(eqx.Module):
    entries: jax.Array

    def __call__(self, one_hot):
        return one_hot @ self.entries


POLICY = L.Softmax(Table(jnp.array(THETA)))
CHOICE = np.exp(THETA) / np.exp(THETA).sum(1, keepdims=True)


def simulator(kernel):
    def step(obs, action, key):
        chances = jnp.einsum("...s,...a,sat->...t", obs, action, kernel)
        next_obs = jax.nn.one_hot(jax.random.categorical(key, jnp.log(chances)), STATES)
        return L.Prediction(next_obs, jnp.sum(obs @ REWARDS * action, -1), 0 * obs[..., 0])

    return step


def action_values(kernel):
    chain = np.einsum("sa,sat->st", CHOICE, kernel)
    values = np.linalg.solve(np.eye(STATES) - DISCOUNT * chain, (CHOICE * REWARDS).sum(1))
    return REWARDS + DISCOUNT * kernel @ values


def exact(visits, critic, start=START):
    return dw.exact.policy_gradient(THETA, visits, critic, REWARDS, start, DISCOUNT).ravel()


def one_step(critic):
    """The part of the exact gradient that is taken at the start states."""
    q = action_values(critic)
    return (START[:, None] * CHOICE * (q - (CHOICE * q).sum(1, keepdims=True))).ravel()


def windows(kernel, repeats=1):
    states = jax.random.categorical(KEYS[0], jnp.log(START), shape=(WINDOWS // repeats,))
    starts = jnp.repeat(jax.nn.one_hot(states, STATES), repeats, 0)
    return L.imagine(simulator(kernel), POLICY, starts, STEPS, KEYS[1])


def with_true_critic(case):
    q = action_values(TRUE)
    return L.FixedPlanner(POLICY, DISCOUNT, case, lambda obs, action: jnp.sum(obs @ q * action, -1))


@pytest.mark.parametrize("case", "abc")
def test_the_sampled_loss_converges_to_the_exact_one(case):
    # Case a reads the true critic. The others take their returns from the windows alone.
    planner = with_true_critic(case) if case == "a" else L.Planner(POLICY, DISCOUNT, case)
    expected = {
        "a": exact(TRUE, TRUE) - exact(MODEL, TRUE),
        "b": one_step(TRUE) - one_step(MODEL),
        "c": exact(TRUE, TRUE) - exact(MODEL, MODEL),
    }[case]
    loss = jax.jit(lambda: L.paml(simulator(MODEL), windows(TRUE), planner, KEYS[2]))()
    assert np.linalg.norm(expected) > 5 * TOLERANCE
    assert loss == pytest.approx(np.linalg.norm(expected), abs=2 * TOLERANCE)


def test_an_actor_critics_gradient_converges_to_the_exact_one():
    planner = with_true_critic("a")
    sampled = jax.jit(lambda: planner.policy_gradient(windows(MODEL), None, KEYS[2]))()
    np.testing.assert_allclose(sampled + one_step(TRUE), exact(MODEL, TRUE), atol=TOLERANCE)


@pytest.mark.parametrize("imagined", [False, True])
def test_a_reinforce_update_converges_to_the_exact_gradient(imagined):
    optimizer = Optimizer(jnp.array(1.0), method="sgd").start(POLICY)
    planner = Reinforce(POLICY, DISCOUNT, "c", optimizer)

    @jax.jit
    def step():
        rollouts = windows(MODEL, planner.rollouts_per_start) if imagined else None
        return planner.learn(windows(TRUE), rollouts, KEYS[2])[0].policy.network.entries

    kernel = MODEL if imagined else TRUE
    np.testing.assert_allclose((step() - THETA).ravel(), exact(kernel, kernel), atol=TOLERANCE)
