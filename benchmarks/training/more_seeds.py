"""The steps to `efficiency`'s mark on further seeds, each stopped there. Finished runs are kept.

python benchmarks/training/more_seeds.py FOLDER TASK
"""

import os
import sys

import numpy as np
from efficiency import baselines, line, marks, measured, needed, shown_steps

SEEDS = range(5, 20)

if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    folder, task = sys.argv[1:]
    mark, steps = marks(folder, task)[2], {}
    for name, settings in ({"default": {}} | baselines(task)).items():
        curves = [measured(folder, task, f"to-mark-{name}", settings, s, goal=mark) for s in SEEDS]
        each = needed(mark, curves)
        steps[name] = np.mean(each), np.median(each)
        print(line([name, shown_steps(mark, curves), np.median(each)]), flush=True)
    print("Ratios of the means and medians:", steps.pop("default") / np.min([*steps.values()], 0))
