"""From experience to a policy and all the evidence on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.approximate import Estimate, estimate, held_out_value
from dynaware.tabular.learning.choosing import (
    cautious_policy,
    logged_policy,
    luck_charge,
    plug_in_policy,
)
from dynaware.tabular.learning.guarantees import Guarantee, Origin, can_guarantee, guarantee
from dynaware.tabular.learning.stages import ByPair, Goal, Plan, assess


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked of the experience. With a `policy`, that is evaluated and none is learned."""

    goal: Goal
    confidence: float = 0.95
    policy: ByPair | None = None
    origin: Origin = "learned"
    cautious: bool = False
    perturb: float = 0.0
    seed: int = 0
    wary: bool = False  # Whether to apply the `luck_charge`.

    def choose(self, experience: Experience) -> ByPair:
        if self.policy is not None:
            return self.policy
        if self.cautious:
            return cautious_policy(experience, self.goal, self.confidence)
        bonus = self.rng(1).uniform(0, self.perturb, experience.space.num_pairs)
        weights = plug_in_policy(experience, self.goal, bonus)
        if not self.wary:
            return weights
        plan = assess(experience.padded_model, self.goal, weights)
        return plug_in_policy(
            experience, self.goal, bonus - luck_charge(experience, self.goal, plan)
        )

    def rng(self, purpose: int) -> np.random.Generator:
        """A stream apart from those of the sampling rounds, which count from 1."""
        return np.random.default_rng([self.seed, 0, purpose])


class Analysis(NamedTuple):
    """Everything here is in terms of rewards, also where the user's are costs."""

    plan: Plan
    bounds: Guarantee | None
    value: Estimate
    logged_value: float | None
    gain: Estimate | None


def fit(experience: Experience, question: Question) -> Plan:
    return assess(experience.padded_model, question.goal, question.choose(experience))


def analyse(experience: Experience, question: Question) -> Analysis:
    goal, confidence, given = question.goal, question.confidence, question.policy is not None
    plan, bounds = fit(experience, question), None
    if can_guarantee(experience, goal):
        bounds = guarantee(experience, goal, plan, confidence, question.origin)
    held_out = None if given else held_out_value(experience, goal, question.choose, question.rng(2))
    value = estimate(experience, goal, plan, held_out, confidence)
    if not experience.logged:
        return Analysis(plan, bounds, value, None, None)
    logged = assess(experience.padded_model, goal, logged_policy(experience, goal))
    gain = estimate(experience, goal, plan, held_out, confidence, logged)
    return Analysis(plan, bounds, value, value.plug_in - gain.plug_in, gain)


def certified_error(experience: Experience, bounds: Guarantee, *, given: bool) -> float:
    """At the start: the most that the policy can lose, or the width of a given one's bracket."""
    error = bounds.ceiling - bounds.floor if given else bounds.regret
    return float(experience.space.start @ error[0])
