"""Multilayer perceptrons that take whole batches, and the optimiser that trains them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from dynaware.deep.fusion import once

Scalar = Float[Array, ""]


@jax.custom_jvp
def _dense(x: Float[Array, "rows inputs"], weight: Float[Array, "inputs outputs"]) -> Array:
    return x @ weight


@_dense.defjvp
def _dense_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (x, weight), (x_dot, weight_dot) = primals, tangents
    # XLA's fast CPU kernel takes no transposed left operand. Storing the transpose halves the time
    # of each weight's gradient.
    if weight.shape[1] == 1:
        through_weight = (weight_dot[:, 0] @ x.T)[:, None]
    else:
        through_weight = jax.lax.dot_general(once(x.T), weight_dot, (((0,), (0,)), ((), ())))
    return x @ weight, x_dot @ weight + through_weight


def _normalized_relu(x: Array) -> Array:
    return jax.nn.relu(x * once(jax.lax.rsqrt(once(jnp.mean(x * x, -1, keepdims=True)) + 1e-5)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "normalized-relu": _normalized_relu,
    "silu": jax.nn.silu,
    "identity": lambda x: x,
}


class Network(eqx.Module):
    weights: list[Float[Array, "inputs outputs"]]
    biases: list[Float[Array, "outputs"]]
    activation: str = eqx.field(static=True)

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        x = inputs.reshape(-1, inputs.shape[-1])
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = ACTIVATIONS[self.activation](_dense(x, weight) + bias)
        outputs = once(_dense(x, self.weights[-1]) + self.biases[-1])
        return outputs.reshape(*inputs.shape[:-1], -1)


def network(
    rng: np.random.Generator, sizes: Sequence[int], activation: str = "relu", gain: float = 1.0
) -> Network:
    """Uniform weights within 1/sqrt(inputs), those of the last layer times `gain`."""
    gains = [1.0] * (len(sizes) - 2) + [gain]
    layers = [
        scale * rng.uniform(-1, 1, (inputs + 1, outputs)) / np.sqrt(inputs)
        for scale, (inputs, outputs) in zip(gains, pairwise(sizes), strict=True)
    ]
    return Network([as_array(x[1:]) for x in layers], [as_array(x[0]) for x in layers], activation)


def as_array(values: object) -> Array:
    """A float32 device array, made without compiling anything."""
    return jax.device_put(np.asarray(values, np.float32))


class Optimizer(eqx.Module):
    """Gradient descent on one flat vector, which is faster than on each array in turn."""

    rate: Scalar
    state: optax.OptState = None
    method: Literal["adam", "sgd"] = eqx.field(static=True, default="adam")
    clip: float | None = eqx.field(static=True, default=None)
    drops: tuple[int, ...] = eqx.field(static=True, default=())
    """The updates at which the rate falls to a tenth."""

    def _rule(self) -> optax.GradientTransformation:
        parts = [optax.clip_by_global_norm(self.clip)] if self.clip else []
        if self.method == "adam":
            parts.append(optax.scale_by_adam())
        if self.drops:
            schedule = optax.piecewise_constant_schedule(1.0, dict.fromkeys(self.drops, 0.1))
            parts.append(optax.scale_by_schedule(schedule))
        return optax.flatten(optax.chain(*parts, optax.scale(-self.rate)))

    def start(self, params: object) -> Optimizer:
        # Every state of these rules starts at zero, and shapes alone cost no compilation.
        shapes = jax.eval_shape(self._rule().init, params)
        zeros = jax.tree.map(lambda x: jax.device_put(np.zeros(x.shape, x.dtype)), shapes)
        return replace(self, state=zeros)

    def step[Params](self, params: Params, gradient: Params) -> tuple[Params, Optimizer]:
        updates, state = self._rule().update(gradient, self.state)
        return optax.apply_updates(params, updates), replace(self, state=state)
