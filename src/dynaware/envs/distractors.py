"""Extra observation dimensions that no decision depends on (PAML, section 5)."""

from typing import Any

import gymnasium as gym
import numpy as np

from dynaware.errors import InputError, unknown

IRRELEVANT = ("noise", "decaying", "rotating")
REDUNDANT = ("linear", "trig", "trig-linear")
MAX_COUNT = 10_000


def parse_distractors(text: str) -> tuple[str, int | None]:
    """Split `KIND:N`. Redundant kinds may leave N out, and then have the paper's size."""
    kind, colon, count = text.partition(":")
    if kind not in IRRELEVANT + REDUNDANT:
        raise unknown("--distractors kind", kind, IRRELEVANT + REDUNDANT)
    if not colon and kind in REDUNDANT:
        return kind, None
    if not count.isdecimal() or int(count) > MAX_COUNT:
        raise InputError(
            f"--distractors {text}: give a number of dimensions up to {MAX_COUNT:,}, "
            f"as in {kind}:20."
        )
    if kind == "rotating" and int(count) % 2:
        raise InputError(f"--distractors {text}: these are (cos, sin) pairs. Give an even number.")
    return kind, int(count)


class Distractors(gym.ObservationWrapper):
    """Flattens the observation x and appends `count` dimensions to it.

    noise        N(0, 1), fresh at every step
    decaying     u^t, with u uniform on (0, 1) for each episode and t counted from 1
    rotating     cos and sin of angles that advance by 0.5 to 2.5 radians a step, from random phases
    linear       W'x, with W uniform on (0, 1)
    trig         cos x and sin x
    trig-linear  cos x, sin x and W'x

    W and the speeds are the same in every run. The wrapper has its own random stream, so the
    episodes underneath are those of the bare environment.
    """

    def __init__(self, env: gym.Env, kind: str, count: int | None = None) -> None:
        super().__init__(env)
        size = gym.spaces.flatdim(env.observation_space)
        self.kind = kind
        self.count = size * (REDUNDANT.index(kind) + 1) if count is None else count
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size + self.count,), np.float64)
        self.rng = np.random.default_rng(0)
        if kind in ("linear", "trig-linear"):
            self.mixing = self.rng.uniform(size=(size, self.count if kind == "linear" else size))
        self.speeds = np.linspace(0.5, 2.5, self.count // 2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])
        self.time = 0
        self.draw = self.rng.uniform(size=self.count)
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> np.ndarray:
        x = np.asarray(gym.spaces.flatten(self.env.observation_space, observation), np.float64)
        self.time += 1
        return np.concatenate([x, self._extra(x)])

    def _extra(self, x: np.ndarray) -> np.ndarray:
        match self.kind:
            case "noise":
                return self.rng.standard_normal(self.count)
            case "decaying":
                return self.draw**self.time
            case "rotating":
                angles = 2 * np.pi * self.draw[: len(self.speeds)] + self.speeds * self.time
                return np.concatenate([np.cos(angles), np.sin(angles)])
            case "linear":
                return x @ self.mixing
        mixed = [x @ self.mixing] if self.kind == "trig-linear" else []
        return np.resize(np.concatenate([np.cos(x), np.sin(x), *mixed]), self.count)
