"""Whatever stops a run, no step is lost, and it goes on as if nothing had happened."""

import errno
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from toy_envs import Costly, PendulumShaped

import dynaware as dw
from dynaware import store
from dynaware.cli import main
from dynaware.errors import RunError

pendulum = partial(dw.train, "Pendulum-v1", seed=7, eval_episodes=1)
COMMAND = [sys.executable, "-m", "dynaware", "train", "Pendulum-v1", "--seed", "7", "--resume"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.*") if path.name != ".lock"}


def assert_same_run(folder, other):
    for name in ("policy.safetensors", "model.safetensors"):
        assert (folder / name).read_bytes() == (other / name).read_bytes()
    for name in ("metrics.csv", "episodes.csv"):
        mine, theirs = (pl.read_csv(f / name).drop("seconds") for f in (folder, other))
        assert mine.equals(theirs)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return pendulum(steps=2000, out=tmp_path_factory.mktemp("unbroken")).folder


@pytest.fixture
def copy(unbroken, tmp_path):
    return Path(shutil.copytree(unbroken, tmp_path / "copy"))


def test_a_run_extended_in_new_processes_and_killed_there_ends_like_an_unbroken_one(
    unbroken, tmp_path
):
    folder = pendulum(steps=1000, out=tmp_path / "run").folder
    journal = folder / "transitions.bin"
    for stop, status in ((signal.SIGTERM, 1), (signal.SIGKILL, -signal.SIGKILL)):
        size = journal.stat().st_size
        process = subprocess.Popen(
            [*COMMAND, "--out", folder, "--steps", "2000"], stderr=subprocess.PIPE
        )
        while journal.stat().st_size < size + 5000 and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        said = process.communicate()[1].decode()
        assert process.returncode == status
        assert stop == signal.SIGKILL or ("--resume" in said and "Traceback" not in said)
    with journal.open("ab") as file:
        file.write(b"half a record")
    assert pendulum(out=folder, resume=True).steps == 2000
    assert_same_run(folder, unbroken)


@pytest.mark.parametrize("stop", [30, 130, 1234])
def test_quick_steps_are_repeated_to_continue_an_open_episode(stop, unbroken, tmp_path):
    pendulum(steps=stop, warmup=40, out=tmp_path)
    assert "taken again" in pendulum(steps=2000, out=tmp_path, resume=True).notes[0]
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("envs", [1, 2])
def test_no_costly_step_is_lost_or_paid_for_twice(envs, tmp_path):
    factory = partial(Costly, tmp_path / "bill", crash_at=70)
    train = partial(dw.train, factory, steps=301, envs=envs, eval_episodes=0, out=tmp_path / "run")
    with pytest.raises((ConnectionError, RunError), match="the rig is offline"):
        train()
    run = train(resume=True)
    assert "not restored" in run.notes[0]
    processes, paid = np.loadtxt(tmp_path / "bill").T
    assert len(set(processes)) == (1 if envs == 1 else 4)
    kept = dw.transitions(run.folder)["next_obs_1"].to_numpy()
    assert len(kept) == 301
    np.testing.assert_array_equal(np.sort(np.float32(paid)), np.sort(kept))


def test_resuming_a_finished_run_takes_no_step(tmp_path):
    first = dw.train(PendulumShaped(), steps=50, eval_episodes=2, out=tmp_path)
    env = PendulumShaped()
    assert dw.train(env, out=tmp_path, resume=True).eval_returns == first.eval_returns
    assert env.calls == 0


@pytest.mark.parametrize(
    ("changed", "message"),
    [({"discount": 0.5}, "--discount 0.99, not 0.5"), ({"steps": 10}, "has taken 2,000 steps")],
)
def test_a_changed_setting_is_refused_and_harms_nothing(changed, message, copy, unbroken):
    with pytest.raises(dw.InputError, match=message):
        pendulum(out=copy, resume=True, **changed)
    assert contents(copy) == contents(unbroken)


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "transitions.bin", "dynaware.json"])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_file_is_named_and_harms_nothing(name, damage, copy):
    data = bytearray((copy / name).read_bytes())
    data[len(data) // 2] ^= 0xFF
    (copy / name).write_bytes(data if damage == "flip" else data[: len(data) // 2])
    before = contents(copy)
    with pytest.raises(dw.InputError, match=f"{name} is missing or damaged"):
        pendulum(steps=2200, out=copy, resume=True)
    assert contents(copy) == before


def test_corrupted_saved_files_load_unchanged_or_raise_only_input_errors(copy):
    rng, obs = np.random.default_rng(0), np.array([0.6, 0.8, 1.0])
    action, refused = dw.load_policy(copy)(obs), 0
    for name in ["policy.safetensors", "dynaware.json"] * 150:
        original = (copy / name).read_bytes()
        data = bytearray(original)
        data[rng.integers(min(len(data), 2000))] = rng.choice(list(b'0159"{}[],-.ex\0'))
        (copy / name).write_bytes(data)
        try:
            loaded = dw.load_policy(copy)(obs)
            assert name == "dynaware.json" or loaded == action
        except dw.InputError:
            refused += 1
        (copy / name).write_bytes(original)
    assert refused > 200


def test_a_second_writer_is_refused(copy):
    with store.sole_writer(copy), pytest.raises(dw.InputError, match="Another process"):
        pendulum(steps=2200, out=copy, resume=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(copy, unbroken, monkeypatch):
    def write_half(path, data, write=Path.write_bytes):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="Make room"):
        patch.setattr(Path, "write_bytes", write_half)
        pendulum(steps=2200, out=copy, resume=True)
    name = "checkpoint.safetensors"
    assert contents(copy)[name] == contents(unbroken)[name]
    assert pendulum(out=copy, resume=True).metrics[-1]["step"] == 2200


def test_exported_transitions_start_another_run(unbroken, tmp_path):
    table = tmp_path / "steps.csv"
    assert main(["export", str(unbroken), "--out", str(table)]) == 0
    run = dw.train("Pendulum-v1", data=table, steps=20, eval_episodes=20, out=tmp_path / "run")
    assert (
        run.steps == 20 and run.final_return > -300
    )  # Twenty steps alone would give about -1,200.
    again = dw.transitions(run.folder)
    assert again[:2000].drop("episode").equals(dw.transitions(unbroken).drop("episode"))
    assert again["episode"].n_unique() == 11
    assert dw.train("Pendulum-v1", steps=40, out=run.folder, resume=True).steps == 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop("next_obs_2"), "next_obs_2"),
        (lambda t: t.with_columns(obs_3=0), "has a column obs_3"),
        (
            lambda t: t.rename({"terminated": "done"}),
            "does not tell a termination from a time limit",
        ),
        (lambda t: t.with_columns(action_0=3.0), "row 0: action_0 is '3.0'"),
        (lambda t: t.with_columns(reward=np.inf), "row 0: reward is 'inf'"),
    ],
)
def test_bad_recorded_transitions_are_refused(change, message, unbroken):
    with pytest.raises(dw.InputError, match=message):
        dw.train("Pendulum-v1", data=change(dw.transitions(unbroken)))
