"""Updates a second beside rejax, the cost of a PAML model, and the README run's time and memory.

python benchmarks/training/speed.py PEER_PYTHON
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 2
SAC = "--planner-width 64 --batch-size 64 --actor-delay 1 --warmup 200 --eval-episodes 0"
PLAIN = "--loss none --critic-norm none"


def train(flags, threads=1, **environment):
    """The result, the wall time and the peak memory in MiB of one `dynaware train`."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "dynaware", "train", "Pendulum-v1", "--json", "--out", out]
        variables = os.environ | {"PJRT_NPROC": str(threads)} | environment
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, *flags.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=variables,
        ) as process:
            result = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
    return result, time.perf_counter() - started, usage.ru_maxrss / 1024


def ours(flags, per_step=4):
    budget = f"--updates-per-step {per_step} --steps {200 + 12_800 // per_step}"
    results = [train(f"{SAC} {flags} {budget}")[0] for _ in range(REPEATS)]
    return min(result["update_seconds"] / result["updates"] for result in results)


def rejax(python, per_step):
    """At the better of one thread and all."""
    command = [python, Path(__file__).with_name("rejax_updates.py"), str(per_step)]
    settings = [{"PJRT_NPROC": str(threads)} for threads in (1, os.cpu_count())]
    return min(float(subprocess.check_output(command, env=os.environ | s)) for s in settings)


if __name__ == "__main__":
    for per_step in (1, 4, 32):
        mine, theirs = ours(PLAIN, per_step), rejax(sys.argv[1], per_step)
        print(
            f"SAC, {per_step} updates a step: {mine * 1e6:.0f} us, rejax {theirs * 1e6:.0f} us, "
            f"{theirs / mine:.2f} times as fast",
            flush=True,
        )
    alone, with_model = ours("--loss none"), ours("--loss paml --model-share 0.5")
    print(
        f"With the normalised critic: {alone * 1e6:.0f} us; with PAML {with_model * 1e6:.0f} us, "
        f"{with_model / alone:.2f} times"
    )
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            _, seconds, memory = train(
                "--steps 3000",
                JAX_COMPILATION_CACHE_DIR=cache,
                JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
            )
            print(f"README run, {state} cache: {seconds:.1f} s, {memory:.0f} MiB")
