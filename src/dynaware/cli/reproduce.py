"""`dynaware reproduce`."""

import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from dynaware.cli.console import parse, progress_bar, show
from dynaware.jobs import SINGLE_THREADED


@dataclass(frozen=True)
class Flags:
    """Run one of the papers' experiments, and say whether its claims held."""

    study: tyro.conf.Positional[str | None] = None
    """Leave it out to list the studies."""
    scale: Literal["smoke", "quick", "paper"] = "quick"
    """smoke takes seconds, quick at most 20 minutes on 2 cores, and paper has the full sizes."""
    seeds: int | None = None
    """This many seeds, in place of the scale's own."""
    seed: int = 0
    """The first seed."""
    steps: int | None = None
    """This many environment steps a run, in place of the scale's own."""
    estimate: bool = False
    """Only say how long it would take."""
    out: Path | None = None
    """By default runs/STUDY-SCALE. Finished jobs in it are not run again."""
    workers: int | None = None
    """Processes to use; by default one a core."""
    ray: str | None = None
    """The address of a Ray cluster to run on."""
    json: bool = False
    """Print the result as one JSON object."""


def prepare_process() -> None:
    """Compute as a worker would, and let a scheduler's SIGTERM stop the workers too."""
    os.environ.update(SINGLE_THREADED | dict(os.environ))
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def main(argv: list[str]) -> int:
    flags = parse(Flags, "reproduce", argv)
    prepare_process()
    from dynaware.studies.reproduction import forecast, reproduce, studies
    from dynaware.studies.study import Size

    if flags.study is None:
        titles = {name: study.title for name, study in studies().items()}
        listing = "\n".join(f"{name:20}{title}" for name, title in titles.items())
        print(json.dumps({"studies": titles}) if flags.json else listing)
        return 0
    size = Size(flags.scale, flags.seeds, flags.seed, flags.steps)
    if flags.estimate:
        show(forecast(flags.study, size), flags.json)
        return 0
    if flags.scale == "paper":
        print(forecast(flags.study, size).summary(), file=sys.stderr)
    changes = [f"-{n}-{v}" for n, v in (("seed", flags.seed), ("steps", flags.steps)) if v]
    with progress_bar(flags.study) as progress:
        result = reproduce(
            flags.study,
            flags.scale,
            seeds=flags.seeds,
            seed=flags.seed,
            steps=flags.steps,
            out=flags.out or Path("runs", f"{flags.study}-{flags.scale}{''.join(changes)}"),
            workers=flags.workers,
            ray=flags.ray,
            progress=progress,
        )
    show(result, flags.json)
    return 1 if result.failures else 0
