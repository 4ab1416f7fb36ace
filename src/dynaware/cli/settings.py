"""The training settings as flags, derived from `TrainConfig`."""

from dataclasses import field, make_dataclass
from typing import Annotated, Any

import tyro

from dynaware.deep.config import SETTINGS


def _flag(name: str) -> tuple[str, Any, Any]:
    spec = SETTINGS[name]
    hint = "" if spec.default in (None, "") else f"(usually {spec.default})"
    described = tyro.conf.arg(help=spec.metadata["help"], help_behavior_hint=hint)
    # None marks a flag that was not given, and so leaves room for presets and the task's size.
    return name, Annotated[spec.type | None, described], field(default=None)  # type: ignore[operator]


SettingFlags: Any = make_dataclass("SettingFlags", [_flag(name) for name in SETTINGS], frozen=True)
SettingFlags.__doc__ = "Presets, the planner and the size of the task may change the usual values."
