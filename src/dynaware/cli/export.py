"""`dynaware export`."""

import json
from dataclasses import dataclass
from pathlib import Path

import tyro

from dynaware.cli.console import parse


@dataclass(frozen=True)
class Flags:
    """Write all the transitions of a run, finished or not, as a table."""

    run: tyro.conf.Positional[Path]
    """A folder that `dynaware train` wrote."""
    out: Path
    """The table: .csv, .csv.gz, .tsv, .parquet, .arrow or .xlsx."""
    overwrite: bool = False
    """Replace the table if it exists."""
    json: bool = False
    """Print the result as one JSON object."""


def main(argv: list[str]) -> int:
    flags = parse(Flags, "export", argv)
    from dynaware.api.exporting import transitions
    from dynaware.tables.writing import write_table

    table = transitions(flags.run)
    write_table(table, flags.out, flags.overwrite)
    written = {"transitions": len(table), "out": str(flags.out)}
    print(json.dumps(written) if flags.json else f"Wrote {len(table):,} transitions to {flags.out}")
    return 0
