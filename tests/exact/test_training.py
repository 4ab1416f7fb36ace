import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact.oracles import equation_6, optimal_values, policy_of, values_of
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import rel_entr, softmax

import dynaware as dw
from dynaware.errors import RunError
from dynaware.tabular.experience import Experience, blank_model, tally
from dynaware.tabular.learning.sampling import sample_model

THREE = dw.examples.three_state()
KERNEL, REWARDS = dw.exact.to_arrays(THREE)
START = np.full(3, 1 / 3)


def test_known_returns_of_the_papers_mdps():
    run = dw.exact.train(THREE, loss="none", policy_step=100)
    assert run.returns[0] == pytest.approx(0.675100, abs=1e-6)
    assert run.optimal_return == pytest.approx(1.959334, abs=1e-6)
    assert run.policy.tolist() == [0, 1, 0]
    np.testing.assert_allclose(run.values, [2.012558, 2.293826, 1.571618], atol=1e-3)
    two = dw.exact.train(dw.examples.two_state(), loss="none", iterations=1)
    assert two.optimal_return == pytest.approx(1.02727, abs=1e-5)


@pytest.mark.parametrize(
    ("example", "loss", "expected"),
    [
        ("two_state", "paml", [0.971, 0.983, 0.983, 0.979, 0.991]),
        ("two_state", "kl", [-0.089, 0.158, 0.233, 0.990, 0.996]),
        ("three_state", "paml", [1.900, 1.900, 1.901, 1.911, 1.918]),
        ("three_state", "kl", [1.647, 1.644, 1.644, 1.891, 1.908]),
    ],
)
def test_the_authors_settings_give_the_authors_returns(example, loss, expected):
    mdp = getattr(dw.examples, example)()
    runs = [dw.exact.train(mdp, preset="paper", loss=loss, max_norm=n) for n in (0.5, 1, 2, 5, 11)]
    np.testing.assert_allclose([run.final_return for run in runs], expected, atol=0.005)
    assert runs[-1].model.norm == pytest.approx(11)


def test_at_norm_1_paml_finds_the_policy_that_kl_misses():
    paml, kl = (dw.exact.train(THREE, loss=loss, max_norm=1) for loss in ("paml", "kl"))
    assert paml.final_return >= 1.93
    assert kl.final_return < 1.75
    assert max(paml.model.norm, kl.model.norm) <= 1 + 1e-12
    assert kl.kls[-1] < paml.kls[-1]


@pytest.mark.parametrize("per_pair", [None, 100])
def test_at_rank_4_paml_has_a_tenth_of_the_regret_of_kl(per_pair):
    regrets = {"paml": [], "kl": []}
    for seed in range(2):
        mdp = dw.exact.clocked_garnet(seed)
        counts = np.full(mdp.num_pairs, per_pair)
        data = per_pair and sample_model(mdp, counts, np.random.default_rng(seed))
        for loss, found in regrets.items():
            settings = {"loss": loss, "rank": 4, "iterations": 200}
            found.append(dw.exact.train(mdp, data=data, **settings).regret)
    assert np.all(np.array(regrets["paml"]) < 0.1 * np.array(regrets["kl"]))


def test_the_cycle_changes_no_value():
    product = optimal_values(*dw.exact.to_arrays(dw.exact.with_cycle(THREE, 4)), 0.9)
    np.testing.assert_allclose(product, np.tile([2.012558, 2.293826, 1.571618], 4), atol=1e-6)


def objective(loss, model, case="c", value_features=None):
    """The loss at the uniform policy, from its definition."""
    zeros = np.zeros((3, 2))
    if loss == "paml":
        pair = (KERNEL if case == "b" else model), (KERNEL if case == "a" else model)
        true, planned = (equation_6(zeros, *p, REWARDS, START, 0.9) for p in ((KERNEL,) * 2, pair))
        return np.sum((true - planned) ** 2)
    if loss == "kl":
        return rel_entr(KERNEL, model).sum()
    if loss == "vaml":
        return np.sum(((KERNEL - model) @ values_of(policy_of(zeros), KERNEL, REWARDS, 0.9)) ** 2)
    basis = np.eye(3) if value_features is None else value_features
    angles = np.random.default_rng(0).normal(size=(basis.shape[1], 200_000))
    values = basis @ (angles / np.linalg.norm(angles, axis=0))
    return np.sum(np.max(((KERNEL - model) @ values) ** 2, axis=-1))


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        *(("paml", {"case": case}) for case in "abc"),
        ("kl", {}),
        ("vaml", {}),
        ("robust-vaml", {}),
        ("robust-vaml", {"value_features": np.array([[1.0, 0], [2, 1], [0, -1]])}),
    ],
)
def test_each_loss_is_its_definition_and_falls(loss, options):
    run = dw.exact.train(THREE, loss=loss, max_norm=1, policy_step=0, iterations=20, **options)
    # The search for the supremum of robust-vaml is good to about 1e-4.
    assert run.losses[-1] == pytest.approx(objective(loss, run.model.kernel, **options), rel=1e-3)
    assert run.losses[-1] < 0.8 * objective(loss, np.full((3, 2, 3), 1 / 3), **options)
    case = options.get("case", "c")
    assert run.gradient_errors[-1] ** 2 == pytest.approx(objective("paml", run.model.kernel, case))


@pytest.mark.parametrize("radius", [1, 4])
def test_fitting_reaches_the_constrained_minimum_of_the_kl(radius):
    inside = {"type": "ineq", "fun": lambda logits: radius**2 - logits @ logits}
    best = minimize(
        lambda logits: objective("kl", softmax(logits.reshape(3, 2, 3), axis=2)),
        np.zeros(18),
        constraints=inside,
        tol=1e-12,
    )
    run = dw.exact.train(THREE, loss="kl", max_norm=radius, iterations=50)
    assert run.losses[-1] == pytest.approx(best.fun, rel=1e-6)


def test_one_iteration_is_equation_25_from_mu_scored_from_rho():
    rng = np.random.default_rng(0)
    features, first, mu = rng.normal(size=(3, 2, 4)), rng.uniform(-0.5, 0.5, 4), [0.1, 0.2, 0.7]
    options = {"features": features, "parameters": first, "mu": mu, "rho": 1}
    run = dw.exact.train(THREE, case="b", iterations=1, policy_step=3, policy_limit=0.5, **options)
    slope = equation_6(first, KERNEL, run.model.kernel, REWARDS, np.array(mu), 0.9, features)
    expected = np.clip(first + 3 * slope, -0.5, 0.5)
    assert 0 < np.sum(np.abs(expected) == 0.5) < 4
    np.testing.assert_allclose(run.parameters, expected, atol=1e-8)
    true = values_of(policy_of(expected, features), KERNEL, REWARDS, 0.9)
    assert run.final_return == pytest.approx(true[1])


def test_itervaml_at_rank_2_follows_true_value_iteration_where_kl_cannot():
    # A mixture of the best and the worst state can have any expected value.
    mdp = dw.examples.garnet(12, 3, 2, seed=1)
    optimal = optimal_values(*dw.exact.to_arrays(mdp), 0.9)
    settings = {"rank": 2, "discount": 0.9}
    run = dw.exact.train(mdp, loss="itervaml", **settings)
    np.testing.assert_allclose(run.parameters.max(axis=1), optimal, atol=0.02)
    assert run.regret < 1e-8
    assert dw.exact.train(mdp, loss="kl", planner="value-iteration", **settings).regret > 0.01


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_defaults_do_not_depend_on_the_unit_of_reward(unit):
    expected = dw.exact.train(THREE, max_norm=1, iterations=30).probabilities
    run = dw.exact.train(THREE.with_rewards(unit * THREE.rewards), max_norm=1, iterations=30)
    np.testing.assert_allclose(run.probabilities, expected, atol=1e-6)


def test_costs_endings_terminal_states_and_missing_actions():
    rows = [
        ("home", "walk", "park", 1.0, 1.0, False),
        ("home", "taxi", "work", 1.0, 5.0, False),
        ("park", "walk", "work", 0.5, 1.0, False),
        ("park", "walk", "park", 0.25, 1.0, False),
        ("park", "walk", "home", 0.25, 1.0, True),
    ]
    names = "state", "action", "next_state", "probability", "cost", "terminated"
    table = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    mdp = dw.MDP.from_table(table, terminal=["work"], start="home")
    run = dw.exact.train(mdp, loss="kl", theory=True, mu="uniform", iterations=100)
    assert dict(zip(run.states, run.policy, strict=True)) == {
        "home": "walk",
        "park": "walk",
        "work": None,
    }
    assert run.optimal_return == pytest.approx(1 + 0.9 / (1 - 0.9 * 0.25))
    assert 0 < run.regret == run.final_return - run.optimal_return < 0.05
    available = mdp.by_action(np.ones(mdp.num_pairs), 0) > 0
    assert not run.probabilities[~available].any()
    true_kernel, _ = dw.exact.to_arrays(mdp)
    np.testing.assert_allclose(run.model.kernel[available], true_kernel[available], atol=0.01)
    assert all(np.isfinite(b.bound) and b.holds for b in run.theory.bounds if b.status == "proved")
    assert run.to_frame()["action"].null_count() == 1


def log_of(states, pair, next_state, reward):
    """Counts over these states and the actions 0 and 1; pair 2i + a is (states[i], a)."""
    pairs = np.divmod(np.arange(2 * len(states)), 2)
    space = blank_model(np.array(states), np.arange(2), *pairs)
    return Experience(space, tally(*map(np.array, (pair, next_state, reward))))


def test_an_unseen_action_is_never_recommended():
    log = log_of([0, 1], [0, 0, 0, 1, 2], [1, 1, 0, 1, 0], [-1, -1, -1, -3, -2])
    run = dw.exact.train(log, loss="kl")
    assert run.probabilities[1].tolist() == [1, 0]
    np.testing.assert_allclose(run.values, [-13.75, -14.375], atol=0.05)
    np.testing.assert_allclose(run.model.kernel[0, 0], [1 / 3, 2 / 3], atol=1e-3)
    assert "empirical MDP" in run.summary()
    assert "1 of 4 pairs are unseen" in run.summary()


def test_data_are_matched_by_id_and_the_truth_only_scores():
    # The data, which never visit state 1, reward the action that is really worse.
    log = log_of([2, 0], [0, 1, 2, 3], [0, 0, 1, 1], [0, 1, 0, 1])
    run = dw.exact.train(THREE, data=log, loss="none")
    assert run.probabilities[:, 1] == pytest.approx([1, 0.5, 1], abs=0.02)
    np.testing.assert_allclose(run.values, values_of(run.probabilities, KERNEL, REWARDS, 0.9))
    with pytest.raises(dw.InputError, match="state in the data"):
        dw.exact.train(THREE, data=log_of([7], [0], [0], [0]))


def test_kl_on_counts_weights_each_pair_by_its_samples():
    log = log_of([0, 1], [0] * 9 + [1, 2, 3], [0] * 9 + [1] * 3, [0] * 12)
    run = dw.exact.train(log, loss="kl", rank=1, iterations=30)
    np.testing.assert_allclose(run.model.kernel[..., 0], 0.75, atol=1e-3)


def test_a_users_own_loss_is_a_plain_function():
    def toward_state_2(model, context):
        return -jnp.sum(model.kernel.expect(jnp.array([0.0, 0, 1])) * context.weights)

    run = dw.exact.train(THREE, loss=toward_state_2, iterations=20)
    assert run.model.kernel[..., 2].min() > 0.9
    assert run.config.loss.endswith(":toward_state_2")


def test_double_precision_stays_inside():
    seen = []
    run = dw.exact.train(
        THREE, max_norm=1, iterations=2, progress=lambda *_: seen.append(jnp.zeros(1).dtype)
    )
    assert run.model.kernel.dtype == run.values.dtype == np.float64
    np.testing.assert_allclose(run.model.kernel.sum(axis=2), 1, atol=1e-14)
    with pytest.raises(dw.InputError):
        dw.exact.train(THREE, rank=9)
    assert seen == [np.float32] * 2
    assert not jax.config.jax_enable_x64


def test_a_folder_holds_the_result_and_is_never_overwritten(tmp_path):
    run = dw.exact.train(THREE, max_norm=1, iterations=2, out=tmp_path / "run")
    assert json.loads((tmp_path / "run/result.json").read_text()) == run.to_dict()
    logits = load_file(tmp_path / "run/model.safetensors")["logits"]
    np.testing.assert_allclose(softmax(logits, axis=2), run.model.kernel)
    with pytest.raises(dw.InputError, match="never overwritten"):
        dw.exact.train(THREE, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "pmal"}, "Did you mean 'paml'"),
        ({"max_nrom": 1}, "Did you mean 'max_norm'"),
        ({"case": "d"}, "Unknown case"),
        ({"max_norm": -1}, "max_norm is -1"),
        ({"policy_step": float("nan")}, "policy_step is nan"),
        ({"iterations": 2.5}, "whole number"),
        ({"discount": 1}, r"need one in \[0, 1\)"),
        ({"planner": "value-iteration"}, "value iteration takes none"),
        ({"loss": "itervaml", "case": "a"}, "belong to the policy gradient"),
        ({"loss": "none", "rank": 2}, "no model to limit"),
        ({"features": np.zeros((2, 3, 1))}, r"shape \(3, 2, any\)"),
        ({"parameters": np.ones((3, 2)), "policy_limit": 0.5}, "beyond policy_limit"),
        ({"mu": [1, 1, 1]}, "mu: "),
        ({"data": "log.csv"}, "dw.read_log"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(settings, message, tmp_path):
    with pytest.raises(dw.InputError, match=message):
        dw.exact.train(THREE, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(dw.InputError, match="at most 2,000"):
        dw.exact.train(dw.examples.garnet(2001, 1, 1))
    with pytest.raises(dw.InputError, match="Give a low rank"):
        dw.exact.train(dw.examples.garnet(2000, 26, 1))


def test_a_diverging_fit_is_reported():
    with pytest.raises(RunError, match=r"not finite in iteration 1\. Lower model_rate"):
        dw.exact.train(THREE, loss="kl", preset="paper", model_rate=100)
