import jax
import numpy as np
import pytest
from exact.oracles import derivative, equation_6, policy_of, random_kernel, values_of

import dynaware as dw
from dynaware.exact.gradients import World, evaluate
from dynaware.exact.kernels import Dense, Factored
from dynaware.exact.problems import float64

# Central differences with a step of 1e-5 are good to about 1e-9 here.
DIFFERENCES = 1e-7


def instance(seed, shared=False):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(5, 3, 2)) if shared else None
    parameters = rng.normal(size=2 if shared else (5, 3))
    kernels = random_kernel(rng), random_kernel(rng, concentration=0.3)
    return (parameters, *kernels, rng.normal(size=(5, 3)), rng.dirichlet(np.ones(5)), 0.8), features


def test_gradient_of_the_uniform_policy_on_the_three_state_mdp():
    kernel, rewards = dw.exact.to_arrays(dw.examples.three_state())
    found = dw.exact.policy_gradient(np.zeros((3, 2)), kernel, kernel, rewards, [1 / 3] * 3, 0.9)
    expected = [[0.554026, -0.554026], [-0.138748, 0.138748], [-0.054486, 0.054486]]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("survival", [1, 0.7])
def test_with_one_kernel_g_is_the_derivative_of_the_return(shared, survival):
    (parameters, kernel, _, rewards, start, discount), features = instance(0, shared)
    kernel = survival * kernel
    expected = derivative(
        lambda at: start @ values_of(policy_of(at, features), kernel, rewards, discount), parameters
    )
    found = dw.exact.policy_gradient(
        parameters, kernel, kernel, rewards, start, discount, features=features
    )
    np.testing.assert_allclose(found, expected, atol=DIFFERENCES)


@pytest.mark.parametrize("shared", [False, True])
def test_each_case_puts_the_model_where_equation_10_does(shared):
    arguments, features = instance(1, shared)
    parameters, kernel, model, *rest = arguments
    true = equation_6(parameters, kernel, kernel, *rest, features)
    for case, pair in {"a": (model, kernel), "b": (kernel, model), "c": (model, model)}.items():
        expected = equation_6(parameters, *pair, *rest, features)
        found = dw.exact.policy_gradient(parameters, *pair, *rest, features=features)
        np.testing.assert_allclose(found, expected, atol=DIFFERENCES)
        error = dw.exact.gradient_error(*arguments, case=case, features=features)
        assert error == pytest.approx(np.linalg.norm(true - expected), abs=DIFFERENCES)


def test_an_unavailable_action_is_as_a_logit_of_minus_infinity():
    (parameters, *rest), _ = instance(2)
    available = np.ones((5, 3), bool)
    available[[0, 3], [1, 2]] = False
    found = dw.exact.policy_gradient(parameters, *rest, available=available)
    expected = equation_6(np.where(available, parameters, -1e3), *rest)
    np.testing.assert_allclose(found, expected, atol=DIFFERENCES)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("case", "abc")
def test_sampled_loss_converges_to_the_population_loss_at_the_root_n_rate(case, shared):
    arguments, features = instance(3, shared)
    exact = dw.exact.gradient_error(*arguments, case=case, features=features)

    def miss(episodes):
        options = {"episodes": episodes, "length": 60, "rollouts": 2, "features": features}
        estimates = [
            dw.exact.sampled_gradient_error(*arguments, case=case, seed=seed, **options)
            for seed in range(12)
        ]
        return np.sqrt(np.mean((np.array(estimates) - exact) ** 2))

    few, many = miss(10**4), miss(10**8)
    # The printed weights would miss by 1 - gamma, which is 20%.
    assert many < 0.003 * exact
    assert 30 < few / many < 300


@pytest.mark.parametrize("rank", [2, 6])
def test_factored_kernel_has_the_values_visits_and_derivatives_of_its_product(rank):
    rng = np.random.default_rng(rank)
    mixture, components = rng.dirichlet(np.ones(rank), (7, 2)), rng.dirichlet(np.ones(8), rank)
    policy, rewards, start = rng.dirichlet([1, 1], 7), rng.normal(size=(7, 2)), rng.random(7)

    def measure(kernel):
        found = evaluate(World(kernel, rewards), policy, start, 0.9)
        return found.visits @ found.action_values[:, 0]

    with float64():
        value, slope = jax.device_get(
            jax.jit(jax.value_and_grad(lambda at: measure(Factored(at, components))))(mixture)
        )
        whole = jax.jit(lambda at: measure(Dense(at @ components)))
        assert value == pytest.approx(float(whole(mixture)), rel=1e-12)
        expected = derivative(lambda at: float(whole(at)), mixture)
    np.testing.assert_allclose(slope, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.zeros(4), r"parameters has shape \(4,\)"),
        (1, np.ones((5, 3, 5)), r"visit_kernel\[0, 0\]"),
        (2, np.ones((3, 5, 5)) / 5, "critic_kernel has shape"),
        (3, np.full((5, 3), np.nan), r"rewards\[0, 0\] is not finite"),
        (4, [1, 1, 1, 1, 1], "sum to 1"),
        (5, 1.0, "discount"),
    ],
)
def test_bad_arrays_are_refused_by_name(position, value, message):
    arguments = list(instance(0)[0])
    arguments[position] = value
    with pytest.raises(dw.InputError, match=message):
        dw.exact.policy_gradient(*arguments)
