"""Opens a run folder's policy and model, and plays the policy."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import jax
import numpy as np

from dynaware import store
from dynaware.api.run import Evaluation
from dynaware.api.run_folder import MODEL, POLICY, Manifest, longest_episode
from dynaware.compiling import use_compilation_cache
from dynaware.deep import evaluation
from dynaware.deep.acting import Actor, LearnedModel
from dynaware.deep.models import new_model
from dynaware.deep.planners import new_policy
from dynaware.deep.saving import load_tree
from dynaware.deep.scales import Moments, Scales
from dynaware.envs.making import EnvSource, make_env
from dynaware.envs.stepping import Stepper
from dynaware.errors import InputError


def _blank_scales(manifest: Manifest) -> Scales:
    return Moments.start(np.zeros(manifest.spaces.obs_size)).scales()


def load_policy(folder: store.PathLike) -> Actor:
    """A run's policy, as a function from an observation to an action. It needs no environment."""
    use_compilation_cache()
    manifest = Manifest.read(folder)
    blank = new_policy(manifest.config, manifest.spaces, np.random.default_rng(0))
    saved: dict[str, Any] = {"policy": blank, "scales": _blank_scales(manifest)}
    saved, _ = load_tree(Path(folder) / POLICY, saved)
    return Actor(jax.device_put(saved["policy"]), saved["scales"], manifest.spaces)


def load_model(folder: store.PathLike, **functions: Callable[..., Any]) -> LearnedModel:
    """A run's model. Code is never saved, so a `model=` that was supplied must be passed again.

    So may `reward_fn=` and `terminated_fn=`; without them, the learned ones answer.
    """
    use_compilation_cache()
    manifest = Manifest.read(folder)
    if manifest.config.loss == "none":
        raise InputError(f"{folder} was trained with --loss none, so it has no model.")
    if "model" in manifest.supplied and "model" not in functions:
        raise InputError(f"{folder} was trained with a model of your own. Pass it as model=.")
    blank = new_model(manifest.config, manifest.spaces, np.random.default_rng(0), **functions)
    saved: dict[str, Any] = {"dynamics": blank.dynamics, "outcomes": blank.outcomes}
    saved, _ = load_tree(Path(folder) / MODEL, saved | {"scales": _blank_scales(manifest)})
    return LearnedModel(jax.device_put(replace(blank, **saved)), saved["scales"], manifest.spaces)


def play(
    folder: store.PathLike,
    env: EnvSource | None = None,
    *,
    episodes: int = 5,
    seed: int = 0,
    video: store.PathLike | None = None,
) -> Evaluation:
    """Run a saved policy, by default in the environment that it was trained on."""
    if episodes < 1 or seed < 0:
        raise InputError("Give --episodes of at least 1, and a --seed of at least 0.")
    actor, manifest = load_policy(folder), Manifest.read(folder)
    config = manifest.config
    if env is None and "env" in manifest.supplied:
        raise InputError(
            f"{folder} was trained on an environment made in Python ({manifest.env}). Name it with "
            "--env module:function, or pass env=."
        )
    arguments = config.env_arguments if env is None else {}
    if video and not isinstance(env, gym.Env):
        arguments["render_mode"] = "rgb_array"
    with ExitStack() as stack:
        made = make_env(env or manifest.env, arguments, config.distractors, config.action_repeat)
        stepper = Stepper(made if isinstance(env, gym.Env) else stack.enter_context(made))
        mine, theirs = actor.spaces, stepper.spaces
        if (mine.obs_size, mine.action) != (theirs.obs_size, theirs.action):
            raise InputError(
                f"The policy maps {mine.observation} to {mine.action}, and this environment has "
                f"{theirs.observation} and {theirs.action}. Give the one it was trained on."
            )
        watch = None
        if video:
            from dynaware.api.filming import film

            watch = stack.enter_context(film(made, Path(video)))
        limit = evaluation.episode_limit(made, longest_episode(Path(folder)))
        return Evaluation.of(
            *evaluation.evaluate(actor, stepper, seed, episodes, limit, None, watch)
        )
