"""Steps the environments, and records each transition as it arrives."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from dynaware.deep.acting import Actor, episode_seed, random_action
from dynaware.deep.config import TrainConfig
from dynaware.deep.history import History, Journal
from dynaware.envs.spaces import Spaces
from dynaware.envs.stepping import RemoteStepper, Stepper

CHEAP_STEP = 5e-4
"""Seconds. Steps this quick are taken again on resuming, to finish the episode that was cut."""


@dataclass
class Episode:
    number: int
    rng: np.random.Generator
    obs: np.ndarray | None = None
    noise: np.ndarray | None = None

    def draw(self, size: int, memory: float) -> tuple[np.ndarray, np.ndarray]:
        """Fresh standard normal noise, and noise that keeps `memory` of the last step's."""
        fresh = self.rng.standard_normal(size)
        kept = fresh if self.noise is None else self.noise
        self.noise = fresh if kept is fresh else memory * kept + math.sqrt(1 - memory**2) * fresh
        return fresh, self.noise


@dataclass
class Collector:
    """Several environments move in step, one round ahead, so that updates overlap that round."""

    steppers: Sequence[Stepper | RemoteStepper]
    spaces: Spaces
    config: TrainConfig
    history: History
    journal: Journal | None
    noise_memory: float
    clock: Callable[[], float]

    def __post_init__(self) -> None:
        records = self.history.records
        self.next_episode = int(records["episode"].max(initial=-1)) + 1
        self.next_order = int(records["order"].max(initial=-1)) + 1
        self.episodes: list[Episode | None] = [None] * len(self.steppers)
        self.threads = ThreadPoolExecutor(len(self.steppers)) if len(self.steppers) > 1 else None
        self.pending: list[Future[np.ndarray]] = []

    def collect(self, actor: Actor | None, until: int) -> None:
        """Step until the history holds `until` transitions. With no actor, actions are random."""
        if self.threads is None:
            while self.history.size < until:
                self.history.extend(self._task(0, actor)())
            return
        while True:
            if not self.pending:
                room = min(len(self.steppers), self.history.capacity - self.history.size)
                self.pending = [self.threads.submit(self._task(i, actor)) for i in range(room)]
            if self.history.size >= until:
                return
            while self.pending:
                self.history.extend(self.pending[0].result())
                del self.pending[0]

    def close(self) -> None:
        """Wait for the steps under way, which are paid for."""
        if self.threads is not None:
            self.threads.shutdown()
        for future in self.pending:
            if future.exception() is None:
                self.history.extend(future.result())

    def rejoin(self) -> str | None:
        """Take up the episodes that an earlier process left open. Says what became of them."""
        records = self.history.records
        last = self.next_episode - 1
        if not any(number >= 0 for number in self.history.unfinished):
            return None
        cut = records[records["episode"] == last]
        cheap = np.median(cut["step_seconds"]) < CHEAP_STEP
        if last in self.history.unfinished and self.threads is None and cheap and self._repeat(cut):
            return f"{len(cut):,} quick steps of the open episode were taken again, to continue it."
        return "The environment's state was not restored: open episodes end at their last step."

    def _repeat(self, cut: np.ndarray) -> bool:
        stepper, episode = self.steppers[0], self._episode(int(cut["episode"][0]))
        place = "a repeated step"
        obs = stepper.reset(episode_seed(self.config.seed, episode.number), place)
        for record in cut:
            if not np.array_equal(obs, record["obs"]):
                return False
            episode.draw(self.spaces.action_size, self.noise_memory)
            obs, _, *ended, _ = stepper.step(self.spaces.from_record(record["action"]), place)
            if any(ended):
                return False
        if not np.array_equal(obs, cut["next_obs"][-1]):
            return False
        episode.obs, self.episodes[0] = obs, episode
        return True

    def _episode(self, number: int) -> Episode:
        return Episode(number, np.random.default_rng([self.config.seed, number, 3]))

    def _task(self, slot: int, actor: Actor | None) -> Callable[[], np.ndarray]:
        """Numbers are handed out here, in turn, so that a run does not depend on timing."""
        episode = self.episodes[slot]
        if episode is None:
            episode = self.episodes[slot] = self._episode(self.next_episode)
            self.next_episode += 1
        self.next_order += 1
        return partial(self._step, slot, episode, actor, self.next_order - 1)

    def _step(self, slot: int, episode: Episode, actor: Actor | None, order: int) -> np.ndarray:
        stepper, place = self.steppers[slot], f"step {order - self.history.brought + 1}"
        obs = episode.obs
        if obs is None:
            obs = stepper.reset(episode_seed(self.config.seed, episode.number), place)
        fresh, noise = episode.draw(self.spaces.action_size, self.noise_memory)
        action, log_prob = actor.explore(obs, noise) if actor else random_action(self.spaces, fresh)
        # Copied first, because an environment may change the array that it is given.
        played = np.array(action, np.float64).ravel()
        step = stepper.step(action, place)
        outcome = step.reward, step.obs, step.terminated, step.truncated
        fields = (
            order,
            episode.number,
            obs,
            played,
            *outcome,
            log_prob,
            step.seconds,
            self.clock(),
            0,
        )
        record = np.array([fields], self.history.records.dtype)
        if self.journal:
            self.journal.write(record)
        episode.obs = step.obs
        if step.terminated or step.truncated:
            self.episodes[slot] = None
        return record
