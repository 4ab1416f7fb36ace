"""`learn_from_log`: from logged transitions or saved counts to a policy with its evidence."""

import dataclasses
from pathlib import Path
from typing import Any

from dynaware import store
from dynaware.api.counts import open_samples, save_result
from dynaware.errors import InputError
from dynaware.tabular.learning import questions
from dynaware.tabular.learning.learned import Learned
from dynaware.tabular.learning.reporting import conclude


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
    experience = open_samples(log)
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
