"""Approximate intervals for a policy's start value, and for its gain over the logged policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.choosing import logged_policy
from dynaware.tabular.learning.guarantees import value_limits
from dynaware.tabular.learning.noise import (
    extremes,
    surprises,
    usual_surprises,
    variance,
)
from dynaware.tabular.learning.stages import (
    ByPair,
    Goal,
    Plan,
    endless_as_infinite,
    policy_values,
    total,
)

Chooser = Callable[[Experience], ByPair]

_UNSEEN = 0.5
"""An outcome that n samples have missed is allowed the probability _UNSEEN * z^2 / n."""


class Estimate(NamedTuple):
    plug_in: float
    held_out: float
    interval: tuple[float, float]


def estimate(
    experience: Experience,
    goal: Goal,
    plan: Plan,
    held_out: float | None,
    confidence: float,
    baseline: Plan | None = None,
) -> Estimate:
    """The start value of `plan`, less that of the logged `baseline` if one is given.

    The interval spans the plug-in and the `held_out` figure, and extends by the first-order error,
    sum of d^2 Var(r + gamma V(s')) / n with d the discounted visits, and by what was never seen.
    """
    space, counts = experience.space, experience.counts
    seen, n = counts > 0, np.maximum(counts, 1)
    z = float(ndtri((1 + confidence) / 2))
    value, visits, terms = start_value(experience, plan), plan.visits, [(plan.visits, plan.values)]
    held_out = value if held_out is None else held_out
    noise = 0.0
    if baseline is not None:
        base = start_value(experience, baseline)
        value, held_out, visits = value - base, held_out - base, visits - baseline.visits
        terms.append((-baseline.visits, baseline.values))
        noise = _habit_noise(experience, baseline)
    noise += (variance(experience, goal, terms) / n).sum()

    more, fewer = np.maximum(visits, 0), np.maximum(-visits, 0)
    chance = np.minimum(_UNSEEN * z**2 / n, 1) * seen

    def hidden(below: ByPair, above: ByPair) -> np.ndarray:
        """What an outcome that each pair has missed could take off the figure, and add to it."""
        sides = more * below + fewer * above, more * above + fewer * below
        return np.sum(sides, axis=1) * chance

    # Every pair may hide a usual surprise, and any one of them the worst.
    usual = (hidden(*usual_surprises(experience, goal, plan)) ** 2).sum(axis=1)
    worst = (hidden(*surprises(experience, goal, plan)) ** 2).max(axis=1)
    down, up = np.sqrt(z**2 * noise + np.maximum(usual, worst))
    optimism = max(value - held_out, 0)
    down = np.hypot(down, optimism / 2)  # It is only estimated.
    if not (experience.fixed or experience.logged):
        down += optimism / 2  # Adaptive sampling follows luck, and so leaves some in both halves.
    # The model gives 0 to an unseen pair, where anything within the limits may follow.
    bottom, top = limits = value_limits(experience, goal)
    if not seen.all():
        least, most = np.where(np.isfinite(limits), limits, extremes(experience, goal, plan))
        loss, prize = np.maximum(-least, 0), np.maximum(most, 0)
        more, fewer = more[:, ~seen].sum(axis=1), fewer[:, ~seen].sum(axis=1)
        down, up = down + more @ loss + fewer @ prize, up + more @ prize + fewer @ loss
    rounding = 1e-11 * space.start @ np.abs(plan.values[0])
    low, high = min(value, held_out) - down - rounding, max(value, held_out) + up + rounding
    if baseline is None and experience.reward_range and not space.start[space.terminal].any():
        low, high = np.clip([low, high], min(bottom[0], value), max(top[0], value))
    if np.isinf(endless_as_infinite(experience.padded_model, goal, np.array([low, high]))).any():
        low, high = -np.inf, np.inf
    return Estimate(value, held_out, (float(low), float(high)))


def start_value(experience: Experience, plan: Plan) -> float:
    return float(experience.space.start @ plan.values[0])


def held_out_value(
    experience: Experience, goal: Goal, choose: Chooser, rng: np.random.Generator
) -> float:
    """The mean start value, on each half of the samples, of the policy that the other chooses."""
    space = experience.space
    *halves, shared = split(experience, rng)
    values = []
    for train, test in (halves, halves[::-1]):
        weights = choose(train)
        # A pair that both halves share may have been chosen for its luck: follow the counts there.
        untested = total(space, (weights == 1) * shared * 1.0)[:, space.pair_state] > 0
        weights = np.where(untested, logged_policy(test, goal), weights)
        values.append(space.start @ policy_values(test.padded_model, goal, weights)[0][0])
    return float(np.mean(values))


def split(
    experience: Experience, rng: np.random.Generator
) -> tuple[Experience, Experience, np.ndarray]:
    """Two halves, as if by a coin for each sample, and the pairs too thin to split, which both get.

    Only the moments of a cell's rewards are kept, so its halves' means are drawn as normal.
    """
    cells = experience.cells
    first = rng.binomial(cells.samples, 0.5)
    in_first = np.bincount(cells.pair, first, experience.space.num_pairs)
    shared = (experience.counts > 0) & ((in_first == 0) | (in_first == experience.counts))
    second, whole = cells.samples - first, shared[cells.pair]
    noisy = np.flatnonzero((cells.scatter > 0) & ~whole)
    n = cells.samples[noisy]
    spread = np.sqrt(cells.scatter[noisy] / (n - 1) * first[noisy] * (second[noisy] / n))
    excess = spread * rng.standard_normal(len(noisy))  # Of the first half's sum of rewards.
    halves = []
    for samples, sign in ((first, 1), (second, -1)):
        samples, mean = np.where(whole, cells.samples, samples), cells.mean.copy()
        mean[noisy] += sign * excess / np.maximum(samples[noisy], 1)
        half = cells._replace(
            samples=samples, mean=mean, scatter=cells.scatter * samples / cells.samples
        )
        halves.append(experience.with_cells(half.take(np.flatnonzero(samples))))
    return halves[0], halves[1], shared


def _habit_noise(experience: Experience, baseline: Plan) -> float:
    """The variance of the logged policy's value that comes from estimating its probabilities."""
    space = experience.space
    advantage = baseline.action_values - baseline.values[:, space.pair_state]
    effect = (total(space, baseline.visits)[:, space.pair_state] * advantage).sum(axis=0)
    spread = total(space, baseline.weights[0] * effect**2)
    return float((spread / np.maximum(total(space, experience.counts), 1)).sum())
