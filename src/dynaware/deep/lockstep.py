"""Several seeds as one batch, for a GPU, which a single small network leaves nearly idle.

Each seed is an ordinary run on a thread of its own. They meet at every stretch of updates, and the
last to arrive makes one vectorised call for all.
"""

import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import redirect_stdout
from contextvars import ContextVar
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from dynaware.deep.schedule import Schedule
from dynaware.deep.updates import run_stretch
from dynaware.errors import RunError
from dynaware.jobs import Job, Outcome, attempt


@partial(jax.jit, static_argnums=0)
def _run_stretches(schedule: Schedule, each: list[tuple[Any, ...]]) -> list[Any]:
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *each)
    leaves, tree = jax.tree.flatten(jax.vmap(partial(run_stretch, schedule))(*stacked))
    return [jax.tree.unflatten(tree, [leaf[i] for leaf in leaves]) for i in range(len(each))]


class Lockstep:
    def __init__(self, members: int) -> None:
        self.members, self.stopped = members, False
        self.waiting: dict[int, tuple[Schedule, tuple[Any, ...], Future[Any]]] = {}
        self.lock = threading.Lock()

    def stretch(self, seed: int, schedule: Schedule, *arguments: Any) -> Any:
        """`run_stretch`, once every run that is still going has asked for it."""
        result: Future[Any] = Future()
        with self.lock:
            self.waiting[seed] = schedule, arguments, result
            self._run_if_all_wait()
        return result.result()

    def leave(self) -> None:
        with self.lock:
            self.members -= 1
            self._run_if_all_wait()

    def _run_if_all_wait(self) -> None:
        if not self.waiting or len(self.waiting) < self.members:
            return
        calls = [self.waiting.pop(seed) for seed in sorted(self.waiting)]
        schedules, each, results = zip(*calls, strict=True)
        try:
            if self.stopped:
                raise RunError("The study was stopped.")
            with jax.enable_x64(False):
                values = _run_stretches(schedules[0], list(each))
        except Exception as error:
            for result in results:
                result.set_exception(error)
        else:
            for result, value in zip(results, values, strict=True):
                result.set_result(value)


current: ContextVar[Lockstep | None] = ContextVar("lockstep", default=None)
"""The batch that this thread's run belongs to."""


def run_together(jobs: Mapping[Any, Job]) -> Iterator[Outcome]:
    """Jobs that each train once, with the same settings and different seeds."""
    batch = Lockstep(len(jobs))

    def member(name: Any) -> Outcome:
        current.set(batch)
        try:
            return attempt(name, jobs[name])
        finally:
            batch.leave()

    # Each job redirects the output too, and threads would put it back in the wrong order.
    with redirect_stdout(sys.stderr), ThreadPoolExecutor(len(jobs)) as threads:
        try:
            for done in as_completed([threads.submit(member, name) for name in jobs]):
                yield done.result()
        finally:
            batch.stopped = True
