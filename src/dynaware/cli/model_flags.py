"""The flags with which any command reads an MDP."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from dynaware.tabular.mdp import MDP


@dataclass(frozen=True)
class ModelFlags:
    """How to read the model."""

    columns: str | None = None
    """A table's own column names or numbers, such as state=from,next_state=to,reward=5."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    outcome: str | None = None
    """Which model of a table with an idoutcome column: its number, or mean for their mixture."""
    layout: Literal["states_first", "actions_first"] | None = None
    """Whether P in an .npz file is (S, A, S) or (A, S, S)."""
    reward_axes: str | None = None
    """The axes of R in an .npz file, such as next_state or action,state."""
    target: str | None = None
    """PRISM or Storm labels at which the episode ends, such as goal or 'goal1|goal2'."""
    rewards: tuple[str, ...] = ()
    """PRISM or Storm reward files to add up. Without any, the value is the target's probability."""
    terminal: tuple[str, ...] = ()
    """Further states in which the episode ends."""
    start: str | None = None
    """The state in which episodes start. Default: the model's own distribution, or else uniform."""
    minimize: bool = False
    """Treat the rewards as costs."""
    env_kwargs: str | None = None
    """Settings of a Gymnasium environment or a built-in example, as JSON."""

    def open(self, model: str) -> MDP:
        """The MDP of a file, a built-in example or a Gymnasium id."""
        from dynaware.api.models import open_mdp

        given = {name: value for name, value in dataclasses.asdict(self).items() if value}
        return open_mdp(model, **given)
