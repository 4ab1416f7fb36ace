"""From a name or a path to an MDP, or to a policy for one."""

import dataclasses
import inspect
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dynaware.errors import InputError, unknown
from dynaware.store import PathLike
from dynaware.tabular.examples import EXAMPLES
from dynaware.tabular.mdp import MDP


def read_mdp(
    path: PathLike,
    *,
    columns: Mapping[str, str | int] | str | None = None,
    encoding: str = "utf-8",
    outcome: str | int | None = None,
    layout: str | None = None,
    reward_axes: str | None = None,
    target: str | None = None,
    rewards: Sequence[PathLike] | PathLike | None = None,
    terminal: Sequence[Any] | None = None,
    start: Any = None,
    minimize: bool | None = None,
) -> MDP:
    """Read a transition table, NumPy arrays (.npz), a Cassandra file, or PRISM or Storm's .tra.

    Args:
        columns: a table's own column names, such as "state=from,next_state=to".
        encoding: of a text file.
        outcome: which of a table's numbered models to read, or "mean" for their mixture.
        layout, reward_axes: for arrays, as in `MDP.from_arrays`.
        target: for a .tra file, the labels at which the episode ends, such as "goal1|goal2".
        rewards: for a .tra file, the reward files to add up. With a target and none of these,
            the value is the probability of reaching the target.
        terminal: ids of further states in which the episode ends.
        start: a state id or a distribution, in place of the file's own.
        minimize: whether the rewards are costs, in place of what the file says.
    """
    file = Path(path)
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    given = {
        "columns": columns,
        "outcome": outcome,
        "layout": layout,
        "reward_axes": reward_axes,
        "target": target,
        "rewards": rewards or None,
    }
    given = {name: value for name, value in given.items() if value is not None}
    reader: Any
    if suffix == ".npz":
        from dynaware.formats.npz import read_npz as reader
    elif suffix in (".pomdp", ".mdp"):
        from dynaware.formats.cassandra import read_cassandra as reader
    elif suffix == ".tra":
        from dynaware.formats.explicit import read_explicit as reader
    else:
        from dynaware.tabular.transition_table import read_transitions as reader
    accepted = inspect.signature(reader).parameters
    _refuse_unused(given.keys() - accepted.keys(), file)
    if "encoding" in accepted:
        given["encoding"] = encoding
    mdp = reader(file, terminal=terminal, minimize=minimize, **given)
    return mdp if start is None else mdp.with_start(start)


def open_mdp(
    model: MDP | PathLike, *, env_kwargs: Mapping[str, Any] | str | None = None, **options: Any
) -> MDP:
    """An MDP from a file, a built-in example's name or a Gymnasium id, tried in that order.

    `env_kwargs`, a mapping or its JSON, goes to the example or the environment. `options` are
    those of `read_mdp`; only `start` and `minimize` apply to anything but a file.
    """
    settings = _keywords(env_kwargs)
    if not isinstance(model, MDP) and _is_file(model):
        _refuse_unused(["env_kwargs"] if settings else [], model)
        return read_mdp(model, **options)
    start, minimize = options.pop("start", None), options.pop("minimize", None)
    options.pop("encoding", None)
    name = "a model in memory" if isinstance(model, MDP) else str(model)
    _refuse_unused([key for key, value in options.items() if value not in (None, ())], name)
    if isinstance(model, MDP):
        mdp = model
    elif name in EXAMPLES:
        for key in settings.keys() - (known := inspect.signature(EXAMPLES[name]).parameters).keys():
            raise unknown(f"setting of {name}", key, known)
        mdp = EXAMPLES[name](**settings)
    elif re.search(r"-v\d+$|^[A-Z]\w+$", name):
        mdp = MDP.from_gymnasium(name, **settings)
    else:
        raise InputError(
            f"{unknown('model', name, EXAMPLES)} Or give a file, or a Gymnasium id such as Taxi-v4."
        )
    mdp = mdp if start is None else mdp.with_start(start)
    return mdp if minimize is None else dataclasses.replace(mdp, minimize=minimize)


def open_policy(name: str | None, mdp: MDP, encoding: str) -> Any:
    """What `--policy` names: nothing, the word uniform, or a file."""
    if name is None or name == "uniform":
        return name
    from dynaware.formats.policies import read_policy_file

    return read_policy_file(name, mdp, encoding)


def _is_file(model: PathLike) -> bool:
    """Whether `model` is meant as a path, even if nothing is there."""
    if not isinstance(model, str):
        return True
    if model in EXAMPLES or re.search(r"-v\d+$", model):
        return os.path.isfile(model)
    return os.path.exists(model) or bool(re.search(r"[./\\]", model))


def _keywords(given: Mapping[str, Any] | str | None) -> dict[str, Any]:
    try:
        return dict(json.loads(given) if isinstance(given, str) else given or {})
    except (TypeError, ValueError) as error:
        raise InputError(
            f"""--env-kwargs must be a JSON object, such as '{{"map_name": "8x8"}}' ({error})."""
        ) from error


def _refuse_unused(names: Any, model: object) -> None:
    for name in sorted(names):
        raise InputError(f"--{name.replace('_', '-')} does not apply to {model}. Leave it out.")
