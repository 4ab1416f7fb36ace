"""Training runs as jobs. Everything about them is checked before the first one starts."""

import dataclasses
import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from dynaware.deep.config import TrainConfig, loss_terms
from dynaware.deep.presets import configure
from dynaware.envs.making import env_name, make_env
from dynaware.envs.spaces import Spaces
from dynaware.errors import InputError
from dynaware.importing import user_module, user_object
from dynaware.studies.fingerprints import fingerprint
from dynaware.studies.grid import FUNCTIONS, OF_TASK, Grid, Settings, without_unused
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.standings import Runs

EVAL_EPISODES = 20
"""`train` chooses its number by the clock, which would make a rerun differ."""
MAX_RUNS = 100_000

Cell = tuple[str, str]  # A task and a method.


@dataclass(frozen=True)
class Recipe:
    """A training run, but for its seed."""

    settings: Settings
    config: TrainConfig
    obs_size: int
    identity: dict[str, Any]


def train_once(settings: Settings, seed: int, keep: bool) -> Record:
    """With `keep`, the run's folder comes back too, without what only resuming would need."""
    from dynaware.api.run_folder import CHECKPOINT, RESULT, TRANSITIONS
    from dynaware.api.training import train

    with tempfile.TemporaryDirectory(prefix="dynaware-") as scratch:
        try:
            run = train(**settings, seed=seed, out=scratch if keep else None)
        except BaseException as stop:
            # Its advice to resume is for a folder that is about to be deleted.
            stop.__notes__ = [n for n in getattr(stop, "__notes__", []) if scratch not in n]
            raise
        files = {
            path.relative_to(scratch).as_posix(): path.read_bytes()
            for path in Path(scratch).rglob("*")
            if path.is_file() and path.name not in (CHECKPOINT, TRANSITIONS, ".lock")
        }
    files[RESULT] = json.dumps(dataclasses.replace(run, folder=None).to_dict(), indent=2).encode()
    episodes = {name: [e[name] for e in run.episodes] for name in ("step", "return", "seconds")}
    spent = {name: getattr(run, name) for name in ("steps", "eval_steps", "updates")}
    seconds = float(run.transitions["seconds"].max())
    record = {"final_return": run.final_return, "seconds": seconds, "episodes": episodes}
    return record | spent | {"files": files if keep else {}}


def recipes(grid: Grid) -> dict[Cell, dict[str, Recipe]]:
    """The candidates of each method on each task."""
    found: dict[Cell, dict[str, Recipe]] = {}
    for task, own in grid.tasks.items():
        spaces, own = _spaces(own), {"eval_episodes": EVAL_EPISODES} | own
        for method, candidates in grid.methods.items():
            try:
                found[task, method] = {
                    name: _recipe(without_unused(own | settings), spaces)
                    for name, settings in candidates.items()
                }
            except InputError as error:
                raise InputError(f"{method} on {task}: {error}") from error
        configs = [r.config for m in grid.methods for r in found[task, m].values()]
        for name in OF_TASK[1:]:
            if len({getattr(config, name) for config in configs}) > 1:
                raise InputError(f"The methods' presets differ in {name}. Set it for them all.")
    return found


def _spaces(task: Settings) -> Spaces:
    if isinstance(task["env"], gym.Env):
        raise InputError("Each run needs an environment of its own. Pass an id or a factory.")
    config = configure(**{name: task.get(name) for name in OF_TASK[1:]})
    with make_env(task["env"], config.env_arguments, config.distractors) as env:
        observations, actions = env.observation_space, env.action_space
    return Spaces(observations, actions)


def _recipe(settings: Settings, spaces: Spaces) -> Recipe:
    settings = {
        name: user_object(value) if name in FUNCTIONS and isinstance(value, str) else value
        for name, value in settings.items()
    }
    code = {name: settings.get(name) for name in ("env", "loss", *FUNCTIONS)}
    for name in FUNCTIONS:
        if not (code[name] is None or callable(code[name])):
            raise InputError(f"{name} is {code[name]!r}. Give a function, or module:function.")
    flags = {name: value for name, value in settings.items() if name not in ("env", *FUNCTIONS)}
    config = configure(spaces, **flags | ({"loss": "own:loss"} if callable(code["loss"]) else {}))
    if not callable(code["loss"]):
        terms = [] if config.loss == "none" else loss_terms(config.loss)
        code["loss"] = [user_object(name) for _, name in terms if ":" in name]
    if isinstance(code["env"], str):
        module, _, name = code["env"].rpartition(":")
        code["env"] = module and getattr(user_module(module), name, user_module(module))
    identity = {"env": env_name(settings["env"]), "config": config, "code": fingerprint(code)}
    return Recipe(settings, config, spaces.obs_size, identity)


def expected_seconds(recipe: Recipe) -> float:
    """A rough time on one core, from the networks' arithmetic; fitted to the paper's presets."""
    config = recipe.config

    def update(width: int, depth: int, batch: int) -> float:
        weights = width * (recipe.obs_size + 25 + max(depth - 1, 0) * width)
        return 2e-5 + 6.5e-11 * batch * weights

    planner = partial(update, config.planner_width, config.planner_depth)
    batch = config.batch_size * (config.rollout_length if config.planner == "reinforce" else 1)
    step = 1e-4 + planner(batch) * (config.critic_updates_per_step + 2 * config.updates_per_step)
    if config.loss != "none":
        batch = config.model_batch_size * config.loss_horizon
        fit = 3 * (update(config.model_width, config.model_depth, batch) + planner(batch))
        step += (fit + 1e-5 * config.loss_horizon) * config.ensemble * config.model_updates_per_step
    return 4 + config.steps * step


def training_jobs(
    cells: Mapping[Any, Recipe], seeds: range, keep: bool = True
) -> dict[Any, list[Job]]:
    """A job for each cell and seed. Cells that are the same run share their jobs."""
    if len(cells) * len(seeds) > MAX_RUNS:
        raise InputError(
            f"That is {len(cells) * len(seeds):,} runs, over the limit of {MAX_RUNS:,}. "
            "Use fewer seeds or values."
        )
    known: dict[str, Job] = {}
    found: dict[Any, list[Job]] = {}
    for cell, recipe in cells.items():
        for seed in seeds:
            job = Job(
                " / ".join([*cell, f"seed {seed}"]),
                train_once,
                {"settings": recipe.settings, "seed": seed, "keep": keep},
                expected_seconds(recipe),
                recipe.identity | {"config": dataclasses.replace(recipe.config, seed=seed)},
                group=" / ".join(cell),
            )
            found.setdefault(cell, []).append(known.setdefault(job.digest(), job))
    return found


def distinct(jobs: Iterable[list[Job]]) -> list[Job]:
    """Each job once, seed by seed, so that a study stopped early has some runs of everything."""
    return list({job.name: job for seed in zip(*jobs, strict=True) for job in seed}.values())


def runs_of(jobs: Mapping[Cell, list[Job]], batch: Batch) -> Runs:
    runs: Runs = {}
    for (task, method), seeds in jobs.items():
        runs.setdefault(task, {})[method] = [batch.records.get(job.name) for job in seeds]
    return runs
