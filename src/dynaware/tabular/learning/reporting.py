"""Puts an analysis into the user's terms: ids, costs, and what the evidence assumes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dynaware.tabular.experience import Experience
from dynaware.tabular.learning import allocation
from dynaware.tabular.learning.analysis import Analysis, Question, analyse, certified_error
from dynaware.tabular.learning.guarantees import value_limits
from dynaware.tabular.learning.learned import Learned, Status
from dynaware.tabular.learning.stages import ByPair, Goal, endless_as_infinite, total

_WANTED = 10


def conclude(
    experience: Experience,
    question: Question,
    epsilon: float | None = None,
    notes: Sequence[str] = (),
) -> Learned:
    """The policy that `question` asks for, with all its evidence."""
    space, goal, given = experience.space, question.goal, question.policy is not None
    rewards = experience.as_rewards()
    plan, bounds, value, logged_value, gain = analysis = analyse(rewards, question)
    seen = experience.counts > 0
    dead = ~space.terminal & (total(space, seen) == 0)

    def signed(figure: Any) -> Any:
        """In the user's sign. Subtraction, unlike negation, leaves no -0.0."""
        figure = endless_as_infinite(rewards.padded_model, goal, np.asarray(figure))
        figure = 0.0 - figure if space.minimize else figure
        return figure if figure.ndim else float(figure)

    def between(low: Any, high: Any) -> tuple[Any, Any]:
        return (0.0 - high, 0.0 - low) if space.minimize else (low, high)

    optimal = own = (None, None)
    status: Status = "done"
    if bounds is not None:
        optimal = between(bounds.low.values[0], bounds.high.values[0])
        own = between(bounds.floor[0], bounds.ceiling[0])
        if epsilon is not None:
            reached = certified_error(rewards, bounds, given=given) <= epsilon
            status = "certified" if reached else "not_certified"
    informative = bounds is not None and _informative(rewards, goal, analysis)
    values = signed(plan.values)
    return Learned(
        states=space.states,
        actions=space.actions,
        policy=_policy(experience, question, plan.weights, dead),
        values=values[0],
        action_values=space.by_action(np.where(seen, signed(plan.action_values[0]), np.nan)),
        start=space.start,
        start_value=signed(value.plug_in),
        held_out_value=signed(value.held_out),
        start_interval=between(*value.interval),
        optimal_low=optimal[0],
        optimal_high=optimal[1],
        policy_low=own[0],
        policy_high=own[1],
        regret_bound=None if bounds is None else certified_error(rewards, bounds, given=False),
        guarantee="given" if informative else "too_few_samples" if bounds else "no_range",
        logged_value=None if logged_value is None else signed(logged_value),
        gain=None if gain is None else gain.plug_in,
        gain_interval=None if gain is None else gain.interval,
        departures=_departures(experience, plan.weights) if question.cautious else None,
        wanted=_wanted(rewards, question, analysis),
        samples=experience.samples,
        counts=space.by_action(experience.counts, 0).astype(np.int64),
        pairs=space.num_pairs,
        unseen_pairs=int((~seen).sum()),
        dead_ends=space.states[dead],
        status=status,
        epsilon=epsilon,
        confidence=question.confidence,
        discount=goal.discount,
        horizon=goal.horizon,
        minimize=space.minimize,
        evaluated=given,
        reward_range=experience.reward_range,
        assumptions=_assumptions(experience, question, guaranteed=bounds is not None),
        notes=(*experience.notes, *notes, *_cautions(experience, question, dead, values)),
        experience=experience,
        weights=plan.weights,
        stage_values=values,
    )


def _informative(experience: Experience, goal: Goal, analysis: Analysis) -> bool:
    """Whether the guarantee at the start rules out a hundredth of what the range allows."""
    assert analysis.bounds is not None
    bottom, top = value_limits(experience, goal)[:, 0]
    space = experience.space
    width = space.start @ (analysis.bounds.ceiling - analysis.bounds.floor)[0]
    return bool(width <= 0.99 * (top - bottom) * space.start[~space.terminal].sum())


def _policy(
    experience: Experience, question: Question, weights: ByPair, dead: np.ndarray
) -> np.ndarray:
    space, timed = experience.space, question.goal.horizon is not None
    acting = weights if question.policy is not None else weights * ~dead[space.pair_state]
    if question.cautious or ((acting > 0) & (acting < 1)).any():
        table = np.array([space.by_action(row, 0.0) for row in acting])
    else:
        stage, pair = np.nonzero(acting)
        taken = np.full((len(weights), space.num_states), -1)
        taken[stage, space.pair_state[pair]] = pair
        table = space.action_ids(taken)
    return table if timed else table[0]


def _pair(experience: Experience, pair: int) -> dict[str, Any]:
    space = experience.space
    return {
        "state": space.states.item(space.pair_state[pair]),
        "action": space.actions.item(space.pair_action[pair]),
        "samples": int(experience.counts[pair]),
    }


def _departures(experience: Experience, weights: ByPair) -> list[dict[str, Any]]:
    space, counts = experience.space, experience.counts
    logged_share = counts / np.maximum(total(space, counts), 1)[space.pair_state]
    changed = np.flatnonzero((weights[0] == 1) & (counts > 0) & (logged_share < 1))
    return [
        _pair(experience, p) | {"logged_share": float(logged_share[p])} for p in changed.tolist()
    ]


def _wanted(experience: Experience, question: Question, analysis: Analysis) -> list[dict[str, Any]]:
    """Ranked by what one more sample takes off the sum of share^2 / n that the shares minimise."""
    rule = allocation.to_choose if question.policy is None else allocation.to_evaluate
    n = experience.counts + 0.5
    worth = rule(experience, question.goal, analysis.plan) ** 2 / (n * (n + 1))
    best = np.argsort(-worth, kind="stable")[:_WANTED]
    return [_pair(experience, pair) for pair in best if worth[pair] > 0]


def _assumptions(experience: Experience, question: Question, *, guaranteed: bool) -> dict[str, str]:
    goal = question.goal
    assumed = {
        "all": "The state is Markov, and the process does not change."
        + " Nothing unrecorded drove the logged actions." * experience.logged,
        "approximate": "It rests on a normal approximation, and cannot allow for a large reward "
        f"or loss that the {'log' if experience.logged else 'samples'} never showed."
        + " The policy was not chosen on these samples."
        * (question.origin == "given"),
    }
    if guaranteed:
        assert experience.reward_range is not None
        what = "cost" if experience.space.minimize else "reward"
        text = "Every {} lies in [{:g}, {:g}]".format(what, *experience.reward_range)
        if goal.value_range:
            ends = -np.array(goal.value_range) if experience.space.minimize else goal.value_range
            text += ", and every policy's values in [{:g}, {:g}]".format(*sorted(np.add(ends, 0)))
        text += "." if experience.may_end else ". No step ends the episode."
        assumed["guaranteed"] = text + " No other actions exist." * experience.logged
    return assumed


def _cautions(
    experience: Experience, question: Question, dead: np.ndarray, values: np.ndarray
) -> list[str]:
    notes, unseen = [], int((experience.counts == 0).sum())
    if unseen:
        notes.append(
            f"{unseen:,} of {experience.space.num_pairs:,} pairs are unseen. None is recommended, "
            "and the guarantees allow them any outcome."
        )
    if dead.any():
        notes.append(
            f"{dead.sum():,} dead ends: states with no data. They count as 0 in the values and "
            "get no recommendation; the intervals allow for any action and outcome there."
        )
    if np.isinf(values).any():
        notes.append(
            "In the empirical MDP some episodes never finish, so their totals are infinite. "
            "Add samples, or give a discount below 1 or a horizon."
        )
    if question.perturb:
        notes.append(
            f"Planned with noise of 0 to {question.perturb:g} on each reward. The values and "
            "bounds are for the rewards without it."
        )
    return notes
