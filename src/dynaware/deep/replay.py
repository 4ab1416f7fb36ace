"""All real transitions, kept on the device."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dynaware.deep.batch import Batch
from dynaware.deep.fusion import once
from dynaware.deep.history import NONE
from dynaware.deep.scales import Scales
from dynaware.envs.spaces import Spaces


class Replay(eqx.Module):
    """One row a transition, so that a batch is one gather. Windows follow links within episodes."""

    rows: Float[Array, "capacity columns"]
    following: Int[Array, "capacity"]
    """The same episode's next row, or NONE."""
    first: Int[Array, "capacity"]
    """The same episode's first row."""
    size: Int[Array, ""]

    def add(self, rows: Array, previous: Array, first: Array) -> Replay:
        """Append what `pack` and `History.links` give."""
        index = self.size + jnp.arange(len(rows), dtype=self.following.dtype)
        linked = jnp.where(previous == NONE, len(self.rows), previous)
        return replace(
            self,
            rows=jax.lax.dynamic_update_slice_in_dim(self.rows, rows, self.size, 0),
            following=self.following.at[linked].set(index, mode="drop"),
            first=jax.lax.dynamic_update_slice_in_dim(self.first, first, self.size, 0),
            size=self.size + len(rows),
        )

    def choose(self, key: Array, count: int, newest: int | None = None) -> Int[Array, "batch"]:
        """Uniformly drawn rows, from the `newest` ones or from all."""
        span = self.size if newest is None else jnp.minimum(newest, self.size)
        back = jax.random.bits(once(key), (count,), jnp.uint32) % span.astype(jnp.uint32)
        return once(self.size - 1 - back.astype(self.size.dtype))

    def windows(self, starts: Int[Array, "batch"], steps: int, scales: Scales) -> Batch:
        """Normalised windows. One ends early where its episode does, so none spans a reset."""
        if steps == 1:
            index = starts[None]
            weight = last = jnp.ones(index.shape)
        else:

            def advance(row: Array, _: None) -> tuple[Array, Array]:
                return jnp.where(row == NONE, NONE, self.following[row]), row

            index = jax.lax.scan(advance, starts, length=steps)[1]
            weight = (index != NONE).astype(float)
            last = weight - jnp.pad(weight[1:], ((0, 1), (0, 0)))
            index = jnp.where(index == NONE, starts, index)
        size = len(scales.obs)
        rows = self.rows.at[index].get(mode="promise_in_bounds")
        obs, next_obs, action, rest = jnp.split(rows, [size, 2 * size, rows.shape[-1] - 3], -1)
        return Batch(
            obs=(obs - scales.mean) / scales.obs,
            action=action,
            reward=rest[..., 0] / scales.reward,
            next_obs=(next_obs - scales.mean) / scales.obs,
            terminated=rest[..., 1],
            weight=weight,
            last=last,
            log_prob=rest[..., 2],
        )


def pack(records: np.ndarray, origin: np.ndarray, spaces: Spaces) -> np.ndarray:
    """Rows for the device, from the records of a `History`."""
    observations = [records[name] - origin for name in ("obs", "next_obs")]
    numbers = [records[name] for name in ("reward", "terminated", "log_prob")]
    columns = [*observations, spaces.to_unit(records["action"]), *numbers]
    return np.column_stack(columns).astype(np.float32)


def _capacity(most: int) -> int:
    # Runs of similar length then have the same shapes, and share their compiled programs.
    return max(1 << 15, 1 << (most - 1).bit_length())


def replay_shapes(columns: int, most: int) -> Replay:
    """What `filled_replay` would give, without the memory."""
    shape: Any = jax.ShapeDtypeStruct
    rows, links = shape((_capacity(most), columns), np.float32), shape((_capacity(most),), np.int32)
    return Replay(rows, links, links, shape((), np.int32))


def filled_replay(rows: np.ndarray, previous: np.ndarray, first: np.ndarray, most: int) -> Replay:
    """A replay that holds `rows` and has room for `most` in all."""
    spare = _capacity(most) - len(rows)
    following = np.full(len(rows) + spare, NONE, np.int32)
    following[previous[previous != NONE]] = np.flatnonzero(previous != NONE)
    padded = np.pad(rows, ((0, spare), (0, 0))), following, np.pad(first, (0, spare))
    return jax.device_put(Replay(*padded, np.int32(len(rows))))  # type: ignore[arg-type]
