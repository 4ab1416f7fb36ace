"""Pays the planner for unusual observations, until the task's own reward has said something.

A task that pays only at a goal looks the same everywhere until the goal is found, and undirected
noise seldom finds it.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from dynaware.deep.batch import Batch
from dynaware.deep.networks import Scalar

ENOUGH = 5
"""After this many signals, only the task's reward counts."""


def signals(records: np.ndarray, usual: float) -> int:
    """The transitions that paid other than the `usual` reward, or put an end to a usual cost."""
    ended = (records["terminated"] != 0) & (usual != 0)
    return int(np.count_nonzero((records["reward"] != usual) | ended))


def interest(signals: int, usual: float) -> float:
    """From 1 down to 0. Where each step pays, the task is to stay alive, and novelty is a risk."""
    return max(1 - signals / ENOUGH, 0.0) if usual <= 0 else 0.0


def with_bonus(batch: Batch, weight: Scalar) -> Batch:
    """The bonus is under `weight`, so at 1 a step that cost something still does."""
    distance = jnp.mean(batch.next_obs**2, -1)
    return replace(batch, reward=batch.reward + weight * distance / (1 + distance))
