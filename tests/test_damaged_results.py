"""A damaged result folder, table of transitions or study file gives a result or an InputError."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from damage import corruptions, mangled

import dynaware as dw
from dynaware.api import reporting
from dynaware.api.run_folder import Manifest
from dynaware.api.transitions import read_data
from dynaware.report import figures, page
from dynaware.tables.writing import write_table

STUDY = b"""seeds = 2
steps = 400
tune = "model_rate"
tune_seeds = 1
metric = "curve"
workers = 1
[tasks.swing]
env = "Pendulum-v1"
distractors = ["none", "noise:2"]
env_kwargs = '{"g": 9.5}'
[methods.small]
loss = "paml"
preset = "paper-pendulum"
model_rate = [1e-3, 1e-2]
[methods.free]
loss = "none"
"""


def refusals(path, *readers, contents=None):
    """How often a reader refuses a damaged `path`. Any other error fails the test."""
    original, refused = path.read_bytes(), 0
    try:
        for content in contents or mangled(original):
            path.write_bytes(content)
            for read in readers:
                try:
                    read()
                except dw.InputError:
                    refused += 1
    finally:
        path.write_bytes(original)
    return refused


def reshaped(path, *keys):
    """The JSON file with one part replaced, anywhere or under `keys`."""
    whole = json.loads(path.read_text())
    for key in keys or whole:
        yield from (json.dumps(whole | {key: part}).encode() for part in corruptions(whole[key]))
    yield b"[" * 100_000


@pytest.fixture(autouse=True)
def unwritten(monkeypatch):
    """A report is worked out, but neither drawn nor written: tests/report covers those."""

    def write_files(document, folder):
        for figure in document.figures:
            figures.numbers(figure)
        return [folder / str([page._shown(table) for table in document.tables])]

    monkeypatch.setattr(reporting, "write_files", write_files)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return dw.train("Pendulum-v1", seed=7, steps=400, eval_episodes=1, out=out).folder


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("dynaware.json", dw.transitions),
        ("transitions.bin", dw.transitions),
        ("policy.safetensors", dw.load_policy),
        ("model.safetensors", dw.load_model),
        ("episodes.csv", partial(dw.play, episodes=1)),
        ("episodes.csv", dw.write_report),
        ("metrics.csv", dw.write_report),
    ],
)
def test_a_file_of_a_run(run, name, read):
    assert refusals(run / name, partial(read, run))


def test_a_checkpoint(run):
    resume = partial(dw.train, "Pendulum-v1", out=run, resume=True)
    assert refusals(run / "checkpoint.safetensors", resume)


def test_the_result_of_a_run_that_is_resumed(run):
    path, resume = run / "result.json", partial(dw.train, "Pendulum-v1", out=run, resume=True)
    whole = json.loads(path.read_text())
    contents = [json.dumps(whole | {key: "text"}).encode() for key in ("config", "eval_returns")]
    assert refusals(path, resume, contents=contents) == 2


def test_the_record_of_a_finished_job(tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "write_report", lambda folder: None)
    again = partial(dw.reproduce, "lecture-samples", "smoke", out=tmp_path, workers=1)
    assert (again().reused, again().reused) == (0, 1)
    (path,) = tmp_path.glob("jobs/*/job.json")
    contents = list(reshaped(path, "record"))
    assert refusals(path, again, contents=contents) == len(contents)


def test_export_never_imports_jax(run):
    code = "import sys, dynaware; dynaware.transitions(sys.argv[1]); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, run]).returncode == 0


def test_any_part_of_a_runs_manifest(run):
    path = run / "dynaware.json"
    readers = (partial(read, run) for read in (dw.transitions, dw.write_report))
    assert refusals(path, *readers, contents=reshaped(path))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_of_transitions(run, tmp_path, suffix):
    path, spaces = tmp_path / f"steps.{suffix}", Manifest.read(run).spaces
    write_table(dw.transitions(run)[198:202], path)

    def read():
        records = read_data(path, spaces)
        assert all(np.isfinite(records[name]).all() for name in ("obs", "action", "reward"))

    assert refusals(path, read)


@pytest.mark.parametrize("kind", ["probe", "exact"])
def test_any_part_of_a_saved_result(tmp_path, kind):
    if kind == "probe":
        dw.probe("two-state", per_pair=500, out=tmp_path)
    else:
        dw.exact.train(dw.examples.two_state(), loss="none", iterations=2, out=tmp_path)
    path = tmp_path / "result.json"
    assert refusals(path, partial(dw.write_report, tmp_path), contents=reshaped(path))


def test_a_study_file(tmp_path, monkeypatch):
    class Accepted(dw.InputError):
        pass

    def stop(*_):
        raise Accepted

    monkeypatch.setattr("dynaware.studies.comparison.run_batch", stop)
    path = tmp_path / "study.toml"
    path.write_bytes(STUDY)
    with pytest.raises(Accepted):
        dw.compare(path)
    lines = STUDY.splitlines()
    retyped = [
        b"\n".join([*lines[:at], line.split(b"=")[0] + b"= " + value, *lines[at + 1 :]])
        for at, line in enumerate(lines)
        for value in (b"true", b"-1.5", b"nan", b'""', b"[[]]", b"{a = 1}", b"2024-01-31")
        if b"=" in line
    ]
    contents = [*mangled(STUDY), *retyped]
    assert refusals(path, partial(dw.compare, path), contents=contents) == len(contents)
