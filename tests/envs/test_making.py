import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import dynaware as dw
from dynaware.envs import making
from dynaware.envs.making import make_env


def observations(distractors, seed=0, steps=5):
    env = make_env("Pendulum-v1", distractors=distractors)
    seen = [env.reset(seed=seed)[0], *(env.step(np.ones(1))[0] for _ in range(steps))]
    assert all(env.observation_space.contains(obs) for obs in seen)
    return np.array(seen)


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("noise:4", 7),
        ("decaying:2", 5),
        ("rotating:6", 9),
        ("linear", 6),
        ("trig", 9),
        ("trig-linear", 12),
    ],
)
def test_distractors_are_appended_to_unchanged_episodes(kind, size):
    seen = observations(kind)
    assert seen.shape[1] == size
    np.testing.assert_array_equal(seen[:, :3], observations(None))
    np.testing.assert_array_equal(seen, observations(kind))


def test_rotating_pairs_keep_their_speeds_and_redraw_their_phases():
    first, second = (observations("rotating:6", seed)[:, 3:] for seed in (0, 1))
    for extra in (first, second):
        circle = extra[:, :3] + 1j * extra[:, 3:]
        np.testing.assert_allclose(np.angle(circle[1:] / circle[:-1]), [[0.5, 1.5, 2.5]] * 5)
    assert not np.allclose(first, second)


def test_the_other_kinds_follow_their_formulas():
    decaying = observations("decaying:3")[:, 3:]
    np.testing.assert_allclose(decaying, decaying[0] ** np.arange(1, 7)[:, None])
    assert observations("noise:100", steps=100)[:, 3:].std() == pytest.approx(1, abs=0.03)
    # One matrix explains two episodes, so it is not redrawn.
    both = np.vstack([observations("trig-linear", seed) for seed in (0, 1)])
    x, cos, sin, mixed = np.split(both, 4, 1)
    np.testing.assert_allclose([cos, sin], [np.cos(x), np.sin(x)])
    np.testing.assert_allclose(x @ np.linalg.lstsq(x, mixed)[0], mixed, atol=1e-9)


def test_ids_modules_factories_and_arguments(tmp_path, monkeypatch):
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium as gym\n"
        "gym.register('Mine-v0', 'toy_envs:PendulumShaped')\n"
        "def build(length): return gym.make('Mine-v0', length=length)\n"
    )
    monkeypatch.chdir(tmp_path)
    for source in (
        "my_envs:Mine-v0",
        "my_envs:build",
        lambda length: gym.make("Mine-v0", length=length),
    ):
        assert make_env(source, {"length": 7}).unwrapped.length == 7


def test_repeated_actions_sum_rewards_and_stop_at_the_end():
    env = make_env("toy_envs:PendulumShaped", {"length": 5}, action_repeat=3)
    env.reset(seed=0)
    assert [env.step(np.zeros(1))[1:4] for _ in range(2)] == [(-3, False, False), (-2, False, True)]


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("Pendulun-v1", {}, "Did you mean.*Pendulum"),
        ("Pendulum-v0", {}, "Pendulum-v1"),
        ("nowhere:Thing-v0", {}, "Cannot import 'nowhere'"),
        ("Pendulum-v1", {"gravity": 1}, "gravity.*--env-kwargs"),
        (lambda: gym.make_vec("CartPole-v1", 2), {}, "vector environment"),
        (42, {}, "got int"),
    ],
)
def test_a_bad_environment_gets_one_clear_message(source, arguments, message):
    with pytest.raises(dw.InputError, match=message):
        make_env(source, arguments)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("Hopper-v5", 'pip install ".[mujoco]"'),
        ("dm_control/cheetah-run-v0", 'pip install ".[dmc]" && pip install --no-deps dm-control'),
    ],
)
def test_a_missing_extra_is_named(name, command, monkeypatch):
    def absent(*args, **kwargs):
        raise gym.error.DependencyNotInstalled("MuJoCo is not installed")

    monkeypatch.setattr(making, "find_spec", lambda name: None)
    monkeypatch.setattr(gym, "make", absent)
    with pytest.raises(dw.InputError, match="extra") as caught:
        make_env(name)
    assert str(caught.value).endswith(command)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_lqr_has_the_papers_dynamics_and_cost():
    env = make_env("dynaware/LQR-v0").unwrapped
    check_env(env, skip_render_check=True)
    env.state = np.array([1.0, 0.5])
    obs, reward, *_ = env.step(np.array([-1.0, 0.0]))
    np.testing.assert_allclose([*obs, reward], [0.9 + 0.2 - 0.1, -0.4 + 0.45, -2.25])
