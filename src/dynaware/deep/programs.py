"""Compiles `run_stretch`, and keeps its trace beside JAX's compilation cache.

That cache is looked up by the traced program, and tracing takes longer than a short run's updates.
So a trace is kept too, under a digest of all that it depends on. Users' own code cannot be digested
like that, and is traced each time.
"""

import gzip
import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import equinox
import jax
import optax
from jax import export

from dynaware.deep.fusion import compiler_options
from dynaware.deep.schedule import Schedule
from dynaware.deep.updates import run_stretch
from dynaware.importing import collection_paused
from dynaware.store import atomic

Program = Callable[..., Any]
"""`run_stretch`, given its schedule."""

_SOURCE = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()
_compiled: dict[str, Program] = {}


def program(schedule: Schedule, arguments: tuple[Any, ...], loss_name: str | None) -> Program:
    """For arguments of these shapes. `loss_name` is None if any of the code is the user's."""
    with jax.enable_x64(False):  # Whatever the host program chose.
        if loss_name is None:
            return run_stretch.lower(schedule, *arguments).compile(compiler_options())
        digest = _digest(schedule, arguments, loss_name)
        if digest not in _compiled:
            trace = _trace(schedule, arguments, digest)

            def stretch(*given: Any) -> tuple[Any, ...]:
                agent, replay, *rest = trace.call(*map(jax.tree.leaves, given))
                trees = map(jax.tree.structure, given[:2])
                return *map(jax.tree.unflatten, trees, (agent, replay), strict=True), *rest

            with collection_paused():  # Lowering a kept trace imports SciPy.
                lowered = jax.jit(stretch, donate_argnums=1).lower(*arguments)
            _compiled[digest] = lowered.compile(compiler_options())
        return _compiled[digest]


def _digest(schedule: Schedule, arguments: tuple[Any, ...], loss_name: str) -> str:
    leaves, tree = jax.tree.flatten(arguments)
    libraries = [module.__version__ for module in (jax, equinox, optax)]
    options = {name: value for name, value in jax.config.values.items() if "cache" not in name}
    code = _SOURCE, libraries, jax.default_backend(), sorted(options.items())
    shapes = [(leaf.shape, leaf.dtype) for leaf in leaves]
    described = repr((code, replace(schedule, loss=None), loss_name, tree, shapes))
    return hashlib.sha256(described.encode()).hexdigest()


def _trace(schedule: Schedule, arguments: tuple[Any, ...], digest: str) -> export.Exported:
    """A file that is missing, damaged or cannot be written only costs the time to trace."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    local = folder and "://" not in folder and jax.config.values["jax_enable_compilation_cache"]
    path = Path(folder, f"dynaware-{digest}.gz") if local else None
    if path:
        with suppress(OSError, EOFError, zlib.error):
            if content := gzip.decompress(path.read_bytes()):
                return export.deserialize(bytearray(content))
    flat = partial(_on_leaves, schedule, [*map(jax.tree.structure, arguments)])
    trace = export.export(jax.jit(flat))(*map(jax.tree.leaves, arguments))
    if path:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as scratch:
                scratch.write_bytes(gzip.compress(trace.serialize(), 1))
    return trace


def _on_leaves(schedule: Schedule, trees: list[Any], *leaves: list[Any]) -> tuple[Any, ...]:
    """A stored trace can take and give lists and dicts, but none of our classes."""
    agent, replay, *rest = run_stretch(
        schedule, *map(jax.tree.unflatten, trees, leaves, strict=True)
    )
    return jax.tree.leaves(agent), jax.tree.leaves(replay), *rest
