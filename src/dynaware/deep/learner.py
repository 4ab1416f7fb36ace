"""The host's side of learning: feeds transitions to the compiled updates, and keeps the metrics."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from dynaware.deep import curiosity, diagnostics, focus, lockstep
from dynaware.deep.acting import Actor
from dynaware.deep.config import TrainConfig
from dynaware.deep.history import History
from dynaware.deep.losses import Loss
from dynaware.deep.policies import Policy
from dynaware.deep.programs import program
from dynaware.deep.replay import Replay, filled_replay, pack, replay_shapes
from dynaware.deep.scales import Moments, Scales
from dynaware.deep.schedule import Schedule, Stage, first_update
from dynaware.deep.updates import MODEL_LOSSES, Agent
from dynaware.envs.spaces import Spaces
from dynaware.errors import RunError

CURES = {
    "reward": "--reward-rate",
    "dynamics": "--model-rate, or check a loss or model of your own",
    "critic": "--critic-rate",
    "actor": "--actor-rate",
}
"""Each network, in the order in which a fault spreads, and what to lower if it diverges."""


@dataclass(frozen=True)
class Progress:
    """All that a learner has made of the first `seen` transitions. A checkpoint holds one."""

    agent: Agent
    moments: Moments
    seen: int = 0
    updates: int = 0
    model_updates: int = 0
    update_seconds: float = 0.0
    metrics: list[dict[str, Any]] = field(default_factory=list)
    dimensions: dict[str, list[float]] = field(default_factory=dict)

    @property
    def relevance(self) -> np.ndarray | None:
        model = self.agent.model
        return None if model is None or model.relevance is None else np.asarray(model.relevance)

    @cached_property
    def scales(self) -> Scales:
        scales, relevance = self.moments.scales(), self.relevance
        return scales if relevance is None else focus.faded(scales, relevance)

    @property
    def policy(self) -> Policy:
        """The one to evaluate and save."""
        return self.agent.planner.policy if self.agent.average is None else self.agent.average


class Learner:
    """What it learns is a function of the seed and the history alone, so a run can be resumed."""

    def __init__(
        self, config: TrainConfig, spaces: Spaces, loss: Loss | None, progress: Progress
    ) -> None:
        self.config, self.spaces, self.progress = config, spaces, progress
        self.schedule = Schedule.of(config, loss, progress.agent.planner)
        self.replay: Replay | None = None
        self.compiled: Any = None
        self.compile_seconds = 0.0
        self.signals = 0
        self.gathered: dict[str, list[np.ndarray]] = defaultdict(list)

    @property
    def actor(self) -> Actor:
        """What the run would deliver now."""
        return Actor(self.progress.policy, self.progress.scales, self.spaces)

    @property
    def explorer(self) -> Actor:
        """The planner's latest policy, which takes the training steps."""
        return Actor(self.progress.agent.planner.policy, self.progress.scales, self.spaces)

    def absorb(self, history: History, until: int) -> None:
        """Take in the first transitions with no updates."""
        records = history.records
        moments = Moments.start(records["obs"][0]).add(records[:until])
        self.progress = replace(self.progress, moments=moments, seen=until)

    def compile(self, history: History, own_code: bool) -> None:
        """Build the program before the first step, so that a fault in it costs no steps."""
        if batch := lockstep.current.get():
            self.compiled = partial(batch.stretch, self.config.seed, self.schedule)
            return
        started, stretch = time.perf_counter(), self.config.stretch
        new = self._rows(History(np.zeros(stretch, history.records.dtype), 0), slice(stretch))
        replay = replay_shapes(new[0].shape[1], history.capacity)
        stage = self.schedule.stage(0, 1, False, 0)
        arguments = self._arguments(replay, new, self.progress.moments, stage)
        self.compiled = program(self.schedule, arguments, None if own_code else self.config.loss)
        self.compile_seconds = time.perf_counter() - started

    def learn(self, history: History) -> None:
        """One stretch of updates, on the next stretch of the history."""
        old = self.progress
        seen = old.seen + self.config.stretch
        usual = float(history.records["reward"][0])
        uncounted = history.records[0 if self.replay is None else old.seen : seen]
        self.signals += curiosity.signals(uncounted, usual)
        if self.replay is None:
            self.replay = filled_replay(*self._rows(history, slice(old.seen)), history.capacity)
        moments = old.moments.add(history.records[old.seen : seen])
        trust = old.agent.trust
        stage = self.schedule.stage(
            old.seen,
            1 + (seen - first_update(self.config, history.brought)) // self.config.stretch,
            self.config.rest == "on" and trust is not None and trust.outweighed(old.seen),
            self.config.curiosity * curiosity.interest(self.signals, usual),
        )
        new = self._rows(history, slice(old.seen, seen))
        arguments = self._arguments(self.replay, new, moments, stage)
        started = time.perf_counter()
        agent, self.replay, losses, measured = self.compiled(*arguments)
        rounds = dict.fromkeys(MODEL_LOSSES, stage.model_rounds)
        losses = {k: np.asarray(x)[: rounds.get(k, stage.rounds)] for k, x in losses.items()}
        seconds = time.perf_counter() - started
        _check_finite(losses, seen - history.brought)
        measured |= {name: values.mean(dtype=np.float64) for name, values in losses.items()}
        for name, values in measured.items():
            self.gathered[name].append(np.asarray(values))
        self.progress = replace(
            old,
            agent=agent,
            moments=moments,
            seen=seen,
            updates=old.updates + stage.rounds * self.schedule.planner_updates,
            model_updates=old.model_updates + stage.model_rounds * self.schedule.model_updates,
            update_seconds=old.update_seconds + seconds,
        )

    def log(self, row: dict[str, Any]) -> dict[str, Any]:
        """Complete `row` with the means since the last one, and keep it."""
        old = self.progress
        means: dict[str, Any] = {
            name: np.mean(values, 0, np.float64) for name, values in self.gathered.items()
        }
        self.gathered.clear()
        row = row | {"updates": old.updates}
        row |= {f"{name}_loss": float(means[name]) for name in CURES if name in means}
        dimensions = old.dimensions
        if "squared_error" in means:
            row |= diagnostics.summarize(means)
            dimensions = diagnostics.by_dimension(means)
        self.progress = replace(old, metrics=[*old.metrics, row], dimensions=dimensions)
        return row

    def _rows(self, history: History, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        packed = pack(history.records[rows], self.progress.moments.origin, self.spaces)
        return packed, *history.links(rows)

    def _arguments(
        self, replay: Replay, new: tuple[Any, ...], moments: Moments, stage: Stage
    ) -> tuple[Any, ...]:
        progress = replace(self.progress, moments=moments)
        scales = jax.tree.map(lambda x: np.asarray(x, np.float32), progress.scales)
        seed = np.uint32(self.config.seed)
        return progress.agent, replay, new, scales, seed, Stage(*map(np.float32, stage))


def _check_finite(losses: dict[str, np.ndarray], step: int) -> None:
    broken = {
        name: int(np.isfinite(losses[name]).argmin())
        for name in CURES
        if name in losses and not np.isfinite(losses[name]).all()
    }
    if broken:
        name = min(broken, key=broken.__getitem__)
        raise RunError(
            f"The {name} network's loss stopped being finite by step {step}, though the "
            f"environment's data were finite. Lower {CURES[name]}."
        )
