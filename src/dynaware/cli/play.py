"""`dynaware play`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from dynaware.cli.console import chatter_to_stderr, parse, show


@dataclass(frozen=True)
class Flags:
    """Run a saved policy, without exploration noise."""

    run: tyro.conf.Positional[Path]
    """A folder that `dynaware train` wrote."""
    episodes: int = 5
    seed: int = 0
    env: str | None = None
    """Another environment than the run's own: an id, module:Id or module:function."""
    video: Path | None = None
    """Write the episodes to this .mp4 file."""
    json: bool = False
    """Print the result as one JSON object."""


def main(argv: list[str]) -> int:
    flags = parse(Flags, "play", argv)
    from dynaware.api.saved import play

    with chatter_to_stderr():
        played = play(
            flags.run, flags.env, episodes=flags.episodes, seed=flags.seed, video=flags.video
        )
    show(played, flags.json)
    return 0
