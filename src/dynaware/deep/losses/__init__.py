"""Model losses, each a pure function `loss(model, batch, planner, key) -> scalar`.

Also here is all that it takes to call them on your own models and data, or to write another.
"""

from collections.abc import Callable
from dataclasses import dataclass

from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.config import loss_terms
from dynaware.deep.losses.likelihood import focused, mle
from dynaware.deep.losses.policy_aware import paml, paml_per_start
from dynaware.deep.losses.value_aware import robust_vaml, robust_vaml_linear, vagram, vaml
from dynaware.deep.models import Predict, Prediction
from dynaware.deep.networks import Scalar
from dynaware.deep.planners.base import FixedPlanner, Planner
from dynaware.deep.policies import Deterministic, Gaussian, Softmax
from dynaware.deep.rollouts import imagine, shadow
from dynaware.importing import user_object

__all__ = [
    "Batch",
    "Deterministic",
    "FixedPlanner",
    "Gaussian",
    "Planner",
    "Prediction",
    "Softmax",
    "WeightedSum",
    "focused",
    "imagine",
    "mle",
    "named",
    "paml",
    "paml_per_start",
    "robust_vaml",
    "robust_vaml_linear",
    "shadow",
    "vagram",
    "vaml",
]

Loss = Callable[[Predict, Batch, Planner, Array], Scalar]

BUILT_IN: dict[str, Loss] = {
    loss.__name__.replace("_", "-"): loss
    for loss in (focused, paml, paml_per_start, mle, vaml, robust_vaml, robust_vaml_linear, vagram)
}


@dataclass(frozen=True)
class WeightedSum:
    terms: tuple[tuple[float, Loss], ...]

    def __call__(self, model: Predict, batch: Batch, planner: Planner, key: Array) -> Scalar:
        first, *rest = (weight * loss(model, batch, planner, key) for weight, loss in self.terms)
        return sum(rest, first)


def is_likelihood(loss: Loss) -> bool:
    """Whether it asks for the real next state and for nothing else."""
    if isinstance(loss, WeightedSum):
        return all(is_likelihood(term) for _, term in loss.terms)
    return loss in (mle, focused)


def named(text: str) -> Loss:
    """The loss that `--loss` means by `text`, such as `paml+0.1*mle` or `module:function`."""
    terms = loss_terms(text)
    return WeightedSum(tuple((w, BUILT_IN.get(name) or user_object(name)) for w, name in terms))
