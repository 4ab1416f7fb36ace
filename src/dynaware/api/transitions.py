"""Recorded transitions to start a run from: a table, another run or a data set."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dynaware.api.exporting import FLAGS, VECTORS, transitions
from dynaware.deep.acting import uniform_log_prob
from dynaware.deep.history import record_type
from dynaware.envs.spaces import Spaces
from dynaware.envs.stepping import LARGEST
from dynaware.errors import InputError, missing_extra
from dynaware.tables.table import read_table


def read_data(source: Any, spaces: Spaces) -> np.ndarray:
    """Records for a `History`, from a table, a frame, a run folder or `minari:DATASET_ID`."""
    if isinstance(source, str) and source.startswith("minari:"):
        records = _from_minari(source.removeprefix("minari:"), spaces)
    else:
        is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
        records = _from_table(transitions(source) if is_folder else source, spaces)
    records = records[np.argsort(records["episode"], kind="stable")]
    # An episode goes on only where one row begins at the very state in which the last one ended.
    ends = np.ones(len(records), bool)
    ends[:-1] = (records["next_obs"][:-1] != records["obs"][1:]).any(1)
    ends[:-1] |= np.diff(records["episode"]) != 0
    ends |= (records["terminated"] | records["truncated"]).astype(bool)
    records["truncated"] = ends & (records["terminated"] == 0)
    records["episode"] = -1 - (np.cumsum(ends) - ends)
    records["order"] = np.arange(len(records))
    # Who chose these actions is unknown, so they are weighted as if they were drawn at random.
    records["log_prob"] = uniform_log_prob(spaces)
    return records


def _from_table(source: Any, spaces: Spaces) -> np.ndarray:
    sizes = dict(zip(VECTORS, (spaces.obs_size, spaces.record_size, spaces.obs_size), strict=True))
    required: dict[str, tuple[str, ...]] = {"reward": ("r", "rewards")}
    for name, size in sizes.items():
        required |= {f"{name}_{i}": (name,) if size == 1 else () for i in range(size)}
    surplus = [f"{name}_{size}" for name, size in sizes.items()]
    optional = dict.fromkeys(("episode", "done", *FLAGS, *surplus), ())
    table = read_table(source, required, optional, numeric=[*required])
    if extra := [role for role in surplus if role in table]:
        raise InputError(
            f"{table.source} has a column {table.name(extra[0])}, but the environment has only "
            f"{spaces.obs_size} observation and {spaces.record_size} action components. Give data "
            "from this environment."
        )
    if "done" in table and "terminated" not in table:
        raise InputError(
            f"{table.source}: a done column does not tell a termination from a time limit. Rename "
            "it terminated or truncated, or split it into both."
        )

    def finite(role: str) -> np.ndarray:
        values = table.numbers(role)
        table.refuse(role, np.abs(values) >= LARGEST, "Give a finite number.")
        return values

    records = np.zeros(len(table), record_type(spaces))
    records["reward"] = finite("reward")
    for name, size in sizes.items():
        records[name] = np.column_stack([finite(f"{name}_{i}") for i in range(size)])
    for i, outside in enumerate(spaces.outside(records["action"]).T):
        table.refuse(f"action_{i}", outside, f"Give an action in {spaces.action}.")
    for name in FLAGS:
        records[name] = table.flags(name) if name in table else False
    if "episode" in table:
        records["episode"] = table.ids("episode")[1][0]
    return records


def _from_minari(name: str, spaces: Spaces) -> np.ndarray:
    if not find_spec("minari"):
        raise missing_extra("A Minari data set", "minari")
    import minari

    try:
        dataset = minari.load_dataset(name)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot open {name}: {error} Get it with `minari download`.") from error
    theirs = Spaces(dataset.observation_space, dataset.action_space)
    if (theirs.obs_size, theirs.action) != (spaces.obs_size, spaces.action):
        raise InputError(
            f"{name} has spaces {theirs.observation} and {theirs.action}, which are not the "
            "environment's. Give data from this environment."
        )
    parts = [np.zeros(0, record_type(spaces))]
    for episode in dataset.iterate_episodes():
        part: Any = np.zeros(len(episode), parts[0].dtype)
        obs = np.array([theirs.flatten(_at(episode.observations, t)) for t in range(len(part) + 1)])
        if not (np.abs(np.append(obs, [*episode.rewards, *episode.actions.flat])) < LARGEST).all():
            raise InputError(f"{name}: episode {episode.id} is not finite. Filter it out.")
        part["episode"], part["obs"], part["next_obs"] = episode.id, obs[:-1], obs[1:]
        part["action"], part["reward"] = episode.actions.reshape(len(part), -1), episode.rewards
        part["terminated"], part["truncated"] = episode.terminations, episode.truncations
        parts.append(part)
    return np.concatenate(parts)


def _at(observations: Any, time: int) -> Any:
    """Minari keeps each part of a nested observation as one array over time."""
    if isinstance(observations, dict):
        return {key: _at(part, time) for key, part in observations.items()}
    if isinstance(observations, tuple):
        return tuple(_at(part, time) for part in observations)
    return observations[time]
