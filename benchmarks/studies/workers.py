"""How much faster two workers make a whole `dynaware compare`, start-up and report included.

python benchmarks/studies/workers.py [STEPS [SEEDS]]
"""

import json
import subprocess
import sys
import tempfile
import time


def timed(workers: int, steps: str, seeds: str) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "dynaware", "compare", "Pendulum-v1", "--loss", "paml"]
        command += ["--model-share", "0.5", "--updates-per-step", "4", "--actor-delay", "1"]
        flags = ["--steps", steps, "--seeds", seeds, "--workers", str(workers), "--out", out]
        started = time.perf_counter()
        printed = subprocess.check_output([*command, *flags, "--json"], stderr=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
    return seconds, [run["final_return"] for run in json.loads(printed)["runs"]]


def main(steps: str = "5000", seeds: str = "8") -> None:
    timed(1, steps, "1")  # Fills the compilation cache.
    (one, alone), (two, together) = timed(1, steps, seeds), timed(2, steps, seeds)
    print(f"1 worker {one:.1f} s, 2 workers {two:.1f} s: {one / two:.2f} times as fast")
    print("The returns are", "the same." if alone == together else "DIFFERENT.")


if __name__ == "__main__":
    main(*sys.argv[1:])
