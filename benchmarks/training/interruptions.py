"""Kills a run 20 times and compares it with an unbroken one; times --envs 4 on a slow simulator.

python benchmarks/training/interruptions.py [kills] [envs]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym

import dynaware as dw

KILLS = 20
STEP_SECONDS = 0.05


def kills(scratch):
    command = [
        sys.executable,
        "-m",
        "dynaware",
        "train",
        "Pendulum-v1",
        "--steps",
        "10000",
        "--resume",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    whole, broken, rng = scratch / "whole", scratch / "broken", random.Random(0)
    subprocess.run([*command, "--out", whole], check=True, **quiet)
    journal, full = broken / "transitions.bin", (whole / "transitions.bin").stat().st_size
    for moment in sorted(rng.random() for _ in range(KILLS)):
        with subprocess.Popen([*command, "--out", broken], **quiet) as process:
            # A third of the kills fall at a random time, while it starts or catches up.
            deadline = time.monotonic() + (rng.uniform(0, 6) if rng.random() < 1 / 3 else 1e9)
            size = journal.stat().st_size if journal.exists() else 0
            while process.poll() is None and time.monotonic() < deadline:
                if journal.exists() and journal.stat().st_size > max(size, moment * full):
                    break
                time.sleep(0.003)
            process.kill()
        assert process.returncode == -9, "the run ended before it was killed"
    subprocess.run([*command, "--out", broken], check=True, **quiet)
    names = ("policy.safetensors", "model.safetensors")
    same = all((whole / name).read_bytes() == (broken / name).read_bytes() for name in names)
    print(f"After {KILLS} SIGKILLs the weights are {'identical' if same else 'DIFFERENT'}")


def slow_pendulum():
    return gym.wrappers.TransformReward(
        gym.make("Pendulum-v1"), lambda r: time.sleep(STEP_SECONDS) or r
    )


def envs(scratch):
    dw.train("Pendulum-v1", steps=100, eval_episodes=0)  # Compiles.
    seconds = {}
    for count in (1, 4):
        started = time.perf_counter()
        dw.train(slow_pendulum, steps=600, envs=count, eval_episodes=0, out=scratch / str(count))
        seconds[count] = time.perf_counter() - started
    print(
        f"One environment {seconds[1]:.1f} s, four {seconds[4]:.1f} s: "
        f"{seconds[1] / seconds[4]:.2f} times"
    )


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    for name in sys.argv[1:] or ("kills", "envs"):
        with tempfile.TemporaryDirectory() as folder:
            {"kills": kills, "envs": envs}[name](Path(folder))
