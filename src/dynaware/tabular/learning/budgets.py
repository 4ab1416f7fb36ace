"""How many samples an accuracy needs: by the theory's bounds, and by a forecast from a pilot."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.results import Result
from dynaware.tabular.experience import MOST_SAMPLES, Experience
from dynaware.tabular.learning.analysis import Question, certified_error, fit
from dynaware.tabular.learning.approximate import estimate
from dynaware.tabular.learning.guarantees import can_guarantee, guarantee


@dataclass(frozen=True)
class Need:
    """The samples for each pair, and in all, that one method asks for; None if past the limit."""

    per_pair: int | None
    total: int | None
    kind: str  # "guarantee", "rate" or "forecast"
    claim: str


@dataclass(frozen=True, eq=False, repr=False)
class Budget(Result):
    """Samples needed under uniform sampling. A field is None where its inputs are missing."""

    epsilon: float
    confidence: float
    discount: float
    horizon: int | None
    pairs: int
    hoeffding: Need | None = None
    variance_aware: Need | None = None
    singh_yee: Need | None = None
    minimax_rate: Need | None = None
    forecast_certified: Need | None = None
    forecast_approximate: Need | None = None

    def columns(self) -> dict[str, Any]:
        needs = {name: need for name, need in vars(self).items() if isinstance(need, Need)}
        rows = [{"method": name} | vars(need) for name, need in needs.items()]
        for row in rows:  # The worst cases overflow 64-bit integers.
            row.update({name: float(row[name] or math.inf) for name in ("per_pair", "total")})
        return {name: [row[name] for row in rows] for name in rows[0]}

    def summary(self) -> str:
        lines = [
            f"Samples for epsilon {self.epsilon:g} at {100 * self.confidence:g}% confidence: "
            f"{self.pairs:,} pairs, discount {self.discount:.12g}",
            "",
            f"{'method':22}{'a pair':>10}{'in all':>10}  {'kind':11}claim",
        ]
        for name, each, total, kind, claim in zip(*self.columns().values(), strict=True):
            lines.append(f"{name:22}{each:10.3g}{total:10.3g}  {kind:11}{claim}")
        lines.append("")
        if self.minimax_rate:
            lines.append(
                "The guarantees hold for any MDP of this size whose mean rewards are known."
            )
            lines.append(
                "The rate leaves out unknown constants and logarithms. It is no guarantee."
            )
        if self.forecast_approximate:
            lines.append("A forecast assumes that later samples will look like the pilot's.")
        return "\n".join(lines)


def hoeffding_error(
    pairs: int, per_pair: float, discount: float, reward_span: float = 1.0, confidence: float = 0.95
) -> float:
    """gamma span sqrt(2 log(2 pairs / delta) / (N (1 - gamma)^4)), for known rewards.

    It bounds max |Q_hat - Q|, for one policy or the optimum. Chi (2023), "Analysis: Hoeffding's
    inequality".
    """
    level = math.log(2 * pairs / (1 - confidence))
    return discount * reward_span * math.sqrt(2 * level / per_pair) / (1 - discount) ** 2


def bernstein_error(
    pairs: int, per_pair: float, discount: float, reward_span: float = 1.0, confidence: float = 0.95
) -> float:
    """The same error by the empirical Bernstein inequality and the law of total variance.

    With H = 1 / (1 - gamma) and b = sqrt(2 log(4 pairs / delta) / (N - 1)), it is
    span (b sqrt(H^3 / 2) + 7 gamma (b H)^2 / 6) / (1 - gamma b H). docs/budget.md derives it.
    """
    steps, level = 1 / (1 - discount), math.log(4 * pairs / (1 - confidence))
    b = math.sqrt(2 * level / (per_pair - 1)) if per_pair > 1 else math.inf
    error = b * math.sqrt(steps**3 / 2) + 7 * discount * (b * steps) ** 2 / 6
    left = 1 - discount * b * steps
    return reward_span * error / left if left > 0 else math.inf


def worst_case_needs(
    pairs: int, epsilon: float, discount: float, reward_span: float, confidence: float
) -> dict[str, Need]:
    """What suffices for every MDP of this size."""

    def need(bound: Callable[..., float], error: float, claim: str) -> Need:
        def enough(per_pair: int) -> bool:
            return bound(pairs, per_pair, discount, reward_span, confidence) <= error

        return _need(_least(enough, 10**200), pairs, "guarantee", claim)

    values, policy = "action values within epsilon", "greedy policy within epsilon"
    rate = math.ceil(min(reward_span / epsilon, 1e100) ** 2 / (1 - discount) ** 3)
    return {
        "hoeffding": need(hoeffding_error, epsilon, values),
        "variance_aware": need(bernstein_error, epsilon, values),
        # Singh and Yee (1994): the greedy policy loses at most 2 / (1 - gamma) times Q's error.
        "singh_yee": need(hoeffding_error, epsilon * (1 - discount) / 2, policy),
        "minimax_rate": _need(max(rate, 1), pairs, "rate", "span^2 / ((1 - discount)^3 epsilon^2)"),
    }


def forecast_needs(pilot: Experience, question: Question, epsilon: float) -> dict[str, Need]:
    """What this MDP would need if its transitions were the pilot's."""
    if unseen := np.count_nonzero(pilot.counts == 0):
        raise InputError(
            f"The pilot has no sample of {unseen:,} of its {len(pilot.counts):,} pairs, so it "
            "cannot say what they need. Make one with `dynaware probe --per-pair`."
        )
    pilot = dataclasses.replace(pilot.as_rewards(), fixed=True, logged=False)
    goal, confidence, plan = question.goal, question.confidence, fit(pilot, question)

    def scaled(per_pair: int) -> Experience:
        cells = pilot.cells
        samples = np.maximum(np.round(pilot.frequency * per_pair), 1).astype(np.int64)
        scatter = cells.scatter * samples / cells.samples
        return pilot.with_cells(cells._replace(samples=samples, scatter=scatter))

    def narrow(per_pair: int) -> bool:
        low, high = estimate(scaled(per_pair), goal, plan, None, confidence).interval
        return high - low <= 2 * epsilon

    def certified(per_pair: int) -> bool:
        bounds = guarantee(scaled(per_pair), goal, plan, confidence)
        return certified_error(pilot, bounds, given=False) <= epsilon

    tests = {"forecast_approximate": (narrow, "start value within epsilon, approximately")}
    if can_guarantee(pilot, goal):
        tests["forecast_certified"] = certified, "policy certified within epsilon at the start"
    return {
        name: _need(_least(test, MOST_SAMPLES, 0.02), pilot.space.num_pairs, "forecast", claim)
        for name, (test, claim) in tests.items()
    }


def _least(enough: Callable[[int], bool], most: int, tolerance: float = 0.0) -> int | None:
    """The least n up to `most` that is `enough`, to a relative `tolerance`."""
    low, high = 0, most
    if not enough(high):
        return None
    while high - low > max(1, tolerance * low):
        middle = max(math.isqrt(low * high), low + 1) if high > 2 * low else (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _need(per_pair: int | None, pairs: int, kind: str, claim: str) -> Need:
    return Need(per_pair, per_pair and per_pair * pairs, kind, claim)
