"""Run folders that earlier releases wrote. The numbers are those that they gave then."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dynaware as dw
from dynaware.cli import main


def test_a_run_of_the_first_release_opens_and_goes_on_as_it_began(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / "run-0.1.0", tmp_path / "run")
    obs = np.array([1.0, 0.0, 0.5])
    assert dw.load_policy(folder)(obs) == pytest.approx([-0.441274], abs=1e-5)
    next_obs, reward, _ = dw.load_model(folder).step(obs, [1.0])
    assert [*next_obs, reward] == pytest.approx([1.000909, -0.04321, 0.90735, -0.94103], abs=1e-4)
    assert len(dw.transitions(folder)) == 80
    assert main(["report", str(folder)]) == 0

    run = dw.train("Pendulum-v1", steps=120, out=folder, resume=True)
    config = run.config
    assert (config.loss, config.focus, config.adapt, config.actor_delay) == (
        "paml",
        "off",
        "off",
        1,
    )
    assert [row["updates"] for row in run.metrics] == [80, 160, 240, 320, 400]


def test_a_run_with_focus_and_trust_opens_and_keeps_its_pace(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / "run-0.2.0", tmp_path / "run")
    obs = np.array([1.0, 0.0, 0.5, 0.3, -0.3])
    assert dw.load_policy(folder)(obs) == pytest.approx([0.205945], abs=1e-5)
    next_obs, reward, _ = dw.load_model(folder).step(obs, [1.0])
    assert [*next_obs[:3], reward] == pytest.approx([0.98932, -0.03274, 0.7449, 0.48223], abs=1e-4)
    assert main(["report", str(folder)]) == 0

    run = dw.train("Pendulum-v1", steps=120, out=folder, resume=True)
    config = run.config
    assert (config.case, config.model_share, config.curiosity, config.start_noise) == (
        "b",
        0.5,
        0,
        0,
    )
    assert [row["updates"] for row in run.metrics] == [160, 320, 480, 640, 800]


def test_a_run_with_a_quick_start_opens_and_keeps_its_settings(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / "run-0.3.0", tmp_path / "run")
    obs = np.array([1.0, 0.0, 0.5, 0.3, -0.3])
    assert dw.load_policy(folder)(obs) == pytest.approx([-0.18325], abs=1e-5)
    next_obs, reward, _ = dw.load_model(folder).step(obs, [1.0])
    assert [*next_obs[:3], reward] == pytest.approx([1.02279, -0.00161, 0.173, -1.06779], abs=1e-4)
    assert main(["report", str(folder)]) == 0

    run = dw.train("Pendulum-v1", steps=120, out=folder, resume=True)
    assert (run.config.case, run.config.start_noise) == ("c", 0.5)
    assert [row["updates"] for row in run.metrics] == [480, 960, 1440, 1920, 2400]


def test_a_run_whose_model_never_rested_opens_and_goes_on_without_rest(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / "run-0.4.0", tmp_path / "run")
    obs = np.array([1.0, 0.0, 0.5, 0.3, -0.3])
    assert dw.load_policy(folder)(obs) == pytest.approx([0.074255], abs=1e-5)
    next_obs, reward, _ = dw.load_model(folder).step(obs, [1.0])
    assert [*next_obs[:3], reward] == pytest.approx([1.02238, -8e-5, 0.19014, -1.01679], abs=1e-4)
    assert main(["report", str(folder)]) == 0

    run = dw.train("Pendulum-v1", steps=120, out=folder, resume=True)
    assert (run.config.adapt, run.config.rest, run.config.start_noise) == ("on", "off", 0.25)
    assert [row["updates"] for row in run.metrics] == [480, 960, 1440, 1920, 2400]
