"""Draws samples from a known model or a user's simulator, and keeps the counts so far."""

import dataclasses
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from dynaware.errors import InputError, RunError
from dynaware.jobs import Workers
from dynaware.tabular.experience import NOTHING, Cells, Experience, blank_model, merge, tally
from dynaware.tabular.learning.simulator import Simulator
from dynaware.tabular.mdp import END, MDP

Counts = Int[np.ndarray, "pairs"]

_JOBS_A_ROUND = 64  # Small jobs keep workers even, and bound what a killed process loses.
_LARGEST_JOB = {False: 2**14, True: 2**18}  # One call at a time, and vectorised.
_JOBS_AT_ONCE = 1024


def before_sampling(source: MDP | Simulator) -> Experience:
    """What `source` declares. An MDP declares its reward range and whether episodes can end."""
    if isinstance(source, Simulator):
        return source.blank()
    pairs = source.states, source.actions, source.pair_state, source.pair_action
    space = blank_model(*pairs, minimize=source.minimize, discount=source.discount)
    return Experience(
        dataclasses.replace(space, start=source.start, must_finish=source.must_finish),
        reward_range=source.reward_range,
        may_end=bool((source.outcomes.next_state == END).any()),
    )


def sample_model(mdp: MDP, counts: Counts | int, rng: np.random.Generator) -> Experience:
    """`counts` samples of each pair of `mdp`."""
    cells = draw_cells(mdp, np.broadcast_to(counts, mdp.num_pairs), rng)
    return dataclasses.replace(before_sampling(mdp), cells=cells, fixed=True)


def draw_cells(mdp: MDP, counts: Counts, rng: np.random.Generator) -> Cells:
    """One multinomial draw for each pair, so the cost does not grow with `counts`."""
    first, next_state, probability, reward = mdp.outcomes
    sizes, drawn = np.diff(first), np.zeros(len(probability), np.int64)
    # Rows of like length are drawn together, padded in front: the last entry takes the rounding.
    kind = np.where(counts > 0, np.frexp(np.maximum(sizes, 8) - 1)[1], 0)
    for rows in (np.flatnonzero(kind == k) for k in np.unique(kind[kind > 0])):
        back = np.arange(-sizes[rows].max(), 0)
        inside = back >= -sizes[rows, None]
        entry, table = (first[rows + 1, None] + back)[inside], np.zeros(inside.shape)
        table[inside] = probability[entry]
        drawn[entry] = rng.multinomial(counts[rows], table)[inside]
    seen = np.flatnonzero(drawn)
    pair = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return tally(pair[seen], next_state[seen], reward[seen], drawn[seen])


class Sampler:
    """Adds rounds of samples to `experience`.

    A round's jobs, and their random streams, depend only on the seed, the round's number and the
    counts asked for. `save` is called as samples arrive, and whenever a round stops.
    """

    def __init__(
        self,
        source: MDP | Simulator,
        experience: Experience,
        seed: int,
        rounds: int = 0,
        pool: Workers | None = None,
        save: Callable[[Experience, int], None] | None = None,
        arrived: Callable[[int], None] | None = None,
    ) -> None:
        self.source, self.experience, self.seed, self.rounds = source, experience, seed, rounds
        self._pool, self._save, self._arrived = pool or Workers(1), save, arrived
        self._next_save = 0.0

    def draw(self, counts: Counts) -> Experience:
        self.rounds += 1
        if isinstance(self.source, MDP):
            rng = np.random.default_rng([self.seed, self.rounds])
            self._keep([self.experience.cells, draw_cells(self.source, counts, rng)])
            if self._arrived:
                self._arrived(self.experience.samples)
            return self.experience
        # Sums are formed in the jobs' order, not that of arrival, so workers change no digit.
        ordered, early, waiting_for = [self.experience.cells], dict[int, Cells](), 0
        total = self.experience.samples
        try:
            for number, cells in self._run(self.source, counts):
                early[number] = cells
                while waiting_for in early:
                    ordered.append(early.pop(waiting_for))
                    waiting_for += 1
                    if sum(len(part.pair) for part in ordered[1:]) > len(ordered[0].pair):
                        ordered = [merge(ordered)]
                total += int(cells.samples.sum())
                if self._arrived:
                    self._arrived(total)
                if self._save and time.monotonic() >= self._next_save:
                    self._keep([*ordered, *early.values()])
        finally:
            self._keep([*ordered, *early.values()])
        return self.experience

    def _keep(self, parts: list[Cells]) -> None:
        started = time.monotonic()
        self.experience = self.experience.with_cells(
            merge([p for p in parts if len(p.pair)] or parts)
        )
        if self._save:
            self._save(self.experience, self.rounds)
            # Saving takes at most a twentieth of the time.
            self._next_save = started + 20 * (time.monotonic() - started)

    def _run(self, simulator: Simulator, counts: Counts) -> Iterator[tuple[int, Cells]]:
        """Each job's number and cells. After a failure, the jobs under way still hand theirs in."""
        ends = np.cumsum(counts)
        total = int(ends[-1])
        size = min(max(-(-total // _JOBS_A_ROUND), 1), _LARGEST_JOB[simulator.vectorized])
        numbers = range(-(-total // size))
        failure: BaseException | None = None
        for batch in range(0, len(numbers), _JOBS_AT_ONCE):
            jobs = {}
            for number in numbers[batch : batch + _JOBS_AT_ONCE]:
                begin, end = number * size, min((number + 1) * size, total)
                low, high = np.searchsorted(ends, [begin, end - 1], side="right")
                shares = np.diff(np.minimum(ends[low : high + 1], end), prepend=begin)
                key = self.seed, self.rounds, number
                jobs[number] = partial(_job, simulator, int(low), shares, key)
            for outcome in self._pool.run(jobs):
                done = outcome.value or _Done(NOTHING, _lost(outcome.error))
                yield outcome.name, done.cells
                if done.error and not failure:
                    failure = done.error
                    self._pool.drain()
            if failure:
                raise failure


class _Done(NamedTuple):
    cells: Cells
    error: BaseException | None


def _lost(error: Exception | None) -> Exception:
    return error if isinstance(error, InputError) else RunError(f"The simulator failed: {error}.")


def _job(simulator: Simulator, first_pair: int, counts: Counts, key: tuple[int, ...]) -> _Done:
    """Sample consecutive pairs. An error comes back beside the samples that preceded it."""
    pairs = np.repeat(np.arange(first_pair, first_pair + len(counts)), counts)
    drawn: list[tuple[np.ndarray, np.ndarray]] = []
    error: BaseException | None = None
    try:
        simulator.sample(pairs, np.random.default_rng(key), drawn)
    except (InputError, KeyboardInterrupt) as raised:
        error = raised
    except Exception, SystemExit:
        error = RunError(f"The simulator failed.\n{traceback.format_exc()}".rstrip())
    targets, rewards = drawn[0] if drawn else (np.empty(0), np.empty(0))
    return _Done(tally(pairs[: len(targets)], targets, rewards[: len(targets)]), error)
