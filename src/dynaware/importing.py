"""Imports: the user's own code from a `module:name` reference, and large libraries quickly."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from dynaware.errors import InputError


@contextmanager
def collection_paused() -> Iterator[None]:
    """Importing makes many objects and no garbage, so looking for garbage only slows it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # What the host program froze must stay so.
            # This moves everything to the oldest generation, without two passes on the way there.
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()


def user_module(name: str) -> ModuleType:
    """Import `name`, looking in the current folder as `python -m` would."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    dotted = name.removesuffix(".py").replace("/", ".").lstrip(".")
    try:
        return import_module(dotted)
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(
            f"Cannot import {name!r}: {error}. Run from the folder that holds the module, "
            "or install what is missing."
        ) from error


def user_object(reference: str) -> Any:
    """The object that `module:name` refers to."""
    module_name, _, name = reference.rpartition(":")
    if not module_name or not name:
        raise InputError(f"{reference!r} is not of the form module:name, such as my_code:step.")
    module = user_module(module_name)
    if not hasattr(module, name):
        raise InputError(f"{module_name!r} defines no {name!r}. Check the name after the colon.")
    return getattr(module, name)
