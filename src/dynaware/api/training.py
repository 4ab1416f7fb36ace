"""`train`: from an environment and settings to a policy and a run folder."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from dynaware import store
from dynaware.api import run_folder
from dynaware.api.run import Evaluation, Run, Status
from dynaware.api.run_folder import Manifest, RunWriter
from dynaware.compiling import use_compilation_cache
from dynaware.deep import evaluation, losses
from dynaware.deep.acting import LearnedModel
from dynaware.deep.collecting import Collector
from dynaware.deep.config import TrainConfig
from dynaware.deep.history import History, record_type
from dynaware.deep.learner import Learner, Progress
from dynaware.deep.loop import dyna, metrics_row
from dynaware.deep.models import new_model
from dynaware.deep.planners import new_planner
from dynaware.deep.presets import configure, given_settings
from dynaware.deep.scales import Moments
from dynaware.deep.updates import new_agent
from dynaware.envs.making import EnvSource, env_name, make_env
from dynaware.envs.spaces import Spaces
from dynaware.envs.stepping import RemoteStepper, Stepper
from dynaware.errors import InputError, RunError

MAX_RECORD_BYTES = 16 * 2**30

Function = Callable[..., Any]


def train(
    env: EnvSource,
    *,
    loss: str | losses.Loss | None = None,
    out: store.PathLike | None = None,
    resume: bool = False,
    data: Any = None,
    model: Function | None = None,
    reward_fn: Function | None = None,
    terminated_fn: Function | None = None,
    callback: Callable[[Status], bool | None] | None = None,
    **settings: Any,
) -> Run:
    """Train a policy on a Gymnasium environment: an id, an instance, or a function that makes one.

    `settings` are the fields of `TrainConfig`. A run folder is written only if `out` is given, and
    `resume` continues the run there, if there is one. `data` holds transitions to start from.

    `model(obs, action)`, `reward_fn(obs, action, next_obs)` and `terminated_fn(obs, action,
    next_obs)` replace the learned parts. Each takes one transition, flat and in the environment's
    units, and is written with `jax.numpy`.

    `callback(status)` is called after every stretch of steps, and stops the run by returning True.
    """
    functions = {"model": model, "reward_fn": reward_fn, "terminated_fn": terminated_fn}
    own_functions = any(x is not None for x in functions.values())
    supplied = [name for name, x in (functions | {"loss": loss}).items() if callable(x)]
    supplied += [] if isinstance(env, str) else ["env"]
    given = given_settings(settings | {"loss": _reference(loss) if callable(loss) else loss})
    if resume and out is None:
        raise InputError("There is nothing to resume without a folder. Name the run with --out.")
    folder = None if out is None else Path(out)

    with ExitStack() as stack:
        saved = None
        if folder and resume and store.holds_results(folder):
            saved = Manifest.read(folder)
            stack.enter_context(store.sole_writer(folder))
            saved.check_same(folder, env_name(env), given, supplied)
        elif folder:
            store.check_unused(folder)
        config = replace(saved.config, **given) if saved else configure(**given)
        factory = partial(
            make_env, env, config.env_arguments, config.distractors, config.action_repeat
        )
        if config.envs > 1 and isinstance(env, gym.Env):
            raise InputError("envs= needs several environments. Pass an id or a factory.")
        local = Stepper(factory() if isinstance(env, gym.Env) else stack.enter_context(factory()))
        spaces = local.spaces
        if saved and saved.spaces.describe() != spaces.describe():
            raise InputError(
                f"The environment's spaces are not those of {folder}. Start a new run."
            )
        if not saved:
            # A supplied model need not have the slopes that relevance follows, and no supplied
            # function need be defined away from the states that occur.
            careful: dict[str, Any] = {"focus": "off"} if model is not None else {}
            careful |= {"start_noise": 0} if own_functions else {}
            config = configure(spaces, **careful | given)

        learner = _new_learner(config, spaces, loss, functions)
        records, unwritten = _known_transitions(folder if saved else None, saved, data, spaces)
        if (len(records) + config.steps) * records.itemsize > MAX_RECORD_BYTES:
            raise InputError(
                f"{config.steps:,} steps of {spaces.obs_size:,} dimensions pass the limit of "
                f"{MAX_RECORD_BYTES >> 30} GiB of transitions. Lower --steps."
            )
        history = History(records, config.steps)
        if history.steps > config.steps:
            raise InputError(f"{folder} has taken {history.steps:,} steps. Raise --steps to that.")
        if folder and saved:
            learner.progress = run_folder.read_progress(folder, learner.progress, history.size)
        learner.compile(history, own_code=":" in config.loss or own_functions)

        writer = None
        if folder:
            manifest = Manifest(env_name(env), config, spaces, supplied, history.brought)
            if not saved:
                store.create_folder(folder, "run", **manifest.to_dict())
                stack.enter_context(store.sole_writer(folder))
            stack.enter_context(run_folder.explained_failures(folder))
            writer = RunWriter(folder, manifest, learner.progress, stack)
            writer.journal.write(unwritten)

        notes = _learn(local, factory, learner, history, writer, callback)
        run = _result(
            env_name(env),
            learner,
            history,
            _evaluation(local, learner, history, folder),
            notes,
            folder,
        )
        if folder:
            from dynaware.report.curve import save_curve

            store.write_json(folder / run_folder.RESULT, run.to_dict())
            save_curve(folder / "curve.png", run.episodes, run.to_dict())
        return run


def _reference(function: Function) -> str:
    named = getattr(function, "func", function)
    name = getattr(named, "__name__", type(named).__name__)
    built_in = function in losses.BUILT_IN.values()
    return name.replace("_", "-") if built_in else f"{named.__module__}:{name}"


def _new_learner(
    config: TrainConfig, spaces: Spaces, loss: Any, functions: dict[str, Function | None]
) -> Learner:
    use_compilation_cache()
    rng = np.random.default_rng(config.seed)
    planner, model, objective = new_planner(config, spaces, rng), None, None
    if config.loss != "none":
        model = new_model(config, spaces, rng, **functions)
        objective = loss if callable(loss) else losses.named(config.loss)
    elif functions["model"] is not None:
        raise InputError('loss="none" plans with no model. Drop model=, or choose another loss.')
    progress = Progress(new_agent(config, planner, model), Moments.start(np.zeros(spaces.obs_size)))
    return Learner(config, spaces, objective, progress)


def _known_transitions(
    folder: Path | None, saved: Manifest | None, data: Any, spaces: Spaces
) -> tuple[np.ndarray, np.ndarray]:
    """The transitions to start from, and those of them that the folder does not hold yet."""
    records = brought = np.zeros(0, record_type(spaces))
    if data is not None:
        from dynaware.api.transitions import read_data

        brought = read_data(data, spaces)
    if folder and saved:
        records = run_folder.read_transitions(folder, spaces)
        held = records[: saved.brought]
        if data is None and len(held) == saved.brought:
            return records, brought
        if len(brought) != saved.brought or (brought["obs"][: len(held)] != held["obs"]).any():
            raise InputError(f"{folder} began from other --data. Resume it with the same.")
    unwritten = brought[len(records) :]
    return np.concatenate([records, unwritten]), unwritten


def _learn(
    local: Stepper,
    factory: Callable[[], gym.Env],
    learner: Learner,
    history: History,
    writer: RunWriter | None,
    callback: Callable[[Status], bool | None] | None,
) -> list[str]:
    """Run the loop, and save what it reached however it ends. Returns notes for the user."""
    config, notes = learner.config, []
    started = time.perf_counter() - float(history.records["seconds"].max(initial=0))
    with ExitStack() as stack:
        remote = [RemoteStepper(factory) for _ in range(config.envs)] if config.envs > 1 else []
        for stepper in remote:
            stack.callback(stepper.close)
        collector = Collector(
            remote or [local],
            local.spaces,
            config,
            history,
            writer.journal if writer else None,
            learner.progress.agent.planner.noise_memory,
            lambda: time.perf_counter() - started,
        )
        try:
            if history.steps < config.steps and (note := collector.rejoin()):
                notes.append(note)
            for row in dyna(collector, learner):
                progress = learner.progress
                if row and writer:
                    writer.log(progress, history)
                step = max(progress.seen - history.brought, 0) if progress.seen else history.steps
                if callback and callback(
                    Status(step, config.steps, history.episodes, progress.metrics, learner.actor)
                ):
                    notes.append("The callback stopped the run.")
                    break
        except BaseException:
            collector.close()
            # The first failure is the one to report, and the last checkpoint is still whole.
            with suppress(OSError, RunError):
                if writer:
                    writer.save(learner.progress, history)
            raise
        collector.close()
    if learner.gathered:
        learner.log(metrics_row(history, learner.progress.seen - history.brought, learner))
    if writer:
        writer.save(learner.progress, history)
    return notes


def _evaluation(
    stepper: Stepper, learner: Learner, history: History, folder: Path | None
) -> Evaluation:
    config = learner.config
    if folder and (folder / run_folder.RESULT).exists():
        # Resuming a finished run must not pay for its evaluation twice.
        done = store.read_json(folder / run_folder.RESULT)
        try:
            then = done["config"]["eval_episodes"], done["steps"], done["updates"]
            returns = [float(x) for x in done["eval_returns"]]
            played = returns, int(done["eval_steps"]), int(done["eval_episodes_cut"])
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise store.damaged(folder / run_folder.RESULT, repr(error)) from error
        if then == (config.eval_episodes, history.steps, learner.progress.updates):
            return Evaluation.of(*played)
    longest = max((int(episode["length"]) for episode in history.episodes), default=0)
    limit, episodes, budget = (
        evaluation.episode_limit(stepper.env, longest),
        config.eval_episodes,
        None,
    )
    if episodes is None:
        episodes, budget = evaluation.FULL_EPISODES, evaluation.affordable(history, limit)
    if budget is not None:
        limit = min(limit, max(history.steps, 1))
    played = evaluation.evaluate(learner.actor, stepper, config.seed, episodes, limit, budget)
    return Evaluation.of(*played)


def _result(
    env: str,
    learner: Learner,
    history: History,
    played: Evaluation,
    notes: list[str],
    folder: Path | None,
) -> Run:
    progress, actor = learner.progress, learner.actor
    model = progress.agent.model
    return Run(
        **vars(played),
        env=env,
        config=learner.config,
        steps=history.steps,
        updates=progress.updates,
        model_updates=progress.model_updates,
        update_seconds=progress.update_seconds,
        compile_seconds=learner.compile_seconds,
        dimension_error=progress.dimensions.get("dimension_error"),
        dimension_weight=progress.dimensions.get("dimension_weight"),
        dimension_relevance=None if progress.relevance is None else progress.relevance.tolist(),
        notes=notes,
        folder=folder,
        policy=actor,
        model=LearnedModel(model, actor.scales, actor.spaces) if model else None,
        metrics=progress.metrics,
        episodes=history.episodes,
        transitions=history.records,
    )
