"""Runs independent jobs in this process, in one worker process a core, or on a Ray cluster.

A job is a function of no arguments; closures and `functools.partial` objects are fine. What it
returns comes back to the caller, so workers need no shared disk.
"""

import os
import signal
import socket
import sys
import sysconfig
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from importlib import metadata
from numbers import Integral
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from dynaware.errors import InputError, RunError, missing_extra

Job = Callable[[], Any]

SINGLE_THREADED = dict.fromkeys(
    (
        "PJRT_NPROC",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "POLARS_MAX_THREADS",
    ),
    "1",
)


class JobError(RunError):
    """A job raised an exception, or its process died."""


@dataclass(frozen=True)
class Outcome:
    """What became of one job."""

    name: Any  # The job's key in the mapping that was run.
    value: Any = None
    error: InputError | JobError | None = None
    trace: str = ""  # The traceback, as text, of the exception behind `error`.
    seconds: float = 0.0

    def result(self) -> Any:
        """The job's value. Raises the job's `InputError`, or a `JobError` that names the job."""
        if isinstance(self.error, JobError):
            raise JobError(f"Job {self.name} failed: {self.error}\n{self.trace}".rstrip())
        if self.error is not None:
            raise self.error
        return self.value


def run_jobs(
    jobs: Mapping[Any, Job], *, workers: int | None = None, ray: str | None = None
) -> Iterator[Outcome]:
    """Yield one outcome for each job, as it finishes. A job that fails stops no other.

    `workers` defaults to one a core; with 1, jobs run in this process, in order. `ray` is the
    address of a cluster to use instead. Closing the iterator stops the jobs still running.
    """
    with Workers(workers, ray) as pool:
        yield from pool.run(jobs)


class Workers:
    """The same as `run_jobs`, with the processes or connection kept between batches of jobs."""

    def __init__(self, workers: int | None = None, ray: str | None = None) -> None:
        if workers is not None and (not isinstance(workers, Integral) or workers < 1):
            raise InputError(f"--workers is {workers!r}. Give 1 or more, or leave it out.")
        if workers is None:
            from joblib import cpu_count

            workers = cpu_count()
        self.count: int = workers
        self._idle: list[Any] = []
        self._waiting: deque[Any] = deque()
        self._owns_connection = ray is not None and _connect(ray)
        self.on_cluster = ray is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().shutdown(wait=True)
        if self._owns_connection:
            sys.modules["ray"].shutdown()

    def run(self, jobs: Mapping[Any, Job]) -> Iterator[Outcome]:
        self._waiting = waiting = deque(jobs)
        if self.on_cluster:
            return _run_on_cluster(jobs, waiting)
        if self.count == 1:
            return _run_here(jobs, waiting)
        return self._run_in_processes(jobs, waiting)

    def drain(self) -> None:
        """Start no more jobs of the current run. Those under way finish and are yielded."""
        self._waiting.clear()

    def _run_in_processes(self, jobs: Mapping[Any, Job], waiting: deque[Any]) -> Iterator[Outcome]:
        # Each worker is a pool of its own, so a death is traced to one job and breaks no other.
        retried = set()
        running: dict[Future[bytes], tuple[Any, Any]] = {}

        def fill() -> None:
            while waiting and len(running) < self.count:
                payload = _pack(waiting[0], jobs[waiting[0]])
                worker = self._idle.pop() if self._idle else _spawn()
                with suppress(BrokenExecutor):  # It died while idle: take another.
                    future = worker.submit(_attempt_packed, waiting[0], payload)
                    running[future] = (waiting.popleft(), worker)

        try:
            fill()
            while running:
                future = wait(running, return_when=FIRST_COMPLETED).done.pop()
                name, worker = running.pop(future)
                outcome = None
                if not isinstance(future.exception(), BrokenExecutor):
                    self._idle.append(worker)
                    outcome = _unpack(future.result())
                elif name in retried:
                    outcome = Outcome(name, error=JobError(_DIED))
                else:
                    retried.add(name)
                    waiting.appendleft(name)
                fill()
                if outcome is not None:
                    yield outcome
        finally:
            for _, worker in running.values():
                worker.shutdown(wait=True, kill_workers=True)


_DIED = "its process died on every try (a crash in native code, or too little memory)"


def _run_here(jobs: Mapping[Any, Job], waiting: deque[Any]) -> Iterator[Outcome]:
    while waiting:
        name = waiting.popleft()
        yield attempt(name, jobs[name])


def attempt(name: Any, job: Job) -> Outcome:
    """Run one job in this process."""
    started = time.perf_counter()
    try:
        # Standard output belongs to the caller's result, which may be JSON.
        with redirect_stdout(sys.stderr):
            return Outcome(name, job(), seconds=time.perf_counter() - started)
    except (Exception, SystemExit) as error:
        return _failure(name, error)


def _failure(name: Any, error: BaseException) -> Outcome:
    """Only text is kept of an exception, since a user's own may not survive pickling."""
    cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
    kept = InputError(str(error)) if isinstance(error, InputError) else JobError(cause)
    return Outcome(name, error=kept, trace="".join(traceback.format_exception(error)))


def _pack(name: Any, job: Job) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise InputError(
            f"Job {name} cannot be sent to another process ({error}). Create such objects "
            "inside the function, or use --workers 1."
        ) from error


def _unpack(payload: bytes) -> Any:
    import cloudpickle

    return cloudpickle.loads(payload)


def _attempt_packed(name: Any, payload: bytes) -> bytes:
    """Runs in a worker. Pickling happens here so that its errors are the job's, not the pool's."""
    import cloudpickle

    outcome = attempt(name, lambda: _unpack(payload)())
    try:
        return cloudpickle.dumps(outcome)
    except Exception as error:
        return cloudpickle.dumps(_failure(name, error))


def _spawn() -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        max_workers=1, env=SINGLE_THREADED, initializer=_follow_parent, initargs=(os.getpid(),)
    )


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even if it is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # Elsewhere a process does not learn that it was orphaned.
        threading.Thread(target=watch, daemon=True).start()


def _connect(address: str) -> bool:
    """Join the cluster at `address`, unless the caller has joined one. True if we did."""
    try:
        import ray
    except ImportError:
        raise missing_extra("--ray", "ray") from None
    if ray.is_initialized():
        return False
    try:
        # Ray itself would retry a wrong address for minutes.
        where = urlsplit(address if "://" in address else f"//{address}")
        if where.port is not None:
            socket.create_connection((where.hostname, where.port), timeout=10).close()
        ray.init(address=address, log_to_driver=False, logging_level="error")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address!r} ({error}). Give the address that "
            "`ray start --head` printed."
        ) from error
    return True


def _run_on_cluster(jobs: Mapping[Any, Job], waiting: deque[Any]) -> Iterator[Outcome]:
    import ray

    # Ray runs a task again elsewhere when its process or its whole node is lost.
    task = ray.remote(num_cpus=1, max_retries=3)(_attempt_on_node)
    sources, version = ray.put(_user_sources()), metadata.version("dynaware")
    running: dict[Any, Any] = {}
    try:
        while running or waiting:
            # More jobs than cores keeps every core busy, and asks an autoscaler for more nodes.
            room = 2 * max(ray.cluster_resources().get("CPU", 0), 1)
            while waiting and len(running) < room:
                name = waiting.popleft()
                running[task.remote(name, _pack(name, jobs[name]), sources, version)] = name
            (ready,), _ = ray.wait(list(running))
            name = running.pop(ready)
            try:
                outcome = _unpack(ray.get(ready))
            except ray.exceptions.RayError as error:
                outcome = _failure(name, error)
            yield outcome
    finally:
        for reference in running:
            ray.cancel(reference, force=True)


def user_file(name: str) -> Path | None:
    """The source file of a loaded module, if that is the user's own and not an installed one."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not isinstance(file, str) or name.partition(".")[0] == "dynaware":
        return None
    path = Path(file)
    packaged = {"site-packages", "dist-packages"} & set(path.parts)
    installed = packaged or path.is_relative_to(sysconfig.get_path("stdlib"))
    return None if installed or path.suffix != ".py" else path


def _user_sources() -> dict[str, bytes]:
    """The user's loaded modules, by path from their import root. `__main__` is pickled whole."""
    sources = {}
    for name in sys.modules.keys() - {"__main__", "__mp_main__"}:
        if path := user_file(name):
            ending = "/__init__.py" if path.stem == "__init__" else ".py"
            with suppress(OSError):
                sources[name.replace(".", "/") + ending] = path.read_bytes()
    return sources


_sources_on_node: dict[str, bytes] = {}
_folders_on_node: list[tempfile.TemporaryDirectory[str]] = []


def _attempt_on_node(name: Any, payload: bytes, sources: dict[str, bytes], version: str) -> bytes:
    if (here := metadata.version("dynaware")) != version:
        raise JobError(f"a node has dynaware {here} and the caller {version}. Install one version.")
    os.environ.update(SINGLE_THREADED)
    if sources != _sources_on_node:
        _folders_on_node.append(folder := tempfile.TemporaryDirectory(prefix="dynaware-"))
        for relative, text in sources.items():
            path = Path(folder.name, relative)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
        sys.path.insert(0, folder.name)
        _sources_on_node.clear()
        _sources_on_node.update(sources)
    return _attempt_packed(name, payload)
