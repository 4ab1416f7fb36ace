"""Opens a simulator, however the user names it."""

import dataclasses
import inspect
import os
from typing import Any

from dynaware.api.models import open_mdp
from dynaware.checks import checked_range
from dynaware.errors import InputError
from dynaware.importing import user_object
from dynaware.tabular.learning.simulator import Simulator
from dynaware.tabular.mdp import END, MDP


def open_simulator(
    given: Any, reward_range: Any = None, minimize: bool | None = None, **description: Any
) -> MDP | Simulator:
    """An MDP or a `Simulator`. A bare step function needs the `description` of a `Simulator`."""
    if names_code(given):
        given = user_object(given)
    if description:
        if not callable(given) or not {"states", "actions"} <= set(description):
            raise InputError("--states and --actions go together, with a step function.")
        given = Simulator(given, **description)
    elif callable(given):
        try:
            inspect.signature(given).bind()
        except TypeError, ValueError:
            raise InputError(
                "A step function needs its states and actions: give --states and --actions, or "
                "wrap it in dynaware.Simulator."
            ) from None
        given = given()
    if isinstance(given, str | os.PathLike):
        given = open_mdp(given)
    elif hasattr(given, "unwrapped"):
        given = MDP.from_gymnasium(given)
    if not isinstance(given, MDP | Simulator):
        raise InputError(f"Expected a Simulator, an MDP or a name, not {type(given).__name__}.")

    changes: dict[str, Any] = {} if minimize in (None, given.minimize) else {"minimize": minimize}
    declared = checked_range(reward_range, "reward_range")
    if declared and isinstance(given, Simulator):
        changes["reward_range"] = declared
    elif (
        declared and (own := given.reward_range) and (own[0] < declared[0] or own[1] > declared[1])
    ):
        raise InputError(f"The model's rewards span {own}, beyond reward_range. Leave that out.")
    return dataclasses.replace(given, **changes) if changes else given


def names_code(name: Any) -> bool:
    """Whether `name` is `module:name`, and not a file or a Gymnasium id with its module."""
    if not isinstance(name, str) or os.path.exists(name):
        return False
    module, _, attribute = name.rpartition(":")
    return bool(module) and attribute.isidentifier()


def structural_value_range(source: MDP | Simulator) -> tuple[float, float] | None:
    """Where an MDP pays only as an episode ends, no total is more than one reward."""
    if isinstance(source, Simulator) or source.must_finish:
        return None
    paid = source.outcomes.next_state[source.outcomes.reward != 0]
    if not ((paid == END) | source.terminal[paid]).all():
        return None
    low, high = source.reward_range
    return min(low, 0.0), max(high, 0.0)
