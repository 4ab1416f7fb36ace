"""Normalisation, from running statistics of all real transitions."""

from dataclasses import dataclass
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float

FARTHEST = 20.0
"""No recorded observation lies more than this many scales from the mean."""
SMALLEST_CHANGE = 1e-4
"""In scales. A smaller change would be lost in float32 rounding."""


class Scales(eqx.Module):
    origin: Float[Any, "obs"]
    """The first observation. It is subtracted in float64, so that a large offset erases nothing."""
    mean: Float[Any, "obs"]
    """Measured from `origin`."""
    obs: Float[Any, "obs"]
    change: Float[Any, "obs"]
    """The typical size of a step, in normalised units."""
    reward: Float[Any, ""]

    def normalize(self, obs: Any) -> Any:
        return (obs - self.origin - self.mean) / self.obs

    def restore(self, normalized: Any) -> Any:
        return normalized * self.obs + self.mean + self.origin

    def policy_input(self, obs: np.ndarray) -> np.ndarray:
        """A new observation may lie outside all that was seen, so it is clipped."""
        return np.minimum(np.maximum(self.normalize(obs), -FARTHEST), FARTHEST).astype(np.float32)


@dataclass(frozen=True)
class Moments:
    """Sums over transitions, in float64, with observations measured from `origin`."""

    origin: np.ndarray
    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    farthest: np.ndarray
    change_squares: np.ndarray
    reward_squares: np.ndarray

    @staticmethod
    def start(origin: np.ndarray) -> Moments:
        zeros, zero = np.zeros_like(origin), np.zeros(())
        return Moments(origin.copy(), zero, zeros, zeros, zeros, zeros, zero)

    def add(self, rows: np.ndarray) -> Moments:
        both = np.concatenate([rows["obs"], rows["next_obs"]]) - self.origin
        return Moments(
            self.origin,
            self.count + len(rows),
            self.total + both.sum(0) / 2,
            self.squares + np.square(both).sum(0) / 2,
            np.maximum(self.farthest, np.abs(both).max(0, initial=0)),
            self.change_squares + np.square(rows["next_obs"] - rows["obs"]).sum(0),
            self.reward_squares + np.square(rows["reward"]).sum(),
        )

    def scales(self) -> Scales:
        count = max(float(self.count), 1.0)
        mean = self.total / count
        deviation = np.sqrt(np.maximum(self.squares / count - mean**2, 0))
        spread = np.maximum(deviation, (self.farthest + np.abs(mean)) / FARTHEST)
        # A constant is exactly zero from the origin. Its own size then says what a large move is.
        scale = np.where(spread > 1e-30, spread, np.where(self.origin, np.abs(self.origin), 1.0))
        change = np.maximum(np.sqrt(self.change_squares / count) / scale, SMALLEST_CHANGE)
        # Rewards are not centred: that would change the worth of ending an episode.
        reward = np.sqrt(self.reward_squares / count)
        return Scales(self.origin, mean, scale, change, np.where(reward > 1e-30, reward, 1.0))
