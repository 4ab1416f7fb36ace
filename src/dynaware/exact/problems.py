"""From an MDP, or from counts, to the arrays that exact gradients work on."""

import dataclasses
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dynaware.errors import InputError
from dynaware.exact.config import check_discount
from dynaware.exact.gradients import Evaluation, Family, Parameters, World, evaluate, gradient
from dynaware.exact.kernels import Scalar, Sparse, Table, Vector
from dynaware.ids import positions
from dynaware.tabular.experience import Experience
from dynaware.tabular.mdp import END, MDP, start_distribution

MOST_STATES = 2_000
MOST_ENTRIES = 100_000_000
"""The limit for one dense array, such as the logits of a model of full rank."""

_DEFAULT_DISCOUNT = 0.9
_MOST_PADDED = 2**14


def float64() -> AbstractContextManager[Any]:
    """Double precision, for this thread and this block alone."""
    return jax.enable_x64(True)


class Problem(NamedTuple):
    """Costs have become negative rewards here."""

    truth: World[Sparse]
    data: World[Sparse] | None  # What the model is fitted to, if not the truth.
    weights: Table
    family: Family
    value_features: Float[Array, "states features"] | None
    rho: Vector  # Returns are measured from here,
    mu: Vector  # and gradients are taken from here.
    discount: Scalar

    @property
    def source(self) -> World[Sparse]:
        """What the learner is shown."""
        return self.data or self.truth

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.truth.kernel.shape


@partial(jax.jit, static_argnames="planner")
def assess(problem: Problem, parameters: Any, planner: str) -> tuple[Table, Evaluation, Parameters]:
    """The planner's policy, its true values and its true gradient."""
    family = problem.family
    if planner == "gradient":
        policy = family.policy(parameters)
    else:
        best = jnp.argmax(jnp.where(family.available, parameters, -jnp.inf), axis=1)
        policy = jax.nn.one_hot(best, parameters.shape[1]) * family.available
    true = evaluate(problem.truth, policy, problem.mu, problem.discount)
    return policy, true, gradient(family, policy, true.visits, true.action_values)


_dense = jax.jit(lambda world: world.kernel.dense())


def dense(world: World) -> Float[np.ndarray, "states actions outcomes"]:
    return np.asarray(_dense(world))


def pose(
    mdp: MDP,
    data: Experience | None = None,
    *,
    discount: float | None = None,
    features: Any = None,
    value_features: Any = None,
    rho: Any = None,
    mu: Any = None,
    may_end: bool = False,
) -> Problem:
    """Check the inputs and put them on the device. Call it within `float64`."""
    if not isinstance(mdp, MDP):
        raise not_an_mdp(mdp)
    check_states(mdp.num_states)
    pairs = mdp.num_states, mdp.num_actions
    check_entries(pairs, "A table of states by actions", "Give actions the same ids in all states.")
    if discount is None:
        discount = _DEFAULT_DISCOUNT if mdp.discount is None else mdp.discount
    check_discount(discount)

    available = offered(mdp)
    weights, observed = available.astype(float), None
    may_end = may_end or bool(mdp.end_probability.any())
    if data is not None:
        listing, counts = _observed(mdp, data, available)
        # The policy keeps to the actions seen. A state with no data keeps all of its own.
        available &= (counts > 0) | ~counts.any(axis=1, keepdims=True)
        weights = np.maximum(counts, 1) * available
        weights *= available.sum() / weights.sum()
        if data.model is not mdp:
            observed = listing.ending(*np.nonzero(available & (counts == 0)))
            may_end = may_end or bool((observed.outcome == END).any())

    shape = (*pairs, mdp.num_states + may_end)
    start = mdp.start if rho is None else distribution("rho", rho, mdp)
    mu = start if mu is None else distribution("mu", mu, mdp)
    if features is not None:
        features = checked("features", features, (*pairs, None))
    if value_features is not None:
        value_features = checked("value_features", value_features, (mdp.num_states, None))
    return Problem(
        _Listing.of(mdp).world(shape),
        None if observed is None else observed.world(shape),
        jax.device_put(weights),
        Family(*jax.device_put((available, features))),
        *jax.device_put((value_features, start, mu, np.float64(discount))),
    )


def offered(mdp: MDP) -> Any:
    """Whether each state offers each action."""
    return mdp.by_action(np.ones(mdp.num_pairs), 0) > 0


class _Listing(NamedTuple):
    """Transitions by position, with END for the end of an episode."""

    state: np.ndarray
    action: np.ndarray
    outcome: np.ndarray
    probability: np.ndarray
    reward: np.ndarray

    @staticmethod
    def of(mdp: MDP) -> _Listing:
        # Without listed outcomes each next state appears once in a pair, as the KL requires.
        first, outcome, probability, reward = dataclasses.replace(
            mdp, listed_outcomes=None
        ).outcomes
        pair = np.repeat(np.arange(mdp.num_pairs), np.diff(first))
        reward = -reward if mdp.minimize else reward
        return _Listing(mdp.pair_state[pair], mdp.pair_action[pair], outcome, probability, reward)

    def ending(self, state: np.ndarray, action: np.ndarray) -> _Listing:
        """With these pairs added, each of which ends at once and pays 0."""
        added = np.broadcast_arrays(state, action, END, 1.0, 0.0)
        return _Listing(*map(np.append, self, added, strict=True))

    def world(self, shape: tuple[int, int, int]) -> World[Sparse]:
        rewards = np.zeros(shape[:2])
        rewards[self.state, self.action] = self.reward
        reached = np.where(self.outcome == END, shape[0], self.outcome)
        # Padding to a power of 2 lets other samples of the same MDP use the same compiled program.
        count = len(reached)
        padding = 0, (1 << (count - 1).bit_length()) - count if count < _MOST_PADDED else 0
        where = np.array([self.state, self.action, reached], np.int32)
        state, action, outcome, probability = (
            jax.device_put(np.pad(column, padding)) for column in (*where, self.probability)
        )
        return World(Sparse(state, action, outcome, probability, shape), jax.device_put(rewards))


def _observed(mdp: MDP, data: Experience, available: np.ndarray) -> tuple[_Listing, np.ndarray]:
    """The frequencies in `data` and the count of each pair, in the order of `mdp`'s ids."""
    if not data.samples:
        raise InputError("The data hold no transitions. Sample some first.")
    seen = data.model
    states = positions(seen.states, mdp.states, "state in the data")
    actions = positions(seen.actions, mdp.actions, "action in the data")
    counts = np.zeros(available.shape)
    counts[states[seen.pair_state], actions[seen.pair_action]] = data.counts[data.counts > 0]
    for state, action in np.argwhere((counts > 0) & ~available):
        raise InputError(
            f"The data take action {mdp.actions[action]} in state {mdp.states[state]}, which the "
            "model does not offer. Give data from this model, or the data alone."
        )
    rows = _Listing.of(seen)
    outcome = np.where(rows.outcome == END, END, states[rows.outcome])
    return rows._replace(
        state=states[rows.state], action=actions[rows.action], outcome=outcome
    ), counts


def distribution(name: str, given: Any, mdp: MDP) -> np.ndarray:
    """From a state id, a mapping from ids, or probabilities. None and "uniform" are uniform."""
    if isinstance(given, str) and given == "uniform" and given not in mdp.states.tolist():
        given = None
    try:
        return start_distribution(given, mdp.states)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def checked(name: str, given: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    """A copy of `given` as finite floats of this shape, in which None is any positive length."""
    try:
        array = np.array(given, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} is not an array of numbers. Give one.") from None
    fits = array.ndim == len(shape) and all(
        want in (None, got) and got > 0 for want, got in zip(shape, array.shape, strict=True)
    )
    if not fits:
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise InputError(f"{name} has shape {array.shape}. Give an array of shape ({wanted}).")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name}{place} is not finite. Give finite numbers.")
    return array


def checked_parameters(given: Any, family: Family, limit: float = np.inf) -> np.ndarray:
    """A policy's parameters; zeros, the uniform policy, for None."""
    if given is None:
        return np.zeros(family.shape)
    parameters = checked("parameters", given, family.shape)
    if np.abs(parameters).max() > limit:
        raise InputError(f"parameters go beyond policy_limit, {limit}. Clip them, or raise it.")
    return parameters


def not_an_mdp(given: Any) -> InputError:
    return InputError(
        f"Expected an MDP, not a {type(given).__name__}. Make one with dw.MDP, dw.read_mdp "
        "or dw.examples."
    )


def check_states(states: int) -> None:
    if states > MOST_STATES:
        raise InputError(
            f"The model has {states:,} states, and exact gradients take at most "
            f"{MOST_STATES:,}. Merge states, or plan in it with `solve`."
        )


def check_entries(shape: tuple[int, ...], what: str, cure: str) -> None:
    entries = int(np.prod(shape, dtype=object))
    if entries > MOST_ENTRIES:
        raise InputError(
            f"{what} would hold {entries:,} numbers; the limit is {MOST_ENTRIES:,}. {cure}"
        )


def check_theory_size(problem: Problem) -> None:
    states, actions, _ = problem.shape
    for shape in (problem.shape, (states, actions, actions, actions)):
        check_entries(shape, "An array in the theory", "Use a model with fewer actions.")
