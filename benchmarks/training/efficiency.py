"""Whether the default model saves steps, and whether it ever costs return. Finished runs are kept.

python benchmarks/training/efficiency.py FOLDER [TASK ...]

It needs the `mujoco` and `dmc` extras, and `gymnasium[box2d]`.

The baseline is `--loss none` at each of several numbers of updates, and on small tasks both with
the default's quick start and "late", with a long warm-up and no boost. It is given, in hindsight,
the best final return of any of these, and the fewest steps of any.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
from curves import CLUTTERED, PENDULUM, Curve, environment, kept, steps_to

import dynaware as dw
from dynaware.deep.acting import _mode
from dynaware.deep.presets import configure
from dynaware.envs.spaces import Spaces
from dynaware.studies.statistics import mean_estimate

TASKS = {  # Steps and seeds.
    PENDULUM: (2400, 5),
    CLUTTERED: (6000, 5),
    "CartPole-v1": (5000, 5),
    "MountainCar-v0": (2400, 5),
    "HalfCheetah-v5": (50_000, 3),
    "InvertedPendulum-v5": (4000, 5),
    "Reacher-v5": (5000, 5),
    "Acrobot-v1": (6000, 5),
    "Hopper-v5": (25_000, 3),
    "InvertedDoublePendulum-v5": (5000, 5),
    "dm_control/cartpole-swingup-v0": (20_000, 5),
    "LunarLanderContinuous-v3": (20_000, 5),
}
UPDATES = (2, 8, 24)
MODELS = {"default": {}, "12 units": {"model_width": 12, "model_depth": 1}}


def baselines(task):
    env = environment(task)
    boost = configure(Spaces(env.observation_space, env.action_space)).early_boost
    starts = {"": {"early_boost": boost}} | ({" late": {"warmup": 200}} if boost > 1 else {})
    return {
        f"{updates}{name}": {"loss": "none", "updates_per_step": updates, **start}
        for name, start in starts.items()
        for updates in UPDATES
    }


def actions(actor, batch):
    """What `actor` gives for each observation, from one call of the network."""
    modes = np.asarray(_mode(actor.policy, actor.scales.policy_input(batch)))
    return [actor.spaces.to_env(mode) for mode in modes]


def measured(folder, task, name, settings, seed, steps=None, goal=np.inf):
    def measure():
        env, _, distractors = task.partition("+")
        budget = steps or TASKS[task][0]
        curve, evaluating = Curve(task, budget, goal), [0.0]

        def watch(status):
            started = time.process_time()
            done = curve.watch(status.step, lambda batch: actions(status.policy, batch))
            evaluating[0] += time.process_time() - started
            return done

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


def baseline_runs(folder, task):
    return {name: runs(folder, task, f"none-{name}", x) for name, x in baselines(task).items()}


def ended_highest(none):
    return max(none, key=lambda name: np.mean(finals(none[name])))


def marks(folder, task):
    """A random policy's return, the best baseline's final one, and 90% of the way between."""
    low = random_return(folder, task)
    high = max(np.mean(finals(curves)) for curves in baseline_runs(folder, task).values())
    return low, high, low + 0.9 * (high - low)


def rows(folder, task):
    """The task's row in the table of steps, and in that of final returns."""
    default = runs(folder, task, "default", {})
    none = baseline_runs(folder, task)
    small = runs(folder, task, "12 units", MODELS["12 units"])
    highest = ended_highest(none)
    low, high, mark = marks(folder, task)
    quickest = min([highest, *none], key=lambda name: np.mean(needed(mark, none[name])))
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
