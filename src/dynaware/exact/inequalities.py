"""The paper's inequalities at one policy and one model, each beside the quantity it bounds."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from scipy.special import rel_entr

from dynaware.exact import smoothness
from dynaware.exact.approximation import (
    Point,
    approximation_error,
    bellman_policy_error,
    best_policy,
    stationarity,
)
from dynaware.exact.gradients import World, compare
from dynaware.exact.problems import Problem, dense
from dynaware.results import Result

Status = Literal["proved", "false as printed", "not applicable"]


@dataclass(frozen=True)
class Bound:
    """The claim that `value`, which measures `quantity`, is at most `bound`."""

    name: str
    quantity: str
    value: float
    bound: float
    holds: bool | None  # None where the theorem's premises are not met.
    status: Status
    note: str


@dataclass(frozen=True, eq=False, repr=False)
class Theory(Result):
    """`theory["Theorem 3, repaired"]` is a Bound, and `theory.quantities` holds its ingredients."""

    quantities: dict[str, float]
    bounds: tuple[Bound, ...]

    def __getitem__(self, name: str) -> Bound:
        return {bound.name: bound for bound in self.bounds}[name]

    def columns(self) -> dict[str, Any]:
        return {key: [vars(row)[key] for row in self.bounds] for key in Bound.__annotations__}

    def summary(self) -> str:
        lines = [f"{'':34}{'quantity':28}{'value':>10}{'bound':>11}"]
        for row in self.bounds:
            remarks = ["BROKEN"] * (row.holds is False) + [row.status] * (row.status != "proved")
            numbers = f"{row.value:10.3g}{row.bound:11.3g}"
            lines.append(f"{row.name:34}{row.quantity:28}{numbers}  {', '.join(remarks)}".rstrip())
        lines += ["", *(f"{name:34}{value:.6g}" for name, value in self.quantities.items()), ""]
        return "\n".join(lines + [f"{row.name}: {row.note}" for row in self.bounds if row.note])


def times(*factors: float) -> float:
    """A product that is infinite if a factor is: an infinite coefficient promises nothing."""
    return np.inf if np.inf in factors else float(np.prod(factors))


class Mismatch(NamedTuple):
    """How far a model is from the truth under one policy, at each state."""

    variation: np.ndarray  # |Delta P^pi(.|x)|_1, from 0 to 2.
    divergence: np.ndarray  # KL(P^pi(.|x) || model^pi(.|x)).


def mismatch(truth: np.ndarray, model: np.ndarray) -> Mismatch:
    # Subtracting the differences, which sum to 0, keeps a tiny divergence from rounding away.
    divergence = np.sum(rel_entr(truth, model) - (truth - model), axis=-1)
    return Mismatch(np.abs(truth - model).sum(axis=-1), np.maximum(divergence, 0))


def under(policy: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """P^pi."""
    return np.einsum("sa,sao->so", policy, kernel)


class Setting:
    """What the theorems take as given: an MDP, a class of policies and three distributions."""

    def __init__(self, problem: Problem, nu: np.ndarray, point: Point) -> None:
        self.problem, self.nu = problem, nu
        self.discount = float(problem.discount)
        self.available = np.asarray(problem.family.available)
        self.kernel = dense(problem.truth)
        self.constants = smoothness.constants(problem)
        self.best, best = best_policy(problem, point)
        self.best_values = np.asarray(best.values)
        self.best_future = (1 - self.discount) * np.maximum(best.visits, 0)
        self.best_concentrability = self.concentrability(best.visits, np.asarray(problem.mu))

    def concentrability(self, visits: Any, reference: np.ndarray) -> float:
        """c_PG = max_x rho_gamma(x) / reference(x), over states that have actions. Definition 1."""
        future = (1 - self.discount) * np.asarray(visits)
        # A linear solve can leave rounding error at a state that is never reached.
        reached = self.available.any(axis=1) & (future > np.where(reference > 0, 0, 1e-14))
        with np.errstate(divide="ignore"):
            return float(np.max(future[reached] / reference[reached], initial=0))

    def gap(self, point: Point) -> float:
        """J_rho(best) - J_rho(pi)."""
        return float(np.dot(self.problem.rho, self.best_values - np.asarray(point.true.values)))

    def conflict(self, point: Point, gains: np.ndarray) -> float:
        """sum_x d(x) max(0, -w* . f(x)): what w* loses in some states to gain in others."""
        return float(np.dot(point.true.visits, np.maximum(-gains, 0)))

    def claim(
        self,
        name: str,
        quantity: str,
        value: Any,
        bound: Any,
        status: Status = "proved",
        note: str = "",
    ) -> Bound:
        if status == "not applicable":
            return Bound(name, quantity, float(value), np.nan, None, status, note)
        rounding = 1e-12 * self.constants.q_max * max(self.constants.b_2, 1) / (1 - self.discount)
        holds = bool(value <= bound * (1 + 1e-9) + rounding)
        return Bound(name, quantity, float(value), float(bound), holds, status, note)


def at_point(setting: Setting, point: Point, model: World) -> Theory:
    """Every bound that concerns one policy."""
    parts = (
        _gradient_bounds(setting, point, model),
        _value_bounds(setting, point, model),
        _smoothness_bounds(setting, point),
        _theorem_3(setting, point),
    )
    return join(*parts)


def join(*parts: Theory) -> Theory:
    quantities = {name: float(value) for part in parts for name, value in part.quantities.items()}
    return Theory(quantities, tuple(bound for part in parts for bound in part.bounds))


def _gradient_bounds(setting: Setting, point: Point, model: World) -> Theory:
    """Lemma 1, Theorem 2 and eq. 20, with gradients taken from rho."""
    problem, nu, discount, known = setting.problem, setting.nu, setting.discount, setting.constants
    real, _, found = jax.device_get(
        compare(problem.truth, model, problem.family, point.policy, problem.rho, problem.discount)
    )
    errors = {case: (found[case] - found["true"]).ravel() for case in "abc"}
    variation, divergence = mismatch(
        under(point.policy, setting.kernel), under(point.policy, dense(model))
    )
    concentrability = setting.concentrability(real.visits, nu)
    mean_divergence = nu[nu > 0] @ divergence[nu > 0]
    distances = {"mean": times(concentrability, nu @ variation), "sup": variation.max()}
    by_pinsker = {
        "mean": times(concentrability, np.sqrt(2 * mean_divergence)),
        "sup": np.sqrt(2 * divergence.max()),
    }
    q_max = np.abs(point.true.action_values)[setting.available].max()
    horizon = 1 / (1 - discount)

    rows = []
    # (18) bounds |f|_2 by Q B; (19) bounds |f|_inf by 2 Q B, whichever norm measures the model.
    for p, f_bound in ((2, q_max * known.b_2), (np.inf, 2 * q_max * known.b_inf)):
        error = np.linalg.norm(errors["a"], p)
        f_max = np.linalg.norm(point.local_gradients, p, axis=1).max()
        for name, quantity, value, factor, distance in (
            ("Lemma 1", "error in E f(X)", error / horizon, horizon * f_max, distances),
            ("Theorem 2", "gradient error, case a", error, horizon**2 * f_bound, distances),
            ("Equation 20", "gradient error, case a", error, horizon**2 * f_bound, by_pinsker),
        ):
            rows += [
                setting.claim(
                    f"{name}, p={p}, {kind}", quantity, value, times(discount, factor, by)
                )
                for kind, by in distance.items()
            ]

    # Not in the paper: the simulation lemma bounds the critic's error, and then (18) applies.
    reward_error = np.abs(np.subtract(model.rewards, np.asarray(problem.truth.rewards)))
    pairs = np.abs(setting.kernel - dense(model))[setting.available].sum(axis=1).max()
    critic = horizon * (reward_error[setting.available].max() + discount * q_max * pairs)
    by_case = {"b": horizon * known.b_2 * critic}
    by_case["c"] = by_case["b"] + discount * horizon**2 * q_max * known.b_2 * distances["sup"]
    rows += [
        setting.claim(
            f"Case {case}", f"gradient error, case {case}", np.linalg.norm(errors[case]), bound
        )
        for case, bound in by_case.items()
    ]
    quantities = {
        "concentrability": concentrability,
        "variation_mean": nu @ variation,
        "variation_sup": variation.max(),
        "kl_mean": mean_divergence,
        "kl_sup": divergence.max(),
    }
    return Theory(quantities, tuple(rows))


def _value_bounds(setting: Setting, point: Point, model: World) -> Theory:
    """Eq. 36 at the worst pair, for F = {V of the policy, V of the best policy}."""
    truth, learned = setting.kernel[setting.available], dense(model)[setting.available]
    values = np.stack([point.true.values, setting.best_values], axis=1)
    error, size = np.abs((truth - learned)[:, : len(values)] @ values).max(), np.abs(values).max()
    variation, divergence = mismatch(truth, learned)
    distances = {"variation": variation.max(), "KL": np.sqrt(2 * divergence.max())}
    rows = (
        setting.claim(f"Equation 36, {name}", "error in E V(x')", error, times(distance, size))
        for name, distance in distances.items()
    )
    return Theory({}, tuple(rows))


def _smoothness_bounds(setting: Setting, point: Point) -> Theory:
    known = setting.constants
    slope, curvature = smoothness.policy_derivatives(point)
    hessian = smoothness.return_curvature(setting.problem, point)
    rows = (
        setting.claim("Proposition 9, beta_1", "gradient of pi(a|x)", slope, known.beta_1),
        setting.claim("Proposition 9, beta_2", "Hessian of pi(a|x)", curvature, known.beta_2),
        setting.claim("Lemma 6, beta", "Hessian of J", hessian, known.beta),
    )
    return Theory({"q_max": known.q_max, "feature_norm": known.b_2}, rows)


def _theorem_3(setting: Setting, point: Point) -> Theory:
    """Step 24 of the proof changes measure on w* . f(x), which may be negative.

    The repair changes measure on its positive part.
    """
    error, length, gains = approximation_error(point, setting.best, setting.best_future)
    epsilon, concentrability = stationarity(point), setting.best_concentrability
    gained = np.dot(point.true.visits, np.maximum(gains, 0))
    printed = (error + times(concentrability, max(1, length), epsilon)) / (1 - setting.discount)
    repaired = (error + times(concentrability, gained)) / (1 - setting.discount)
    gap, quantity = setting.gap(point), "gap to the best policy"
    note = "it can fail where states share policy parameters, and holds for a table of logits."
    rows = (
        setting.claim("Theorem 3, printed", quantity, gap, printed, "false as printed", note),
        setting.claim("Theorem 3, repaired", quantity, gap, repaired),
    )
    quantities = {
        "best_concentrability": concentrability,
        "policy_approximation_error": error,
        "bellman_policy_error": bellman_policy_error(point, setting.available, setting.best_future),
        "w_norm": length,
        "stationarity": epsilon,
        "conflict": setting.conflict(point, gains),
    }
    return Theory(quantities, rows)
