"""Times every command and its Python call, and prints the table of docs/timings.md.

python benchmarks/commands.py FOLDER [ROW ...]

FOLDER keeps the inputs and the figures, so a second call goes on where the first stopped. Rows that
are named, such as solve or solve-large, are measured again. Needs Linux and the mujoco extra.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

CAR = "MountainCarContinuous-v0"
GOAL, GOAL_FLAGS = "0.95, reward_range=(-1, 0)", "--discount 0.95 --reward-range -1 0"

# Each row's input in words, its command, and its call. OUT is a new name, and ROW.out a result.
ROWS = {
    "train-small": (
        "MountainCarContinuous, 1,000 steps",
        f"train {CAR} --steps 1000 --eval-episodes 2 --out OUT",
        f"dw.train('{CAR}', steps=1000, eval_episodes=2, out='OUT')",
    ),
    "train-large": (
        "Swimmer, 4,000 steps",
        "train Swimmer-v5 --steps 4000 --eval-episodes 2 --out OUT",
        "dw.train('Swimmer-v5', steps=4000, eval_episodes=2, out='OUT')",
    ),
    "play-small": (
        "1 episode of the first run",
        "play train-small.out --episodes 1",
        "dw.play('train-small.out', episodes=1)",
    ),
    "play-large": (
        "20 episodes of the second",
        "play train-large.out --episodes 20",
        "dw.play('train-large.out', episodes=20)",
    ),
    "export-small": (
        "1,000 transitions",
        "export train-small.out --out OUT.csv",
        "dw.transitions('train-small.out').write_csv('OUT.csv')",
    ),
    "export-large": (
        "1,000,000 transitions",
        "export recorded-1000000.run --out OUT.csv",
        "dw.transitions('recorded-1000000.run').write_csv('OUT.csv')",
    ),
    "compare-small": (
        "2 runs of 400 steps",
        f"compare {CAR} --loss paml none --steps 400 --seeds 1 --eval-episodes 1 --out OUT",
        f"dw.compare('{CAR}', loss=['paml', 'none'], steps=400, seeds=1, eval_episodes=1, "
        "out='OUT')",
    ),
    "compare-large": (
        "10 runs of 600 steps",
        f"compare {CAR} --loss paml none --steps 600 --seeds 5 --eval-episodes 1 --out OUT",
        f"dw.compare('{CAR}', loss=['paml', 'none'], steps=600, seeds=5, eval_episodes=1, "
        "out='OUT')",
    ),
    "solve-small": (
        "25 states, from CSV",
        "solve model-5.csv --discount 0.99",
        "dw.solve(dw.read_mdp('model-5.csv'), 0.99)",
    ),
    "solve-large": (
        "250,000 states, from CSV",
        "solve model-500.csv --discount 0.99",
        "dw.solve(dw.read_mdp('model-500.csv'), 0.99)",
    ),
    "learn-small": (
        "2,000 rows, 25 states",
        f"learn log-5-2000.csv {GOAL_FLAGS} --out OUT",
        f"dw.learn_from_log(dw.read_log('log-5-2000.csv'), {GOAL}, out='OUT')",
    ),
    "learn-large": (
        "3,000,000 rows, 40,000 states",
        f"learn log-200-3000000.csv {GOAL_FLAGS} --out OUT",
        f"dw.learn_from_log(dw.read_log('log-200-3000000.csv'), {GOAL}, out='OUT')",
    ),
    "probe-small": (
        "a Python function, 10,000 samples",
        f"probe queues:step --states 25 --actions 2 {GOAL_FLAGS} --per-pair 200 --out OUT",
        f"dw.probe(dw.Simulator(queues.step, 25, 2), {GOAL}, per_pair=200, out='OUT')",
    ),
    "probe-large": (
        "10,000 states, a budget of 10⁸",
        f"probe model-100.csv {GOAL_FLAGS} --budget 1e8 --out OUT",
        f"dw.probe('model-100.csv', {GOAL}, budget=1e8, out='OUT')",
    ),
    "budget-small": (
        "from the sizes",
        "budget --states 25 --actions 2 --discount 0.95 --epsilon 0.1",
        "dw.budget(states=25, actions=2, discount=0.95, epsilon=0.1)",
    ),
    "budget-large": (
        "from that pilot of 10,000 states",
        "budget --pilot probe-large.out --discount 0.95 --epsilon 0.1",
        "dw.budget(pilot='probe-large.out', discount=0.95, epsilon=0.1)",
    ),
    "exact-small": (
        "25 states",
        "exact model-5.csv --max-norm 5",
        "dw.exact.train(dw.read_mdp('model-5.csv'), max_norm=5)",
    ),
    "exact-large": (
        "625 states, rank 8",
        "exact model-25.csv --rank 8",
        "dw.exact.train(dw.read_mdp('model-25.csv'), rank=8)",
    ),
    "reproduce-small": (
        "`lecture-bounds`, smoke scale",
        "reproduce lecture-bounds --scale smoke --out OUT",
        "dw.reproduce('lecture-bounds', 'smoke', out='OUT')",
    ),
    "reproduce-large": (
        "the same, quick scale",
        "reproduce lecture-bounds --out OUT",
        "dw.reproduce('lecture-bounds', out='OUT')",
    ),
    "report-small": (
        "the run of 1,000 steps",
        "report train-small.out --out OUT",
        "dw.write_report('train-small.out', out='OUT')",
    ),
    "report-large": (
        "the policy of 40,000 states",
        "report learn-large.out --out OUT",
        "dw.write_report('learn-large.out', out='OUT')",
    ),
}

CALLER = """
import time
started = time.perf_counter()
import dynaware as dw, queues
{names}
loaded = time.perf_counter()
{call}
print(loaded - started, time.perf_counter() - loaded)
"""


def measured(*arguments):
    """Wall seconds, CPU seconds, peak megabytes and last line of Python run on `arguments`."""
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    settings.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with open("printed.txt", "w+") as out, open("errors.txt", "w+") as errors:
        started = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *arguments], stdout=out, stderr=errors, env=settings
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
    if child.returncode:
        sys.exit(f"{arguments} failed:\n{Path('errors.txt').read_text()}")
    last = Path("printed.txt").read_text().strip().rpartition("\n")[2]
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, last


def compiled_programs():
    """What JAX and Numba have cached so far."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dynaware")
    package = Path(find_spec("dynaware").origin).parent
    return {*cache.rglob("*-cache"), *((p, p.stat().st_mtime) for p in package.rglob("*.nbc"))}


def warm(out, *arguments):
    """`measured`, and once more if that had to compile something."""
    for _ in range(2):
        shutil.rmtree(out, ignore_errors=True)
        Path(f"{out}.csv").unlink(missing_ok=True)
        before = compiled_programs()
        figures = measured(*(argument.replace("OUT", out) for argument in arguments))
        if compiled_programs() == before:
            break
    return figures


def prepare(text):
    """Make the inputs that `text` names, in other processes so that this one stays small."""
    for name in re.findall(r"[a-z]+(?:-\w+)+\.(?:csv|tra|mdp|run|out)", text):
        if Path(name).exists():
            continue
        if name.endswith(".out"):
            time_command(name.removesuffix(".out"))
        else:
            measured("-c", f"import queues; queues.build({name!r})")


def time_command(row):
    prepare(ROWS[row][1])
    return warm(f"{row}.out", "-m", "dynaware", *shlex.split(ROWS[row][1]))[:3]


def time_call(call):
    """Wall and CPU seconds of the whole process, its peak, and the imports' and call's seconds."""
    prepare(call)
    script = CALLER.format(names=", ".join(re.findall(r"dw(?:\.\w+)+", call)), call=call)
    *process, printed = warm("call.out", "-c", script)
    return *process, *map(float, printed.split())


def table(figures):
    yield (
        "| Command | Input | Wall, s | CPU, s | Peak, MB "
        "| Python: imports, s | Call, s | CPU of both, s | Peak, MB |"
    )
    yield "|---|---|" + "---:|" * 7
    for row in filter(figures.__contains__, ROWS):
        (wall, cpu, peak), (_, both, held, imports, call) = figures[row]
        yield (
            f"| `{row.partition('-')[0]}` | {ROWS[row][0]} | {wall:.2f} | {cpu:.2f} | {peak:,.0f} "
            f"| {imports:.2f} | {call:.2f} | {both:.2f} | {held:,.0f} |"
        )


def main(folder, *chosen):
    rows = [row for row in ROWS if row in chosen or row.partition("-")[0] in chosen]
    if unknown := [name for name in chosen if not any(row.startswith(name) for row in rows)]:
        sys.exit(f"There is no row {unknown[0]}. Choose from: {', '.join(ROWS)}.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    saved = Path("figures.json")
    figures = json.loads(saved.read_text()) if saved.exists() else {}
    for row in rows or [row for row in ROWS if row not in figures]:
        print(row, file=sys.stderr)
        figures[row] = time_command(row), time_call(ROWS[row][2])
        saved.write_text(json.dumps(figures))
    print("\n".join(table(figures)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
