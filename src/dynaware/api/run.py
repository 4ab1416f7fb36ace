"""What `train` returns, and what its callback sees."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dynaware.deep.acting import Actor, LearnedModel
from dynaware.deep.config import TrainConfig
from dynaware.results import UNLISTED, Result


@dataclass(frozen=True)
class Status:
    """A run in progress. A callback that returns True stops it."""

    step: int
    steps: int
    episodes: list[dict[str, float]]
    metrics: list[dict[str, Any]]
    policy: Actor


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """Episodes played without exploration noise."""

    final_return: float | None
    """Their mean return; None if there were none."""
    eval_returns: list[float]
    eval_steps: int
    eval_episodes_cut: int
    """How many were cut short because the environment has no time limit."""

    @staticmethod
    def of(returns: list[float], steps: int, cut: int) -> Evaluation:
        return Evaluation(float(np.mean(returns)) if returns else None, returns, steps, cut)

    def summary(self) -> str:
        count = len(self.eval_returns)
        if not count:
            return "No evaluation."
        error = f" +/- {np.std(self.eval_returns, ddof=1) / count**0.5:.3g}" if count > 1 else ""
        cut = f", {self.eval_episodes_cut} cut for want of a time limit" * bool(
            self.eval_episodes_cut
        )
        return (
            f"Return {self.final_return:.6g}{error} over {count} evaluation "
            f"episode{'s' * (count > 1)} ({self.eval_steps:,} steps{cut})"
        )

    def columns(self) -> dict[str, Any]:
        return {"return": self.eval_returns}


@dataclass(frozen=True, eq=False, repr=False)
class Run(Evaluation):
    env: str
    config: TrainConfig
    steps: int
    updates: int
    model_updates: int
    update_seconds: float
    """In the compiled updates, the model's included, and compilation left out."""
    compile_seconds: float
    dimension_error: list[float] | None
    dimension_weight: list[float] | None
    dimension_relevance: list[float] | None
    """With `focus`, how much the decision depends on each dimension. The mean is 1."""
    notes: list[str]
    folder: Path | None
    policy: Actor = field(metadata=UNLISTED)
    model: LearnedModel | None = field(metadata=UNLISTED)
    metrics: list[dict[str, Any]] = field(metadata=UNLISTED)
    episodes: list[dict[str, float]] = field(metadata=UNLISTED)
    """The training episodes, which make the learning curve."""
    transitions: np.ndarray = field(metadata=UNLISTED)

    def summary(self) -> str:
        config = self.config
        model = (
            "no model" if config.loss == "none" else f"a {config.loss} model (case {config.case})"
        )
        lines = [
            f"{self.env}: {config.planner} with {model}, seed {config.seed}",
            f"{self.steps:,} steps, {self.updates:,} updates in {self.update_seconds:.1f} s",
            super().summary(),
            *self.notes,
        ]
        return "\n".join(lines + ([f"Saved in {self.folder}"] if self.folder else []))

    def columns(self) -> dict[str, Any]:
        names = dict.fromkeys(name for row in self.metrics for name in row)
        return {name: [row.get(name) for row in self.metrics] for name in names}
