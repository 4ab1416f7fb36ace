from itertools import product

import numpy as np
import pytest
from exact.oracles import (
    as_mdp,
    derivative,
    equation_6,
    policy_of,
    random_kernel,
    values_of,
    visits_of,
)
from scipy.optimize import minimize
from scipy.special import expit, rel_entr

import dynaware as dw


def instance(seed, shared):
    """A random MDP, policy class and three distributions, with a model that is near or far."""
    rng = np.random.default_rng(seed)
    kernel = random_kernel(rng, concentration=rng.choice([0.1, 1]))
    error = 10 ** rng.uniform(-6, 0)
    model = (1 - error) * kernel + error * random_kernel(rng)
    rewards = rng.normal(size=(5, 3)) * 10 ** rng.uniform(-3, 3)
    limit = rng.choice([0.3, 1.0, 4.0])
    options = {
        "discount": rng.choice([0.1, 0.5, 0.9, 0.99]),
        "features": rng.normal(size=(5, 3, 2)) if shared else None,
        "policy_limit": limit if seed % 4 else None,
        "parameters": rng.uniform(-limit, limit, 2 if shared else (5, 3)),
        **{name: rng.dirichlet(np.ones(5)) for name in ("rho", "mu", "nu")},
    }
    return kernel, rewards, model, options


def assert_sound(theory):
    proved = [bound for bound in theory.bounds if bound.status == "proved"]
    assert len(proved) >= 20
    assert [bound for bound in proved if not (np.isfinite(bound.bound) and bound.holds)] == []


@pytest.mark.parametrize("shared", [False, True])
def test_every_proved_bound_is_finite_and_holds_on_random_mdps(shared):
    for seed in range(40):
        kernel, rewards, model, options = instance(seed, shared)
        theory = dw.exact.bounds(as_mdp(kernel, rewards), model, **options)
        assert_sound(theory)
        assert shared or theory["Theorem 3, printed"].holds


@pytest.mark.parametrize(("case", "shared"), [("a", True), ("c", False)])
def test_every_proved_bound_holds_along_random_runs(case, shared):
    for seed in range(8):
        kernel, rewards, _, options = instance(seed, shared)
        settings = {"case": case, "max_norm": 1, "policy_step": "theorem", "iterations": 20}
        run = dw.exact.train(as_mdp(kernel, rewards), theory=True, **settings, **options)
        assert_sound(run.theory)
        assert run.policy_step * run.theory["Lemma 6, beta"].bound == pytest.approx(1)
        assert run.theory["Theorem 4, repaired"].status == "proved"
        fifth = run.theory["Theorem 5, repaired"]
        assert fifth.status == ("proved" if case == "a" else "not applicable")
        assert run.theory.quantities["epsilon_model"] == run.gradient_errors.max()


def opposed():
    """Two absorbing states that reward opposite actions, and share one logit."""
    kernel = np.repeat(np.eye(2)[:, None], 2, axis=1)
    features = np.array([[[1.0], [0.0]], [[1.0], [0.0]]])
    options = {"features": features, "policy_limit": 1, "rho": [1, 0], "mu": [0.5, 0.5]}
    return as_mdp(kernel, np.eye(2), discount=0.9), kernel, options


def test_counterexample_breaks_theorem_3_as_printed_but_not_the_repair():
    mdp, kernel, options = opposed()
    theory = dw.exact.bounds(mdp, kernel, [0.0], **options)
    printed, repaired = theory["Theorem 3, printed"], theory["Theorem 3, repaired"]
    gap = 10 * (expit(1) - 0.5)
    assert printed.value == pytest.approx(gap) == pytest.approx(2.31, abs=0.005)
    assert printed.bound == pytest.approx(0, abs=1e-9)
    assert (printed.holds, printed.status) == (False, "false as printed")
    # c_PG is 2, d is 5 in each state, and w* . f is plus and minus gap / 10.
    assert repaired.bound == pytest.approx(10 * 2 * 5 * gap / 10)
    assert theory.quantities["conflict"] == pytest.approx(5 * gap / 10)
    assert repaired.holds
    assert "BROKEN, false as printed" in theory.summary()


def test_theorem_4_has_the_constants_of_the_paper_and_of_the_repair():
    mdp, _, options = opposed()
    settings = {"loss": "none", "policy_step": "theorem", "iterations": 25, "theory": True}
    theory = dw.exact.train(mdp, **settings, **options).theory
    q_max, beta = 10, 10 * (8 * 0.9 * 4 / 0.01 + 6 * 2 / 0.1)
    # The policy stays at logit 0. Over Theta, w* and L_PAE are largest at logit -1.
    error = expit(1) - expit(-1) - 2 * expit(1) * expit(-1)
    rate, conflict = 4 * np.sqrt(q_max * beta / 25), 5 * (expit(1) - 0.5)
    fifth = 4 * q_max / 0.1 * 4 * 2 * np.sqrt(14 * 0.9 / 25)
    assert theory["Theorem 4, printed"].bound == pytest.approx(10 * (error + 2 * 2 * rate))
    assert theory["Theorem 5, printed"].bound == pytest.approx(10 * (error + 2 * 2 * fifth))
    assert theory["Theorem 4, repaired"].bound == pytest.approx(10 * 2 * (rate + conflict))
    # As T grows the printed bounds fall to 10 * error, which is below the gap.
    assert 10 * error < theory["Theorem 4, printed"].value


def test_theorems_4_and_5_do_not_apply_to_a_long_step():
    mdp, _, options = opposed()
    theory = dw.exact.train(mdp, loss="none", iterations=2, theory=True, **options).theory
    fourth = theory["Theorem 4, repaired"]
    assert (fourth.status, fourth.holds) == ("not applicable", None)
    assert "1/beta" in fourth.note


@pytest.mark.parametrize("shared", [False, True])
def test_gradient_bounds_match_their_definitions(shared):
    kernel, rewards, _, options = instance(1, shared)
    model = random_kernel(np.random.default_rng(0))
    theory = dw.exact.bounds(as_mdp(kernel, rewards), model, **options)
    parameters, features, discount, rho, nu = (
        options[name] for name in ("parameters", "features", "discount", "rho", "nu")
    )
    policy = policy_of(parameters, features)
    true, learned = (np.einsum("sa,sat->st", policy, p) for p in (kernel, model))
    variation, divergence = np.abs(true - learned).sum(1), rel_entr(true, learned).sum(1)
    coefficient = np.max((1 - discount) * visits_of(policy, kernel, rho, discount) / nu)
    q_max = np.abs(rewards + discount * kernel @ values_of(policy, kernel, rewards, discount)).max()
    first, second = (
        equation_6(parameters, p, kernel, rewards, rho, discount, features) for p in (kernel, model)
    )
    for p, factor in ((2, 1), (np.inf, 2)):
        b = np.linalg.norm(features, p, axis=2).max() if shared else 1
        scale = factor * discount / (1 - discount) ** 2 * q_max * b
        expected = {
            f"Theorem 2, p={p}, mean": coefficient * nu @ variation,
            f"Theorem 2, p={p}, sup": variation.max(),
            f"Equation 20, p={p}, mean": coefficient * np.sqrt(2 * nu @ divergence),
            f"Equation 20, p={p}, sup": np.sqrt(2 * divergence.max()),
        }
        for name, distance in expected.items():
            assert theory[name].bound == pytest.approx(scale * distance)
            assert theory[name].value == pytest.approx(np.linalg.norm((first - second).ravel(), p))


def test_smoothness_matches_finite_differences():
    kernel, rewards, model, options = instance(2, shared=True)
    theory = dw.exact.bounds(as_mdp(kernel, rewards), model, **options)
    at, features, discount, mu = (options[k] for k in ("parameters", "features", "discount", "mu"))

    def hessian(function):
        return derivative(lambda x: derivative(function, x, 1e-3), at, 1e-3)

    def policy(x):
        return policy_of(x, features)

    expected = {
        "Proposition 9, beta_1": np.linalg.norm(derivative(policy, at), axis=-1).max(),
        "Proposition 9, beta_2": np.linalg.norm(hessian(policy), 2, axis=(-2, -1)).max(),
        "Lemma 6, beta": np.linalg.norm(
            hessian(lambda x: mu @ values_of(policy(x), kernel, rewards, discount)), 2
        ),
    }
    for name, value in expected.items():
        assert theory[name].value == pytest.approx(value, rel=1e-3)


def test_ingredients_of_theorem_3_match_a_search_of_the_box():
    kernel, rewards, model, options = instance(5, shared=True)
    options |= {"policy_limit": 1.0, "parameters": np.array([0.7, -0.4])}
    theory = dw.exact.bounds(as_mdp(kernel, rewards), model, **options)
    at, features, discount, rho, mu = (
        options[name] for name in ("parameters", "features", "discount", "rho", "mu")
    )

    def worth(x, start=rho):
        return start @ values_of(policy_of(x, features), kernel, rewards, discount)

    def grid(count):
        return np.stack(np.meshgrid(*[np.linspace(-1, 1, count)] * 2), axis=-1).reshape(-1, 2)

    top = minimize(lambda x: -worth(x), max(grid(21), key=worth), bounds=[(-1, 1)] * 2, tol=1e-14).x
    policy, best = policy_of(at, features), policy_of(top, features)
    future = (1 - discount) * visits_of(best, kernel, rho, discount)
    q = rewards + discount * kernel @ values_of(policy, kernel, rewards, discount)
    moves = grid(401) - at
    moved = policy + np.einsum(
        "sad,wd->wsa", derivative(lambda x: policy_of(x, features), at), moves
    )
    short = moves[np.linalg.norm(moves, axis=1) <= 1]
    expected = {
        "best_concentrability": np.max(future / mu),
        "policy_approximation_error": np.min(np.abs(((best - moved) * q).sum(2)) @ future),
        "bellman_policy_error": np.min(np.abs(np.eye(3)[q.argmax(1)] - moved).sum(2) @ future),
        "stationarity": np.max(short @ derivative(lambda x: worth(x, mu), at)),
    }
    assert theory["Theorem 3, printed"].value == pytest.approx(worth(top) - worth(at))
    for name, value in expected.items():
        # The grid's spacing is 0.005.
        assert theory.quantities[name] == pytest.approx(value, rel=0.02), name


def test_a_table_of_logits_agrees_with_one_hot_features_and_with_every_corner():
    rng = np.random.default_rng(0)
    kernel, rewards, at = random_kernel(rng, 2), rng.normal(size=(2, 3)), rng.uniform(-1, 1, (2, 3))
    mdp = as_mdp(kernel, rewards)
    table = dw.exact.bounds(mdp, kernel, at, policy_limit=1)
    one_hot = np.eye(6).reshape(2, 3, 6)
    general = dw.exact.bounds(mdp, kernel, at.ravel(), policy_limit=1, features=one_hot)
    for name in ("policy_approximation_error", "bellman_policy_error", "stationarity"):
        assert table.quantities[name] == pytest.approx(general.quantities[name], abs=1e-7)
    for name in ("Proposition 9, beta_2", "Lemma 1, p=2, sup", "Theorem 3, printed"):
        assert table[name].value == pytest.approx(general[name].value, abs=1e-7)

    def worth(logits):
        return values_of(policy_of(np.reshape(logits, (2, 3))), kernel, rewards, 0.9).mean()

    best = max(map(worth, product([-1.0, 1.0], repeat=6)))
    assert table["Theorem 3, printed"].value == pytest.approx(best - worth(at))


def test_missing_support_gives_an_infinite_bound_and_never_nan():
    kernel, rewards, _, _ = instance(0, shared=False)
    model = np.zeros_like(kernel)
    model[..., 0] = 1
    theory = dw.exact.bounds(as_mdp(kernel, rewards), model, rho=0, nu=1)
    assert theory.quantities["concentrability"] == theory.quantities["kl_sup"] == np.inf
    assert theory["Theorem 3, repaired"].bound == np.inf
    assert np.isfinite(theory["Theorem 2, p=2, sup"].bound)
    assert all(bound.holds for bound in theory.bounds)
    assert theory.to_dict()["quantities"]["kl_sup"] == "inf"


def test_a_nearly_deterministic_policy_keeps_its_bounds():
    kernel, rewards, model, options = instance(4, shared=False)
    options["parameters"] = 40 * np.random.default_rng(0).normal(size=(5, 3))
    assert_sound(dw.exact.bounds(as_mdp(kernel, rewards), model, **options))


def test_lemma_1_and_equation_36_in_closed_form():
    # In truth both states are absorbing; the model leaks 0.2 from the first to the second.
    mdp, kernel, _ = opposed()
    mdp = mdp.with_rewards([1, 0, -1, -1])
    model = kernel.copy()
    model[0] = [0.8, 0.2]
    theory = dw.exact.bounds(mdp, model, rho=[1, 0])
    # f is (1/4, -1/4) in the first state and 0 in the second.
    f, stay = np.sqrt(2) / 4, 0.1 / (1 - 0.9 * 0.8)
    lemma = theory["Lemma 1, p=2, sup"]
    assert (lemma.value, lemma.bound) == pytest.approx(((1 - stay) * f, 9 * f * 0.4))
    # The best policy's values are (10, -10), for which the first inequality is tight.
    first, second = theory["Equation 36, variation"], theory["Equation 36, KL"]
    assert (first.value, first.bound) == pytest.approx((4, 4))
    assert second.bound == pytest.approx(10 * np.sqrt(-2 * np.log(0.8)))
