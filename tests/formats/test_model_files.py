"""Arrays, Cassandra, PRISM and Storm files, and every reader under fuzzing."""

import numpy as np
import pytest
from damage import mangled

import dynaware as dw
from dynaware.formats.policies import read_policy_file
from dynaware.tables.writing import write_table

CASSANDRA = """# A machine that wears out.
discount: 0.5
values: cost
states: good worn
actions: run fix
observations: quiet loud
start include: good

T: * identity
T : run : good
0.25 0.75   # overrides the row above
T: fix : * : * 0
T: fix : * : 0 1.0
O: * uniform
O: run : worn 0.1 0.9
R: * : * : * : * 1
R: run : * : worn : loud 11
R: fix : worn : * : * 4
"""
# From 0, `safe` takes two steps on average; `risky` takes one, but may be stuck in 2 for ever.
EXPLICIT = {
    "prism.tra": "# Transitions\n3 4 6\n0 0 0 0.5 safe\n0 0 1 0.5 safe\n0 1 1 0.75 risky\n"
    "0 1 2 0.25 risky\n1 0 1 1 stay\n2 0 2 1 stay\n",
    "prism.lab": '0="init" 1="goal" 2="stuck"\n0: 0\n1: 1\n2: 2\n',
    "prism.srew": "# State rewards\n3 1\n0 1\n",
    "prism.trew": "3 4 1\n0 0 1 10\n",
    "storm.tra": "mdp\n0 0 0 0.5 \n0 0 1 0.5 \n0 1 1 0.75 \n0 1 2 0.25 \n1 0 1 1 \n2 0 2 1 \n",
    "storm.lab": "#DECLARATION\ninit goal stuck\n#END\n0 init\n1 goal\n2 stuck\n",
    "storm.srew": "0 1\n",
    "storm.trew": "0 0 1 10\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {**EXPLICIT, "machine.POMDP": CASSANDRA}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_cassandra_entries_override_and_average_over_observations():
    mdp = dw.read_mdp("machine.POMDP")
    assert mdp.transitions.toarray().tolist() == [[0.25, 0.75], [1, 0], [0, 1], [1, 0]]
    assert mdp.rewards == pytest.approx([0.25 + 0.75 * 10, 1, 10, 4])
    solution = dw.solve(mdp)
    assert (solution.start_value, solution.policy.tolist()) == (pytest.approx(2), ["fix", "fix"])


def test_a_cassandra_mdp_has_no_observations(files):
    text = "discount: 0.5 values: reward\nstates: 2 actions: 1\nT: 0\n0 1\n1 0\nR: 0 : 0 : 1 3\n"
    (files / "swap.mdp").write_text(text)
    assert dw.solve(dw.read_mdp("swap.mdp")).values == pytest.approx([4, 2])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("machine.POMDP", "0.25 0.75", "0.25", "line 10: Expected 2 finite numbers"),
        ("machine.POMDP", "0.25 0.75", "0.25 0.5", "state good, action run: .* sum to 0.75"),
        ("machine.POMDP", "fix : worn", "fix : warn", "line 18: Unknown state 'warn'"),
        ("machine.POMDP", "0.1 0.9", "0.1 0.8", "observation probabilities sum to 0.9"),
        ("machine.POMDP", "good worn", "999999999", "limit"),
        ("prism.tra", "2 0 2 1 stay\n", "", "announces 6 entries and has 5"),
        ("prism.tra", "0 1 2 0.25", "0 1 3 0.25", "row 6: next state is '3'"),
        ("storm.tra", "2 0 2 1 \n", "", "state 2 has no transitions"),
        ("storm.tra", "mdp", "ctmc", "not supported"),
    ],
)
def test_a_fault_is_named_with_its_file_and_place(files, name, old, new, message):
    (files / name).write_text((files / name).read_text().replace(old, new))
    with pytest.raises(dw.InputError, match=f"{name}.*{message}"):
        dw.read_mdp(name, target="goal" if name.endswith("tra") else None)


@pytest.mark.parametrize("tool", ["prism", "storm"])
def test_questions_about_a_target_mean_what_they_mean_to_a_model_checker(tool):
    def ask(target, *rewards, **goal):
        mdp = dw.read_mdp(f"{tool}.tra", target=target, rewards=[f"{tool}.{x}" for x in rewards])
        return [dw.solve(mdp, minimize=least, **goal).start_value for least in (True, False)]

    assert ask("goal") == pytest.approx([0.75, 1])
    assert ask("goal", horizon=1) == pytest.approx([0.5, 0.75])
    assert ask("init") == pytest.approx([1, 1])
    # Being stuck costs nothing, yet a run that misses the target counts as infinite.
    assert ask("goal", "srew") == pytest.approx([2, np.inf])
    assert ask("goal|stuck", "srew", "trew") == pytest.approx([1, 12])
    assert ask("!init & !goal", "srew") == [np.inf, np.inf]
    with pytest.raises(dw.InputError, match="Did you mean 'goal'"):
        ask("gaol")


def test_prism_actions_keep_their_names():
    assert dw.solve(dw.read_mdp("prism.tra", target="goal")).policy[0] == "safe"


def test_npz_dense_and_sparse():
    mdp = dw.examples.forest()
    P, R, rows = (
        mdp.transitions.toarray().reshape(3, 2, 3),
        mdp.by_action(mdp.rewards),
        mdp.transitions,
    )
    parts = {f"P_{name}": getattr(rows, name) for name in ("data", "indices", "indptr", "shape")}
    for arrays in (
        {"tx_mat": P, "r_mat": R, "extra": np.ones(2)},
        {"P": P.transpose(1, 0, 2), "R": R},
        {**parts, "R": R, "layout": "states_first"},
        {**parts, "R": mdp.rewards, "s_indices": mdp.pair_state, "a_indices": mdp.pair_action},
    ):
        np.savez("forest.npz", gamma=0.9, d_0=[1, 0, 0], **arrays)
        assert dw.solve(dw.read_mdp("forest.npz")).start_value == pytest.approx(26.244)


def test_npz_objects_are_never_unpickled():
    np.savez("objects.npz", P=np.array([{}], dtype=object), R=[1])
    with pytest.raises(dw.InputError, match="Python objects"):
        dw.read_mdp("objects.npz")


@pytest.mark.parametrize(
    "name",
    [
        *EXPLICIT,
        "machine.POMDP",
        "m.csv",
        "m.csv.gz",
        "m.parquet",
        "m.arrow",
        "m.xlsx",
        "m.npz",
        "policy.csv",
    ],
)
def test_damaged_files_raise_only_input_errors(files, name):
    forest, stem, path = dw.examples.forest(), name.split(".")[0], files / name
    if name == "m.npz":
        np.savez(name, P=forest.transitions.toarray().reshape(3, 2, 3), R=np.ones(3), gamma=0.9)
    elif stem in ("m", "policy"):
        write_table((forest if stem == "m" else dw.solve(forest, horizon=2)).to_frame(), name)
    refused = 0
    for content in mangled(path.read_bytes()):
        path.write_bytes(content)
        try:
            if stem == "policy":
                dw.evaluate(forest, read_policy_file(name, forest), horizon=2)
            elif name in EXPLICIT:
                rewards = [f"{stem}.srew", f"{stem}.trew"]
                dw.solve(dw.read_mdp(f"{stem}.tra", target="goal", rewards=rewards))
            else:
                dw.solve(dw.read_mdp(name), 0.9)
        except dw.InputError:
            refused += 1
    assert refused > 0
