"""`dynaware learn`."""

import os
from dataclasses import dataclass, field
from typing import Any

import tyro

from dynaware.cli.console import parse, show
from dynaware.cli.learning_flags import GoalFlags, PolicyFlags, ids
from dynaware.errors import InputError
from dynaware.importing import user_object


@dataclass(frozen=True)
class LogFlags:
    """How to read the log."""

    columns: str | None = None
    """The log's own column names or numbers, such as state=wear,action=job,episode=machine."""
    state: tuple[str, ...] = ()
    """Several columns that together make the state."""
    next_state: tuple[str, ...] = ()
    """The matching columns of the next state, if the log has them."""
    bins: tuple[str, ...] = ()
    """Bin numeric state columns, by a width or by edges: 5000, or hours=500 age=1,5,10."""
    late_action: bool = False
    """Each row holds the action, reward and flags of the step that led to its state."""
    reward: str | None = None
    """module:function of (state, action, next_state), in place of a reward column."""
    actions: tuple[str, ...] = ()
    """The available actions, or module:function from a state to them. Default: all those logged."""
    encoding: str = "utf-8"
    """The encoding of text files."""

    def options(self) -> dict[str, Any]:
        """The arguments of `read_log` that were given."""
        given = {name: value for name, value in vars(self).items() if value}
        for name, convert in {"bins": _bins, "reward": user_object, "actions": ids}.items():
            if name in given:
                given[name] = convert(given[name])  # type: ignore[operator]
        return given


@dataclass(frozen=True)
class Flags:
    """Learn a policy from logged transitions, and say how far it can be trusted."""

    log: tyro.conf.Positional[str]
    """A CSV, Parquet, Arrow or Excel file, or a folder that probe or learn wrote."""
    cautious: bool = False
    """Leave logged practice only where the data support it."""
    start: str | None = None
    """The state to start in. Default: where the log's episodes start, or else uniform."""
    minimize: bool = False
    """Treat the rewards as costs, as a column headed cost is."""
    out: str | None = None
    """A new folder for the result, the policy as a table, and the counts."""
    goal: GoalFlags = field(default_factory=GoalFlags)
    choice: PolicyFlags = field(default_factory=PolicyFlags)
    reading: LogFlags = field(default_factory=LogFlags)


def main(argv: list[str]) -> int:
    flags = parse(Flags, "learn", argv)

    from dynaware.api.counts import open_counts
    from dynaware.api.learning import learn_from_log
    from dynaware.formats.logs import read_log

    if not os.path.isdir(flags.log):
        log = read_log(flags.log, **flags.reading.options())
    elif flags.reading == LogFlags():
        log = open_counts(flags.log)
    else:
        raise InputError(
            f"{flags.log} holds counts already. Leave out the flags for reading a log."
        )
    learned = learn_from_log(
        log,
        cautious=flags.cautious,
        start=flags.start,
        minimize=flags.minimize or None,
        out=flags.out,
        **vars(flags.goal),
        **flags.choice.settings(log.space, flags.reading.encoding),
    )
    show(learned, flags.choice.json)
    return 0


def _bins(words: tuple[str, ...]) -> Any:
    rules = {}
    for word in words:
        column, _, rule = word.rpartition("=")
        try:
            rules[column] = [float(x) for x in rule.split(",") if x] if "," in rule else float(rule)
        except ValueError:
            rules.clear()
            break
    if len(rules) < len(words) or ("" in rules and len(rules) > 1):
        raise InputError(
            f"Cannot read --bins {' '.join(words)}. Write 5000, or hours=500 age=1,5,10."
        )
    return rules.get("", rules)
