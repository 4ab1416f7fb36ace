"""Learning from a log, and the samples that a target needs. `probe` is in `probing`."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from dynaware import store
from dynaware.api.learned_folder import save_result
from dynaware.api.probing import probe
from dynaware.api.simulators import open_simulator
from dynaware.errors import InputError
from dynaware.formats.counts import read_counts
from dynaware.formats.logs import read_log
from dynaware.tabular.experience import Experience
from dynaware.tabular.learning import questions
from dynaware.tabular.learning.budgets import Budget, forecast_needs, worst_case_needs
from dynaware.tabular.learning.learned import Learned
from dynaware.tabular.learning.reporting import conclude
from dynaware.tabular.learning.sampling import before_sampling
from dynaware.tabular.learning.simulator import checked_range

__all__ = ["budget", "learn_from_log", "open_counts", "probe", "read_log"]


def open_counts(source: Any) -> Experience:
    """The counts in a result, in a folder that `probe` or `learn` wrote, or in a log."""
    if isinstance(source, Experience | Learned):
        return source if isinstance(source, Experience) else source.experience
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        if (kind := store.open_folder(source).get("kind")) not in ("probe", "learn"):
            raise InputError(f"{source} holds a {kind} result, and no counts. Give another folder.")
        return read_counts(Path(source)).experience
    return read_log(source)


def learn_from_log(
    log: Any,
    discount: float | None = None,
    *,
    horizon: int | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
    value_range: tuple[float, float] | None = None,
    start: Any = None,
    minimize: bool | None = None,
    cautious: bool = False,
    policy: Any = None,
    perturb: float = 0.0,
    seed: int = 0,
    out: store.PathLike | None = None,
) -> Learned:
    """Learn a policy from logged transitions, and say how far it can be trusted.

    Args:
        log: the result of `read_log`; a file or frame that it reads with no options; or a folder
            that `probe` or `learn` wrote.
        reward_range: the least and greatest reward that a step could ever bring, logged or not.
            Without it, there are no guarantees.
        start: a state, a mapping from states, or a probability for each. The default is where the
            log's episodes start, or uniform if it has none.
        cautious: leave the logged policy only where the data support that.
        seed: for the split of the samples that corrects the estimate's optimism.
        out: a new folder for the result and the counts.

    The other arguments are those of `probe`.
    """
    if out is not None:
        store.check_unused(Path(out))
    experience = _nonempty(open_counts(log))
    if minimize is not None:
        space = dataclasses.replace(experience.space, minimize=bool(minimize))
        experience = dataclasses.replace(experience, space=space)
    experience = questions.declare(experience, reward_range, start)
    if cautious and not experience.logged:
        raise InputError("A simulator's counts show no practice to keep to. Leave out cautious.")
    question = questions.ask(
        experience.space,
        discount=discount,
        horizon=horizon,
        confidence=confidence,
        value_range=value_range,
        policy=policy,
        cautious=cautious,
        perturb=perturb,
        seed=seed,
    )
    learned = conclude(experience, question)
    if out is not None:
        save_result(store.create_folder(out, "learn"), learned)
    return learned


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
    epsilon = questions.positive(epsilon, "epsilon")
    confidence = questions.checked_confidence(confidence)
    declared, known = checked_range(reward_range, "reward_range"), None
    if (model is not None) + (pilot is not None) + ((states, actions) != (None, None)) != 1:
        raise InputError("Give the problem once: a model, --states with --actions, or a --pilot.")
    if pilot is not None:
        known = questions.declare(_nonempty(open_counts(pilot)), declared)
    elif model is not None:
        known = before_sampling(open_simulator(model, declared))
    if known is None:
        pairs = questions.whole(states, "states") * questions.whole(actions, "actions")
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


def _nonempty(experience: Experience) -> Experience:
    if not experience.samples:
        raise InputError("There are no samples to learn from. Collect some first.")
    return experience
