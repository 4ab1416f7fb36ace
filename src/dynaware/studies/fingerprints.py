"""Tells whether the user's code has changed, so that old results are not passed off as new."""

import hashlib
import sys
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dynaware.jobs import user_file


def fingerprint(thing: Any) -> str:
    """A digest of a function's code and of all the user's code and constants that it can reach.

    It is the same in every process, and comments and line numbers do not enter it. Installed
    libraries count by name alone.
    """
    return hashlib.sha256(repr(_described(thing, {})).encode()).hexdigest()[:12]


def _users(module: Any) -> bool:
    return module not in sys.modules or module == "__main__" or user_file(module) is not None


def _names(code: CodeType) -> set[str]:
    inner = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _members(owner: Any) -> dict[str, Any]:
    kept = ("__init__", "__call__")
    members = getattr(owner, "__dict__", {}).items()
    return {name: value for name, value in members if name in kept or not name.startswith("__")}


def _described(thing: Any, seen: dict[int, Any]) -> Any:
    each = partial(_described, seen=seen)
    match thing:
        case None | int() | float() | complex() | str() | bytes():
            return thing
        case tuple():
            return list(map(each, thing))
        case set() | frozenset():
            return sorted(repr(_described(item, dict(seen))) for item in thing)
    if id(thing) in seen:
        return "seen"
    seen[id(thing)] = thing  # Held, so that no later object is given the same id.
    match thing:
        case list():
            return list(map(each, thing))
        case dict():
            return each(tuple(thing.items()))
        case CodeType():
            return thing.co_code, thing.co_names, each(thing.co_consts)
        case partial():
            return each((thing.func, thing.args, thing.keywords))
        case MethodType():
            return each((thing.__func__, thing.__self__))
        case property():
            return each((thing.fget, thing.fset))
        case PurePath():
            return str(thing)
        case ModuleType():
            return each(_members(thing)) if _users(thing.__name__) else thing.__name__
        case type() if _users(thing.__module__):
            return each((thing.__bases__, _members(thing)))
        case FunctionType():
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            if not _users(thing.__globals__.get("__name__")):
                return thing.__qualname__, each(cells)  # It may wrap a function of the user's.
            known = sorted(_names(thing.__code__) & thing.__globals__.keys())
            reached = [thing.__globals__[name] for name in known]
            return each((thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, reached))
        case type():
            return thing.__qualname__
    if hasattr(thing, "__array__") and (array := np.asarray(thing)).dtype != object:
        return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if _users(type(thing).__module__):
        return each((type(thing), _members(thing)))
    return type(thing).__qualname__, each(getattr(thing, "__wrapped__", None))
