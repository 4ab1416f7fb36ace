"""Times `solve` beside QuantEcon, mdpsolver and Storm, each on its best method.

    python benchmarks/planning/compare.py --peers PYTHON [--data DATA] [MODEL ...]

PYTHON is an interpreter that has requirements.txt installed. The search for each peer's best method
is slow, so its result is kept in --settings and reused; --search stops after it.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from families import MODELS
from scipy import sparse

import dynaware as dw

ACCURACY = 1e-6


def closed(mdp):
    """Each pair's state, row and reward, with endings as an absorbing state, as the peers need."""
    P, owner, rewards = mdp.transitions, mdp.pair_state, mdp.rewards
    if not mdp.end_probability.any() and not mdp.terminal.any():
        return owner, P, rewards
    extra = np.append(np.flatnonzero(mdp.terminal), mdp.num_states)
    loops = sparse.eye_array(mdp.num_states + 1, format="csr")[extra]
    P = sparse.vstack([sparse.hstack([P, mdp.end_probability[:, None]]), loops], format="csr")
    order = np.argsort(np.append(owner, extra), kind="stable")
    return np.append(owner, extra)[order], P[order], np.append(rewards, 0 * extra)[order]


def reference(mdp, discount, owner, P, rewards):
    """Tight values. SciPy's own Bellman residual confirms them, apart from our bound."""
    values = dw.solve(mdp, discount, tolerance=ACCURACY / 10_000).values
    padded = np.append(values, [0] * (P.shape[1] - len(values)))
    heads = np.searchsorted(owner, np.arange(P.shape[1]))
    residual = np.maximum.reduceat(rewards + discount * (P @ padded), heads) - padded
    assert np.abs(residual).max() <= ACCURACY / 10 * max(1 - discount, 1e-4)
    return values


def fastest(action, budget=1.0):
    result, times, began = action(), [], time.perf_counter()
    while not times or (time.perf_counter() - began < budget and len(times) < 200):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_peers(python, *arguments, **environment):
    command = [python, Path(__file__).with_name("peers.py"), *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | environment)
    return json.loads(done.stdout.splitlines()[-1])


def compare(name, flags, file):
    make, discount = MODELS[name]
    mdp = make(flags.data) if name.startswith("icu") else make()
    owner, P, rewards = closed(mdp)
    right = reference(mdp, discount, owner, P, rewards)
    rows = {"data": P.data, "indices": P.indices, "indptr": P.indptr}
    np.savez(file, owner=owner, rewards=rewards, right=right, discount=discount, **rows)
    settings = json.loads(flags.settings.read_text()) if flags.settings.exists() else {}
    if name not in settings:
        settings[name] = run_peers(flags.peers, file, OPENBLAS_NUM_THREADS="1")
        flags.settings.write_text(json.dumps(settings, indent=1) + "\n")
    if flags.search:
        return
    seconds, solution = fastest(lambda: dw.solve(mdp, discount, tolerance=ACCURACY))
    assert solution.converged and np.abs(solution.values - right).max() <= ACCURACY
    action = np.arange(len(owner)) - np.searchsorted(owner, owner)
    built, _ = fastest(lambda: dw.MDP.from_pairs(owner, action, P, rewards))
    print(f"{name}: {1e3 * seconds:.4g} ms (build {1e3 * built:.3g} ms; {solution.method})")
    for peer, found in run_peers(flags.peers, file, json.dumps(settings[name])).items():
        print(
            f"  {found['seconds'] / seconds:5.1f}x {peer} {1e3 * found['seconds']:.4g} ms "
            f"(build {1e3 * found['build']:.3g} ms; {found['method']})",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    parser.add_argument("--data", type=Path, help="the folder that holds icu-sepsis/dynamics.npz")
    parser.add_argument("--settings", type=Path, default=Path(tempfile.gettempdir(), "peers.json"))
    parser.add_argument("--search", action="store_true")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in flags.models or [x for x in MODELS if flags.data or not x.startswith("icu")]:
            compare(name, flags, Path(folder, "model.npz"))
