"""The losses side by side, with the default planner and adaptive share. Finished runs are kept.

python benchmarks/training/which_loss.py FOLDER
"""

import os
import sys

from curves import CLUTTERED, PENDULUM
from efficiency import finals, interval, line, measured

LOSSES = ("focused", "paml", "vaml", "mle", "none")
COLUMNS = (  # A task, steps too few for all to have converged, seeds, and the losses to run.
    (PENDULUM, 600, 5, LOSSES),
    (CLUTTERED, 1100, 5, LOSSES),
    ("HalfCheetah-v5", 9500, 3, ("focused", "paml", "none")),
)


def cell(loss, task, steps, seeds, losses):
    if loss not in losses:
        return ""
    name, settings = f"{loss}-for-{steps}", {"loss": loss}
    curves = [measured(sys.argv[1], task, name, settings, seed, steps) for seed in range(seeds)]
    return interval(finals(curves))


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    print(line(["Loss", *(f"{task}, {steps:,} steps" for task, steps, *_ in COLUMNS)]))
    for loss in LOSSES:
        print(line([f"`{loss}`", *(cell(loss, *column) for column in COLUMNS)]), flush=True)
