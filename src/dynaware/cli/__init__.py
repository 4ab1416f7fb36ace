"""The `dynaware` command. Each subcommand is a module here with `main(argv) -> exit status`."""

import gc
import os
import sys
from importlib import import_module

from dynaware import __version__, store
from dynaware.errors import InputError, RunError, unknown

COMMANDS = {
    "train": "train a policy on a Gymnasium environment, with a learned model",
    "play": "run a saved policy",
    "export": "write a run's transitions as a table",
    "compare": "compare methods over seeds, with intervals",
    "solve": "plan in a known finite MDP, with a bound on the error",
    "probe": "learn a policy by sampling a simulator, and say how far to trust it",
    "learn": "the same from a log of transitions",
    "budget": "how many samples a target accuracy needs",
    "exact": "policy-aware model learning with exact gradients on a finite MDP",
    "reproduce": "run the papers' experiments, and say whether their claims held",
    "report": "one HTML file from saved results",
}


def main(argv: list[str] | None = None) -> int:
    """Exit status: 0 for success, 2 for bad input, 1 for anything else."""
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name == "--version":
        print(f"dynaware {__version__}")
        return 0
    if name in ("-h", "--help"):
        print("usage: dynaware COMMAND [--help]\n")
        print("\n".join(f"  {command:10} {job}" for command, job in COMMANDS.items()))
        return 0
    if argv is None:
        # Imports make many objects and no garbage; collecting at the usual rate slows them.
        gc.set_threshold(50_000)
    try:
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        # Only the chosen command is imported, so each pays for its own libraries alone.
        return import_module(f"{__name__}.{name}").main(rest)
    except (InputError, RunError) as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.errno not in store.NO_ROOM:
            raise
        cause = getattr(error, "strerror", "Out of memory")
        notes = getattr(error, "__notes__", ())
        print(f"error: {cause}. Make room, or ask for less.", *notes, file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("Interrupted.", *getattr(stop, "__notes__", ()), file=sys.stderr)
        return 1
