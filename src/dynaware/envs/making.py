"""From an id, an instance or a factory to an environment that is ready to step."""

import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import Any, SupportsFloat

import gymnasium as gym

from dynaware.envs.distractors import Distractors, parse_distractors
from dynaware.envs.spaces import check_observation_space
from dynaware.errors import InputError, missing_extra
from dynaware.importing import user_module

EnvSource = str | gym.Env | Callable[..., gym.Env]


def make_env(
    source: EnvSource,
    kwargs: dict[str, Any] | None = None,
    distractors: str | None = None,
    action_repeat: int = 1,
) -> gym.Env:
    """`source` is an id, `module:Id`, `module:factory`, a factory or an instance."""
    kwargs = kwargs or {}
    if isinstance(source, str):
        env = _from_name(source, kwargs)
    elif callable(source):
        env = source(**kwargs)
    elif kwargs:
        raise InputError(
            "env_kwargs cannot reach an existing environment. Pass an id or a factory."
        )
    else:
        env = source
    if isinstance(env, gym.vector.VectorEnv):
        raise InputError(
            "This is a vector environment. Pass an id or a factory of one environment, and set "
            "--envs to step several at once."
        )
    if not isinstance(env, gym.Env):
        raise InputError(
            f"Expected a Gymnasium environment and got {type(env).__name__}. Pass an id, a "
            "gymnasium.Env, or a function that returns one."
        )
    check_observation_space(env.observation_space)
    if action_repeat > 1:
        env = ActionRepeat(env, action_repeat)
    return Distractors(env, *parse_distractors(distractors)) if distractors else env


def env_name(source: EnvSource) -> str:
    if isinstance(source, str):
        return source
    if isinstance(source, gym.Env):
        return source.spec.id if source.spec else type(source.unwrapped).__name__
    return getattr(source, "__name__", type(source).__name__)


def _from_name(name: str, kwargs: dict[str, Any]) -> Any:
    module, _, env_id = name.rpartition(":")
    make: Callable[..., Any] = lambda **given: gym.make(env_id, **given)  # noqa: E731
    if module:
        factory = getattr(user_module(module), env_id, None)
        make = factory if callable(factory) else make
    elif env_id.startswith("dm_control/"):
        if not (find_spec("shimmy") and find_spec("dm_control")):
            raise missing_extra(name, "dmc", then="pip install --no-deps dm-control")
        with redirect_stdout(sys.stderr):  # It prints which tasks it could not register.
            user_module("shimmy")  # Registers the ids.
    try:
        with warnings.catch_warnings():
            # An outdated id warns before it fails, and one message is enough.
            warnings.simplefilter("ignore", DeprecationWarning)
            return make(**kwargs)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        if "mujoco" in str(error).lower() and not find_spec("mujoco"):
            raise missing_extra(name, "mujoco") from error
        raise InputError(f"Cannot make {name}: {error}") from error
    except gym.error.Error as error:
        raise InputError(
            f"Cannot make {name}: {error} For an environment of your own, write module:Id."
        ) from error
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        if not kwargs:
            raise
        raise InputError(f"Cannot make {name}: {error}. Check --env-kwargs.") from error


class ActionRepeat(gym.Wrapper):
    """Holds each action for `repeat` steps, and sums their rewards."""

    def __init__(self, env: gym.Env, repeat: int) -> None:
        super().__init__(env)
        self.repeat = repeat

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.repeat):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info
