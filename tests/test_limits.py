"""Sizes past the stated limits are refused before their memory is asked for."""

import gzip
import json
import resource
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
import pytest

import dynaware as dw
from dynaware import store
from dynaware.envs.spaces import Spaces
from dynaware.tables.writing import write_table

BILLION = 10**9
SPARE_BYTES = 2**30


def model_file(name, text):
    Path(name).write_text(text)
    dw.read_mdp(name, rewards=name if name.endswith(".tra") else None)


def sparse_archive():
    matrix = {"P_data": [1.0], "P_indices": [0], "P_indptr": [0, 1], "P_shape": [1, BILLION]}
    np.savez("m.npz", **matrix, R=[0], pair_state=[0], pair_action=[0])
    dw.read_mdp("m.npz")


def dense_archive():
    np.savez("m.npz", R=[0])
    header = {"descr": "<f8", "fortran_order": False, "shape": (BILLION, 1, BILLION)}
    with zipfile.ZipFile("m.npz", "a") as archive, archive.open("P.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    dw.read_mdp("m.npz")


def packed_table():
    Path("m.csv.gz").write_bytes(gzip.compress(b"0,0,0,1,0\n" * 2**20) * 1639)  # 16.006 GiB
    dw.read_mdp("m.csv.gz")


def run_folder():
    spaces = Spaces(*[gym.spaces.Discrete(2)] * 2).describe()
    spaces["observation"]["n"] = BILLION
    store.create_folder("run", "run", env="E-v0", config={}, spaces=spaces, supplied=[], brought=0)
    dw.load_policy("run")


def study_file():
    values = json.dumps(list(range(2, 1002)))
    Path("s.toml").write_text(
        f'env = "Pendulum-v1"\nbatch_size = {values}\nmodel_width = {values}\nwarmup = {values}'
    )
    dw.compare("s.toml")


def log_of_many_pairs():
    ids = np.arange(20_000)
    dw.read_log({"state": ids, "action": ids, "reward": ids, "next_state": ids})


def wide_sheet():
    write_table(pl.DataFrame(np.zeros((1, 2**14 + 1))), "wide.xlsx")


CASSANDRA = "states: {}\nactions: {}\nT: * uniform\nR: * : * : * 1\n"
CASES = {
    "Cassandra states": (lambda: model_file("m.mdp", CASSANDRA.format(BILLION, 2)), "limit"),
    "Cassandra wildcards": (lambda: model_file("m.mdp", CASSANDRA.format(10**5, 2)), "limit"),
    "PRISM states": (lambda: model_file("m.tra", f"{BILLION} 1 1\n0 0 0 1\n"), "limit"),
    "PRISM states unused": (lambda: model_file("m.tra", "99999999 1 1\n0 0 0 1\n"), "declares"),
    "Storm states": (lambda: model_file("m.tra", f"mdp\n0 0 {BILLION} 1\n"), "next state"),
    "sparse archive": (sparse_archive, "declares 1,000,000,000 states"),
    "dense archive": (dense_archive, "damaged"),
    "gzip": (packed_table, "16 GiB"),
    "run folder": (run_folder, "outside the limits"),
    "study file": (study_file, "1,000,000,000 combinations"),
    "log": (log_of_many_pairs, "limit"),
    "sheet": (wide_sheet, "16,385 columns"),
    "example": (lambda: dw.examples.garnet(BILLION), "limit"),
    "simulator": (lambda: dw.Simulator(print, BILLION, 2), "limit"),
    "solve's horizon": (lambda: dw.solve(dw.examples.garnet(), horizon=10**7), "limits"),
    "probe's horizon": (lambda: dw.probe("forest", horizon=BILLION, per_pair=1), "limit"),
    "exact states": (lambda: dw.exact.train(dw.examples.forest(10**5)), "at most 2,000"),
    "exact model": (lambda: dw.exact.train(dw.examples.garnet(2000, 26, 1)), "limit"),
    "steps": (lambda: dw.train("Pendulum-v1", steps=10**8, distractors="noise:99"), "16 GiB"),
    "runs": (lambda: dw.compare("Pendulum-v1", seeds=10**4, warmup=range(11)), "limit"),
}


@pytest.fixture
def memory_cap(tmp_path, monkeypatch):
    """Allow this process 1 GiB of data more than it holds. Its libraries are loaded first."""
    monkeypatch.chdir(tmp_path)
    for name in dw.__all__:
        getattr(dw, name)
    status = Path("/proc/self/status").read_text()
    held = 1024 * int(status.partition("VmData:")[2].split()[0])
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (held + SPARE_BYTES, hard))
    try:
        with pytest.raises(MemoryError):
            np.empty(2 * SPARE_BYTES, np.uint8)
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


@pytest.mark.parametrize("case", CASES)
def test_a_size_past_its_limit_is_refused_under_a_memory_cap(memory_cap, case):
    attempt, message = CASES[case]
    with pytest.raises(dw.InputError, match=message):
        attempt()
