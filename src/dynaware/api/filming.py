"""Writes an environment's rendered frames to a film."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np

from dynaware import store
from dynaware.errors import InputError, missing_extra


@contextmanager
def film(env: gym.Env, path: Path) -> Iterator[Callable[[], None]]:
    """Yield a function that adds the current frame. The file appears only once it is whole."""
    if path.suffix.lower() != ".mp4" or not path.parent.is_dir():
        raise InputError(f"--video {path}: give a name that ends in .mp4, in a folder that exists.")
    if path.exists():
        raise InputError(f"{path} already exists and is never overwritten. Choose another --video.")
    if env.render_mode != "rgb_array" or "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError('A film needs an environment that renders with render_mode="rgb_array".')
    if not find_spec("imageio_ffmpeg"):
        raise missing_extra("--video", "video")
    import imageio.v2 as imageio

    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    options = {"fps": env.metadata.get("render_fps", 30), "macro_block_size": 2}
    with store.atomic(path) as scratch, imageio.get_writer(scratch, **options) as writer:
        yield lambda: writer.append_data(np.asarray(env.render()))
