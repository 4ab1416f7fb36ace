"""Compiles Numba kernels with a cache on disk, and shares their work among threads."""

import os
import stat
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

Function = Callable[..., Any]


def kernel(function: Function, reorder: bool = False) -> Function:
    """Compile `function` on first use, release the GIL in it, and keep the code for later runs.

    Numba renews a cache only when the kernel's own file changes: call no kernel of another file.
    """
    flags = {"contract", "reassoc"} if reorder else {"contract"}
    jit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=flags)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written.
        folder = _private_folder()
    if folder is None:
        return jit()(function)
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return jit(cache=True)(function)
    finally:
        numba.config.CACHE_DIR = previous


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered. That speeds up long loops and slows short ones."""
    return kernel(function, reorder=True)


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts loading that entry. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], signature.args[1], numba.int64)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        read, keep, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        kind = cgutils.ir.FunctionType(
            cgutils.ir.VoidType(), [address.type, *[cgutils.int32_t] * 3]
        )
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep, as_data])

    return numba.void(array, index), generate


def _private_folder() -> Path | None:
    """A temporary folder that only this user can write to, since a cache is code."""
    try:
        folder = Path(tempfile.gettempdir()) / f"dynaware-kernels-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError, AttributeError:
        return None
    private = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()
    return folder if private and stat.S_IMODE(found.st_mode) == 0o700 else None


def thread_count(work: int) -> int:
    """How many threads pay on `work` array entries. NUMBA_NUM_THREADS caps it."""
    return max(1, min(numba.config.NUMBA_NUM_THREADS, work // 200_000))


def split(count: int, work: int | None = None) -> list[tuple[int, int]]:
    """`range(count)` in one piece for each thread that `work` entries pay for."""
    parts = thread_count(count if work is None else work)
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def in_parallel[T](task: Callable[..., T], parts: Sequence[tuple[Any, ...]]) -> list[T]:
    """`task(*part)` for each part, the first on this thread and the others on a pool."""
    others = [_pool(os.getpid()).submit(task, *part) for part in parts[1:]]
    return [task(*parts[0]), *(other.result() for other in others)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="dynaware")
