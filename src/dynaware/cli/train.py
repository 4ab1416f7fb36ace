"""`dynaware train`."""

import os
import re
import signal
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import tyro

from dynaware.cli.console import parse, progress_bar, show
from dynaware.cli.settings import SettingFlags
from dynaware.deep.presets import configure
from dynaware.importing import user_object


@dataclass(frozen=True)
class Flags:
    """Train a policy on a Gymnasium environment, planning in a model that is learned alongside."""

    env: tyro.conf.Positional[str]
    """A Gymnasium id, module:Id, or module:function that makes an environment."""
    out: Path | None = None
    """The run folder; by default a new one under runs/."""
    resume: bool = False
    """Continue the run in --out, or extend it to more --steps."""
    data: str | None = None
    """Transitions to start from: a table, a run folder, or minari:DATASET_ID."""
    model: str | None = None
    """module:function, your own dynamics (obs, action) in jax.numpy."""
    reward_fn: str | None = None
    """module:function, the known reward of (obs, action, next_obs) in jax.numpy."""
    terminated_fn: str | None = None
    """module:function, the known termination of (obs, action, next_obs) in jax.numpy."""
    json: bool = False
    """Print the result as one JSON object."""
    settings: SettingFlags = field(default_factory=SettingFlags)


def main(argv: list[str]) -> int:
    flags = parse(Flags, "train", argv)
    settings = vars(flags.settings)
    if not flags.resume:
        configure(**settings)  # Refuses bad flags before JAX loads.
    # Networks of the usual sizes update faster on one thread than on several.
    if max(settings["planner_width"] or 0, settings["model_width"] or 0) < 256:
        os.environ.setdefault("PJRT_NPROC", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from dynaware.api.training import train

    references = {name: getattr(flags, name) for name in ("model", "reward_fn", "terminated_fn")}
    with progress_bar(flags.env) as report:
        functions = {name: user_object(text) for name, text in references.items() if text}

        def watch(status: Any) -> None:
            last = f"return {status.episodes[-1]['return']:.4g}" if status.episodes else ""
            report(status.step, status.steps, last)

        out = flags.out if flags.out or flags.resume else _new_folder(flags.env)
        run = train(
            flags.env,
            out=out,
            resume=flags.resume,
            data=flags.data,
            callback=watch,
            **functions,
            **settings,
        )
    show(run, flags.json)
    return 0


def _new_folder(env: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", env).strip("-")
    return next(path for n in count(1) if not (path := Path("runs", f"{stem}-{n}")).exists())
