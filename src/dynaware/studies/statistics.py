"""Statistics for few seeds: interquartile means, their intervals, and who beats whom.

The summaries are those of Agarwal et al. (2021), "Deep reinforcement learning at the edge of the
statistical precipice". Scores arrive as one array of seeds for each task, and seeds are only ever
resampled or permuted within their task. Every function is deterministic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, stdtrit

CONFIDENCE = 0.95
RESAMPLES = 4_000
PERMUTATIONS = 20_000

Scores = Sequence[Float[np.ndarray, "seeds ..."]]


@dataclass(frozen=True)
class Estimate:
    """A number, or a curve, with its interval. The interval is NaN if there is one seed."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def interquartile_mean(scores: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean without the lowest and highest quarter, each rounded down to whole runs."""
    ordered = np.moveaxis(np.sort(scores, axis=axis), axis, 0)
    cut = len(ordered) // 4
    return ordered[cut : len(ordered) - cut].mean(axis=0)


def estimate(tasks: Scores) -> Estimate:
    """The interquartile mean over all runs of all tasks, with a stratified bootstrap interval.

    Plain percentiles are far too narrow for a handful of seeds, so the tails are cut at
    Phi(-t * sqrt(n / df)) instead of 2.5%, with t Student's quantile and df = n - tasks: the
    expanded percentile interval of Hesterberg (2015).
    """
    value = interquartile_mean(np.concatenate(tasks))
    runs = sum(map(len, tasks))
    freedom = runs - len(tasks)
    if freedom == 0:
        return Estimate(value, value * np.nan, value * np.nan)
    rng = np.random.default_rng(0)
    draws = [seeds[rng.integers(len(seeds), size=(len(seeds), RESAMPLES))] for seeds in tasks]
    tail = ndtr(stdtrit(freedom, (1 - CONFIDENCE) / 2) * math.sqrt(runs / freedom))
    low, high = np.quantile(interquartile_mean(np.concatenate(draws)), [tail, 1 - tail], axis=0)
    return Estimate(value, low, high)


def mean_estimate(repeats: np.ndarray) -> Estimate:
    """The mean over axis 0 with Student's interval, for quantities that are defined as means."""
    value, count = repeats.mean(axis=0), len(repeats)
    half = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * repeats.std(axis=0, ddof=1) / count**0.5
    return Estimate(value, value - half, value + half)


def chance_to_beat(first: Scores, second: Scores) -> float:
    """The chance that a run of `first` beats one of `second` on the same task; a tie is half."""
    chances = [_signs(a, b).mean() for a, b in zip(first, second, strict=True)]
    return float(1 + np.mean(chances)) / 2


def p_value(first: Scores, second: Scores) -> float:
    """How often shuffling the methods' names puts `chance_to_beat` as far from a half.

    For one task this is Mann and Whitney's two-sided test. It is valid at any number of seeds and
    for any shape of distribution, which a bootstrap is not.
    """
    rng = np.random.default_rng(0)
    observed, shuffled = 0.0, np.zeros(PERMUTATIONS)
    for a, b in zip(first, second, strict=True):
        pooled = np.concatenate([a, b])
        # Wins less losses within one method cancel, so any subset's total is against the rest.
        leads = _signs(pooled, pooled).sum(axis=1) / (len(a) * len(b))
        observed += leads[: len(a)].sum()
        shuffled += rng.permuted(np.tile(leads, (PERMUTATIONS, 1)), axis=1)[:, : len(a)].sum(axis=1)
    as_extreme = np.count_nonzero(np.abs(shuffled) >= abs(observed) - 1e-9)
    return (1 + as_extreme) / (1 + PERMUTATIONS)


def adjusted(p_values: Sequence[float]) -> np.ndarray:
    """Benjamini and Hochberg's correction, so that many pairs do not yield a chance winner."""
    from scipy.stats import false_discovery_control

    return false_discovery_control(p_values) if len(p_values) > 1 else np.array(p_values)


def log_slope(x: np.ndarray, errors: Float[np.ndarray, "repeats points"]) -> Estimate:
    """The slope of log(mean error) in log(x), with a bootstrap interval over the repeats."""
    rng = np.random.default_rng(0)
    means = errors[rng.integers(len(errors), size=(1_000, len(errors)))].mean(axis=1)
    slopes = np.polyfit(np.log(x), np.log(np.vstack([errors.mean(axis=0), means])).T, 1)[0]
    low, high = np.quantile(slopes[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(slopes[0], low, high)


def _signs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a[:, None] > b).astype(float) - (a[:, None] < b)
