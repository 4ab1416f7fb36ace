"""`dynaware report`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from dynaware.cli.console import parse, show


@dataclass(frozen=True)
class Flags:
    """Write one HTML file from saved results, with figures as PNG and PDF and numbers as CSV."""

    folder: tyro.conf.Positional[Path]
    """The --out of train, compare, reproduce, probe, learn or exact."""
    out: Path | None = None
    """A folder for the report; by default it goes beside the results."""
    json: bool = False
    """Print the result as one JSON object."""


def main(argv: list[str]) -> int:
    flags = parse(Flags, "report", argv)
    from dynaware.api.reporting import write_report

    show(write_report(flags.folder, out=flags.out), flags.json)
    return 0
