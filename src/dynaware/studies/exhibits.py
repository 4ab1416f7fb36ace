"""The figures and tables of a comparison of training runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dynaware.deep.config import TrainConfig
from dynaware.report.document import Figure, Panel, Series, Table
from dynaware.studies.runner import Record
from dynaware.studies.standings import (
    METRICS,
    TOTAL,
    Metric,
    Pair,
    Runs,
    Score,
    normalised,
    score,
    score_ranges,
    seed_scores,
)
from dynaware.studies.statistics import estimate

CURVE_POINTS = 40


def figures(runs: Runs, scores: Sequence[Score], metric: Metric) -> list[Figure]:
    band = "Training episodes: the interquartile mean over seeds, with its 95% bootstrap interval."
    dots = (
        "Each dot is a seed, the tick their interquartile mean, the bar its 95% bootstrap interval."
    )
    if any(each.task == TOTAL for each in scores):
        dots += " In the total, 0 is a task's untrained (or worst) return and 1 its best."
    by_steps = [_curves(task, methods, "step") for task, methods in runs.items()]
    by_time = [_curves(task, methods, "seconds") for task, methods in runs.items()]
    tasks = dict.fromkeys(each.task for each in scores)
    spread = [_spread(runs, [s for s in scores if s.task == task], metric) for task in tasks]
    return [
        Figure("curves-by-steps", "Return by environment steps", band, by_steps),
        Figure("scores", METRICS[metric].capitalize(), dots, spread),
        Figure("curves-by-time", "Return by time", f"{band} Compiling is left out.", by_time),
    ]


def tables(
    runs: Runs, seeds: range, scores: Sequence[Score], pairs: Sequence[Pair], metric: Metric
) -> list[Table]:
    verdicts = [
        {
            "task": pair.task,
            "verdict": pair.verdict,
            "first": pair.first,
            "second": pair.second,
            "P(first beats second)": pair.probability,
            "p-value": pair.p_value,
        }
        for pair in pairs
    ]
    ranges = score_ranges(runs, metric) if len(runs) > 1 else {}
    scales = [{"task": task, "0": floor, "1": best} for task, (floor, best) in ranges.items()]
    test = (
        "A difference is clear when a two-sided rank test, corrected for the number of pairs, "
        "gives p of at most 0.05. No clear difference does not mean equal."
    )
    summary = f"The interquartile mean of the {METRICS[metric]}, with its 95% interval."
    scale = "The returns that count as 0 and 1. A task on which nothing was learned has none."
    found = [
        Table.from_rows("verdicts", "Which differences are clear", test, verdicts),
        Table.from_rows("summary", "Scores", summary, [vars(each) for each in scores]),
        Table.from_rows("scales", "The scale of the total", scale, scales),
        Table.from_rows(
            "runs", "Every run", "What each run earned and spent.", run_rows(runs, seeds)
        ),
    ]
    return [table for table in found if table.columns]


def run_rows(runs: Runs, seeds: range) -> list[dict[str, Any]]:
    spent = ("steps", "eval_steps", "updates", "seconds")
    return [
        {"task": task, "method": method, "seed": seed}
        | {"final_return": score(record, "final"), "curve_return": score(record, "curve")}
        | {name: record[name] if record else None for name in spent}
        for task, methods in runs.items()
        for method, records in methods.items()
        for seed, record in zip(seeds, records, strict=True)
    ]


def settings_table(configs: dict[tuple[str, str], TrainConfig]) -> Table:
    usual = vars(TrainConfig())
    shown = [n for n in usual if any(vars(config)[n] != usual[n] for config in configs.values())]
    rows = [
        {"task": task, "method": method} | {name: vars(config)[name] for name in shown}
        for (task, method), config in configs.items()
    ]
    return Table.from_rows("settings", "Settings", "Those that differ from the defaults.", rows)


def binned(at: np.ndarray, returns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean return of the episodes that ended by each edge and after the one before.

    Where none did, the last mean stands; before the first episode there is NaN.
    """
    bins = np.searchsorted(edges, at)
    counts = np.bincount(bins, minlength=len(edges))[: len(edges)]
    totals = np.bincount(bins, returns, minlength=len(edges))[: len(edges)]
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(edges)), 0))
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)[latest]


def _curves(task: str, methods: dict[str, list[Record | None]], axis: str) -> Panel:
    series = []
    for method, records in methods.items():
        episodes = [r["episodes"] for r in records if r is not None and r["episodes"]["step"]]
        if not episodes:
            series.append(Series(method, [], []))
            continue
        # The curve stops where its shortest run does, so that it is always over the same seeds.
        points = min(CURVE_POINTS, *(len(each[axis]) for each in episodes))
        edges = np.linspace(0, min(each[axis][-1] for each in episodes), points + 1)[1:]
        curves = np.array([binned(each[axis], each["return"], edges) for each in episodes])
        begun = ~np.isnan(curves).any(axis=0)
        found = estimate([curves[:, begun]])
        series.append(Series(method, edges[begun], found.value, "line", found.low, found.high))
    return Panel(task, "environment steps" if axis == "step" else "seconds", "return", series)


def _spread(runs: Runs, scores: Sequence[Score], metric: Metric) -> Panel:
    task, series = scores[0].task, []
    for row, each in enumerate(scores):
        if task == TOTAL:
            seeds = np.concatenate(normalised(runs, each.method, metric))
        else:
            seeds = seed_scores(runs, task, each.method, metric)
        series.append(Series(each.method, [each.iqm], [row], "intervals", [each.low], [each.high]))
        series.append(Series(each.method, seeds, np.full(len(seeds), row + 0.25), "points"))
    label = "normalised score" if task == TOTAL else METRICS[metric]
    return Panel(task, label, "", series, rows=[each.method for each in scores])
