"""One run of a peer's SAC at its published settings. Runs in the peers' environment.

python peer_run.py PEER TASK STEPS SEED [bare]

Prints the evaluation curve as JSON, on Pendulum until it is solved. With `bare` it only trains.
"""

import json
import sys
from dataclasses import replace

from curves import CLUTTERED, SOLVED, Curve, environment


def zoo(library, task, steps, seed, curve):
    """RL Baselines3 Zoo's sac.yml, which serves Stable-Baselines3 and SBX alike."""
    from stable_baselines3.common.callbacks import ConvertCallback

    tuned = {"learning_rate": 1e-3} if task.startswith("Pendulum") else {"learning_starts": 10_000}
    agent = __import__(library).SAC("MlpPolicy", environment(task), seed=seed, **tuned)

    def watch(*_):
        return not curve.watch(
            agent.num_timesteps, lambda obs: agent.predict(obs, deterministic=True)[0]
        )

    agent.learn(steps, callback=ConvertCallback(watch) if curve else None)


def cluttered_pendulum():
    """rejax steps only compiled environments, so the distractors are written again in JAX."""
    import jax
    import jax.numpy as jnp
    from flax import struct
    from gymnax.environments import spaces
    from gymnax.environments.classic_control.pendulum import EnvState, Pendulum

    @struct.dataclass
    class State:
        pendulum: EnvState
        angles: jax.Array

    def observed(obs, angles):
        return jnp.concatenate([obs, jnp.cos(angles), jnp.sin(angles)])

    class Cluttered(Pendulum):
        def step_env(self, key, state, action, params):
            obs, inner, *rest = super().step_env(key, state.pendulum, action, params)
            angles = state.angles + jnp.linspace(0.5, 2.5, 10)
            return observed(obs, angles), State(inner, angles), *rest

        def reset_env(self, key, params):
            key, angle_key = jax.random.split(key)
            obs, inner = super().reset_env(key, params)
            angles = jax.random.uniform(angle_key, (10,), maxval=2 * jnp.pi)
            return observed(obs, angles), State(inner, angles)

        def observation_space(self, params):
            return spaces.Box(-8.0, 8.0, (23,))

    return Cluttered()


def rejax(task, steps, seed, curve):
    """rejax's own configs/gymnax/pendulum.yaml."""
    import jax
    import numpy as np
    from rejax import SAC

    chunk = 20 if curve else steps
    agent = SAC.create(
        env=cluttered_pendulum() if task == CLUTTERED else task,
        agent_kwargs={"activation": "swish"},
        num_envs=1,
        buffer_size=10_000,
        fill_buffer=256,
        batch_size=256,
        learning_rate=0.01,
        num_epochs=1,
        gamma=0.99,
        polyak=0.98,
        normalize_observations=True,
        total_timesteps=chunk,
        eval_freq=chunk,
        skip_initial_evaluation=True,
    )
    agent = replace(agent, eval_callback=lambda *_: ())
    if not curve:
        jax.block_until_ready(jax.jit(agent.train)(jax.random.PRNGKey(seed)))
        return

    @jax.jit
    def mode(state, obs):
        obs = agent.normalize_obs(state.obs_rms_state, obs)
        spread = agent.actor.apply(state.actor_ts.params, obs, method="_action_dist")
        return agent.actor.action_range[1] * jax.numpy.tanh(spread.mean())

    train = jax.jit(lambda state: agent.train(train_state=state)[0])
    state = agent.init_state(jax.random.PRNGKey(seed))
    for step in range(chunk, steps + 1, chunk):
        state = train(state)
        if curve.watch(step, lambda obs, state=state: np.asarray(mode(state, obs))):
            break


if __name__ == "__main__":
    peer, task, steps, seed = *sys.argv[1:3], *map(int, sys.argv[3:5])
    goal = SOLVED if task.startswith("Pendulum") else float("inf")
    curve = None if sys.argv[5:] else Curve(task, steps, goal)
    if peer == "rejax":
        rejax(task, steps, seed, curve)
    else:
        zoo(peer, task, steps, seed, curve)
    print(json.dumps(curve and curve.record()))
