import json
import sys

import gymnasium as gym
import numpy as np
import pytest
from toy_envs import PendulumShaped

from dynaware.cli import compare as command
from dynaware.errors import InputError
from dynaware.studies import compare
from dynaware.studies.grid import expand

PENDULUM = "Pendulum-v1"
pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(command, "prepare_process", lambda: None)
    return tmp_path


def test_what_changes_the_problem_makes_tasks_and_the_rest_methods():
    grid = expand(
        {
            "env": PENDULUM,
            "steps": [100, 200],
            "distractors": ["none", "noise:2"],
            "model_width": [8, 16],
            "loss": ["mle", "none"],
            "batch_size": 32,
        }
    )
    assert list(grid.tasks) == [
        f"{PENDULUM}, {kind}, steps={steps}"
        for kind in ("no distractors", "noise:2")
        for steps in (100, 200)
    ]
    assert set(grid.methods) == {"mle, model_width=8", "mle, model_width=16", "none"}


def test_a_method_overrides_its_task_which_overrides_what_is_shared(trained):
    tasks = {"swing": {"env": PENDULUM}, "pole": {"env": "CartPole-v1", "batch_size": 16}}
    methods = {"usual": {}, "tiny": {"batch_size": 4}}
    compare(tasks=tasks, methods=methods, batch_size=32, seeds=1, workers=1)
    assert {(call["env"], call["batch_size"]) for call in trained.calls} == {
        (PENDULUM, 32),
        (PENDULUM, 4),
        ("CartPole-v1", 16),
        ("CartPole-v1", 4),
    }


def test_each_method_is_tuned_on_seeds_that_are_not_reported(trained):
    best = {"paml": 0.01, "mle": 0.1}
    trained.level = lambda s, seed: s.get("model_rate") == best.get(s["loss"])
    grid = {"loss": ["paml", "mle", "none"], "model_rate": [0.001, 0.01, 0.1]}
    result = compare(PENDULUM, **grid, tune="model-rate", seeds=2, tune_seeds=2, workers=1)
    reported = [call for call in trained.calls if call["seed"] in result.seeds]
    assert {(c["loss"], c.get("model_rate")) for c in reported} == {*best.items(), ("none", None)}
    assert (len(reported), len(trained.calls)) == (3 * 2, 3 * 2 + 2 * 3 * 2)
    assert "mle was tuned to model_rate=0.1" in result.summary()


def test_a_candidate_that_fails_once_is_not_chosen(trained):
    trained.level = lambda s, seed: 9 / (seed % 2) if s["model_rate"] == 1 else 0
    result = compare(PENDULUM, model_rate=[1, 0.1], tune=["model_rate"], seeds=1, workers=1)
    assert [trial.candidate for trial in result.tuning if trial.chosen] == ["model_rate=0.1"]


def test_a_failed_run_is_named_and_alone_is_run_again(trained, here, capsys):
    argv = [PENDULUM, "--loss", "paml", "mle", "--seeds", "3", "--workers", "1", "--json"]
    trained.level = lambda s, seed: 1 / ((s["loss"], seed) != ("mle", 1))
    assert command.main(argv) == 1
    failures = json.loads(capsys.readouterr().out)["failures"]
    assert failures == {f"{PENDULUM} / mle / seed 1": "ZeroDivisionError: division by zero"}
    assert "Traceback" in next(here.rglob("failure.txt")).read_text()

    trained.calls, trained.level = [], lambda s, seed: 1
    assert command.main(argv) == 0
    assert [(call["loss"], call["seed"]) for call in trained.calls] == [("mle", 1)]
    assert not list(here.rglob("failure.txt"))


def test_a_comparison_grows_but_never_takes_in_other_settings(trained, tmp_path):
    shared = {"out": tmp_path, "workers": 1}
    compare(PENDULUM, loss="paml", seeds=2, **shared)
    grown = compare(PENDULUM, loss=["paml", "mle"], seeds=3, **shared)
    assert (grown.reused, len(trained.calls)) == (2, 6)
    before = (tmp_path / "result.json").read_text()
    with pytest.raises(InputError, match="other seeds, settings or code"):
        compare(PENDULUM, loss=["paml", "mle"], seeds=3, steps=500, **shared)
    assert (tmp_path / "result.json").read_text() == before


def test_runs_of_a_loss_that_was_since_edited_are_not_reused(trained, here):
    def run(source):
        (here / "edited.py").write_text(source)
        sys.modules.pop("edited", None)
        return compare(PENDULUM, loss="edited:loss", seeds=1, out="out", workers=1)

    run("SCALE = 1\ndef loss(*_): return SCALE")
    assert run("# A comment.\nSCALE = 1\ndef loss(*_):\n    return SCALE").reused == 1
    with pytest.raises(InputError, match="or code"):
        run("SCALE = 20\ndef loss(*_): return SCALE")


def test_a_toml_file_says_what_arguments_do_and_flags_override_it(trained, here, capsys):
    text = """
        env = "Pendulum-v1"
        env-kwargs = {g = 5.0}
        seeds = 9
        [methods.small]
        model_width = 8
        [methods.free]
        loss = "none"
    """
    (here / "study.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert command.main(["study.toml", "--seeds", "2", "--workers", "1", "--json"]) == 0
    methods = {"small": {"model_width": 8}, "free": {"loss": "none"}}
    direct = compare(PENDULUM, env_kwargs={"g": 5.0}, methods=methods, seeds=2, workers=1)
    assert trained.calls[:4] == trained.calls[4:]
    assert json.loads(capsys.readouterr().out)["scores"] == direct.to_dict()["scores"]


def test_a_model_free_baseline_with_fewer_updates_is_pointed_out(trained):
    methods = {"model": {"updates_per_step": 16}, "free": {"loss": "none"}}
    assert "as many updates" in compare(PENDULUM, methods=methods, seeds=1, workers=1).summary()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": None}, "No environment"),
        ({"env": [PENDULUM, "Pendulun-v1"]}, "Cannot make Pendulun-v1"),
        ({"env": gym.make(PENDULUM)}, "id or a factory"),
        ({"env": 7}, "Expected a Gymnasium environment"),
        ({"env": "missing.toml"}, "Cannot read missing.toml"),
        ({"loss": ["paml", "mlee"]}, "mlee on Pendulum-v1: Unknown --loss"),
        ({"loss": "no_such_module:loss"}, "Cannot import"),
        ({"loss": []}, "no values"),
        ({"loss": [lambda: 1, lambda: 2]}, "both be called"),
        ({"loss": ["paml", "vaml"], "planner": "reinforce"}, "REINFORCE has no critic"),
        ({"model_widht": 3}, "Did you mean 'model_width'"),
        ({"reward_fn": 3}, "Give a function"),
        ({"methods": {"greedy": {"steps": 99}}}, "which all methods must share"),
        ({"methods": ["paml"]}, "must give each name its settings"),
        ({"tune": "model_rate"}, "with several values"),
        ({"steps": [100, 200], "tune": "steps"}, "Cannot tune steps"),
        ({"seeds": 0}, "--seeds is 0"),
        ({"seeds": [0, 1]}, "Give a number of seeds"),
        ({"workers": 0}, "--workers is 0"),
        ({"metric": "best"}, "Unknown metric"),
        ({"eval_episodes": 0}, "--metric curve"),
        ({"batch_size": range(2, 99), "model_width": range(2, 99)}, "over the limit"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(trained, here, given, message):
    with pytest.raises(InputError, match=message):
        compare(**{"env": PENDULUM, "workers": 1, "out": "out"} | given)
    assert not trained.calls and not (here / "out").exists()


def test_a_users_loss_in_a_worker_gives_the_run_that_train_gives(tmp_path):
    from dynaware.api.saved import load_policy
    from dynaware.api.training import train
    from dynaware.deep.losses import mle

    def halved(*arguments, weight=0.5):
        return weight * mle(*arguments)

    settings = {"loss": halved, "steps": 400, "eval_episodes": 1, "updates_per_step": 1}
    result = compare(
        lambda: gym.make(PENDULUM), **settings, seed=3, seeds=1, workers=2, out=tmp_path
    )
    alone = train(PENDULUM, **settings, seed=3)
    assert [run["final_return"] for run in result.runs] == [alone.final_return]
    (folder,) = (tmp_path / "jobs").iterdir()
    np.testing.assert_array_equal(load_policy(folder)(np.ones(3)), alone.policy(np.ones(3)))


def test_an_interrupted_run_does_not_point_to_its_scratch_folder(tmp_path):
    class Interrupted(PendulumShaped):
        def step(self, action):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        compare(lambda: Interrupted(), loss="none", seeds=1, workers=1, out=tmp_path / "out")
    (note,) = stop.value.__notes__
    assert str(tmp_path / "out") in note
