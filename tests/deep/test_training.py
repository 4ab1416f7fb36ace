"""Whole runs. Most have Pendulum's shapes and default settings, so that they compile once."""

import csv
import json
import runpy
from pathlib import Path

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from toy_envs import Costly, PendulumShaped

import dynaware as dw
from dynaware.cli import main
from dynaware.errors import RunError

EXAMPLES = Path(__file__).parents[2] / "examples"


def weights(run):
    return np.concatenate(
        [np.ravel(x) for x in jax.tree.leaves((run.policy.policy, run.model.model))]
    )


def untimed(rows):
    return [{name: x for name, x in row.items() if name != "seconds"} for row in rows]


def test_the_main_job_learns_and_leaves_a_whole_folder(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "Pendulum-v1", "--steps", "3000", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["final_return"] > -200
    assert (result["steps"], result["eval_steps"], len(result["eval_returns"])) == (
        3000,
        10_000,
        50,
    )
    assert result["updates"] > 10_000 and result["update_seconds"] > 0

    folder = Path(result["folder"])
    manifest = json.loads((folder / "dynaware.json").read_text())
    assert manifest["format_version"] == 1
    assert manifest["config"] == result["config"] and manifest["versions"]["jax"] == jax.__version__
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert b"gradient_cosine" in next(folder.glob("tensorboard/events*")).read_bytes()
    with (folder / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["step"]) for row in rows] == list(range(200, 3001, 200))
    assert np.median([float(row["gradient_cosine"]) for row in rows[-5:]]) > 0.5
    assert float(rows[-1]["prediction_error"]) < 0.7

    assert main(["play", str(folder), "--episodes", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["eval_returns"] == result["eval_returns"][:3]
    upright = np.array([1.0, 0.0, 0.0])
    next_obs, reward, ended = dw.load_model(folder).step(upright, [1.0])
    np.testing.assert_allclose([*next_obs, reward, ended], [1, 0.0075, 0.15, 0, 0], atol=0.15)

    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    assert main(["train", "Pendulum-v1", "--out", str(folder)]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in folder.glob("*.*")}


def test_one_seed_gives_one_result():
    first, again, other = (
        dw.train("Pendulum-v1", steps=2000, seed=s, eval_episodes=2) for s in (7, 7, 8)
    )
    np.testing.assert_array_equal(weights(first), weights(again))
    assert untimed(first.metrics) == untimed(again.metrics)
    assert first.eval_returns == again.eval_returns != other.eval_returns
    assert not np.array_equal(first.transitions["action"][:10], other.transitions["action"][:10])


class Rescaled(gym.Wrapper):
    """float64 throughout, in other units."""

    def __init__(self, scale, offset, reward_scale):
        super().__init__(gym.make("Pendulum-v1"))
        self.scale, self.offset, self.reward_scale = scale, offset, reward_scale
        self.observation_space = Box(-np.inf, np.inf, (3,), np.float64)
        self.action_space = Box(-2, 2, (1,), np.float64)

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return obs.astype(float) * self.scale + self.offset, info

    def step(self, action):
        assert action.dtype == np.float64 and self.action_space.contains(action)
        obs, reward, *rest = self.env.step(action)
        return obs.astype(float) * self.scale + self.offset, reward * self.reward_scale, *rest


@pytest.mark.parametrize(
    ("scale", "offset", "reward_scale"), [(1e6, 0, 1e4), (1e-6, 0, 1), (1, 1e8, 1)]
)
def test_units_do_not_matter(scale, offset, reward_scale):
    run = dw.train(Rescaled(scale, offset, reward_scale), steps=3000, seed=1, eval_episodes=20)
    assert run.final_return / reward_scale > -250


# With a time limit of one step, each target rests on a state that no action is ever tried in.
@pytest.mark.parametrize(
    ("length", "terminates", "least"), [(1, True, -0.1), (1, False, -0.5), (50, False, -0.1)]
)
def test_learns_with_random_transitions_and_with_episodes_of_one_step(length, terminates, least):
    run = dw.train(PendulumShaped(length, terminates), steps=800, eval_episodes=10)
    assert run.final_return / length > least  # Acting at random earns -2.3 a step.
    # The state after a time limit is the episode's last, never the next one's first.
    np.testing.assert_array_equal(
        run.transitions["next_obs"][:, 0], run.transitions["obs"][:, 0] + 1
    )
    assert run.transitions["terminated"].sum() == terminates * 800


def test_an_environment_with_no_time_limit_does_not_hang_evaluation():
    run = dw.train(PendulumShaped(length=None), steps=40, eval_episodes=2)
    assert (run.eval_steps, run.eval_episodes_cut) == (2000, 2)


def test_evaluation_is_counted_and_shrinks_where_steps_are_slow(tmp_path):
    slow = Costly(tmp_path / "bill", seconds=0.005)
    run = dw.train(slow, steps=100)
    assert (len(run.eval_returns), run.eval_steps, slow.calls) == (1, 50, 150)
    quick = PendulumShaped()
    assert dw.train(quick, steps=45, eval_episodes=0).final_return is None
    assert quick.calls == 45


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("obs", "step 37 .* nan for observation component 1"),
        ("reward", "step 37 .* inf for the reward"),
    ],
)
def test_a_value_that_is_not_finite_stops_the_run_and_reaches_nothing(field, message, tmp_path):
    class Faulty(PendulumShaped):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            if self.calls == 37:
                obs[1], reward = (np.nan, reward) if field == "obs" else (obs[1], np.inf)
            return obs, reward, *rest

    with pytest.raises(dw.InputError, match=message):
        dw.train(Faulty(), steps=100, warmup=20, out=tmp_path / "run")
    kept = dw.transitions(tmp_path / "run").to_numpy().astype(float)
    assert len(kept) == 36 and np.isfinite(kept).all()
    assert np.isfinite(dw.load_policy(tmp_path / "run")(np.zeros(3))).all()


def test_a_loss_that_diverges_names_its_network():
    def broken(model, batch, planner, key):
        return jnp.sqrt(jnp.sum(0 * model(batch.obs, batch.action, key).next_obs))

    with pytest.raises(RunError, match="The dynamics network's loss"):
        dw.train(PendulumShaped(), steps=100, loss=broken, planner_depth=0, model_depth=0)


class Counter(gym.Env):
    """x rises by 1 a step, and the episode ends at 3. A step pays 1 if its action is the mode."""

    observation_space = Dict({"x": Box(0, 3, (2,)), "mode": Discrete(3)})
    action_space = Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.mode = 0, int(self.np_random.integers(3))
        return self.observe(), {}

    def observe(self):
        return {"x": np.array([self.x, 2], np.float32), "mode": self.mode}

    def step(self, action):
        self.x += 1
        return self.observe(), float(action - 5 == self.mode), self.x == 3, False, {}


def test_dictionaries_discrete_actions_learned_termination_and_a_gaussian_ensemble(tmp_path):
    shape = {"model_output": "gaussian", "ensemble": 2, "rollout_length": 2, "loss_horizon": 1}
    run = dw.train(Counter, steps=600, loss="mle", out=tmp_path / "run", **shape)
    assert run.final_return == 3
    policy, model = dw.load_policy(tmp_path / "run"), dw.load_model(tmp_path / "run")
    assert [policy({"x": (1, 2), "mode": mode}) for mode in range(3)] == [5, 6, 7]
    obs, rng = {"x": (1, 2), "mode": 1}, np.random.default_rng(0)
    obs, first_reward, first_end = model.step(obs, 6, rng)
    np.testing.assert_allclose(obs, [0, 1, 0, 2, 2], atol=0.05)
    _, second_reward, second_end = model.step(obs, 6, rng)
    np.testing.assert_allclose(
        [first_reward, second_reward, first_end, second_end], [1, 1, 0, 1], atol=0.1
    )
    with pytest.raises(dw.InputError, match="made in Python"):
        dw.play(tmp_path / "run")


class Physics(eqx.Module):
    gain: jax.Array

    def __call__(self, obs, action):
        return jnp.array([[0.9, 0.4], [-0.4, 0.9]]) @ obs + self.gain * action


def test_a_users_own_model_reward_and_loss_train_together(tmp_path):
    loss = runpy.run_path(str(EXAMPLES / "own_loss.py"))["value_weighted"]
    known = {"reward_fn": lambda x, u, _: -(x @ x + u @ u), "model": Physics(jnp.array(0.3))}
    dw.train(
        "dynaware/LQR-v0", steps=600, loss=loss, eval_episodes=0, out=tmp_path / "run", **known
    )
    next_obs, reward, _ = dw.load_model(tmp_path / "run", **known).step(np.zeros(2), [1, 0])
    np.testing.assert_allclose([*next_obs, reward], [0.1, 0, -1], atol=0.01)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"reward_fn": lambda x, u, y: np.cos(x[0])}, "reward_fn.*jax.numpy"),
        ({"terminated_fn": lambda x, u, y: y > 1}, r"terminated_fn.*shape \(3,\)"),
        ({"model": lambda x, u: u}, r"model.*shape \(1,\)"),
        ({"stepz": 5}, "Did you mean 'steps'"),
    ],
)
def test_a_bad_argument_costs_no_step(given, message):
    env = PendulumShaped()
    with pytest.raises(dw.InputError, match=message):
        dw.train(env, **given)
    assert env.calls == 0


def test_the_example_environment_compares_losses():
    example = runpy.run_path(str(EXAMPLES / "own_environment.py"))
    compared = example["main"](losses=("paml", "none"), seeds=1, workers=1)
    assert len(compared.runs) == 2
    assert all(score.iqm > -5 for score in compared.scores)  # Acting at random earns about -20.


def test_a_talkative_environment_leaves_the_json_clean(tmp_path, monkeypatch, capfd):
    (tmp_path / "talkative.py").write_text(
        "import os, toy_envs\n"
        "def make():\n"
        "    print('from Python'), os.write(1, b'from C')\n"
        "    return toy_envs.PendulumShaped()\n"
    )
    monkeypatch.chdir(tmp_path)
    for command in ("train talkative:make --steps 40 --out run", "play run --episodes 50"):
        assert main([*command.split(), "--json"]) == 0
        assert json.loads(capfd.readouterr().out)["eval_steps"] == 2500


def test_a_callback_watches_and_stops_a_run():
    seen = []
    run = dw.train(
        PendulumShaped(), steps=1000, callback=lambda s: seen.append(s.step) or s.step >= 300
    )
    assert run.steps == 300 == seen[-1] and seen == sorted(seen)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("Pendulun-v1", "Did you mean"),
        ("Pendulum-v1 --steps 0", "--steps is 0. Give a whole number from 1 to 100,000,000"),
        ("Pendulum-v1 --model-share 1.5", "--model-share is 1.5"),
        ("Pendulum-v1 --discount nan", "--discount is nan"),
        ("Pendulum-v1 --loss plam", "Did you mean 'paml'"),
        ("Pendulum-v1 --loss x*mle", "no weight"),
        ("Pendulum-v1 --loss nowhere:loss", "Cannot import"),
        ("Pendulum-v1 --distractors rotating:3", "even number"),
        ("Pendulum-v1 --distractors fog:3", "rotating"),
        ("Pendulum-v1 --env-kwargs g=1", "JSON"),
        ("Pendulum-v1 --preset quick", "paper-lqr"),
        ("Pendulum-v1 --resume", "--out"),
        ("Pendulum-v1 --steps 100000000 --distractors noise:1000", "limit of 16 GiB"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(flags, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
