"""The flags that `probe`, `learn` and `budget` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dynaware.tabular.mdp import MDP


@dataclass(frozen=True)
class GoalFlags:
    """What to optimise, and what the evidence may rest on."""

    discount: float | None = None
    """From 0 to 1, where 1 means the total reward. Default: the model's own, if it has one."""
    horizon: int | None = None
    """Plan for this many steps."""
    confidence: float = 0.95
    """The level of every bound and interval."""
    reward_range: tuple[float, float] | None = None
    """The least and greatest reward that a step could ever bring. Guarantees need it."""
    value_range: tuple[float, float] | None = None
    """The least and greatest value of any policy in any state. Guarantees need it at discount 1."""


@dataclass(frozen=True)
class PolicyFlags:
    """Which policy to report on, and where."""

    policy: str | None = None
    """Evaluate this policy and learn none: a file, such as an earlier policy.csv, or uniform."""
    perturb: float = 0.0
    """Plan with noise, uniform from 0 to this, added to each reward."""
    seed: int = 0
    """Seeds everything random."""
    json: bool = False
    """Print the whole result as one JSON object."""

    def settings(self, space: MDP, encoding: str) -> dict[str, Any]:
        """The arguments for the Python call, with the policy's file read."""
        from dynaware.api.models import open_policy

        policy = open_policy(self.policy, space, encoding)
        return {"policy": policy, "perturb": self.perturb, "seed": self.seed}


def ids(words: tuple[str, ...]) -> Any:
    """What `--states` or `--actions` names: a count, a list of labels, or `module:name`."""
    from dynaware.api.simulators import names_code
    from dynaware.importing import user_object

    if len(words) == 1 and names_code(words[0]):
        return user_object(words[0])
    try:
        numbers = [int(word) for word in words]
    except ValueError:
        return list(words)
    return numbers[0] if len(numbers) == 1 else numbers
