"""What a training run keeps on disk. docs/run-folders.md describes each file.

Weights import JAX only where they are read or written, so that `export` never loads it.
"""

import csv
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dynaware import __version__, store
from dynaware.deep.config import TrainConfig, flag
from dynaware.deep.history import History, Journal, read_records, record_type
from dynaware.envs.spaces import Spaces
from dynaware.errors import InputError, RunError

if TYPE_CHECKING:
    from dynaware.deep.learner import Progress

TRANSITIONS = "transitions.bin"
CHECKPOINT = "checkpoint.safetensors"
POLICY = "policy.safetensors"
MODEL = "model.safetensors"
EPISODES = "episodes.csv"
RESULT = "result.json"

FREE_ON_RESUME = ("steps", "eval_episodes", "envs")
PACKAGES = ("jax", "jaxlib", "equinox", "optax", "numpy", "gymnasium", "mujoco")
SAVE_SECONDS = 5.0
EPISODE_COLUMNS = ("step", "return", "length", "seconds")


@dataclass(frozen=True)
class Manifest:
    env: str
    config: TrainConfig
    spaces: Spaces
    supplied: list[str]
    """Which of env, loss, model, reward_fn and terminated_fn were Python objects."""
    brought: int = 0

    def to_dict(self) -> dict[str, Any]:
        described = {"config": asdict(self.config), "spaces": self.spaces.describe()}
        return vars(self) | described | {"versions": _versions()}

    @staticmethod
    def read(folder: store.PathLike) -> Manifest:
        saved = store.open_folder(folder, "run")
        try:
            config, spaces = _config(**saved["config"]), Spaces.rebuild(saved["spaces"])
            return Manifest(
                str(saved["env"]), config, spaces, [*saved["supplied"]], int(saved["brought"])
            )
        except (KeyError, TypeError, ValueError, AssertionError) as error:
            raise store.damaged(Path(folder) / store.MANIFEST, repr(error)) from error

    def check_same(
        self, folder: Path, env: str, settings: dict[str, Any], supplied: list[str]
    ) -> None:
        """Refuse to resume with anything changed that the run so far depends on."""
        compared = {"the environment": (self.env, env), "Python objects": (self.supplied, supplied)}
        for name, value in settings.items():
            if name not in FREE_ON_RESUME:
                compared[flag(name)] = getattr(self.config, name), value
        for what, (before, now) in compared.items():
            if before != now:
                raise InputError(
                    f"{folder} was trained with {what} {before}, not {now}. Resume it unchanged, "
                    "or start a new run with another --out."
                )


def _config(**saved: Any) -> TrainConfig:
    """A setting that the folder lacks is newer than the run, which went without what it adds."""
    without: dict[str, Any] = {"focus": "off", "adapt": "off", "actor_delay": 1, "averaging": 0.0}
    without |= {"early_boost": 1.0, "curiosity": 0.0, "start_noise": 0.0, "rest": "off"}
    return TrainConfig(**without | {"reward_rate": saved.get("critic_rate", 1e-3)} | saved)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "dynaware": __version__}
    for name in PACKAGES:
        for found in metadata.distributions(name=name):
            versions[name] = found.version
    return versions


def read_transitions(folder: Path, spaces: Spaces) -> np.ndarray:
    path = folder / TRANSITIONS
    # A run killed as it began has made no file yet, and no checkpoint either.
    if not path.exists() and not (folder / CHECKPOINT).exists():
        return np.zeros(0, record_type(spaces))
    return read_records(path, spaces)


def read_progress(folder: Path, fresh: Progress, recorded: int) -> Progress:
    from dynaware.deep.saving import load_checkpoint

    if not (folder / CHECKPOINT).exists():
        return fresh
    progress = load_checkpoint(folder / CHECKPOINT, fresh)
    if progress.seen > recorded:
        cause = f"it holds {recorded:,} transitions, and the checkpoint has seen {progress.seen:,}"
        raise store.damaged(folder / TRANSITIONS, cause)
    return progress


def longest_episode(folder: Path) -> int:
    """The steps of the longest training episode, or 0 if the table of them is not there."""
    path = folder / EPISODES
    try:
        rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
        return max((int(row["length"]) for row in rows), default=0)
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise store.damaged(path, repr(error)) from error


class RunWriter:
    """Writes a run as it goes. The caller holds the folder's lock."""

    def __init__(
        self, folder: Path, manifest: Manifest, progress: "Progress", stack: ExitStack
    ) -> None:
        from tensorboardX import SummaryWriter

        self.folder, self.logged, self.saved_at = folder, progress, time.monotonic()
        described = store.open_folder(folder) | manifest.to_dict()
        store.write_json(folder / store.MANIFEST, described)
        self.journal = Journal(folder / TRANSITIONS, manifest.spaces)
        stack.callback(self.journal.close)
        # Events past the checkpoint will be made again, and scratch files are a killed writer's.
        for stale in [*folder.glob("tensorboard/events.out.tfevents.*"), *folder.glob(".[0-9]*.*")]:
            stale.unlink()
        self.board = stack.enter_context(SummaryWriter(str(folder / "tensorboard"), flush_secs=10))
        for row in progress.metrics:
            self._plot(row)

    def log(self, progress: Progress, history: History) -> None:
        """Note a new row of metrics. Only here is nothing half summed, so fit for a checkpoint."""
        self.logged = progress
        self._plot(progress.metrics[-1])
        if time.monotonic() - self.saved_at > SAVE_SECONDS:
            self.save(progress, history)

    def save(self, latest: Progress, history: History) -> None:
        """The last logged checkpoint, and the `latest` policy, model and tables."""
        from dynaware.deep.saving import save_checkpoint, save_tree

        self.journal.sync()
        if self.logged.seen:
            save_checkpoint(self.folder / CHECKPOINT, self.logged)
        scales = latest.scales
        save_tree(self.folder / POLICY, {"policy": latest.policy, "scales": scales})
        if model := latest.agent.model:
            learned = {"dynamics": model.dynamics, "outcomes": model.outcomes, "scales": scales}
            save_tree(self.folder / MODEL, learned)
        _write_rows(self.folder / "metrics.csv", latest.metrics, ("step",))
        _write_rows(self.folder / EPISODES, history.episodes, EPISODE_COLUMNS)
        self.saved_at = time.monotonic()

    def _plot(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if name != "step" and value is not None and np.isfinite(value):
                self.board.add_scalar(name, value, row["step"])


def _write_rows(path: Path, rows: list[dict[str, Any]], least: tuple[str, ...]) -> None:
    with store.atomic(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys([*least, *(n for r in rows for n in r)])))
        writer.writeheader()
        writer.writerows(rows)


@contextmanager
def explained_failures(folder: Path) -> Iterator[None]:
    """Whatever stops a run, say how to go on."""
    try:
        try:
            yield
        except OSError as error:
            if error.errno not in store.NO_ROOM:
                raise
            raise RunError(f"Cannot write to {folder}: {error.strerror}. Make room.") from error
    except BaseException as stop:
        stop.add_note(f"All finished steps are kept in {folder}; continue with --resume.")
        raise
