"""`dynaware probe`."""

from dataclasses import dataclass, field
from typing import Any

import tyro

from dynaware.cli.console import parse, progress_bar, show
from dynaware.cli.learning_flags import GoalFlags, PolicyFlags, ids
from dynaware.cli.model_flags import ModelFlags


@dataclass(frozen=True)
class Flags:
    """Learn a policy by sampling a simulator, and say how far it can be trusted."""

    simulator: tyro.conf.Positional[str]
    """module:name of a Simulator or a step function; or any model that `solve` takes."""
    per_pair: float | None = None
    """Draw this many samples of every state and action."""
    budget: float | None = None
    """Draw this many samples in all, where they matter most. With --epsilon, a cap."""
    epsilon: float | None = None
    """Sample until the policy's start value is certified this close to the best."""
    out: str | None = None
    """A folder for the counts, saved as they arrive, and the result. A later call adds to it."""
    states: tuple[str, ...] = ()
    """For a step function: how many states it has, their labels, or module:name of a list."""
    actions: tuple[str, ...] = ()
    """The same for its actions; or module:name of a function from a state to its actions."""
    vectorized: bool = False
    """The step function takes and returns arrays."""
    workers: int = 1
    """Processes that call the simulator. The result is the same for any number."""
    ray: str | None = None
    """Call the simulator on the Ray cluster at this address."""
    goal: GoalFlags = field(default_factory=GoalFlags)
    choice: PolicyFlags = field(default_factory=PolicyFlags)
    reading: ModelFlags = field(default_factory=ModelFlags)


def main(argv: list[str]) -> int:
    flags = parse(Flags, "probe", argv)

    from dynaware.api.probing import probe
    from dynaware.api.simulators import names_code, open_simulator
    from dynaware.tabular.learning.sampling import before_sampling

    reading, name = flags.reading, flags.simulator
    listed = {"states": flags.states, "actions": flags.actions}
    described: dict[str, Any] = {role: ids(words) for role, words in listed.items() if words}
    if flags.vectorized:
        described["vectorized"] = True
    source = open_simulator(name if names_code(name) else reading.open(name), **described)
    passed = "per_pair", "budget", "epsilon", "out", "workers", "ray"
    with progress_bar("sampling") as report:
        learned = probe(
            source,
            start=reading.start,
            minimize=reading.minimize or None,
            progress=report,
            **{setting: getattr(flags, setting) for setting in passed},
            **vars(flags.goal),
            **flags.choice.settings(before_sampling(source).space, reading.encoding),
        )
    show(learned, flags.choice.json)
    return int(learned.status == "not_certified")
