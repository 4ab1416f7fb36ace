"""The Dyna loop: collect, fit the model, plan (PAML, Algorithm 1)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dynaware.deep.collecting import Collector
from dynaware.deep.history import History
from dynaware.deep.learner import Learner
from dynaware.deep.schedule import first_update


def dyna(collector: Collector, learner: Learner) -> Iterator[dict[str, Any] | None]:
    """Run to the end, pausing after each stretch with a new row of metrics or None.

    Transitions that the history already holds are learned from as if they were arriving now.
    """
    config, history = learner.config, collector.history
    stretch, end = config.stretch, history.brought + config.steps
    log_every = max(round(config.log_every / stretch), 1) * stretch

    if not learner.progress.seen:
        first = first_update(config, history.brought)
        while history.size < min(first, end):
            collector.collect(None, min(history.size + stretch, first, end))
            yield None
        learner.absorb(history, min(first - stretch, end))

    while (until := learner.progress.seen + stretch) <= end:
        collector.collect(learner.explorer, until)
        learner.learn(history)
        step = until - history.brought
        yield None if step % log_every else learner.log(metrics_row(history, step, learner))
    # Too few steps for another stretch: they are kept, and learned from if the run is extended.
    collector.collect(learner.explorer, end)


def metrics_row(history: History, step: int, learner: Learner) -> dict[str, Any]:
    """The mean return of the episodes that ended since the last row, if any did."""
    since = learner.progress.metrics[-1]["step"] if learner.progress.metrics else 0
    returns = []
    for episode in reversed(history.episodes):
        if episode["step"] <= since:
            break
        if episode["step"] <= step:
            returns.append(episode["return"])
    seconds = history.records["seconds"][history.brought + step - 1]
    return {
        "step": step,
        "seconds": round(float(seconds), 3),
        "episode_return": float(np.mean(returns)) if returns else None,
    }
