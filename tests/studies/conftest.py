import numpy as np
import pytest


@pytest.fixture
def trained(monkeypatch):
    """Replaces training, for jobs run in this process, by returns that the test chooses.

    `trained.level(settings, seed)` is the return that a run climbs to from -10; `trained.calls`
    lists the runs.
    """

    def train_once(settings, seed, keep):
        train_once.calls.append(settings | {"seed": seed})
        level = float(train_once.level(settings, seed))
        steps = [100, 200, 300, 400]
        episodes = {"step": steps, "return": np.linspace(-10, level, 4), "seconds": [1, 2, 3, 4]}
        spent = {"steps": 400, "eval_steps": 0, "updates": 0, "seconds": 4.0}
        return {"final_return": level, "episodes": episodes} | spent

    train_once.calls, train_once.level = [], lambda settings, seed: seed % 7
    monkeypatch.setattr("dynaware.studies.training.train_once", train_once)
    return train_once


@pytest.fixture
def undrawn(monkeypatch):
    """Skips the drawing of reports, which tests/report covers and which takes seconds."""
    monkeypatch.setattr("dynaware.api.reporting.write_report", lambda folder: None)
