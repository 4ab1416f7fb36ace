"""Theorems 4 and 5, which concern a whole run of projected model-based policy gradient."""

import numpy as np

from dynaware.exact.approximation import Point, approximation_error, stationarity, visit
from dynaware.exact.gradients import World
from dynaware.exact.inequalities import Setting, Status, Theory, at_point, join, times, under
from dynaware.exact.problems import Problem, dense

SEARCHED = 16
"""The printed suprema over Theta are searched at this many iterates, and as many random points."""


class Witness:
    """Watches a run, and keeps only what the theorems need of it."""

    def __init__(
        self, problem: Problem, nu: np.ndarray, first: np.ndarray, limit: float, iterations: int
    ) -> None:
        self.point = visit(problem, first, limit)
        self.setting = Setting(problem, nu, self.point)
        self.iterations, self.seen = iterations, 0
        self.searched = [self.point]
        self.stillest = stationarity(self.point), self.point
        self.least_gap = self.setting.gap(self.point)
        self.gradient_error = self.mean_distance = self.sup_distance = 0.0

    def observe(self, model: World, gradient_error: float, parameters: np.ndarray) -> None:
        """`model`, with this error in its gradient, has moved the policy on to `parameters`."""
        setting, point = self.setting, self.point
        variation = np.abs(under(point.policy, setting.kernel - dense(model))).sum(axis=1)
        concentrability = setting.concentrability(point.true.visits, setting.nu)
        self.mean_distance = max(self.mean_distance, times(concentrability, setting.nu @ variation))
        self.sup_distance = max(self.sup_distance, variation.max())
        self.gradient_error = max(self.gradient_error, gradient_error)

        self.point = point = visit(setting.problem, parameters, point.limit)
        self.stillest = min(self.stillest, (stationarity(point), point), key=lambda pair: pair[0])
        self.least_gap = min(self.least_gap, setting.gap(point))
        self.seen += 1
        if self.seen * (SEARCHED - 1) >= len(self.searched) * self.iterations:
            self.searched.append(point)

    def conclude(self, model: World, step: float, true_critic: bool) -> Theory:
        """The bounds at the last policy and the last model, and those on the whole run."""
        setting = self.setting
        horizon, beta = 1 / (1 - setting.discount), setting.constants.beta
        short = (
            ""
            if 0 < step * beta <= 1 + 1e-9
            else "it needs a step of at most 1/beta; set policy_step to theorem."
        )
        exact = (
            ""
            if abs(step * beta - 1) <= 1e-9
            else "it needs the step 1/beta; set policy_step to theorem."
        )
        critic = (
            "" if true_critic else "it needs the true critic: case a, fitted to the true kernel."
        )
        patient = "" if setting.discount >= 0.5 else "it needs a discount of at least 1/2."

        # Theorem 2 with p = 2, for the models that were used, each at the policy it was used for.
        distance = min(self.mean_distance, self.sup_distance)
        known = setting.constants
        by_theorem_2 = setting.discount * horizon**2 * known.q_max * known.b_2 * distance
        printed_4, printed_5 = (np.nan, np.nan) if exact else self._printed()
        repaired_4, repaired_5 = (
            np.nan if short else self._repaired(step, error)
            for error in (self.gradient_error, by_theorem_2)
        )
        searched = (
            "its suprema over Theta are maxima over sample points, so the bound may be higher."
        )
        rows = []
        for name, bound, unmet in (
            ("Theorem 4, printed", printed_4, exact),
            ("Theorem 4, repaired", repaired_4, short),
            ("Theorem 5, printed", printed_5, exact or critic or patient),
            ("Theorem 5, repaired", repaired_5, short or critic),
        ):
            printed = name.endswith("printed")
            status: Status = "false as printed" if printed else "proved"
            status, note = ("not applicable", unmet) if unmet else (status, searched * printed)
            rows.append(
                setting.claim(name, "least gap in the run", self.least_gap, bound, status, note)
            )
        if not short:
            least, bound = self.stillest[0], self._stationarity_bound(step, self.gradient_error)
            rows.append(setting.claim("Equation 28, repaired", "least stationarity", least, bound))
        quantities = {"epsilon_model": self.gradient_error, "e_model": distance}
        return join(at_point(setting, self.point, model), Theory(quantities, tuple(rows)))

    def _stationarity_bound(self, step: float, gradient_error: float) -> float:
        """Some iterate is this stationary: 4 sqrt(Q_max / (eta T)) + 3 epsilon_model.

        The paper applies a result on gradient ascent to the model's gradient, which in cases a
        and b is the gradient of no function, and comes from a new model at each step. Taking it
        as an inexact gradient of the true J costs the factor 3; docs/theory.md has the proof.
        """
        return 4 * (self.setting.constants.q_max / (step * self.seen)) ** 0.5 + 3 * gradient_error

    def _repaired(self, step: float, gradient_error: float) -> float:
        """The repaired Theorem 3 at the most stationary iterate, which needs no supremum."""
        setting, point = self.setting, self.stillest[1]
        error, length, gains = approximation_error(point, setting.best, setting.best_future)
        epsilon = self._stationarity_bound(step, gradient_error)
        gained = max(1, length) * epsilon + setting.conflict(point, gains)
        return (error + times(setting.best_concentrability, gained)) / (1 - setting.discount)

    def _printed(self) -> tuple[float, float]:
        setting, known, discount = self.setting, self.setting.constants, self.setting.discount
        fits = [approximation_error(p, setting.best, setting.best_future) for p in self._samples()]
        error, length = max(fit.error for fit in fits), max(1, *(fit.length for fit in fits))
        fourth = 4 * (known.q_max * known.beta / self.seen) ** 0.5 + self.gradient_error
        distance = min(self.mean_distance, 2 * self.sup_distance)
        fifth = 4 * known.actions * (14 * discount / self.seen) ** 0.5
        fifth += discount / (1 - discount) * distance
        fifth *= 4 * known.b_2 * known.q_max / (1 - discount)
        factor = times(setting.best_concentrability, length)
        return (
            (error + times(factor, fourth)) / (1 - discount),
            (error + times(factor, fifth)) / (1 - discount),
        )

    def _samples(self) -> list[Point]:
        points, limit = [*self.searched, self.stillest[1]], self.point.limit
        if limit == np.inf:
            return points
        draws = np.random.default_rng(0).uniform(-1, 1, (SEARCHED, *self.point.parameters.shape))
        # The policy is flattest at the corners, so w* is longest there: half the points go there.
        draws[::2] = np.sign(draws[::2])
        return points + [visit(self.setting.problem, limit * draw, limit) for draw in draws]
