"""`dynaware solve`."""

from dataclasses import dataclass
from typing import Annotated, Literal

import tyro

from dynaware.cli.console import parse, show
from dynaware.cli.model_flags import ModelFlags


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Find the best policy of a known finite MDP, or evaluate one, with a bound on the error."""

    model: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="MODEL")]
    """A file, a Gymnasium id, or two-state, three-state, riverswim, forest, gridworld, garnet."""
    discount: float | None = None
    """From 0 to 1, where 1 means the total reward. Default: the model's own."""
    horizon: int | None = None
    """Plan for this many steps."""
    average: bool = False
    """Optimise the long-run reward per step."""
    policy: str | None = None
    """Evaluate this policy: a file, such as one that --out wrote, or the word uniform."""
    method: Literal[
        "auto",
        "value-iteration",
        "policy-iteration",
        "modified-policy-iteration",
        "vi",
        "pi",
        "mpi",
    ] = "auto"
    """The default watches its own progress and switches."""
    tolerance: float | None = None
    """The error bound to reach. Default: 1e-7, adapted to the size of the rewards."""
    max_iterations: int | None = None
    """Stop after this many, converged or not."""
    out: str | None = None
    """Write the policy and values to this .csv, .csv.gz, .tsv, .parquet, .arrow or .xlsx file."""
    overwrite: bool = False
    """Let --out replace a file."""
    json: bool = False
    """Print the whole result as one JSON object."""
    reading: ModelFlags  # With a default here, tyro would import a type checker.


def main(argv: list[str]) -> int:
    flags = parse(Flags, "solve", argv)

    from dynaware.api.models import open_policy
    from dynaware.tabular.planning import evaluate, solve

    if flags.out is not None:
        from dynaware.tables.writing import check_destination, write_table

        check_destination(flags.out, flags.overwrite)
    mdp = flags.reading.open(flags.model)
    names = "discount", "horizon", "average", "method", "tolerance", "max_iterations"
    settings = {name: getattr(flags, name) for name in names}
    policy = open_policy(flags.policy, mdp, flags.reading.encoding)
    solution = solve(mdp, **settings) if policy is None else evaluate(mdp, policy, **settings)
    if flags.out is not None:
        write_table(solution.to_frame(), flags.out, flags.overwrite)
    show(solution, flags.json)
    return 0 if solution.converged else 1
