"""Model classes limited by norm or by rank, and the search for the best member."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dynaware.exact.gradients import World, norm
from dynaware.exact.kernels import Dense, Factored, Scalar
from dynaware.exact.problems import dense, float64

Weights = dict[str, Array]

_MOMENTUM, _MEMORY = 0.9, 0.999
_SPREAD = 0.1


class Search(NamedTuple):
    """How a model is fitted. Each choice compiles its own program."""

    steps: int
    optimizer: str  # adam or gradient
    projection: str | None  # ball or sphere, where the norm is limited


class Fit(NamedTuple):
    """A model's parameters and Adam's moments."""

    weights: Weights
    mean: Weights
    square: Weights
    taken: Scalar  # Steps so far.


def first_fit(
    shape: tuple[int, int, int], rank: int | None, learn_reward: bool, seed: int | None
) -> Fit:
    """Zero logits. Factors start at random, as equal components would stay equal."""
    states, actions, outcomes = shape
    weights: dict[str, Any]
    if rank is None:
        weights = {"logits": np.zeros(shape)}
    else:
        rng = np.random.default_rng(seed)
        weights = {
            "mixture": _SPREAD * rng.normal(size=(states, actions, rank)),
            "components": _SPREAD * rng.normal(size=(rank, outcomes)),
        }
    if learn_reward:
        weights["rewards"] = np.zeros((states, actions))
    mean, square = (jax.tree.map(np.zeros_like, weights) for _ in range(2))
    return Fit(*jax.device_put((weights, mean, square, np.float64(0))))


@jax.jit
def build(weights: dict[str, Any], known_rewards: Any) -> World:
    """The model softmax(logits), or softmax(mixture) softmax(components) where rank is limited."""
    rewards = weights.get("rewards", known_rewards)
    if "logits" in weights:
        return World(Dense(jax.nn.softmax(weights["logits"])), rewards)
    factors = jax.nn.softmax(weights["mixture"]), jax.nn.softmax(weights["components"])
    return World(Factored(*factors), rewards)


def improve(
    fit: Fit, loss: Callable[[Weights], Scalar], search: Search, step: Scalar, max_norm: Scalar
) -> Fit:
    """Take `search.steps` projected steps down `loss`."""
    limited = search.projection is not None
    if search.optimizer == "adam" and limited:
        # Adam moves each parameter by about `step`, which in a large model would leap the ball.
        count = sum(leaf.size for leaf in fit.weights.values())
        step = jnp.minimum(step, 0.1 * max_norm / count**0.5)

    def take(index: Array, fit: Fit) -> Fit:
        direction, length = jax.grad(loss)(fit.weights), step
        if search.optimizer == "adam":
            fit, direction = _adam(fit, direction, shared=limited)
            # Shrinking steps let the model settle before the planner uses it.
            length *= 1 - index / search.steps
        weights = jax.tree.map(lambda w, d: w - length * d, fit.weights, direction)
        return fit._replace(weights=_project(weights, search.projection, max_norm))

    return jax.lax.fori_loop(0, search.steps, take, fit)


def size(weights: Weights) -> Scalar:
    """The Euclidean norm of all parameters together."""
    return norm(jnp.stack([norm(leaf) for leaf in weights.values()]))


def _project(weights: Weights, projection: str | None, radius: Scalar) -> Weights:
    if projection is None:
        return weights
    length = size(weights)
    shrink = radius / jnp.where(length == 0, 1, length)
    shrink = shrink if projection == "sphere" else jnp.minimum(shrink, 1)
    return jax.tree.map(lambda leaf: leaf * shrink, weights)


def _adam(fit: Fit, slope: Weights, shared: bool) -> tuple[Fit, Weights]:
    """Adam's direction, with no epsilon, so that the units of the reward do not matter.

    Under a norm limit all parameters share one second moment. With one each, projected steps
    would settle where the signs of the gradient point, not at the constrained minimum.
    """
    count = fit.taken + 1
    squares = jax.tree.map(jnp.square, slope)
    if shared:
        average = size(slope) ** 2 / sum(leaf.size for leaf in slope.values())
        squares = dict.fromkeys(squares, average)
    mean = jax.tree.map(lambda old, new: new + _MOMENTUM * (old - new), fit.mean, slope)
    square = jax.tree.map(lambda old, new: new + _MEMORY * (old - new), fit.square, squares)
    unbias = jnp.sqrt(1 - _MEMORY**count) / (1 - _MOMENTUM**count)
    direction = jax.tree.map(lambda m, s: unbias * m / jnp.sqrt(s + 1e-200), mean, square)
    return Fit(fit.weights, mean, square, count), direction


@dataclass(frozen=True, eq=False)
class LearnedModel:
    """A fitted model in NumPy, in the order of the MDP's states and actions."""

    weights: dict[str, np.ndarray] = field(repr=False)
    rewards: Float[np.ndarray, "states actions"] = field(repr=False)  # With the MDP's own sign.
    norm: float

    @cached_property
    def kernel(self) -> Float[np.ndarray, "states actions states"]:
        """P(x' | x, a). What a row lacks of 1 is the probability that the episode ends."""
        with float64():
            return dense(build(self.weights, self.rewards))[..., : len(self.rewards)]


def describe(fit: Fit, model: World, sign: int) -> LearnedModel:
    weights = {name: np.array(leaf) for name, leaf in fit.weights.items()}
    length = np.linalg.norm([np.linalg.norm(leaf) for leaf in weights.values()])
    return LearnedModel(weights, sign * np.asarray(model.rewards), float(length))
