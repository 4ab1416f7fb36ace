"""Checks what a user asks for, once, before any sample is paid for."""

import dataclasses
from numbers import Real
from typing import Any

import numpy as np

from dynaware.checks import (
    check_size,
    checked_discount,
    checked_range,
    positive,
    whole,
    with_rounding,
)
from dynaware.errors import InputError
from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.analysis import Question
from dynaware.tabular.learning.guarantees import Origin
from dynaware.tabular.learning.stages import Goal
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning.policy_forms import read_policy

_MOST_STAGE_PAIRS = 50_000_000


def ask(
    space: MDP,
    *,
    discount: Any,
    horizon: Any,
    confidence: Any,
    value_range: Any = None,
    policy: Any = None,
    cautious: bool = False,
    perturb: Any = 0.0,
    seed: Any = 0,
) -> Question:
    goal = checked_goal(space.discount if discount is None else discount, horizon)
    check_size(goal.stages * space.num_pairs, "steps times pairs", _MOST_STAGE_PAIRS)
    if (declared := checked_range(value_range, "value_range")) is not None:
        low, high = declared
        goal = dataclasses.replace(goal, value_range=(-high, -low) if space.minimize else declared)
    perturb = positive(perturb, "perturb") if perturb else 0.0
    if (policy is not None) + bool(cautious) + bool(perturb) > 1:
        raise InputError("policy, cautious and perturb each decide the policy. Give one at most.")
    weights = None
    if policy is not None:
        given = read_policy(space, policy, goal.horizon)
        weights = np.array([given.probabilities(space.num_pairs, h) for h in range(goal.stages)])
    seed = whole(seed, "seed", least=0)
    confidence = checked_confidence(confidence)
    origin: Origin = "learned" if policy is None else "given"
    return Question(goal, confidence, weights, origin, bool(cautious), perturb, seed)


def checked_goal(discount: Any, horizon: Any) -> Goal:
    if discount is None and horizon is None:
        raise InputError(
            "Give a discount (--discount 0.95, or 1 for the total reward) or a horizon (--horizon)."
        )
    discount = checked_discount(1.0 if discount is None else discount)
    return Goal(discount, None if horizon is None else whole(horizon, "horizon"))


def checked_confidence(confidence: Any) -> float:
    if not (isinstance(confidence, Real) and 0.5 <= float(confidence) < 1):
        raise InputError(f"confidence is {confidence!r}. Give a number from 0.5 to below 1.")
    return float(confidence)


def declare(experience: Experience, reward_range: Any, start: Any = None) -> Experience:
    """`experience` with a declared range, which its rewards must respect, and a start."""
    declared = checked_range(reward_range, "reward_range") or experience.reward_range
    cells, space = experience.cells, experience.space
    if declared is not None:
        low, high = with_rounding(*declared)
        outside = (cells.least < low) | (cells.most > high)
        for cell in np.flatnonzero(outside)[:1]:
            pair = cells.pair[cell]
            raise InputError(
                f"State {space.states[space.pair_state[pair]]}, action "
                f"{space.actions[space.pair_action[pair]]}: a reward of "
                f"{cells.least[cell] if cells.least[cell] < low else cells.most[cell]:g} lies "
                f"outside reward_range ({low:g}, {high:g}). Declare one that holds every reward."
            )
    space = space if start is None else space.with_start(start)
    return dataclasses.replace(experience, space=space, reward_range=declared)
