"""Steers how XLA compiles small networks for a CPU. None of it changes a result's meaning."""

from typing import Any

import jax

once = jax.lax.optimization_barrier
"""The identity, which makes XLA store a value and its gradient. Left alone, XLA computes a row's
number again for every column that uses it, random draws included."""


def compiler_options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    # That pass removes the barriers before fusion, which is where they matter.
    return {"xla_disable_hlo_passes": "cse_barrier_expander", "xla_cpu_prefer_vector_width": 512}
