"""Whether the default model saves steps, and whether it ever costs return. Finished runs are kept.

python benchmarks/training/efficiency.py FOLDER [TASK ...]

The baseline is `--loss none` at each of several numbers of updates. It is given, in hindsight, the
best final return of any of them, and the fewest steps of any.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
from curves import CLUTTERED, PENDULUM, Curve, environment, kept, steps_to

import dynaware as dw
from dynaware.studies.statistics import mean_estimate

TASKS = {  # Steps, seeds, and the baseline's updates a step.
    PENDULUM: (2400, 5, (2, 8, 24)),
    CLUTTERED: (6000, 5, (2, 8, 24)),
    "CartPole-v1": (5000, 5, (2, 8, 24)),
    "HalfCheetah-v5": (50_000, 3, (2, 8)),
    "InvertedPendulum-v5": (4000, 5, (2, 8, 24)),
    "Reacher-v5": (5000, 5, (2, 8, 24)),
    "Acrobot-v1": (6000, 5, (2, 8, 24)),
    "Hopper-v5": (25_000, 3, (2, 8, 24)),
}
MODELS = {"default": {}, "12 units": {"model_width": 12, "model_depth": 1}}


def measured(folder, task, name, settings, seed, steps=None):
    def measure():
        env, _, distractors = task.partition("+")
        budget = steps or TASKS[task][0]
        curve, evaluating = Curve(task, budget), [0.0]

        def watch(status):
            started = time.process_time()
            curve.watch(status.step, lambda batch: [status.policy(obs) for obs in batch])
            evaluating[0] += time.process_time() - started

        started = time.process_time()
        shared = {"steps": budget, "seed": seed, "distractors": distractors or None}
        run = dw.train(env, eval_episodes=0, callback=watch, **shared, **settings)
        return curve.record() | {
            "seconds": time.process_time() - started - evaluating[0],
            "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            "model_share": [row.get("model_share") for row in run.metrics],
        }

    return kept(Path(folder, task, f"{name}-{seed}.json"), measure)


def runs(folder, task, name, settings):
    return [measured(folder, task, name, settings, seed) for seed in range(TASKS[task][1])]


def random_return(folder, task):
    space = environment(task).action_space
    space.seed(0)

    def measure():
        curve = Curve(task, 1600)
        return np.mean([curve.play(lambda obs: [space.sample() for _ in obs]) for _ in range(5)])

    return kept(Path(folder, task, "random.json"), measure)


def interval(values):
    """The mean, and the half width of Student's 95% interval."""
    estimate = mean_estimate(np.array(values, float))
    digits = 1 if abs(estimate.value) < 20 else 0
    return f"{estimate.value:,.{digits}f} ± {estimate.high - estimate.value:,.{digits}f}"


def finals(curves):
    return [curve["returns"][-1] for curve in curves]


def needed(mark, curves):
    """Each seed's steps to `mark`. One that never got there counts as the whole run."""
    return [min(steps_to(mark, curve), curve["steps"][-1]) for curve in curves]


def shown_steps(mark, curves):
    short = sum(steps_to(mark, curve) == np.inf for curve in curves)
    return interval(needed(mark, curves)) + f" ({short} short)" * bool(short)


def rows(folder, task):
    """The task's row in the table of steps, and in that of final returns."""
    default = runs(folder, task, "default", {})
    none = {
        updates: runs(
            folder, task, f"none-{updates}", {"loss": "none", "updates_per_step": updates}
        )
        for updates in TASKS[task][2]
    }
    small = runs(folder, task, "12 units", MODELS["12 units"])
    highest = max(none, key=lambda updates: np.mean(finals(none[updates])))
    low, high = random_return(folder, task), np.mean(finals(none[highest]))
    mark = low + 0.9 * (high - low)
    quickest = min([highest, *none], key=lambda updates: np.mean(needed(mark, none[updates])))
    ratio = np.mean(needed(mark, default)) / np.mean(needed(mark, none[quickest]))
    steps = [f"{mark:,.4g}", shown_steps(mark, default), shown_steps(mark, none[quickest])]
    ends = [f"{TASKS[task][0]:,}", f"{low:,.4g}", f"{interval(finals(none[highest]))} ({highest})"]
    for curves in (default, small):
        gain = (np.mean(finals(curves)) - high) / (high - low)
        ends.append(f"{interval(finals(curves))} ({gain:+.0%})")
    return [task, *steps, quickest, f"{ratio:.2f}"], [task, *ends]


def line(cells):
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    found = [rows(sys.argv[1], task) for task in sys.argv[2:] or TASKS]
    print(line(["Task", "Mark", "Default", "No model", "Its updates", "Ratio"]))
    print(*(line(steps) for steps, _ in found), sep="\n")
    print(line(["Task", "Steps", "Random", "No model (updates)", *MODELS]))
    print(*(line(ends) for _, ends in found), sep="\n")
