"""`dynaware exact`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from dynaware import store
from dynaware.cli.console import parse, progress_bar, show
from dynaware.cli.model_flags import ModelFlags
from dynaware.errors import InputError
from dynaware.exact.config import PRESETS, ExactConfig


def _flags(usual: ExactConfig) -> Any:
    @dataclass(frozen=True)
    class Flags:
        """Learn a limited model of a finite MDP, and a policy in it, with exact gradients."""

        model: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="MODEL")] = ""
        """A file, a Gymnasium id, an example such as three-state, or a folder that probe wrote."""
        data: str | None = None
        """Fit to the counts in this log, or folder from probe or learn. MODEL then only scores."""
        preset: Literal["default", "paper"] = "default"
        """paper: the settings of the paper's figures 3 and 4. Other flags override them."""
        features: Path | None = None
        """An .npy array (states, actions, d) for the policy of eq. 16, in place of a table."""
        value_features: Path | None = None
        """An .npy array (states, d) that spans the values of robust-vaml."""
        rho: str | None = None
        """Where returns start, if not as in MODEL: a state, uniform, or a list such as 0.2,0.8."""
        mu: str | None = None
        """Where gradients start, in the same form. Default: rho."""
        nu: str | None = None
        """Where the theory averages model error, in the same form. Default: uniform."""
        out: Path | None = None
        """A new folder for the result and the model."""
        json: bool = False
        """Print the result as one JSON object."""
        settings: ExactConfig = usual
        reading: ModelFlags = field(default_factory=ModelFlags)

    return Flags


def main(argv: list[str]) -> int:
    flags = parse(_flags(PRESETS["default"]), "exact", argv)
    if flags.preset != "default":
        flags = parse(_flags(PRESETS[flags.preset]), "exact", argv)

    from dynaware.api.exact import read_array, read_distribution
    from dynaware.exact import train

    source, data = _sources(flags)
    arrays = {name: getattr(flags, name) for name in ("features", "value_features")}
    options: dict[str, Any] = {name: read_array(path) for name, path in arrays.items() if path}
    options |= {
        name: read_distribution(getattr(flags, name), source) for name in ("rho", "mu", "nu")
    }
    with progress_bar(flags.model or flags.data) as report:
        run = train(
            source, data=data, preset=flags.settings, out=flags.out, progress=report, **options
        )
    show(run, flags.json)
    return 0


def _sources(flags: Any) -> tuple[Any, Any]:
    """What scores the policy, and what the model is fitted to if that is something else."""
    if not flags.model and not flags.data:
        raise InputError("Name a model, such as three-state, or give counts with --data.")
    if flags.model and not store.holds_results(flags.model):
        return flags.reading.open(flags.model), flags.data and _counts(flags.data)
    if flags.reading != ModelFlags():
        raise InputError(
            "The flags that read a model do not apply to counts. For the start, use --rho. For a "
            "log that needs flags, run `dynaware learn LOG --out FOLDER` and give the folder."
        )
    source, *data = (_counts(path) for path in (flags.model, flags.data) if path)
    return source, data[0] if data else None


def _counts(path: str) -> Any:
    from dynaware.api.counts import open_counts

    return open_counts(path)
