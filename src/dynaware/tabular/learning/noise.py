"""The sampling noise of plug-in values, to first order."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from dynaware.tabular.experience import Experience
from dynaware.tabular.learning.stages import (
    ByPair,
    ByState,
    Goal,
    Plan,
    endless_as_infinite,
    shares,
    total,
)


def variance(
    experience: Experience, goal: Goal, terms: Sequence[tuple[ByPair, ByState]]
) -> Float[np.ndarray, "pairs"]:
    """One sample's variance of the sum, over stages and `terms` (d, V), of d (r + gamma V(s'))."""
    cells = experience.cells
    on_reward = sum(weight.sum(axis=0) for weight, _ in terms) + np.zeros(len(experience.counts))
    outcome = on_reward[cells.pair] * cells.mean
    for weight, values in terms:
        for stage, following in enumerate(goal.following(values)):
            outcome += weight[stage, cells.pair] * np.append(following, 0.0)[cells.next_state]
    outcome -= experience.average(outcome)[cells.pair]
    spread = experience.average(outcome**2) + on_reward**2 * experience.reward_variance
    return spread * experience.counts / np.maximum(experience.counts - 1, 1)


def step_variance(experience: Experience, goal: Goal, values: ByState) -> ByPair:
    """The variance of r + gamma V(s') at each stage."""
    one, ones = Goal(1.0), np.ones((1, experience.space.num_pairs))
    return np.array([variance(experience, one, [(ones, v[None])]) for v in goal.following(values)])


def extremes(experience: Experience, goal: Goal, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Each stage's least and greatest r + gamma V(s') that any pair has shown.

    A simulator's declared rewards count too. A log's are often far beyond any that occur.
    """
    cells, following = experience.cells, _following(experience, goal, plan)
    worst = np.array([(cells.least + v[cells.next_state]).min() for v in following])
    best = np.array([(cells.most + v[cells.next_state]).max() for v in following])
    if experience.reward_range and not experience.logged:
        low, high = experience.reward_range
        reachable = following if experience.may_end else following[:, :-1]
        if low < cells.least.min():
            worst = low + reachable.min(axis=1)
        if high > cells.most.max():
            best = high + reachable.max(axis=1)
    return worst, best


def surprises(experience: Experience, goal: Goal, plan: Plan) -> tuple[ByPair, ByPair]:
    """How far below and above its mean an outcome could lie that a pair has not shown yet."""
    worst, best = extremes(experience, goal, plan)
    below, above = plan.action_values - worst[:, None], best[:, None] - plan.action_values
    return np.maximum(below, 0), np.maximum(above, 0)


def usual_surprises(experience: Experience, goal: Goal, plan: Plan) -> list[ByPair]:
    """`surprises`, but no larger than the root mean square of those that the pairs have shown."""
    cells, seen = experience.cells, experience.counts > 0
    heads, means = experience.first_cell[:-1][seen], plan.action_values[:, seen]
    shown = np.zeros((2, *means.shape))
    for stage, following in enumerate(_following(experience, goal, plan)):
        ahead = following[cells.next_state]
        shown[0, stage] = np.minimum.reduceat(cells.least + ahead, heads) - means[stage]
        shown[1, stage] = np.maximum.reduceat(cells.most + ahead, heads) - means[stage]
    shown *= np.isfinite(endless_as_infinite(experience.padded_model, goal, means))
    usual = np.sqrt((shown**2).mean(axis=2, keepdims=True))
    return list(map(np.minimum, usual, surprises(experience, goal, plan), strict=True))


def _following(experience: Experience, goal: Goal, plan: Plan) -> np.ndarray:
    """The finite next values of each stage, and a 0 after them for END to look up."""
    finite = np.isfinite(endless_as_infinite(experience.padded_model, goal, plan.values))
    following = np.zeros((goal.stages, experience.space.num_states + 1))
    following[:, :-1] = goal.following(plan.values * finite)
    return following


def padded_variance(experience: Experience, goal: Goal, plan: Plan) -> ByPair:
    """`step_variance`, as if each pair had also had part of one sample at the extremes.

    Without it, a pair whose few samples happen to agree would seem to be known exactly.
    """
    below, above = surprises(experience, goal, plan)
    prior = (below + above) ** 2 / (4 * np.maximum(experience.counts, 1))
    return step_variance(experience, goal, plan.values) + prior


def pooled_variance(experience: Experience, goal: Goal, plan: Plan) -> ByPair:
    """A best guess at `step_variance`, in which a thin pair borrows from its state's other actions.

    It steers sampling, so it need not be safe, but it is never 0: no pair is starved for good.
    """
    space, counts = experience.space, experience.counts
    own, even = step_variance(experience, goal, plan.values), shares(space, counts > 0)
    spread = plan.action_values - total(space, even * plan.action_values)[:, space.pair_state]
    of_state = total(space, even * (own + spread**2))[:, space.pair_state]
    reach = sum(surprises(experience, goal, plan)) ** 2
    pooled = ((counts - 1) * own + 3 * of_state + 0.003 * reach) / (counts + 2)
    return np.where(counts > 0, pooled, reach / 4) + 1e-200
