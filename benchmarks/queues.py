"""Two queues in a row with one server: a problem of any size, on which nothing was tuned.

A state is `size * first + second`, the lengths of the queues. The action is the queue to serve.
"""

from pathlib import Path

import numpy as np

CHANCES = np.array([0.25, 0.55, 0.2])  # An arrival, a finished service, neither.


def move(size, state, action, event):
    """The next state, and a reward from -1 to 0 that charges the second queue double."""
    first, second = divmod(state, size)
    passed = (event == 1) & (action == 0) & (first > 0) & (second < size - 1)
    left = (event == 1) & (action == 1) & (second > 0)
    arrived = (event == 0) & (first < size - 1)
    next_state = state + size * arrived - (size - 1) * passed - 1 * left
    return next_state, -(first + 2 * second) / (3 * size)


def step(state, action, rng):
    """A simulator with queues of up to 4, and so 25 states."""
    draw = rng.random()
    return *move(5, state, action, (draw > 0.25) + (draw > 0.8)), False


def _frame(size, state, action, event, **more):
    import polars as pl

    next_state, reward = move(size, state, action, event)
    return pl.DataFrame(
        {"state": state, "action": action, "next_state": next_state, "reward": reward, **more}
    )


def model(size):
    state, action, event = np.indices((size * size, 2, 3)).reshape(3, -1)
    return _frame(size, state, action, event, probability=CHANCES[event])


def log(size, rows):
    rng = np.random.default_rng(size)
    state, action = rng.integers(size * size, size=rows), rng.integers(2, size=rows)
    return _frame(size, state, action, rng.choice(3, rows, p=CHANCES))


def recorded(rows):
    """Transitions with the spaces of MountainCarContinuous-v0."""
    import polars as pl

    rng = np.random.default_rng(0)
    path, action = rng.uniform(-0.07, 0.07, (2, rows + 1)), rng.uniform(-1, 1, rows)
    columns = {"episode": np.arange(rows) // 999, "action_0": action, "reward": -0.1 * action**2}
    for i, values in enumerate(path):
        columns |= {f"obs_{i}": values[:-1], f"next_obs_{i}": values[1:]}
    return pl.DataFrame(columns)


def build(name):
    """Write model-SIZE.csv, .tra or .mdp, log-SIZE-ROWS.csv, or recorded-ROWS.csv or .run."""
    kind, *numbers = Path(name).stem.split("-")
    frame = {"model": model, "log": log, "recorded": recorded}[kind](*map(int, numbers))
    writers = {".tra": _write_storm, ".mdp": _write_cassandra, ".run": _write_run}
    writers.get(Path(name).suffix, type(frame).write_csv)(frame, name)


def _merged(frame):
    return frame.group_by("state", "action", "next_state", "reward", maintain_order=True).sum()


def _write_storm(frame, name):
    """The label goal marks the empty system."""
    lines = _merged(frame).drop("reward").write_csv(separator=" ", include_header=False)
    Path(name).write_text("mdp\n" + lines)
    Path(name).with_suffix(".lab").write_text("#DECLARATION\ngoal\n#END\n0 goal\n")


def _write_cassandra(frame, name):
    with open(name, "w") as file:
        print(f"states: {frame['state'].max() + 1}\nactions: 2", file=file)
        for state, action, next_state, _, chance in _merged(frame).iter_rows():
            print(f"T: {action} : {state} : {next_state} {chance}", file=file)
        for state, reward in frame.select("state", "reward").unique().iter_rows():
            print(f"R: * : {state} : * {reward}", file=file)


def _write_run(frame, name):
    import dynaware as dw

    idle = {"loss": "none", "steps": 1, "updates_per_step": 0, "eval_episodes": 0}
    dw.train("MountainCarContinuous-v0", data=frame, out=name, **idle)
