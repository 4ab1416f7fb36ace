"""One PAML model update at the paper's sizes, beside PyTorch. Needs the mujoco extra.

python benchmarks/training/model_update.py PEER_PYTHON
"""

import os
import subprocess
import sys
from pathlib import Path

import dynaware as dw

TASKS = {
    "paper-pendulum": "Pendulum-v1",
    "paper-halfcheetah": "HalfCheetah-v5",
    "paper-lqr": "dynaware/LQR-v0",
}
MODEL_ONLY = {"updates_per_step": 0, "critic_updates_per_step": 0, "model_updates_per_step": 0.5}

os.environ["PJRT_NPROC"] = "1"
for preset, env in TASKS.items():
    run = dw.train(env, preset=preset, steps=3000, stretch=1000, eval_episodes=0, **MODEL_ONLY)
    mine = run.update_seconds / run.model_updates
    peer = [sys.argv[1], Path(__file__).with_name("torch_paml.py"), preset]
    theirs = min(float(subprocess.check_output([*peer, str(n)])) for n in (1, os.cpu_count()))
    print(
        f"{preset}: {mine * 1e6:.0f} us, PyTorch {theirs * 1e6:.0f} us, "
        f"{theirs / mine:.1f} times as fast",
        flush=True,
    )
