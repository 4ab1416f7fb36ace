"""The losses side by side, with the default planner and adaptive share. Finished runs are kept.

python benchmarks/training/which_loss.py FOLDER
"""

import os
import sys

from curves import CLUTTERED, PENDULUM
from efficiency import finals, interval, line, measured

METHODS = ("focused c", "mle c", "mle b", "paml c", "paml b", "vaml b", "none b")
"""A loss and a case."""
COLUMNS = (  # A task, steps too few for all to have converged, seeds, and the methods to run.
    (PENDULUM, 240, 5, METHODS),
    (CLUTTERED, 400, 5, METHODS),
    ("HalfCheetah-v5", 6300, 3, ("focused c", "paml b", "none b")),
)


def cell(method, task, steps, seeds, methods):
    if method not in methods:
        return ""
    loss, case = method.split()
    name, settings = f"{loss}-{case}-for-{steps}", {"loss": loss, "case": case}
    curves = [measured(sys.argv[1], task, name, settings, seed, steps) for seed in range(seeds)]
    return interval(finals(curves))


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    print(line(["Loss", "Case", *(f"{task}, {steps:,} steps" for task, steps, *_ in COLUMNS)]))
    for method in METHODS:
        print(line([*method.split(), *(cell(method, *column) for column in COLUMNS)]), flush=True)
