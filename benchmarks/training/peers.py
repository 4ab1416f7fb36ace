"""dynaware's defaults beside Stable-Baselines3, SBX and rejax. Finished runs are kept.

python benchmarks/training/peers.py FOLDER PEER_PYTHON [steps] [halfcheetah] [seconds]

`seconds` needs an idle machine. It times whole processes that train, without evaluating, for the
median number of steps that `steps` found, at the better of one thread and all.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from curves import CLUTTERED, PENDULUM, SOLVED, kept, steps_to
from efficiency import finals, interval, line, runs, shown_steps

PEERS = ("stable_baselines3", "sbx", "rejax")
BUDGETS = {PENDULUM: 8000, CLUTTERED: 4000, "HalfCheetah-v5": 50_000}
REPEATS = 2
SCRIPT = Path(__file__).with_name("peer_run.py")


def threads(count):
    return dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS"), str(count))


def curves_of(name, task, seeds=5):
    if name == "dynaware":
        return runs(FOLDER, task, "default", {})

    def measure(seed):
        command = [PYTHON, SCRIPT, name, task, str(BUDGETS[task]), str(seed)]
        return json.loads(subprocess.check_output(command, env=os.environ | threads(1)))

    return [
        kept(Path(FOLDER, task, f"{name}-{seed}.json"), lambda seed=seed: measure(seed))
        for seed in range(seeds)
    ]


def steps():
    for task in (PENDULUM, CLUTTERED):
        for name in (*PEERS, "dynaware"):
            curves = curves_of(name, task)
            each = [steps_to(SOLVED, curve) for curve in curves]
            print(line([task, name, shown_steps(SOLVED, curves), each]))
    ours = curves_of("dynaware", PENDULUM)
    print("At 1,200 steps:", [round(c["returns"][c["steps"].index(1200)]) for c in ours])


def halfcheetah():
    for name in ("sbx", "dynaware"):
        returns = finals(curves_of(name, "HalfCheetah-v5", 3))
        print(line([name, interval(returns), np.round(returns).tolist()]), flush=True)


def timed(command, variables):
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - started


def seconds():
    for name in ("dynaware", *PEERS):
        count = int(np.median([steps_to(SOLVED, curve) for curve in curves_of(name, PENDULUM)]))
        ours = f"import dynaware; dynaware.train({PENDULUM!r}, steps={count}, eval_episodes=0)"
        theirs = [PYTHON, SCRIPT, name, PENDULUM, str(count), "0", "bare"]
        command = [sys.executable, "-c", ours] if name == "dynaware" else theirs
        repeats = REPEATS if name != "stable_baselines3" else 0  # It compiles nothing.
        found = []
        for count_of_threads in (1, os.cpu_count()):
            with tempfile.TemporaryDirectory() as cache:
                variables = threads(count_of_threads) | {
                    "JAX_COMPILATION_CACHE_DIR": cache,
                    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
                }
                found.append([timed(command, variables) for _ in range(1 + repeats)])
        cold, warm = min(times[0] for times in found), np.min(found)
        print(line([name, f"{count:,}", f"{warm:.1f} s", f"{cold:.1f} s"]), flush=True)


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    FOLDER, PYTHON = sys.argv[1:3]
    parts = {part.__name__: part for part in (steps, halfcheetah, seconds)}
    for name in sys.argv[3:] or parts:
        parts[name]()
