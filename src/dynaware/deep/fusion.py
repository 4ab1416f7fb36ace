"""Steers how XLA compiles small networks for a CPU. None of it changes a result's meaning."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

once = jax.lax.optimization_barrier
"""The identity, which makes XLA store a value and its gradient. Left alone, XLA computes a row's
number again for every column that uses it, random draws included."""


def in_turn(function: Callable[..., Any], *calls: tuple[Any, ...]) -> list[Any]:
    """Each call's result, from one copy of the code. A smaller program loads sooner."""
    results = jax.lax.map(lambda x: function(*x), jax.tree.map(lambda *x: jnp.stack(x), *calls))
    return [jax.tree.map(lambda x, i=i: x[i], results) for i in range(len(calls))]


def compiler_options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    # That pass removes the barriers before fusion, which is where they matter.
    return {"xla_disable_hlo_passes": "cse_barrier_expander", "xla_cpu_prefer_vector_width": 512}
