"""PAML figures 5 to 8: learning curves with neural networks, under the paper's presets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dynaware.report.document import Document, Finding, number
from dynaware.studies import exhibits
from dynaware.studies.grid import Settings, expand
from dynaware.studies.runner import Batch, Job
from dynaware.studies.standings import (
    METRICS,
    Metric,
    Runs,
    normalised,
    pairs,
    score_ranges,
    standings,
    summarise,
)
from dynaware.studies.study import Size, Study, verdict
from dynaware.studies.training import Cell, Recipe, distinct, recipes, runs_of, training_jobs

ALIKE = 0.2
"""Two methods are alike within this share of the way from an untrained policy to the best run."""

_SMOKE = {"steps": 400, "stretch": 200, "warmup": 200, "eval_episodes": 1, "batch_size": 20}


@dataclass(frozen=True)
class Claim:
    """That `better` beats `worse`, or is `alike`, on those of `tasks` that the scale has."""

    text: str
    better: str
    worse: str
    tasks: Sequence[str]
    metric: Metric = "final"
    alike: bool = False


@dataclass(frozen=True)
class Experiment:
    figure: int
    title: str
    shared: Settings
    tasks: dict[str, Settings]
    quick_tasks: Sequence[str]  # The last is also the one task of a smoke run.
    quick_steps: int
    claims: Sequence[Claim]

    def cells(self, size: Size) -> dict[Cell, Recipe]:
        names = size.pick(self.quick_tasks[-1:], self.quick_tasks, list(self.tasks))
        shared = self.shared | size.pick(_SMOKE, {"steps": self.quick_steps}, {"steps": 200_000})
        shared |= {} if size.steps is None else {"steps": size.steps}
        methods = {"PAML": {}, "MLE": {"loss": "mle"}, "model-free": {"loss": "none"}}
        grid = expand(shared, {name: self.tasks[name] for name in names}, methods)
        return {cell: candidates[""] for cell, candidates in recipes(grid).items()}

    def seeds(self, size: Size) -> range:
        return size.seeds(1, 5, 10)

    def jobs(self, size: Size) -> list[Job]:
        return distinct(training_jobs(self.cells(size), self.seeds(size)).values())

    def read(self, size: Size, batch: Batch) -> Document:
        cells, seeds = self.cells(size), self.seeds(size)
        runs = runs_of(training_jobs(cells, seeds), batch)
        scores, contests = standings(runs, "final")
        configs = {cell: recipe.config for cell, recipe in cells.items()}
        tables = exhibits.tables(runs, seeds, scores, contests, "final")
        return Document(
            f"PAML figure {self.figure}: {self.title}",
            findings=[
                judge(claim, runs) for claim in self.claims if runs.keys() & set(claim.tasks)
            ],
            figures=exhibits.figures(runs, scores, "final"),
            tables=[*tables, exhibits.settings_table(configs)],
            facts={"steps": f"{next(iter(configs.values())).steps:,}", "seeds": len(seeds)},
        )

    def study(self) -> Study:
        return Study(self.title, self.jobs, self.read, trains=True)


def judge(claim: Claim, runs: Runs) -> Finding:
    """The claim names its pair in advance, so its test needs no correction for other pairs."""
    tasks, both = [task for task in claim.tasks if task in runs], (claim.better, claim.worse)
    (pair,) = pairs({t: {m: runs[t][m] for m in both} for t in tasks}, tasks, claim.metric, "")
    evidence = (
        f"By {METRICS[claim.metric]} on {', '.join(tasks)}: {pair.verdict}, with "
        f"P({pair.first} wins) = {pair.probability:.2f} and p = {pair.p_value:.2g}."
    )
    if not claim.alike:
        return Finding(claim.text, verdict(*(pair.winner == m for m in both)), evidence)
    runs = {task: runs[task] for task in tasks}
    if not score_ranges(runs, claim.metric):
        return Finding(claim.text, verdict(False, False), f"{evidence} Nothing was learned.")
    a, b = (summarise("", m, normalised(runs, m, claim.metric)) for m in both)
    widest, least = (
        np.max([a.high - b.low, b.high - a.low]),
        np.max([a.low - b.high, b.low - a.high]),
    )
    evidence += (
        f" The normalised scores are {number(a.iqm)} and {number(b.iqm)}; the test is intervals "
        f"that lie within {ALIKE} of each other."
    )
    enough = min(a.runs, b.runs) >= 3 and not a.failed + b.failed
    return Finding(
        claim.text, verdict(enough and widest <= ALIKE, enough and least > ALIKE), evidence
    )


def _with_distractors(observed: int, extra: dict[str, int]) -> dict[str, Settings]:
    """Tasks named by the size of their observations."""
    tasks: dict[str, Settings] = {f"{observed} dimensions": {}}
    return tasks | {
        f"{observed + n} dimensions ({kind.partition(':')[0]})": {"distractors": kind}
        for kind, n in extra.items()
    }


def _adam(rate: float) -> Settings:
    """One optimiser for both losses. In normalised units Table 1's rates barely train a model."""
    return {"model_optimizer": "adam", "model_rate": rate, "model_rate_drops": ""}


_CHEETAH = {"env": "HalfCheetah-v5", "preset": "paper-halfcheetah", "eval_episodes": 5} | _adam(
    1e-3
)
_paml_wins: Callable[..., Claim] = partial(Claim, better="PAML", worse="MLE")
_mle_wins: Callable[..., Claim] = partial(Claim, better="MLE", worse="PAML")

_SIZES: dict[str, Settings] = {
    f"width {width}, horizon {horizon}": {"model_width": width, "rollout_length": horizon}
    for width in (128, 512)
    for horizon in (10, 1)
}
_SMALL_LONG, _SMALL_SHORT, _LARGE_LONG, _LARGE_SHORT = _SIZES
FIGURE_5 = Experiment(
    5,
    "model size and planning horizon on HalfCheetah",
    _CHEETAH,
    _SIZES,
    quick_tasks=[_SMALL_SHORT, _LARGE_LONG, _SMALL_LONG],
    quick_steps=15_000,
    claims=[
        _paml_wins("With a small model, PAML beats MLE.", tasks=[_SMALL_LONG]),
        _mle_wins("With a large model, MLE beats PAML.", tasks=[_LARGE_LONG]),
        _paml_wins(
            "With a short horizon the two are close.",
            tasks=[_SMALL_SHORT, _LARGE_SHORT],
            alike=True,
        ),
    ],
).study()

_LQR = _with_distractors(2, {f"noise:{n}": n for n in (8, 18, 28, 48)})
_BARE_LQR, *_NOISY_LQR = _LQR
FIGURE_6 = Experiment(
    6,
    "REINFORCE on LQR with irrelevant dimensions",
    {"env": "dynaware/LQR-v0", "preset": "paper-lqr"} | _adam(1e-2),
    _LQR,
    quick_tasks=[_BARE_LQR, _NOISY_LQR[1]],
    quick_steps=50_000,
    claims=[
        _mle_wins(
            "With no irrelevant dimensions, MLE learns faster.", tasks=[_BARE_LQR], metric="curve"
        ),
        _paml_wins("With many, PAML does better.", tasks=_NOISY_LQR[1:], metric="curve"),
        Claim("The model-free planner learns more slowly.", "PAML", "model-free", [*_LQR], "curve"),
    ],
).study()

_PENDULUM = _with_distractors(
    3, {"linear": 3, "trig": 6, "trig-linear": 9, "decaying:30": 30, "decaying:117": 117}
)
_BARE_PENDULUM, *_CLUTTERED_PENDULUM = _PENDULUM
FIGURE_7 = Experiment(
    7,
    "DDPG on Pendulum with irrelevant and redundant dimensions",
    # For both losses, the best of 0.0001, 0.001 and 0.01 on seed 100.
    {"env": "Pendulum-v1", "preset": "paper-pendulum"} | _adam(1e-4),
    _PENDULUM,
    quick_tasks=[_BARE_PENDULUM, _CLUTTERED_PENDULUM[3]],
    quick_steps=50_000,
    claims=[
        _paml_wins("With extra dimensions, PAML generally beats MLE.", tasks=_CLUTTERED_PENDULUM),
        _paml_wins(
            "On so small a task, the two end alike.",
            tasks=[*_PENDULUM],
            alike=True,
        ),
    ],
).study()

_CHEETAHS = _with_distractors(
    17, {"decaying:5": 5, "decaying:10": 10, "linear": 17, "decaying:500": 500}
)
_BARE_CHEETAH, *_CLUTTERED_CHEETAH = _CHEETAHS
FIGURE_8 = Experiment(
    8,
    "DDPG on HalfCheetah with irrelevant and redundant dimensions",
    _CHEETAH,
    _CHEETAHS,
    quick_tasks=[_BARE_CHEETAH, _CLUTTERED_CHEETAH[2]],
    quick_steps=15_000,
    claims=[
        _paml_wins("PAML beats MLE even with no extra dimensions.", tasks=[_BARE_CHEETAH]),
        _paml_wins("With extra dimensions, PAML beats MLE.", tasks=_CLUTTERED_CHEETAH),
    ],
).study()
