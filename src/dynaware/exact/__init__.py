"""Policy-aware model learning on finite MDPs, with exact gradients, and its theory as numbers."""

from dynaware.exact.arrays import (
    bounds,
    gradient_error,
    policy_gradient,
    sampled_gradient_error,
    to_arrays,
)
from dynaware.exact.config import PRESETS, ExactConfig
from dynaware.exact.distractors import clocked_garnet, with_cycle
from dynaware.exact.inequalities import Bound, Theory
from dynaware.exact.runs import ExactRun
from dynaware.exact.training import train

__all__ = [
    "PRESETS",
    "Bound",
    "ExactConfig",
    "ExactRun",
    "Theory",
    "bounds",
    "clocked_garnet",
    "gradient_error",
    "policy_gradient",
    "sampled_gradient_error",
    "to_arrays",
    "train",
    "with_cycle",
]
