"""`dynaware budget`."""

from dataclasses import dataclass, field

import tyro

from dynaware.cli.console import parse, show
from dynaware.cli.learning_flags import GoalFlags


@dataclass(frozen=True, kw_only=True)
class Flags:
    """How many samples a target accuracy needs: by the theory's bounds, and from a pilot."""

    model: tyro.conf.Positional[str | None] = None
    """A simulator or model, as for probe. Only its size and its reward range are used."""
    epsilon: float
    """The accuracy wanted, in the units of the values."""
    states: int | None = None
    """In place of a model, the number of states. Rewards are then from 0 to 1 by default."""
    actions: int | None = None
    """The number of actions that goes with --states."""
    pilot: str | None = None
    """A folder that probe or learn wrote, or a log, from which to forecast."""
    json: bool = False
    """Print the whole result as one JSON object."""
    goal: GoalFlags = field(default_factory=GoalFlags)


def main(argv: list[str]) -> int:
    flags = parse(Flags, "budget", argv)

    from dynaware.api.budgeting import budget

    problem = {name: getattr(flags, name) for name in ("model", "states", "actions", "pilot")}
    show(budget(epsilon=flags.epsilon, **problem, **vars(flags.goal)), flags.json)
    return 0
