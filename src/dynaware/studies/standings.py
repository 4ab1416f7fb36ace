"""From the runs of a comparison to scores, normalised totals and verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from dynaware.studies.runner import Record
from dynaware.studies.statistics import (
    CONFIDENCE,
    adjusted,
    chance_to_beat,
    estimate,
    p_value,
)

Metric = Literal["final", "curve"]
METRICS = {"final": "final return", "curve": "mean return during training"}
TOTAL = "all tasks"

Runs = dict[str, dict[str, list[Record | None]]]
"""By task, method and seed. None stands for a run that failed."""


@dataclass(frozen=True)
class Score:
    """The interquartile mean of a method's finished runs, with its bootstrap interval."""

    task: str
    method: str
    iqm: float
    low: float
    high: float
    runs: int
    failed: int


@dataclass(frozen=True)
class Pair:
    """Two methods, the one ahead first."""

    task: str
    first: str
    second: str
    probability: float  # That a run of `first` beats a run of `second`.
    p_value: float  # Corrected for the number of pairs on this task.
    winner: str | None
    verdict: str


def score(record: Record | None, metric: Metric) -> float:
    """NaN for a failed run. The curve's mean weights each episode by its steps: it is an area."""
    if record is None:
        return math.nan
    if metric == "final":
        return math.nan if record["final_return"] is None else float(record["final_return"])
    ends, returns = record["episodes"]["step"], record["episodes"]["return"]
    return float(np.average(returns, weights=np.diff(ends, prepend=0))) if ends else math.nan


def seed_scores(runs: Runs, task: str, method: str, metric: Metric) -> np.ndarray:
    return np.array([score(record, metric) for record in runs[task][method]])


def methods_of(runs: Runs) -> list[str]:
    return list(next(iter(runs.values())))


def summarise(task: str, method: str, scores: Sequence[np.ndarray]) -> Score:
    finished = [seeds[~np.isnan(seeds)] for seeds in scores]
    count = sum(map(len, finished))
    failed = sum(map(len, scores)) - count
    # A total that silently lacked a task would not be comparable with the other methods'.
    if not all(map(len, finished)):
        return Score(task, method, math.nan, math.nan, math.nan, count, failed)
    found = estimate(finished)
    return Score(
        task, method, float(found.value), float(found.low), float(found.high), count, failed
    )


def score_ranges(runs: Runs, metric: Metric) -> dict[str, tuple[float, float]]:
    """What counts as 0 and 1 on each task: the mean first episode of all runs, and the best run.

    A first episode is played before any learning to speak of. If a run did worse, it is the 0, so
    that scores stay within [0, 1]. A task on which no run did better has no scale.
    """
    ranges = {}
    for task, methods in runs.items():
        records = [r for seeds in methods.values() for r in seeds if not np.isnan(score(r, metric))]
        scores = [score(record, metric) for record in records]
        untrained = [first for r in records if r for first in r["episodes"]["return"][:1]]
        if scores and (floor := float(np.mean(untrained or [min(scores)]))) < max(scores):
            ranges[task] = (min(floor, *scores), max(scores))
    return ranges


def normalised(runs: Runs, method: str, metric: Metric) -> list[np.ndarray]:
    return [
        (seed_scores(runs, task, method, metric) - floor) / (best - floor)
        for task, (floor, best) in score_ranges(runs, metric).items()
    ]


def pairs(runs: Runs, tasks: Sequence[str], metric: Metric, name: str) -> list[Pair]:
    """Every two methods on `tasks` together. Only ranks within a task count, so no scale does."""
    scores = {m: [seed_scores(runs, task, m, metric) for task in tasks] for m in methods_of(runs)}
    contests = [_contest(a, b, scores) for a, b in combinations(scores, 2)]
    corrected = adjusted([p for *_, p in contests])
    seeds = len(next(iter(scores.values()))[0])
    hopeless = 2 / math.comb(2 * seeds, seeds) ** len(tasks) > 1 - CONFIDENCE
    found = []
    for (first, second, probability, _), p in zip(contests, corrected, strict=True):
        clear = p <= 1 - CONFIDENCE
        verdict = f"{first} beats {second}" if clear else "no clear difference"
        if not clear and np.isnan(np.concatenate(scores[first] + scores[second])).any():
            verdict += " (some runs failed)"
        elif hopeless:
            verdict += " (too few seeds to show one)"
        winner = first if clear else None
        found.append(Pair(name, first, second, probability, float(p), winner, verdict))
    return found


def _contest(a: str, b: str, scores: dict[str, list[np.ndarray]]) -> tuple[str, str, float, float]:
    """The leader, the other, the leader's chance to win, and the p-value.

    A run may fail through its method or through the machine. Either way a verdict must not rest
    on it, so the test counts every failed run against the leader.
    """
    finished = [
        (x[~np.isnan(x)], y[~np.isnan(y)])
        for x, y in zip(scores[a], scores[b], strict=True)
        if not (np.isnan(x).all() or np.isnan(y).all())
    ]
    if not finished:
        return a, b, math.nan, 1.0
    probability = chance_to_beat(*zip(*finished, strict=True))
    if probability < 0.5:
        a, b, probability = b, a, 1 - probability
    ahead = [np.where(np.isnan(seeds), -np.inf, seeds) for seeds in scores[a]]
    behind = [np.where(np.isnan(seeds), np.inf, seeds) for seeds in scores[b]]
    return a, b, probability, p_value(ahead, behind) if chance_to_beat(ahead, behind) > 0.5 else 1.0


def standings(runs: Runs, metric: Metric) -> tuple[list[Score], list[Pair]]:
    """For each task, and then, under the name `TOTAL`, for all of them if there are several."""
    methods = methods_of(runs)
    scores = [summarise(t, m, [seed_scores(runs, t, m, metric)]) for t in runs for m in methods]
    contests = [pair for task in runs for pair in pairs(runs, [task], metric, task)]
    if len(runs) > 1:
        if score_ranges(runs, metric):
            scores += [summarise(TOTAL, m, normalised(runs, m, metric)) for m in methods]
        contests += pairs(runs, list(runs), metric, TOTAL)
    return scores, contests
