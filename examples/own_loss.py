"""A model loss of your own is a plain function. From this folder:

dynaware train Pendulum-v1 --steps 3000 --loss own_loss:value_weighted
"""

import jax
import jax.numpy as jnp


def value_weighted(model, batch, planner, key):
    """Squared error, counted more on transitions in which the value changes more."""
    model_key, value_key = jax.random.split(key)
    predicted = model(batch.obs, batch.action, model_key)
    error = jnp.sum(((predicted.next_obs - batch.next_obs) / predicted.scale) ** 2, -1)
    stakes = jnp.abs(planner.value(batch.next_obs, value_key) - planner.value(batch.obs, value_key))
    return batch.mean(stakes * error) / batch.mean(stakes)


if __name__ == "__main__":
    import dynaware as dw

    print(dw.train("Pendulum-v1", steps=3000, loss=value_weighted))
