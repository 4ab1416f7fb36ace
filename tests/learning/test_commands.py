"""The three commands, and the worked examples as their docstrings give them."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import poisson

import dynaware as dw
from dynaware.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(command, status=0):
        assert main([*shlex.split(command), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status == 2 else json.loads(printed.out)

    return run


def command_in(example):
    return re.search(
        r"^ *dynaware (.*)", (EXAMPLES / example).read_text().replace("\\\n", ""), re.M
    )[1]


def test_the_inventory_example_is_certified_against_its_exact_model(run):
    found = run(command_in("inventory.py"))
    rows = [
        (stock, order, max(stock + order - demand, 0), poisson.pmf(demand, 3))
        for stock in range(9)
        for order in range(9 - stock)
        for demand in range(30)
    ]
    stock, order, left, chance = map(np.array, zip(*rows, strict=True))
    profit = 4 * (stock + order - left) - 2 * order - 3 * (order > 0) - 0.2 * left
    columns = {"s": stock, "a": order, "sp": left, "p": chance, "r": profit}
    mdp = dw.MDP.from_table(columns)
    best, own = dw.solve(mdp, 0.9).values[0], dw.evaluate(mdp, found["policy"], 0.9).values[0]
    assert found["status"] == "certified" and best - own <= found["regret_bound"] <= 2
    assert found["policy_low"][0] <= own <= best + 1e-6 <= found["optimal_high"][0]
    forecast = run("budget --pilot runs/shop --discount 0.9 --epsilon 2")["forecast_certified"]
    assert forecast["total"] > found["samples"]
    again = run(
        "probe examples.inventory:shop --discount 0.9 --per-pair 9 --policy runs/shop/policy.csv"
    )
    assert again["policy"] == found["policy"] and again["samples"] == 81


def test_the_maintenance_example_services_earlier_and_saves(run, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["maintenance.py", "maintenance.xlsx"])
    runpy.run_path("examples/maintenance.py", run_name="__main__")
    found = run(command_in("maintenance.py") + " --out pumps")
    assert found["states"] == [0, 1, 2, 3, 4] and found["samples"] == 150 * 155
    changes = {change["state"]: change["action"] for change in found["departures"]}
    assert changes[0] == "run" and changes[2] == changes[3] == "service"
    assert found["minimize"] and found["gain_interval"][0] > 0
    assert json.loads(Path("pumps/result.json").read_text()) == found
    assert run("learn pumps --discount 0.95 --cautious")["values"] == found["values"]
    assert "never overwritten" in run("learn pumps --discount 0.95 --out pumps", 2)


def test_a_bare_step_function_and_a_reward_function(run):
    Path("own_code.py").write_text(
        "def step(state, action, rng):\n    return state, float(action == 'up'), False\n"
        "def reward(state, action):\n    return -state[1]\n"
    )
    found = run("probe own_code:step --states 2 --actions down up --discount .5 --budget 1e2")
    assert found["policy"] == ["up", "up"] and found["values"] == pytest.approx([2, 2])
    assert "--states and --actions" in run("probe own_code:step --discount .5 --per-pair 1", 2)
    Path("log.csv").write_text("ep,site,age,a\n1,n,12,x\n1,n,13,x\n")
    found = run(
        "learn log.csv --state site age --bins age=5,10 --reward own_code:reward --discount .5"
    )
    assert found["states"] == [["n", 2]] and found["values"] == pytest.approx([-4])


def test_a_missed_certificate_exits_with_1(run):
    found = run("probe FrozenLake-v1 --discount 0.95 --epsilon 0.01 --budget 1000", 1)
    assert found["status"] == "not_certified" and found["samples"] == 1000


def test_the_commands_never_import_jax():
    code = (
        "import sys; from dynaware.cli import main; main(['probe', 'forest', '--per-pair', '9']);"
        "main(['budget', 'forest', '--epsilon', '1']); assert 'jax' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    assert "approximate, 95%" in printed.stdout and "hoeffding" in printed.stdout
