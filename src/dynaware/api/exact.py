"""The inputs of exact gradients that the command line gives as text."""

from pathlib import Path
from typing import Any

import numpy as np

from dynaware.errors import InputError
from dynaware.tabular.experience import Experience
from dynaware.tabular.mdp import MDP


def read_array(path: Path) -> np.ndarray:
    """The numbers in an .npy file. Mapping it checks its declared size against its real one."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy's parser of the header raises errors of many kinds.
        raise InputError(
            f"Cannot read {path} as an array ({error}). Write it with numpy.save."
        ) from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {array.dtype}. Save an array of real numbers.")
    return array


def read_distribution(text: str | None, source: MDP | Experience) -> Any:
    """Probabilities if `text` lists them with commas; otherwise `text`, as the name of a state."""
    states = (source if isinstance(source, MDP) else source.space).states
    if text is None or "," not in text or text in map(str, states):
        return text
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"{text!r} is neither a state nor a list of probabilities, such as 0.2,0.8. "
            "Give one of those, or uniform."
        ) from None
