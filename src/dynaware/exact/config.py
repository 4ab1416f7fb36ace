"""The settings of a run with exact gradients."""

import dataclasses
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

from dynaware.checks import MOST_ENTRIES, whole
from dynaware.errors import InputError, unknown

Case = Literal["a", "b", "c"]
Planner = Literal["gradient", "value-iteration"]
Optimizer = Literal["adam", "gradient"]
Projection = Literal["ball", "sphere"]
Reward = Literal["known", "learned"]
StepRule = Literal["auto", "theorem"]


@dataclass(frozen=True)
class ExactConfig:
    loss: str = "paml"
    """paml, kl (or mle), vaml, itervaml, robust-vaml, module:function, or none for no model."""
    case: Case = "c"
    """What the model gives the policy gradient: a, the states visited; b, the critic; c, both."""
    planner: Planner | None = None
    """By default value-iteration for itervaml, and the policy gradient for every other loss."""
    iterations: int = 300
    """Rounds of fitting the model and then taking one step of the planner."""
    discount: float | None = None
    """Below 1. By default the model's own, or else 0.9."""
    max_norm: float | None = None
    """Limit the Euclidean norm of the model's parameters."""
    rank: int | None = None
    """Limit the model to mixtures of this many next-state distributions."""
    reward_model: Reward = "known"
    """With a learned reward, PAML can match any gradient without any dynamics."""
    model_steps: int = 20
    """Optimiser steps on the model in each iteration."""
    model_rate: float = 0.03
    """The size of those steps."""
    optimizer: Optimizer = "adam"
    """How the model is fitted."""
    projection: Projection = "ball"
    """Keep the norm at most max-norm (ball) or exactly max-norm (sphere)."""
    policy_step: float | StepRule = "auto"
    """auto scales the step to the first gradient; theorem is 1/beta, the step of Theorem 4."""
    policy_limit: float | None = None
    """Keep each policy parameter between minus this and this."""
    theory: bool = False
    """Also evaluate the paper's bounds on this run."""
    seed: int = 0
    """Seeds the first factors of a model of limited rank."""

    def __post_init__(self) -> None:
        if not isinstance(self.loss, str):
            raise InputError(f"loss is {self.loss!r}. Give a name, such as 'paml'.")
        named = {
            "case": Case,
            "reward_model": Reward,
            "optimizer": Optimizer,
            "projection": Projection,
        }
        for name, choices in named.items():
            if getattr(self, name) not in get_args(choices):
                raise unknown(name, getattr(self, name), get_args(choices))
        if self.planner not in (None, *get_args(Planner)):
            raise unknown("planner", self.planner, get_args(Planner))
        for name, least in (("iterations", 1), ("model_steps", 1), ("seed", 0), ("rank", 1)):
            if name != "rank" or self.rank is not None:
                vars(self)[name] = whole(getattr(self, name), name, least, MOST_ENTRIES)
        check_not_negative("model_rate", self.model_rate)
        for name in ("max_norm", "policy_limit"):
            if getattr(self, name) is not None:
                check_not_negative(name, getattr(self, name))
        if not isinstance(self.policy_step, str):
            check_not_negative("policy_step", self.policy_step)
        elif self.policy_step not in get_args(StepRule):
            raise unknown("policy step", self.policy_step, [*get_args(StepRule), "a number"])
        if self.discount is not None:
            check_discount(self.discount)
        self._check_pairing()

    @property
    def chosen_planner(self) -> str:
        return self.planner or ("value-iteration" if self.loss == "itervaml" else "gradient")

    def _check_pairing(self) -> None:
        if self.loss == "none" and (self.rank is not None or self.max_norm is not None):
            raise InputError("Loss none learns no model to limit. Leave out rank and max_norm.")
        if self.chosen_planner == "gradient":
            if self.loss == "itervaml":
                raise InputError(
                    "itervaml is vaml with value iteration. For the policy gradient choose vaml."
                )
        elif self.loss == "paml":
            raise InputError(
                "paml matches a policy gradient, and value iteration takes none. "
                "Choose the loss itervaml, robust-vaml or kl."
            )
        elif (
            self.case != "c"
            or self.theory
            or self.policy_step != "auto"
            or self.policy_limit is not None
        ):
            raise InputError(
                "case, theory, policy_step and policy_limit belong to the policy gradient. "
                "Leave them out with value iteration."
            )


def check_not_negative(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} is {value!r}. Give a finite number that is not negative.")


def check_discount(value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(
            f"The discount is {value!r}, and exact gradients need one in [0, 1). "
            "Give another discount."
        )


PRESETS = {
    "default": ExactConfig(),
    # Appendix C.2 of the paper, with what its published code adds.
    "paper": ExactConfig(
        reward_model="learned",
        model_steps=200,
        model_rate=0.001,
        optimizer="gradient",
        projection="sphere",
        policy_step=0.1,
    ),
}


def configure(base: ExactConfig | str, settings: dict[str, Any]) -> ExactConfig:
    """A config, or the preset of that name, with `settings` laid over it."""
    if isinstance(base, str) and base not in PRESETS:
        raise unknown("preset", base, PRESETS)
    names = [field.name for field in dataclasses.fields(ExactConfig)]
    for name in settings.keys() - names:
        raise unknown("setting", name, names)
    return dataclasses.replace(PRESETS[base] if isinstance(base, str) else base, **settings)
