"""Steps one environment, in this process or in one of its own, and checks what comes back."""

import signal
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dynaware.envs.spaces import Spaces
from dynaware.errors import InputError, RunError

LARGEST = 1e30
"""Networks compute in float32, whose range ends soon after."""


class Step(NamedTuple):
    obs: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    seconds: float


class Stepper:
    """`place` says where in the run a call is made, for error messages."""

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self.spaces = Spaces(env.observation_space, env.action_space)

    def reset(self, seed: int, place: str) -> np.ndarray:
        place = f"the reset before {place}"
        obs, _ = _unpack(self.env.reset(seed=seed), 2, place)
        return self._checked(obs, place)

    def step(self, action: Any, place: str) -> Step:
        started = time.perf_counter()
        result = self.env.step(action)
        seconds = time.perf_counter() - started
        obs, reward, terminated, truncated, _ = _unpack(result, 5, place)
        if np.size(reward) != 1 or reward is None:
            raise InputError(f"At {place} the reward is {reward!r}. Return one number.")
        reward = float(np.asarray(reward).item())
        if not abs(reward) < LARGEST:
            raise _not_finite(place, "the reward", reward)
        return Step(self._checked(obs, place), reward, bool(terminated), bool(truncated), seconds)

    def _checked(self, obs: Any, place: str) -> np.ndarray:
        flat = self.spaces.flatten(obs)
        sound = np.abs(flat) < LARGEST
        if not sound.all():
            component = int(sound.argmin())
            raise _not_finite(place, f"observation component {component}", flat[component])
        return flat


def _unpack(result: Any, length: int, place: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != length:
        raise InputError(
            f"At {place} the environment did not return {length} values. Follow Gymnasium's API: "
            "reset gives (obs, info), and step (obs, reward, terminated, truncated, info)."
        )
    return result


def _not_finite(place: str, field: str, value: float) -> InputError:
    return InputError(
        f"At {place} the environment returned {value} for {field}. Nothing was learned from it. "
        f"Make the environment return finite values below {LARGEST:g}, or end the episode earlier."
    )


class RemoteStepper:
    """A `Stepper` in a process of its own. The factory is sent there, never the environment."""

    def __init__(self, factory: Callable[[], gym.Env]) -> None:
        import cloudpickle
        from joblib.externals.loky.backend import get_context

        # Unlike the standard spawn, this context does not run the caller's script again.
        context = get_context("loky")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, cloudpickle.dumps(factory)))
        self.process.start()
        far_end.close()

    def reset(self, seed: int, place: str) -> np.ndarray:
        return self._call("reset", seed, place)

    def step(self, action: Any, place: str) -> Step:
        return self._call("step", action, place)

    def close(self) -> None:
        self.pipe.close()
        self.process.join()

    def _call(self, method: str, argument: Any, place: str) -> Any:
        try:
            self.pipe.send((method, argument, place))
            reply = self.pipe.recv()
        except (EOFError, OSError) as error:
            raise RunError(f"An environment's process died at {place}.") from error
        if isinstance(reply, Exception):
            raise reply
        return reply


def _serve(pipe: Connection, factory: bytes) -> None:
    import cloudpickle

    # The parent decides when to stop, so that a step in progress is finished and kept.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with cloudpickle.loads(factory)() as env:
        stepper = Stepper(env)
        try:
            while True:
                pipe.send(_answer(stepper, *pipe.recv()))
        except EOFError, OSError:
            return


def _answer(stepper: Stepper, method: str, argument: Any, place: str) -> Any:
    try:
        return getattr(stepper, method)(argument, place)
    except InputError as error:
        return error
    except Exception:
        return RunError(f"An environment failed at {place}.\n{traceback.format_exc()}")
