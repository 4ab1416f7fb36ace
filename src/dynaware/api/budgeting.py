"""`budget`: the samples that a target accuracy needs."""

from typing import Any

import numpy as np

from dynaware.api.counts import open_samples
from dynaware.api.simulators import open_simulator
from dynaware.checks import checked_range, positive, whole
from dynaware.errors import InputError
from dynaware.tabular.learning import questions
from dynaware.tabular.learning.budgets import Budget, forecast_needs, worst_case_needs
from dynaware.tabular.learning.sampling import before_sampling


def budget(
    model: Any = None,
    *,
    epsilon: float,
    discount: float | None = None,
    states: int | None = None,
    actions: int | None = None,
    pilot: Any = None,
    horizon: int | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
    value_range: tuple[float, float] | None = None,
) -> Budget:
    """The samples that uniform sampling needs for the accuracy `epsilon`.

    Give the problem as one of: a `model` or simulator, of which only the size and the reward range
    are used; the numbers of `states` and `actions`, with rewards from 0 to 1 by default; or the
    counts of a `pilot`, in any form that `open_counts` takes, which adds forecasts. The bounds of
    the theory need a discount below 1 and no horizon; the forecasts do not.
    """
    epsilon = positive(epsilon, "epsilon")
    confidence = questions.checked_confidence(confidence)
    declared, known = checked_range(reward_range, "reward_range"), None
    if (model is not None) + (pilot is not None) + ((states, actions) != (None, None)) != 1:
        raise InputError("Give the problem once: a model, --states with --actions, or a --pilot.")
    if pilot is not None:
        known = questions.declare(open_samples(pilot), declared)
    elif model is not None:
        known = before_sampling(open_simulator(model, declared))
    if known is None:
        pairs = whole(states, "states", most=2**62) * whole(actions, "actions", most=2**62)
        declared = declared or (0.0, 1.0)
    else:
        pairs, declared = known.space.num_pairs, declared or known.reward_range
        discount = known.space.discount if discount is None else discount
    goal, needs = questions.checked_goal(discount, horizon), {}
    if declared and goal.discount < 1 and not goal.horizon:
        # An ending is a move to a state that pays 0 for ever.
        ends = known is not None and (known.may_end or known.space.terminal.any())
        span = np.ptp([*declared, 0] if ends else declared)
        needs = worst_case_needs(pairs, epsilon, goal.discount, float(span), confidence)
    if pilot is not None and known is not None:
        question = questions.ask(
            known.space,
            discount=discount,
            horizon=horizon,
            confidence=confidence,
            value_range=value_range,
        )
        needs |= forecast_needs(known, question, epsilon)
    if not needs:
        raise InputError(
            "The bounds need a reward range, a discount below 1 and no horizon. Give those, or a "
            "--pilot for a forecast."
        )
    return Budget(epsilon, confidence, goal.discount, goal.horizon, pairs, **needs)
