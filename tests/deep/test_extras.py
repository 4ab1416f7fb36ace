"""The optional extras. Each test runs where its extra is installed."""

import gymnasium as gym
import numpy as np
import pytest

import dynaware as dw
from dynaware.api.transitions import read_data
from dynaware.envs.making import make_env
from dynaware.envs.stepping import Stepper


def test_a_film_has_a_frame_for_each_step(tmp_path, monkeypatch):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    short = {"env_kwargs": {"max_episode_steps": 12}, "eval_episodes": 0}
    run = dw.train("Pendulum-v1", steps=40, out=tmp_path / "run", **short)
    dw.play(run.folder, episodes=2, video=tmp_path / "film.mp4")
    assert ffmpeg.count_frames_and_secs(tmp_path / "film.mp4")[0] == 24
    with pytest.raises(dw.InputError, match="never overwritten"):
        dw.play(run.folder, video=tmp_path / "film.mp4")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_data_set_gives_the_transitions_that_it_recorded(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, seen = minari.DataCollector(gym.make("CartPole-v1")), []
    for seed in range(3):
        obs, ended = env.reset(seed=seed)[0], False
        while not ended:
            next_obs, _, ended, *_ = env.step(seed % 2)
            seen.append([*obs, seed % 2, *next_obs, ended])
            obs = next_obs
    env.create_dataset("pole/falls-v0")
    spaces = Stepper(gym.make("CartPole-v1")).spaces
    records = read_data("minari:pole/falls-v0", spaces)
    columns = [records[name] for name in ("obs", "action", "next_obs", "terminated")]
    np.testing.assert_array_equal(np.column_stack(columns), seen)
    assert set(records["episode"]) == {-1, -2, -3}
    with pytest.raises(dw.InputError, match="minari download"):
        read_data("minari:pole/absent-v0", spaces)


def test_a_control_suite_task_steps_with_repeated_actions(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    pytest.importorskip("dm_control")
    stepper = Stepper(make_env("dm_control/cartpole-balance-v0", action_repeat=8))
    assert stepper.reset(0, "the start").shape == (5,)
    assert 7 < stepper.step(stepper.spaces.to_env(np.zeros(1)), "step 1").reward <= 8
