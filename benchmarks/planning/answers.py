"""Checks published models against known answers, to every digit given.

    python benchmarks/planning/answers.py DATA

DATA holds textbook_cases.csv and the folders five-column, cassandra, prism, storm, cs747 and
icu-sepsis. The answers come from direct policy iteration and linear programming. Most of the files
may not be redistributed; docs/speed-planning.md says where each is from.
"""

import csv
import re
import sys
import tarfile
from pathlib import Path

import numpy as np
import polars as pl
from families import car_rental, gambler

import dynaware as dw

FIVE_COLUMN = [  # File, discount, the first and the last state's value, the mean value.
    ("riverswim_mdp.csv", 0.9, 1530.963998, 9875.275470, 4628.332794),
    ("riverswim_mdp.csv", 0.99, 56687.648917, 70582.794272, 63080.093137),
    ("machine_replacement_mdp.csv", 0.9, -5.338297, -5.175090, -9.667883),
    ("machine_replacement_mdp.csv", 0.99, -69.564175, -69.195545, -73.935043),
    ("inventory.*", 0.9, 219.401983, 272.163019, 247.253152),
    ("inventory.*", 0.99, 2313.274797, 2372.644943, 2345.601966),
    ("population.*", 0.9, 3555.991723, -15000.0, -2421.005496),
    ("population.*", 0.99, 18802.400453, -150000.0, -15740.046877),
]
CASSANDRA = {
    "1d.pomdp": "1.548387 2.064516 2.064516 1.419355",
    "parr95.95.pomdp": "12.655565 13.321648 13.321648 12.655565 12.655565 14.022787 12.022787",
    "tiger_aaai.POMDP": "40 40",
    "shuttle_95.POMDP": "32.889725 33.353201 37.937078 40.379954 34.620763 36.442908 38.360956 "
    "32.889725",
}
EXPLICIT = [  # Model, target, reward files, minimise, discount, the first state's value.
    ("prism/robot", "goal2", "1.srew", [True], 1, 1.266667),
    ("prism/robot", "goal1|goal2", "1.srew", [True], 1, 1.2),
    ("prism/robot", "goal1|goal2", "1.srew", [False], 1, 3.5),
    ("prism/robot", "goal1", "", [False], 1, 0.5),
    ("prism/robot", "goal1", "1.srew", [True], 1, np.inf),
    ("prism/robot", "goal2", "2.srew 2.trew", [True], 1, 2.913333),
    ("prism/robot", None, "2.srew 2.trew", [True], 0.9, 27.935938),
    ("storm/two_dice", "done", ".flip.state.rew", [True, False], 1, 7.333333),
    ("storm/two_dice", "done", ".flip.trans.rew", [True, False], 1, 7.333333),
    ("storm/two_dice", "done", ".flip.state.rew .flip.trans.rew", [True, False], 1, 14.666667),
    ("storm/two_dice", "two", "", [True, False], 1, 0.027778),
    ("storm/leader4", "elected", ".trans.rew", [True, False], 1, 4.285714),
]


def five_column(data):
    folder = data / "five-column"
    for pattern, discount, *right in FIVE_COLUMN:
        for file in sorted(folder.glob(pattern)):
            solution = dw.solve(dw.read_mdp(file), discount)
            yield (
                f"{file.name} at {discount}",
                [*solution.values[[0, -1]], solution.start_value],
                right,
            )
            if file.name.startswith("machine"):
                yield f"{file.name} policy", solution.policy, [0, 0, 0, 0, 1, 1, 1, 1, 1, 0]
            if file.name.startswith("river"):
                yield f"{file.name} policy", solution.policy, [1] * 6
    for outcome, right in ((0, [50, 50, 602.146338]), ("mean", [50, 58.629410, 639.015954])):
        mdp = dw.read_mdp(folder / "riverswim_outcomes.csv.gz", outcome=outcome)
        yield f"riverswim outcome {outcome}", dw.solve(mdp, 0.9).values[[0, 7, 19]], right


def cassandra(data):
    for name, right in CASSANDRA.items():
        solution = dw.solve(dw.read_mdp(data / "cassandra" / name))
        yield name, solution.values, right.split()
        if name.startswith("tiger"):
            yield f"{name} policy", solution.policy == ["open-right", "open-left"], [1, 1]


def explicit(data):
    for model, target, rewards, directions, discount, right in EXPLICIT:
        files = [data / (model + ending) for ending in rewards.split()]
        mdp = dw.read_mdp(data / f"{model}.tra", target=target, rewards=files)
        found = [dw.solve(mdp, discount, minimize=each).start_value for each in directions]
        yield f"{model} {rewards} until {target}", found, [right] * len(found)


def cs747(data):
    folder = data / "cs747"
    for file in sorted([*folder.glob("continuing-*"), *folder.glob("episodic-*")]):
        lines = [line.split() for line in file.read_text().splitlines() if line.strip()]
        rows = [list(map(float, line[1:])) for line in lines if line[0] == "transition"]
        names = ["state", "action", "next_state", "reward", "probability"]
        mdp = dw.MDP.from_table(pl.DataFrame(rows, names, orient="row"))
        discount, acting = float(lines[-1][1]), ~mdp.terminal
        values, actions = np.loadtxt(folder / f"sol-{file.name}")[mdp.states].T
        solution = dw.solve(mdp, discount)
        yield file.name, solution.values, values
        yield f"{file.name} policy", solution.policy[acting], actions[acting]
        if (given := folder / f"rand-{file.name}").exists():
            policy = np.loadtxt(given, dtype=int)[mdp.states]
            values = np.loadtxt(folder / f"sol-{given.name}")[mdp.states, 0]
            yield given.name, dw.evaluate(mdp, policy, discount).values, values


def icu_sepsis(data):
    folder = data / "icu-sepsis"
    with tarfile.open(folder / "icu-sepsis-csv-tables.tar.gz") as archive:
        R, P, start = (
            np.loadtxt(archive.extractfile(f"icu-sepsis-csv-tables/{name}.csv"), delimiter=",")
            for name in ("rewardFunction", "transitionFunction", "initialStateDistribution")
        )
    forms = {
        "npz": dw.read_mdp(folder / "dynamics.npz"),
        "csv": dw.MDP.from_arrays(
            P, R, layout="states_first", reward_axes="next_state", start=start
        ),
    }
    expert = np.load(folder / "dynamics.npz")["expert_policy"]
    for form, mdp in forms.items():
        best = dw.solve(mdp, 1)
        for name, result, right in (
            ("uniform", dw.evaluate(mdp, "uniform", 1), [0.780071, 9.462296]),
            ("expert", dw.evaluate(mdp, expert, 1), [0.781845, 9.237950]),
            ("optimal", best, [0.875142, 10.991744]),
        ):
            yield (
                f"ICU-Sepsis {form} {name}",
                [result.start_value, result.visits[:713].sum()],
                right,
            )
        yield f"ICU-Sepsis {form} V(0)", best.values[0], 0.920704


def textbook(data):
    with (data / "textbook_cases.csv").open() as file:
        for row in csv.DictReader(file):
            case, text, quantity = row["case"], row["parameters"], row["quantity"]
            given = dict(re.findall(r"(\w+)=([\w.]+)", text))
            mdp, width = _textbook_model(case, text, given, data)
            horizon = int(given["horizon"]) if "horizon" in given else None
            goal = {"discount": float(given["gamma"]), "horizon": horizon}
            result = (
                dw.evaluate(mdp, "uniform", **goal)
                if "uniform" in quantity
                else dw.solve(mdp, **goal)
            )
            place = re.search(r"\((\d+)(?:,(\d+))?\)", quantity)
            state = 0 if not place else int(place[1]) * width + int(place[2] or 0)
            if "start distribution" in quantity:
                found = result.start_value
            elif "optimal policy" in quantity:
                found = result.policy
            elif "stakes" in quantity:
                found = mdp.actions[result.action_values[51] >= result.values[51] - 1e-9]
            elif "action" in quantity or "move" in quantity:
                found = result.policy[state]
            else:
                found = result.values[state]
            yield f"{case}, {given}: {quantity}", found, row["right_value"].split()


def _textbook_model(case, text, given, data):
    """The model, and the width of its grid of states."""
    if "-v" in case:
        settings = {key: given[key] for key in ("map_name", "is_slippery") if key in given}
        return dw.MDP.from_gymnasium(case, **settings), 1
    if "gambler" in case:
        return gambler(100, float(re.search(r"heads probability ([\d.]+)", text)[1])), 1
    if "Puterman" in case:
        return dw.MDP.from_pairs([0, 0, 1], [0, 1, 0], [[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1]), 1
    if "RiverSwim" in case:
        return dw.read_mdp(data / "five-column" / "riverswim_mdp.csv"), 1
    if "car rental" in case:
        return car_rental(20), 21
    return (dw.examples.forest(), 1) if "forest" in case else (dw.examples.gridworld(), 5)


def main(data):
    wrong = 0
    for group in (textbook, five_column, cassandra, explicit, cs747, icu_sepsis):
        checks = list(group(data))
        for name, found, right in checks:
            found, right = (np.array(x, dtype=float).ravel() for x in (found, right))
            # Half a unit in the sixth decimal, and a hair for answers that end in exactly 5.
            if found.shape != right.shape or not np.allclose(found, right, rtol=0, atol=5.001e-7):
                print(f"WRONG {name}: {found.tolist()}, not {right.tolist()}")
                wrong += 1
        print(f"{group.__name__}: {len(checks)} checks")
    print(f"{wrong} wrong")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
