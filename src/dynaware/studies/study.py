"""What a reproduction consists of: jobs at three sizes, and a reading of their records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from dynaware.errors import InputError, unknown
from dynaware.report.document import Document, Series, Verdict
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.statistics import Estimate, mean_estimate

Scale = Literal["smoke", "quick", "paper"]
MAX_SEEDS = 10_000


@dataclass(frozen=True)
class Size:
    """A scale, and what the user changed in it."""

    scale: Scale
    seed_count: int | None = None
    first_seed: int = 0
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.scale not in get_args(Scale):
            raise unknown("scale", self.scale, get_args(Scale))
        seed_range(1 if self.seed_count is None else self.seed_count, self.first_seed)

    def pick[T](self, smoke: T, quick: T, paper: T) -> T:
        return {"smoke": smoke, "quick": quick, "paper": paper}[self.scale]

    def seeds(self, smoke: int, quick: int, paper: int) -> range:
        return seed_range(self.seed_count or self.pick(smoke, quick, paper), self.first_seed)


@dataclass(frozen=True)
class Study:
    title: str
    jobs: Callable[[Size], list[Job]]
    read: Callable[[Size, Batch], Document]
    trains: bool = False  # Its jobs are training runs: --steps applies, and some may fail.


def seed_range(count: int, first: int, flag: str = "--seeds") -> range:
    if type(count) is not int or not 1 <= count <= MAX_SEEDS:
        raise InputError(f"{flag} is {count!r}. Give a number of seeds from 1 to {MAX_SEEDS:,}.")
    if type(first) is not int or not 0 <= first < 2**31:
        raise InputError(f"--seed is {first!r}. Give the first seed, a whole number from 0.")
    return range(first, first + count)


def verdict(shown: bool | np.bool_, refuted: bool | np.bool_) -> Verdict:
    return "held" if shown else "did not hold" if refuted else "inconclusive at this size"


def within(found: Estimate, least: float = -np.inf, most: float = np.inf) -> Verdict:
    """Held if every interval lies wholly in that range; refuted if any lies wholly outside."""
    shown = np.all((least <= found.low) & (found.high <= most))
    return verdict(shown, np.any((found.high < least) | (found.low > most)))


def seeded_jobs(
    trial: Callable[..., Record], seeds: range, seconds: float, **arguments: Any
) -> list[Job]:
    """Jobs that call `trial(rng, **arguments)`, which takes about `seconds`, once for each seed."""
    per_job = 1 if seconds > 0.5 else 10
    blocks = [list(seeds[at : at + per_job]) for at in range(0, len(seeds), per_job)]
    return [
        Job(
            f"seeds {block[0]} to {block[-1]}" if per_job > 1 else f"seed {block[0]}",
            _trials,
            {"trial": trial, "seeds": block, **arguments},
            seconds * len(block),
            identity={"trial": trial.__name__, "seeds": block, **arguments},
        )
        for block in blocks
    ]


def _trials(trial: Callable[..., Record], seeds: list[int], **arguments: Any) -> Record:
    return {"trials": [trial(np.random.default_rng(seed), **arguments) for seed in seeds]}


def gathered(batch: Batch) -> dict[str, np.ndarray]:
    """What the trials of `seeded_jobs` returned, each field with the seeds as its first axis."""
    trials = [trial for record in batch.records.values() for trial in record["trials"]]
    return {name: np.array([trial[name] for trial in trials], dtype=float) for name in trials[0]}


def mean_series(label: str, x: Sequence[float] | np.ndarray, repeats: np.ndarray) -> Series:
    """The mean over repeats of a quantity that is never negative, with its interval."""
    mean = mean_estimate(repeats)
    # A band that reaches zero would fill a logarithmic axis, so it is left out there.
    low = np.where(mean.low > 0, mean.low, np.nan)
    return Series(label, x, mean.value, "line+points", low, mean.high)


def interval(found: Estimate, digits: str = ".3f") -> str:
    return f"{found.value:{digits}} (95% interval {found.low:{digits}} to {found.high:{digits}})"
