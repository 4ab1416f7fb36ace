"""From lists of settings to the tasks and methods of a comparison.

A setting that changes the problem or its budget makes a task, and any other makes a method, so
methods only ever meet on equal terms.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from dynaware.deep.config import SETTINGS, TrainConfig
from dynaware.deep.presets import configure
from dynaware.envs.making import env_name
from dynaware.errors import InputError, unknown
from dynaware.studies.standings import TOTAL

Settings = dict[str, Any]

OF_TASK = ("env", "distractors", "env_kwargs", "action_repeat", "steps", "eval_episodes")
FUNCTIONS = ("model", "reward_fn", "terminated_fn")
MAX_VARIANTS = 1_000

_NAMES = ("env", *(name for name in SETTINGS if name != "seed"), *FUNCTIONS)
_SELF_EXPLAINING = ("env", "loss", "planner", "preset", "distractors")


@dataclass(frozen=True)
class Grid:
    tasks: dict[str, Settings]
    methods: dict[str, dict[str, Settings]]
    """Each method's candidates, by name. Without tuning there is one, named ""."""


def expand(
    shared: Settings,
    tasks: Mapping[str, Settings] | None = None,
    methods: Mapping[str, Settings] | None = None,
    tune: Sequence[str] = (),
) -> Grid:
    """Every combination of the listed values. Those of a setting in `tune` are candidates."""
    tasks, methods, shared = _named("tasks", tasks), _named("methods", methods), _axes(shared)
    for name, own in methods.items():
        if fixed := sorted(own.keys() & set(OF_TASK)):
            raise InputError(
                f"Method {name!r} sets {fixed[0]}, which all methods must share. Set it outside "
                "the methods; several values there make several tasks."
            )
    for name in tune:
        if name in OF_TASK or all(
            len((shared | own).get(name, ())) < 2 for own in methods.values()
        ):
            raise InputError(
                f"Cannot tune {name}: it must be a setting of the method, with several values. "
                "Write, say, --model-rate 1e-4 1e-3 --tune model-rate."
            )
    of_task = {name: shared.pop(name) for name in OF_TASK if name in shared}
    # A setting with one value goes under the task, where a named task can override it.
    constant = {name: shared.pop(name) for name in list(shared) if len(shared[name]) == 1}

    found = Grid({}, {})
    for name, own in tasks.items():
        axes = of_task | constant | own
        if "env" not in axes:
            raise InputError("No environment was given. Name one, such as Pendulum-v1.")
        for settings in _combinations(axes):
            shown = [n for n in axes if len(axes[n]) > 1 or (n == "env" and not name)]
            label = _label(name, settings, shown)
            _add(found.tasks, f"{label} " if label == TOTAL else label, settings, "tasks")
    for name, own in methods.items():
        axes = shared | own
        varied = sorted((n for n in axes if len(axes[n]) > 1), key=lambda n: n != "loss")
        for settings in _combinations(axes):
            used = [without_unused(task | settings) for task in found.tasks.values()]
            settings = {n: value for n, value in settings.items() if any(n in u for u in used)}
            label = _label(name, settings, [n for n in varied if n not in tune])
            label = label or _label(
                "", {"loss": used[0].get("loss") or _defaults(used[0]).loss}, ["loss"]
            )
            candidate = _label("", settings, [n for n in varied if n in tune])
            _add(found.methods.setdefault(label, {}), candidate, settings, "methods", label)
    return found


def _defaults(settings: Settings, loss: str | None = None) -> TrainConfig:
    """What the preset and the planner alone imply."""
    return configure(preset=settings.get("preset"), planner=settings.get("planner"), loss=loss)


def without_unused(settings: Settings) -> Settings:
    """With no model, the model's settings change nothing, and must not multiply the runs."""
    if settings.get("loss") != "none":
        return settings
    unused = {"ensemble", "case", "focus", "adapt", "reward_rate", "loss_horizon"}
    unused |= {"nearby_starts", "start_noise", "rest"}
    if _defaults(settings, loss="none").planner != "reinforce":
        unused |= {"rollout_length", "initial_starts"}
    return {n: v for n, v in settings.items() if n not in unused and not n.startswith("model")}


def _named(what: str, groups: Any) -> dict[str, dict[str, list[Any]]]:
    if groups is None:
        return {"": {}}
    tables = isinstance(groups, Mapping) and all(isinstance(g, Mapping) for g in groups.values())
    if not (tables and groups):
        raise InputError(f"{what} must give each name its settings, as in [{what}.NAME] in TOML.")
    return {str(name): _axes(settings) for name, settings in groups.items()}


def _axes(settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for key, value in settings.items():
        name = str(key).replace("-", "_")
        if name not in _NAMES:
            raise unknown("setting", key, _NAMES)
        value = value.tolist() if hasattr(value, "tolist") else value
        values = list(value) if isinstance(value, list | tuple | range) else [value]
        if not values:
            raise InputError(f"{name} has no values. Give one or more, or leave it out.")
        if value is not None:
            axes[name] = [None if (name, v) == ("distractors", "none") else v for v in values]
    return axes


def _combinations(axes: dict[str, list[Any]]) -> Iterator[Settings]:
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise InputError(
            f"The settings make {count:,} combinations, over the limit of {MAX_VARIANTS:,}. "
            "List fewer values."
        )
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def _label(name: str, settings: Settings, shown: Sequence[str]) -> str:
    words = [name] if name else []
    for key in (key for key in shown if key in settings):
        value = settings[key]
        if key in _SELF_EXPLAINING:
            words.append(f"no {key}" if value is None else _text(value))
        else:
            words.append(f"{key}={_text(value)}")
    return ", ".join(words)


def _text(value: Any) -> str:
    if callable(value):
        return env_name(getattr(value, "func", value))
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)


def _add(
    found: dict[str, Settings], key: str, settings: Settings, what: str, name: str = ""
) -> None:
    if found.setdefault(key, settings) != settings:
        raise InputError(
            f"Two different {what} would both be called {name or key!r}. Name them with {what}="
            "{name: settings}."
        )
