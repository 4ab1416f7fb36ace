"""Where the next samples should go.

Each rule gives the share of all samples that each pair should have in the end. The rules only
steer: no guarantee depends on them.
"""

import numpy as np
from jaxtyping import Float

from dynaware.tabular.experience import MOST_SAMPLES, Experience
from dynaware.tabular.learning.choosing import luck_charge, plug_in_policy
from dynaware.tabular.learning.guarantees import Guarantee
from dynaware.tabular.learning.noise import pooled_variance, surprises, usual_surprises
from dynaware.tabular.learning.sampling import Counts
from dynaware.tabular.learning.stages import (
    ByPair,
    Goal,
    Plan,
    assess,
    largest,
    shares,
    total,
    visits,
)

Shares = Float[np.ndarray, "pairs"]

# Tuned on Garnets, FrozenLake, RiverSwim and ICU-Sepsis; benchmarks/learning checks other seeds.
_SHARPNESS = 0.25  # Actions are rivals if their gap is within about this many standard errors.
_WARINESS = 0.4  # The full luck charge would shut thin rivals out of further samples.
_DOWNSTREAM = 0.3  # The share for the values that actions are compared by.


def wary_plan(experience: Experience, goal: Goal, previous: Plan) -> Plan:
    """The plug-in plan after part of the `luck_charge`, by the values of the `previous` one."""
    charge, model = _WARINESS * luck_charge(experience, goal, previous), experience.padded_model
    weights = plug_in_policy(experience, goal, -charge)
    return assess(model.with_rewards(model.rewards - charge), goal, weights)


def to_choose(experience: Experience, goal: Goal, plan: Plan) -> Shares:
    """Shares that cut the expected regret.

    Choosing between two actions whose gap is z standard errors s loses, for each visit to their
    state, an amount that grows with s^2 at the rate density(z) / 2s. Summed, that is a weighted sum
    of variance / n over pairs, which is least for n proportional to sqrt(weight * variance). The
    density is Student's, whose tails give an action that began badly another chance.
    """
    space, of = experience.space, experience.space.pair_state
    noise = pooled_variance(experience, goal, plan)
    error = noise / np.maximum(experience.counts, 1)
    error = _SHARPNESS * np.sqrt(error + total(space, plan.weights * error)[:, of])
    gap = (plan.values[:, of] - plan.action_values) * (experience.counts > 0)
    density = (1 + np.minimum(np.maximum(gap, 0) / error, 1e50) ** 2 / 3) ** -2
    plausible = visits(experience.padded_model, goal, shares(space, density**2))
    stakes = total(space, plausible)[:, of] * density / error * (1 - plan.weights)
    stakes += plan.weights * total(space, stakes)[:, of]
    deciding = np.sqrt((stakes * noise).sum(axis=0))
    # A pair that the policy relies on is also checked for a rare loss that it has not shown yet.
    rare = surprises(experience, goal, plan)[0] - usual_surprises(experience, goal, plan)[0]
    hidden = rare**2 / np.maximum(experience.counts, 1)
    return _unit(deciding) + _DOWNSTREAM * _unit((plausible * np.sqrt(noise + hidden)).sum(axis=0))


def to_evaluate(experience: Experience, goal: Goal, plan: Plan) -> Shares:
    """Neyman's shares, visits times standard deviation, with a little for pairs not yet reached."""
    noise = pooled_variance(experience, goal, plan)
    return _unit((plan.visits * np.sqrt(noise)).sum(axis=0)) + 0.05 * _unit(
        plan.weights.max(axis=0)
    )


def to_certify(
    experience: Experience, goal: Goal, plan: Plan, bounds: Guarantee, *, given: bool
) -> Shares:
    """Shares that narrow the guarantee on the regret, or on the value of a `given` policy.

    Either is a sum of visits * c / sqrt(n) over pairs, least for n proportional to
    (visits * c)^(2/3). For the regret, the visits are those that follow an open comparison.
    """
    space, of, model = experience.space, experience.space.pair_state, experience.padded_model
    span = bounds.high.values.max() - bounds.low.values.min() + np.ptp(experience.reward_range or 0)
    width = np.sqrt(pooled_variance(experience, goal, plan))
    width += 2 * span / np.sqrt(np.maximum(experience.counts, 1))

    def cube_root_rule(weight: ByPair) -> Shares:
        return _unit((weight * width).sum(axis=0) ** (2 / 3))

    if given:
        return cube_root_rule(plan.visits) + 0.05 * _unit(plan.weights.max(axis=0))
    chosen = total(space, plan.weights * bounds.low.action_values)[:, of]
    overlap = np.maximum(bounds.high.action_values - chosen, 0) + 1e-200 * plan.weights
    hopeful = overlap / largest(space, overlap)[:, of]
    rivals = overlap * (1 - plan.weights)
    most = largest(space, rivals)[:, of]
    contested = np.where(most > 0, rivals / np.maximum(most, 1e-300) + plan.weights, 0)
    onward = shares(space, hopeful**2 + plan.weights)
    flow = visits(model, goal, onward, total(space, plan.visits)[:, of] * contested)
    # The worst case strays from the paths seen, so every pair keeps a small share.
    rest = 0.05 * cube_root_rule(plan.visits) + 0.01 / space.num_pairs
    return cube_root_rule(flow) + rest


def top_up(counts: Counts, target: Shares, samples: int) -> Counts:
    """`samples` more, for the pairs furthest below their `target` share; fewer past the limit."""
    order = np.flatnonzero(target > 0)
    order = order[np.argsort(counts[order] / target[order])]
    level = ((samples + np.cumsum(counts[order])) / np.cumsum(target[order])).min()
    running = np.cumsum(np.maximum(level * target - counts, 0))
    extra = np.diff(np.round(running * (samples / running[-1])).astype(np.int64), prepend=0)
    return np.minimum(extra, MOST_SAMPLES - counts)


def _unit(scores: np.ndarray) -> Shares:
    return scores / (scores.sum() or 1)
