"""Probing against a bare multinomial draw, and reading a log against a bare parse.

python benchmarks/learning/speed.py probe DATA      # DATA holds icu-sepsis/dynamics.npz
python benchmarks/learning/speed.py write FOLDER    # three logs of 10 million rows
python benchmarks/learning/speed.py read FOLDER/transitions.csv
"""

import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from testbed import icu_sepsis

import dynaware as dw


def best_time(run, repeats=2):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return min(times)


def probe(data):
    mdp, _ = icu_sepsis(data)
    dense = np.load(Path(data) / "icu-sepsis" / "dynamics.npz")["tx_mat"]
    for n in (1, 10, 1000, 10**5, 10**9):
        draw = best_time(partial(np.random.default_rng(0).multinomial, n, dense))
        ours = best_time(partial(dw.probe, mdp, per_pair=n))
        print(f"{n:>13,} a pair: probe {ours:.2f} s, draw {draw:.3f} s, ratio {ours / draw:.1f}")


def write(folder, rows=10_000_000, length=100):
    """Random play in a Garnet of 1,000 states, 10 actions and 10 successors, with noisy rewards."""
    mdp, rng = dw.examples.garnet(1000, 10, 10), np.random.default_rng(0)
    cumulative = mdp.transitions.data.reshape(-1, 10).cumsum(axis=1)[:, :-1]
    action = rng.integers(10, size=(rows // length, length))
    state = rng.integers(1000, size=(rows // length, length + 1))
    for t in range(length):
        pair = 10 * state[:, t] + action[:, t]
        drawn = (rng.random((len(pair), 1)) > cumulative[pair]).sum(axis=1)
        state[:, t + 1] = mdp.transitions.indices[10 * pair + drawn]
    reward = mdp.rewards[10 * state[:, :-1] + action] + rng.random(action.shape)
    columns = {"state": state[:, :-1], "action": action, "reward": reward.round(4)}
    frame = pl.DataFrame({name: column.ravel() for name, column in columns.items()})
    Path(folder).mkdir(parents=True, exist_ok=True)
    frame.with_columns(episode=np.arange(rows) // length).write_csv(Path(folder, "steps.csv"))
    frame = frame.with_columns(next_state=state[:, 1:].ravel())
    frame.write_csv(Path(folder, "transitions.csv"))
    labels = [pl.format("bay-{}", name).alias(name) for name in ("state", "next_state")]
    frame.with_columns(labels).write_csv(Path(folder, "labels.csv"))


def read(path):
    ours = best_time(lambda: dw.learn_from_log(dw.read_log(path), 0.95, reward_range=(0, 2)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    parse = best_time(partial(pl.read_csv, path), 3)
    print(f"learn {ours:.2f} s, parse {parse:.2f} s, ratio {ours / parse:.1f}, {peak:.2f} GiB")


if __name__ == "__main__":
    {"probe": probe, "write": write, "read": read}[sys.argv[1]](sys.argv[2])
