"""Checks of the numbers that a user gives. Each names the setting and what it may be."""

import math
from numbers import Real
from typing import Any

from dynaware.errors import InputError

MOST_ENTRIES = 2**31 - 1
"""States, pairs and transitions are each numbered in 32 bits."""

LARGEST_REWARD = 1e100
"""Keeps sums and squares of values finite."""

_UNMENTIONED_STATES = 1_000_000
NUMBER: Any = (float, Real)  # The test for float is the quick one.


def check_size(count: float, what: str, most: int = MOST_ENTRIES) -> None:
    if count > most:
        raise InputError(f"{count:,} {what} are more than the limit of {most:,}. Use fewer.")


def check_declared_states(states: int, transitions: int) -> None:
    """A file's word for its size costs memory, so its contents must roughly bear it out."""
    if states > 2 * transitions + _UNMENTIONED_STATES:
        raise InputError(
            f"it declares {states:,} states for {transitions:,} transitions, which passes the "
            f"limit of {_UNMENTIONED_STATES:,} states in no transition. Correct the count."
        )


def whole(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    """`value` as an integer; 1e6 counts as one."""
    number = value if isinstance(value, NUMBER) else math.nan
    if not (least <= number <= most and number < math.inf and number == int(number)):
        span = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise InputError(f"{name} is {value!r}. Give a whole number {span}.")
    return int(number)


def positive(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1e100):
        raise InputError(f"{name} is {value!r}. Give a number above 0.")
    return float(value)


def checked_discount(discount: Any) -> float:
    if not (isinstance(discount, NUMBER) and 0 <= discount <= 1):
        raise InputError(f"The discount is {discount!r}. Give a number from 0 to 1.")
    return float(discount)


def checked_range(given: Any, name: str) -> tuple[float, float] | None:
    if given is None:
        return None
    try:
        low, high = map(float, given)
    except TypeError, ValueError:
        low = high = math.nan
    if not -LARGEST_REWARD <= low <= high <= LARGEST_REWARD:
        raise InputError(f"{name} is {given!r}. Give two finite numbers, the lower one first.")
    return low, high


def with_rounding(low: float, high: float) -> tuple[float, float]:
    """A declared range, widened to hold rewards that miss it only in their last bits."""
    rounding = 1e-14 * max(abs(low), abs(high))
    return low - rounding, high + rounding
