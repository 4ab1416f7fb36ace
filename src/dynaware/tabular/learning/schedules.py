"""Rounds of sampling: the same for every pair, up to a budget, or until a certificate holds."""

from collections.abc import Callable

import numpy as np

from dynaware.errors import InputError
from dynaware.tabular.experience import MOST_SAMPLES, Experience
from dynaware.tabular.learning import allocation
from dynaware.tabular.learning.analysis import Question, certified_error, fit
from dynaware.tabular.learning.guarantees import guarantee
from dynaware.tabular.learning.sampling import Counts, Sampler

_FIRST_SHARE = 0.2  # Of a budget, spread evenly before anything is known.
_ROUNDS = 12
_FIRST_COUNT = 8  # For each pair, on the way to a certificate.


def needed_pairs(experience: Experience, question: Question) -> np.ndarray:
    """Whether each pair is worth sampling: all are, unless a policy is given."""
    if question.policy is None:
        return np.ones(experience.space.num_pairs, bool)
    return question.policy.max(axis=0) > 0


def spend(sampler: Sampler, question: Question, total: int) -> None:
    """Sample adaptively until the experience holds `total` samples."""
    goal, needed = question.goal, needed_pairs(sampler.experience, question)
    _begin(sampler, needed, max(int(_FIRST_SHARE * total / needed.sum()), 1), total)
    plan = fit(sampler.experience.as_rewards(), question)
    for target in [*np.geomspace(sampler.experience.samples, total, _ROUNDS + 1)[1:-1], total]:
        experience = sampler.experience.as_rewards()
        if int(target) <= experience.samples:
            continue
        if question.policy is None:
            plan = allocation.wary_plan(experience, goal, plan)
            shares = allocation.to_choose(experience, goal, plan)
        else:
            shares = allocation.to_evaluate(experience, goal, fit(experience, question))
        sampler.draw(allocation.top_up(experience.counts, shares, int(target) - experience.samples))


def certify(
    sampler: Sampler,
    question: Question,
    epsilon: float,
    total: int,
    report: Callable[[int, float], None],
) -> None:
    """Sample until `certified_error` is at most `epsilon`, or the experience holds `total`."""
    goal, given = question.goal, question.policy is not None
    needed = needed_pairs(sampler.experience, question)
    _begin(
        sampler, needed, int(np.clip(_FIRST_SHARE * total / needed.sum(), 1, _FIRST_COUNT)), total
    )
    while True:
        experience = sampler.experience.as_rewards()
        plan = fit(experience, question)
        bounds = guarantee(experience, goal, plan, question.confidence, question.origin)
        error = certified_error(experience, bounds, given=given)
        report(experience.samples, error)
        if error <= epsilon or experience.samples >= total:
            return
        # The last rounds are short, so that little is drawn beyond what the certificate needs.
        growth = np.clip(np.sqrt(error / epsilon) - 1, 0.1, 1)
        samples = min(int(np.ceil(growth * experience.samples)), total - experience.samples)
        shares = allocation.to_certify(experience, goal, plan, bounds, given=given)
        extra = allocation.top_up(experience.counts, shares, samples)
        if 2 * extra.sum() < samples:  # The pairs that matter have reached the limit.
            return
        sampler.draw(extra)


def check_budget(budget: int, pairs: int) -> None:
    if budget < pairs:
        raise InputError(
            f"A budget of {budget:,} cannot try each of {pairs:,} pairs once. Raise the budget."
        )


def _begin(sampler: Sampler, needed: np.ndarray, each: int, total: int) -> None:
    """Bring the `needed` pairs up to `each` samples, or to one if `total` allows no more."""
    counts: Counts = sampler.experience.counts
    left, unseen = max(total - int(counts.sum()), 0), needed & (counts == 0)
    check_budget(left, int(unseen.sum()))
    extra = np.maximum(min(each, MOST_SAMPLES) - counts, 0) * needed
    if extra.sum() > left:
        extra = unseen.astype(np.int64)
    if extra.any():
        sampler.draw(extra)
