"""Between an environment's spaces and the vectors that networks see."""

from typing import Any

import numpy as np
from gymnasium import spaces

from dynaware.errors import InputError

MAX_OBSERVATION_SIZE = 20_000
MAX_ACTION_SIZE = 10_000


class Spaces:
    """An environment's two spaces, checked.

    Observations become flat float64 vectors. Actions have three forms: the environment's own; a
    flat float64 record of that; and the networks', which is in [-1, 1] or one-hot.
    """

    def __init__(self, observation: spaces.Space, action: spaces.Space) -> None:
        check_observation_space(observation)
        _check_action_space(action)
        self.observation: Any = observation
        self.action: Any = action
        self.discrete = isinstance(action, spaces.Discrete)
        self.obs_size = spaces.flatdim(observation)
        self.action_size = spaces.flatdim(action)
        if isinstance(action, spaces.Box):
            self.low = action.low.astype(np.float64).ravel()
            self.high = action.high.astype(np.float64).ravel()

    @property
    def record_size(self) -> int:
        """The length of a recorded action."""
        return 1 if self.discrete else self.action_size

    def flatten(self, observation: Any) -> np.ndarray:
        """A new flat array, so an environment may reuse its own."""
        # Gymnasium would round a Box's values to the declared dtype, which can erase signal.
        boxed = isinstance(self.observation, spaces.Box)
        try:
            flat = observation if boxed else spaces.flatten(self.observation, observation)
            return np.array(flat, np.float64).reshape(self.obs_size)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise InputError(
                f"The observation {observation!r:.200} does not fit the space "
                f"{self.observation!r:.200}. Give one observation of that space."
            ) from error

    def to_env(self, unit: np.ndarray) -> Any:
        """The environment's action, of its own dtype and inside its bounds."""
        if self.discrete:
            return int(self.action.start + unit.argmax())
        record = self.low + (unit + 1.0) * (self.high - self.low) / 2
        return self.from_record(np.minimum(np.maximum(record, self.low), self.high))

    def from_record(self, record: np.ndarray) -> Any:
        if self.discrete:
            return int(record[0])
        return record.astype(self.action.dtype).reshape(self.action.shape)

    def to_unit(self, records: np.ndarray) -> np.ndarray:
        """The networks' form of recorded actions, over any leading axes."""
        if self.discrete:
            return (records - self.action.start == np.arange(self.action_size)).astype(np.float64)
        width = self.high - self.low
        return (2 * records - self.low - self.high) / np.where(width > 0, width, 1)

    def outside(self, records: np.ndarray) -> np.ndarray:
        """Marks the components of recorded actions that the space does not hold."""
        if self.discrete:
            return ~np.isin(records, self.action.start + np.arange(self.action_size))
        slack = 1e-5 * (self.high - self.low)  # A bound, rounded when the table was written.
        return (records < self.low - slack) | (records > self.high + slack)

    def describe(self) -> dict[str, Any]:
        """JSON from which `Spaces.rebuild` makes the same spaces."""
        return {"observation": _describe(self.observation), "action": _describe(self.action)}

    @staticmethod
    def rebuild(description: dict[str, Any]) -> Spaces:
        return Spaces(_rebuild(description["observation"]), _rebuild(description["action"]))


def check_observation_space(space: spaces.Space, place: str = "observation") -> None:
    """Refuse what cannot be a short vector, naming the key at fault."""
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            check_observation_space(part, f"{place}[{key!r}]")
    elif isinstance(space, spaces.Tuple | spaces.OneOf):
        for index, part in enumerate(space.spaces):
            check_observation_space(part, f"{place}[{index}]")
    elif isinstance(space, spaces.Box) and _is_image(space):
        raise InputError(
            f"{place} is an image of shape {space.shape}, and dynaware learns from vectors. "
            "Use the environment's state observations, or a wrapper that extracts features."
        )
    elif not isinstance(
        space,
        spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Text,
    ):
        raise InputError(
            f"{place} is a {type(space).__name__} space, which Gymnasium cannot flatten to a fixed "
            "size. Drop it with gymnasium.wrappers.FilterObservation, or pad it to a Box with "
            "TransformObservation."
        )
    if not 0 < (size := spaces.flatdim(space)) <= MAX_OBSERVATION_SIZE:
        raise InputError(
            f"{place} flattens to {size:,} numbers, outside the limits of 1 to "
            f"{MAX_OBSERVATION_SIZE:,}. Wrap the environment to extract features."
        )


def _is_image(box: spaces.Box) -> bool:
    large = box.low.size >= 32 * 32
    return (len(box.shape) >= 3 and large) or (
        len(box.shape) >= 2 and box.dtype == np.uint8 and box.high.max() == 255
    )


def _check_action_space(space: spaces.Space) -> None:
    continuous = isinstance(space, spaces.Box) and space.low.dtype.kind == "f"
    if not continuous and not isinstance(space, spaces.Discrete):
        raise InputError(
            f"The action space is {space}, and dynaware plans for Discrete or floating-point Box "
            "actions. Convert it with gymnasium.wrappers.TransformAction."
        )
    if isinstance(space, spaces.Box):
        # Some environments write "no bound" as the largest float.
        unbounded = np.flatnonzero(np.maximum(np.abs(space.low), np.abs(space.high)) >= 1e30)
        if len(unbounded):
            raise InputError(
                f"Action component {unbounded[0]} has an infinite bound. Declare the range that "
                "suits it in the action space, or with gymnasium.wrappers.TransformAction."
            )
    if not 0 < spaces.flatdim(space) <= MAX_ACTION_SIZE:
        raise InputError(
            f"The action space {space} is outside the limits of 1 to {MAX_ACTION_SIZE:,} "
            "actions or components. Wrap the environment to offer fewer."
        )


def _describe(space: Any) -> dict[str, Any]:
    match space:
        case spaces.Box():
            # As text, because JSON has no infinity.
            low, high = (
                bound.astype(float).astype(str).tolist() for bound in (space.low, space.high)
            )
            if space.low.dtype.kind != "f":
                low, high = space.low.tolist(), space.high.tolist()
            return {"type": "Box", "low": low, "high": high, "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": list(space.shape)}
        case spaces.Text():
            return {"type": "Text", "n": space.max_length, "characters": list(space.character_list)}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[key, _describe(s)] for key, s in space.items()]}
    kind = "OneOf" if isinstance(space, spaces.OneOf) else "Tuple"
    return {"type": kind, "parts": [_describe(part) for part in space.spaces]}


def _rebuild(saved: dict[str, Any]) -> spaces.Space:
    match saved["type"]:
        case "Box":
            low, high = (np.array(saved[side]).astype(saved["dtype"]) for side in ("low", "high"))
            return spaces.Box(low, high, low.shape, low.dtype.type)
        case "Discrete":
            return spaces.Discrete(saved["n"], start=saved["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(saved["n"], start=saved["start"])
        case "MultiBinary":
            return spaces.MultiBinary(saved["n"])
        case "Text":
            return spaces.Text(saved["n"], min_length=0, charset="".join(saved["characters"]))
        case "Dict":
            return spaces.Dict([(key, _rebuild(part)) for key, part in saved["parts"]])
    parts = [_rebuild(part) for part in saved["parts"]]
    return spaces.OneOf(parts) if saved["type"] == "OneOf" else spaces.Tuple(parts)
