"""`dynaware compare`."""

import hashlib
import typing
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal

import tyro

from dynaware.cli.console import parse, progress_bar, show
from dynaware.cli.reproduce import prepare_process


def _several(name: str, kind: Any, help: str) -> tuple[str, Any, Any]:
    if NoneType in typing.get_args(kind):
        kind = typing.get_args(kind)[0]
    one = "|".join(typing.get_args(kind)) or kind.__name__.upper()
    described = tyro.conf.arg(help=help, help_behavior_hint="", metavar=f"{one} ...")
    return name, Annotated[list[kind] | None, described], field(default=None)


def _flags() -> Any:
    from dynaware.deep.config import SETTINGS
    from dynaware.studies.grid import FUNCTIONS

    listed = [_several(n, s.type, s.metadata["help"]) for n, s in SETTINGS.items() if n != "seed"]
    listed += [_several(name, str, "module:function, as for train.") for name in FUNCTIONS]
    flags = make_dataclass("Flags", listed, bases=(Options,), frozen=True)
    flags.__doc__ = Options.__doc__
    return flags


@dataclass(frozen=True)
class Options:
    """Compare methods over seeds. Each of train's settings takes one value or several."""

    env: Annotated[tyro.conf.Positional[list[str]], tyro.conf.arg(metavar="ENV ...")]
    """Environments, as for train; or one TOML file of settings, which flags override."""
    seeds: Annotated[int | None, tyro.conf.arg(help_behavior_hint="(default: 5)")] = None
    """Runs of each method on each task."""
    seed: Annotated[int | None, tyro.conf.arg(help_behavior_hint="(default: 0)")] = None
    """The first seed."""
    tune: Annotated[list[str] | None, tyro.conf.arg(metavar="SETTING ...")] = None
    """Settings whose values are not compared: each method takes its best, on other seeds."""
    tune_seeds: Annotated[int | None, tyro.conf.arg(help_behavior_hint="(default: 3)")] = None
    """Runs of each candidate."""
    metric: Literal["final", "curve"] | None = None
    """Score a run by its final evaluation (the default), or by its mean return in training."""
    out: Path | None = None
    """By default a folder under runs/ named for the settings. Finished runs are not repeated."""
    workers: int | None = None
    """Processes to use; by default one a core."""
    ray: str | None = None
    """The address of a Ray cluster to run on."""
    json: bool = False
    """Print the result as one JSON object."""


def main(argv: list[str]) -> int:
    prepare_process()
    from dynaware.studies.comparison import arguments, compare

    flags = dict(vars(parse(_flags(), "compare", argv)))
    as_json = flags.pop("json")
    options = arguments(flags.pop("env"), flags)
    lasting = {n: v for n, v in options.items() if n not in ("seeds", "metric", "workers", "ray")}
    digest = hashlib.sha256(repr(lasting).encode()).hexdigest()[:8]
    options.setdefault("out", Path("runs", f"compare-{digest}"))
    with progress_bar("compare") as progress:
        options["progress"] = progress
        result = compare(**options)
    show(result, as_json)
    return 1 if result.failures else 0
