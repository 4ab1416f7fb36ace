"""Prints the seconds that rejax takes for one SAC update. Runs in the peer's environment."""

import sys
import time

import jax
from rejax import SAC

UPDATES = 12_800
per_step = int(sys.argv[1])
steps = UPDATES // per_step
algorithm = SAC.create(
    env="Pendulum-v1",
    total_timesteps=steps,
    eval_freq=steps,
    num_envs=1,
    num_epochs=per_step,
    batch_size=64,
    fill_buffer=0,
    buffer_size=8192,
    hidden_layer_sizes=(64, 64),
    agent_kwargs={"activation": "relu"},
    skip_initial_evaluation=True,
).replace(eval_callback=lambda *_: ())
train = jax.jit(algorithm.train).lower(jax.random.PRNGKey(0)).compile()
started = time.perf_counter()
jax.block_until_ready(train(jax.random.PRNGKey(0)))
print((time.perf_counter() - started) / UPDATES)
