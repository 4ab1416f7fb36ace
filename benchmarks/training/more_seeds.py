"""`efficiency`'s comparisons on further seeds, free of its hindsight. Finished runs are kept.

python benchmarks/training/more_seeds.py FOLDER TASK steps|ends

`steps` stops each run at the mark. `ends` runs the default and the baseline that ended highest.
"""

import os
import sys

import numpy as np
from efficiency import (
    baseline_runs,
    baselines,
    ended_highest,
    finals,
    interval,
    line,
    marks,
    measured,
    needed,
    shown_steps,
)

SEEDS = range(5, 20)


def steps(folder, task):
    mark, found = marks(folder, task)[2], {}
    for name, settings in ({"default": {}} | baselines(task)).items():
        curves = [measured(folder, task, f"to-mark-{name}", settings, s, goal=mark) for s in SEEDS]
        each = needed(mark, curves)
        found[name] = np.mean(each), np.median(each)
        print(line([name, shown_steps(mark, curves), np.median(each)]), flush=True)
    print("Ratios of the means and medians:", found.pop("default") / np.min([*found.values()], 0))


def ends(folder, task):
    none, mark = baseline_runs(folder, task), marks(folder, task)[2]
    highest = ended_highest(none)
    for name, settings in {"default": {}, f"none-{highest}": baselines(task)[highest]}.items():
        curves = [measured(folder, task, name, settings, seed) for seed in SEEDS]
        print(line([name, interval(finals(curves)), shown_steps(mark, curves)]), flush=True)


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    folder, task, part = sys.argv[1:]
    {"steps": steps, "ends": ends}[part](folder, task)
