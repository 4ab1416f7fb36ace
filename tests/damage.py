"""Ways to damage a file. DYNAWARE_TEST_SEEDS sets the length of a fuzzing run."""

import copy
import os

import numpy as np

PIECES = [
    b"",
    b"\n",
    b",",
    b";",
    b'"',
    b" ",
    b":",
    b"*",
    b"-1",
    b"1e999",
    b"nan",
    b"9" * 25,
    b"\0",
    b"\xff",
    b"\r",
]


def mangled(original):
    """Copies of some bytes, each with one piece put in, written over, cut out or cut off."""
    rng = np.random.default_rng(0)
    for _ in range(int(os.environ.get("DYNAWARE_TEST_SEEDS", 40))):
        at, piece = rng.integers(len(original)), PIECES[rng.integers(len(PIECES))]
        skip = [0, 1, len(piece), 8, len(original)][rng.integers(5)]
        yield original[:at] + piece + original[at + skip :]


def corruptions(value):
    """`value` with one part, at any depth, replaced by something else."""
    yield from (None, "text", [[]], -1.5)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            for part in corruptions(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed
