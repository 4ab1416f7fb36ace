"""A disk that is really full: a small tmpfs, in the mount namespace that system-tests/run makes."""

import contextlib
import subprocess

import pytest

import dynaware as dw
from dynaware.cli import main
from dynaware.errors import RunError

TRAINING = {"seed": 7, "eval_episodes": 1}


@pytest.fixture
def disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, spare=0):
    with (disk / "filler").open("wb", buffering=0) as file:
        with contextlib.suppress(OSError):
            while True:
                file.write(bytes(4096))
        file.truncate(file.tell() - spare)


@pytest.mark.parametrize("spare", [0, 16_384, 131_072])
def test_a_run_keeps_its_checkpoint_and_ends_like_an_unbroken_one(disk, tmp_path, spare):
    run = dw.train("Pendulum-v1", steps=400, out=disk / "run", **TRAINING).folder
    checkpoint = (run / "checkpoint.safetensors").read_bytes()
    fill(disk, spare)
    with pytest.raises(RunError, match="Make room"):
        dw.train("Pendulum-v1", steps=800, out=run, resume=True)
    assert (run / "checkpoint.safetensors").read_bytes() == checkpoint
    (disk / "filler").unlink()
    dw.train("Pendulum-v1", steps=800, out=run, resume=True)
    unbroken = dw.train("Pendulum-v1", steps=800, out=tmp_path / "whole", **TRAINING).folder
    for name in ("policy.safetensors", "model.safetensors"):
        assert (run / name).read_bytes() == (unbroken / name).read_bytes()


@pytest.mark.parametrize("spare", [0, 4096])
@pytest.mark.parametrize(
    "command",
    [
        *(
            f"solve garnet --horizon 50 --out p.{kind}"
            for kind in ("csv", "parquet", "arrow", "xlsx")
        ),
        "probe garnet --per-pair 10 --out probed",
        "reproduce lecture-samples --scale smoke --workers 1 --out study",
    ],
)
def test_a_command_says_so_and_works_once_there_is_room(disk, monkeypatch, capsys, command, spare):
    monkeypatch.chdir(disk)
    fill(disk, spare)
    assert main(command.split()) != 0
    assert "No space left" in capsys.readouterr().err
    (disk / "filler").unlink()
    assert main(command.split()) == 0
