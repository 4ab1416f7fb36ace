"""JAX's compilation cache, kept between processes."""

import os
from pathlib import Path


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless the host program chose a place.

    Compiling takes longer than a short run. Where the folder cannot be written, nothing is kept.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dynaware", "jax")
        # Cached programs are executed, so nobody else may write here.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError, RuntimeError:  # The second is for a user who has no home.
        return
    if os.access(folder, os.W_OK):
        from jax.experimental.compilation_cache import compilation_cache

        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # JAX decides on its first compilation whether there is a cache.
        compilation_cache.reset_cache()
