"""Model-based reinforcement learning that is accurate only where the decision depends on it.

Each public name loads on first use, so that work on finite MDPs never imports JAX.
"""

from importlib import import_module
from typing import Any

from dynaware.importing import collection_paused

__version__ = "0.5.0"

_HOMES = {
    "InputError": "errors",
    "train": "api.training",
    "TrainConfig": "deep.config",
    "load_policy": "api.saved",
    "load_model": "api.saved",
    "play": "api.saved",
    "transitions": "api.exporting",
    "compare": "studies",
    "reproduce": "studies",
    "write_report": "api.reporting",
    "MDP": "tabular.mdp",
    "read_mdp": "api.models",
    "solve": "tabular.planning",
    "evaluate": "tabular.planning",
    "Simulator": "tabular.learning",
    "probe": "api.probing",
    "read_log": "formats.logs",
    "learn_from_log": "api.learning",
    "budget": "api.budgeting",
}
_MODULES = {"losses": "deep.losses", "exact": "exact", "examples": "tabular.examples"}

__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        found = import_module(f"{__name__}.{_MODULES[name]}")
    elif name in _HOMES:
        with collection_paused():
            found = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return __all__
