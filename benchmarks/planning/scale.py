"""How solving, reading and starting up scale.

python benchmarks/planning/scale.py [solve] [read] [start]
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import polars as pl

import dynaware as dw

# What any command built on these libraries must pay: their imports, and one cached kernel.
FLOOR = """
import numba, numpy, polars, scipy.sparse, tyro

@numba.njit(cache=True)
def first(x):
    return x[0]

first(numpy.ones(1))
"""


def fastest(*actions, repeats=5):
    """The least time of each action, taking them in turn after one round to warm up."""
    times = [[] for _ in actions]
    for _ in range(repeats + 1):
        for action, taken in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            taken.append(time.perf_counter() - start)
    return [min(taken[1:]) for taken in times]


def solve(_folder):
    models = [dw.examples.garnet(states, 10, 10) for states in (100_000, 1_000_000)]
    small, large = fastest(*(lambda mdp=mdp: dw.solve(mdp, 0.99, tolerance=1e-6) for mdp in models))
    mdp, rows = models[1], models[1].transitions
    arrays = [rows.data, rows.indices, rows.indptr, mdp.rewards, mdp.end_probability, mdp.start]
    size = sum(array.nbytes for array in [*arrays, mdp.first_pair, mdp.pair_action, mdp.states])
    tracemalloc.start()  # It sees NumPy's arrays and Numba's.
    assert dw.solve(mdp, 0.99, tolerance=1e-6).converged
    peak = size + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"100,000 states: {small:.3f} s; 1,000,000: {large:.3f} s, {large / small:.1f} times")
    print(f"model: {size / 1e9:.2f} GB; with the solver's peak: {peak / size:.2f} times that")


def read(folder):
    path = folder / "garnet.csv"
    dw.examples.garnet(100_000, 10, 10).to_frame().drop("terminated").write_csv(path)
    bare, ours = fastest(lambda: pl.read_csv(path), lambda: dw.read_mdp(path), repeats=3)
    print(f"10,000,000 rows: Polars {bare:.2f} s; read_mdp {ours:.2f} s, {ours / bare:.2f} times")


def start(folder):
    dw.examples.riverswim().to_frame().write_csv(folder / "river.csv")
    (folder / "floor.py").write_text(FLOOR)

    # An installed package has its bytecode.
    settings = {name: x for name, x in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def run(*arguments):
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=settings, check=True, capture_output=True
        )

    floor, ours = fastest(
        lambda: run("floor.py"),
        lambda: run("-m", "dynaware", "solve", "river.csv", "--discount", "0.9"),
    )
    print(f"libraries: {floor:.3f} s; dynaware solve: {ours:.3f} s, {ours / floor:.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (solve, read, start):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(Path(scratch))
