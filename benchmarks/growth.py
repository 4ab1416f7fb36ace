"""How CPU time and peak memory grow when a job is ten times as large.

python benchmarks/growth.py FOLDER [ROW ...]

Each command runs on a tiny input, which stands for its start-up, a usual one and ten times that.
"""

import os
import shlex
import sys
from pathlib import Path

from commands import CAR, GOAL_FLAGS, prepare, warm

IDLE = "--loss none --steps 1 --updates-per-step 0 --eval-episodes 0"
ROWS = {
    "solve-csv": ("50,000 states", "solve model-{}.csv --discount 0.95", (5, 224, 708)),
    "solve-tra": ("25,000 states", "solve model-{}.tra --target goal --horizon 20", (5, 158, 500)),
    "solve-mdp": ("5,000 states", "solve model-{}.mdp --discount 0.95", (5, 71, 224)),
    "learn": (
        "500,000 rows, 10,000 states",
        f"learn log-{{}}.csv {GOAL_FLAGS} --out OUT",
        ("5-2000", "100-500000", "316-5000000"),
    ),
    "probe": (
        "10,000 states",
        f"probe model-{{}}.csv {GOAL_FLAGS} --per-pair 100 --out OUT",
        (5, 100, 316),
    ),
    "export": ("100,000 steps", "export recorded-{}.run --out OUT.csv", (100, 10**5, 10**6)),
    "train-data": (
        "100,000 rows",
        f"train {CAR} --data recorded-{{}}.csv {IDLE} --out OUT",
        (100, 10**5, 10**6),
    ),
    "train": (
        "1,500 steps",
        f"train {CAR} --steps {{}} --eval-episodes 0 --out OUT",
        (400, 1500, 15_000),
    ),
}


def main(folder, *chosen):
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    print("| Job | Usual size | CPU, s: tiny, usual, ten times | Peak, MB: the same |")
    print("|---|---|---|---|")
    for row in chosen or ROWS:
        usual, command, sizes = ROWS[row]
        figures = []
        for size in sizes:
            prepare(command.format(size))
            figures.append(warm("grown", "-m", "dynaware", *shlex.split(command.format(size))))
        cpu = ", ".join(f"{each[1]:.2f}" for each in figures)
        peak = ", ".join(f"{each[2]:.0f}" for each in figures)
        print(f"| `{row}` | {usual} | {cpu} | {peak} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
