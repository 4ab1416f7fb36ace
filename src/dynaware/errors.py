"""The errors that users see, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input cannot be used. The message names the cause, the place and the cure."""


class RunError(RuntimeError):
    """A computation failed by itself, for a reason that the message gives in full."""


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    names = [str(choice) for choice in choices]
    near = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {listed}.")


def missing_extra(what: str, extra: str, then: str = "") -> InputError:
    command = f'pip install ".[{extra}]"' + (then and f" && {then}")
    return InputError(f"{what} needs the {extra} extra. In a clone of dynaware, run: {command}")
